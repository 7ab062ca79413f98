//! `merge`.

use std::collections::HashMap;

use anyhow::Result;
use change_stream::{CancellationToken, MemoryBudget, Pipelines};
use futures::StreamExt;
use futures::future::join_all;
use pixels_examples::job::{self, Destination, Job, SinkSettings};
use pixels_examples::pixels::{Definitions, SourceSettings};
use pixels_examples::process::stop_on_signal;
use pixels_examples::say;
use pixels_examples::settings::known::*;
use pixels_examples::settings::{Group, Settings, SinkMode, flags};

use super::outcomes::{Outcomes, results};

const SETTINGS: &[&Group] = &[
    &TABLE_CHOICE,
    &POLLING_SERVICE,
    &DEFINITIONS,
    &POLLING,
    &FAULTS,
    &SHARDING,
    &DECODING,
    &TABLE_FORM,
    &MERGING,
    &EVOLUTION,
    &MEMORY,
    &STORAGE,
    &MONITORING,
    &REGISTERING,
];

#[derive(Debug, clap::Args)]
#[command(args = flags(SETTINGS))]
pub(crate) struct Merge {
    /// Show each setting and where it comes from, and exit
    #[arg(long)]
    print_config: bool,
    // These three are pixels-spark's, and have no effect.
    #[arg(long, hide = true)]
    spark_master: Option<String>,
    #[arg(long, hide = true)]
    mode: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1)]
    enable_latest_per_primary_key: Option<Option<String>>,
}

impl Merge {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let source = SourceSettings::read(settings, None, None)?;
        let sink = SinkSettings::read(settings)?;
        let has_targets = settings.require(&SINK_MODE)? == SinkMode::Delta;
        if self.print_config {
            // A URL with a password in it is refused here, and so is not printed.
            for location in [&TARGET_PATH, &TARGET_ROOT, &CHECKPOINT_LOCATION] {
                settings.location_of(location)?;
            }
            return settings.print(SETTINGS);
        }
        let stop = stop_on_signal()?;
        let definitions =
            Definitions::new(settings, None, None)?.with_patience(source.patience(&stop));
        let mut tables = job::destinations(settings, &definitions, has_targets).await?;
        if let Some(address) = settings.get(&METRICS_ADDRESS)? {
            job::serve_metrics(&address)?;
        }
        if !source.spare_buckets.is_empty() {
            let count = sink.buckets.polled();
            tracing::info!(
                "`node.bucket.num` is not set, so assuming {count} buckets and watching for more"
            );
        }
        let database = settings.require(&DATABASE)?;
        if !source.column_forms.is_empty() {
            let found =
                join_all(tables.iter().map(|(name, _)| definitions.table(&database, name))).await;
            // A table that cannot be looked up fails by itself, and may have the column.
            if let Ok(found) = found.into_iter().collect::<Result<Vec<_>>>() {
                source.check_column_forms(&found)?;
            }
        }
        let (memory, job) = (sink.memory.clone(), Job { database, definitions, source, sink });
        if settings.get(&TABLES)?.is_none()
            && let Some((name, destination)) = tables.pop()
        {
            let destination = destination?;
            let pipeline = job.pipeline(&name, destination.as_ref()).await?;
            let outcome = pipeline.memory_budget(memory).run(stop).await;
            say!("{}", results(&job.review(&name, destination.as_ref(), outcome)?).join("\n"));
            return Ok(());
        }
        run_many(&job, tables, memory, stop).await
    }
}

async fn run_many(
    job: &Job,
    tables: Vec<(String, Result<Option<Destination>>)>,
    memory: MemoryBudget,
    stop: CancellationToken,
) -> Result<()> {
    let mut outcomes = Outcomes::default();
    let (mut pipelines, mut destinations) = (Vec::new(), HashMap::new());
    for (name, destination) in tables {
        let pipeline = async {
            let destination = destinations.entry(name.clone()).or_insert(destination?);
            job.pipeline(&name, destination.as_ref()).await
        };
        match pipeline.await {
            Ok(pipeline) => pipelines.push(pipeline),
            Err(error) => outcomes.add(name, Err(error)),
        }
    }
    let mut running = Pipelines::new(pipelines).memory_budget(memory).run(stop);
    while let Some((name, outcome)) = running.next().await {
        let outcome = job.review(&name, destinations[&name].as_ref(), outcome);
        outcomes.add(name, outcome);
    }
    outcomes.print()
}
