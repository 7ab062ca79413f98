//! `demo`.

use std::sync::Arc;

use anyhow::Result;
use delta_merge::TableLocation;
use pixels_benchdefs::Benchmark;
use pixels_cdc_source::{Simulator, Trigger};
use pixels_examples::output::Format;
use pixels_examples::pixels::Workload;
use pixels_examples::process::stop_on_signal;
use pixels_examples::say;
use pixels_metadata::MetadataClient;

use super::{check_pk, outcomes, preview};
use pixels_examples::job::{Destination, Job, SinkSettings};
use pixels_examples::pixels::{Definitions, SourceSettings};
use pixels_examples::settings::Settings;

const DATABASE: &str = "pixels_bench";
const TABLE: &str = "savingaccount";
const ROW_COUNT: u64 = 100_000;
const CHANGE_COUNT: u64 = 100_000;
const SHOWN_ROWS: usize = 10;

#[derive(Debug, clap::Args)]
pub(crate) struct Demo {
    /// The folder to put the table in [default: a new temporary one, which is kept]
    #[arg(long, value_name = "PATH")]
    dir: Option<String>,
}

impl Demo {
    pub(super) async fn run(self) -> Result<()> {
        // The demo is the same whatever a Pixels installation on this machine has configured.
        let settings = &Settings::default();
        let folder = match &self.dir {
            Some(dir) => settings.location(dir)?,
            None => {
                TableLocation::local(tempfile::TempDir::with_prefix("pixels-delta-demo-")?.keep())?
            }
        };
        let target = Destination::new(folder.child(TABLE)?, None, "--dir".into())?;

        let server = Simulator::builder().start().await?;
        let workload = Workload {
            table: Benchmark::load("hybench")?.find_table(TABLE)?.clone(),
            seed: 1,
            row_count: ROW_COUNT,
            has_snapshot: true,
            change_count: CHANGE_COUNT,
            rate: None,
            record: None,
        };
        let publishing = workload.start(&server, DATABASE)?;
        tracing::info!(
            "a simulated Pixels sends {ROW_COUNT} rows of `{TABLE}`, then {CHANGE_COUNT} changes"
        );

        let catalog = Arc::new(MetadataClient::new(server.metadata_endpoint())?);
        let mut job = Job {
            database: DATABASE.into(),
            definitions: Definitions::of(catalog, "the simulator".into()),
            source: SourceSettings::read(settings, None, None)?,
            sink: SinkSettings::read(settings)?,
        };
        job.source.endpoint = server.polling_endpoint();
        job.source.trigger = Trigger::ProcessingTime(std::time::Duration::ZERO);
        let (stop, pipeline) = (stop_on_signal()?, job.pipeline(TABLE, Some(&target)).await?);
        let run = async { job.review(TABLE, Some(&target), pipeline.run(stop.clone()).await) };
        let stop_when_drained = async {
            if stop.run_until_cancelled(publishing).await.transpose()?.is_some() {
                stop.run_until_cancelled(server.drained()).await;
            }
            stop.cancel();
            anyhow::Ok(())
        };
        let (totals, ()) = tokio::try_join!(run, stop_when_drained)?;
        say!("{}\ndelta_path={}", outcomes::results(&totals).join("\n"), target.location);

        let table = preview::open_table(&target.location).await?;
        preview::print_rows(&table, SHOWN_ROWS, Format::Table).await?;
        let check = table.check_key(&table.primary_key().unwrap_or_default()).await?;
        say!("row_count={}\ndistinct_pk_count={}", check.row_count, check.distinct_key_count);
        check_pk::require_unique(&check)
    }
}
