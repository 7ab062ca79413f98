//! `pull` and `stream`, which show what the server sends.

use anyhow::Result;
use futures::TryStreamExt;
use pixels_cdc_source::{SpoolLocation, Trigger};
use pixels_examples::output::{Format, RowPrinter, print_schema};
use pixels_examples::process::stop_on_signal;
use pixels_examples::say;

use pixels_examples::pixels::{Definitions, SourceSettings, spool_location};
use pixels_examples::settings::known::{DECODING, DEFINITIONS, POLLING_SERVICE, STORAGE};
use pixels_examples::settings::{Settings, flags, parse_buckets};

const SHOWN_RECORDS: usize = 5;

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&STORAGE]), allow_negative_numbers = true)]
pub(crate) struct Pull {
    /// The polling service's host [default: as for merge]
    host: Option<String>,
    /// Its port
    port: Option<u16>,
    #[command(flatten)]
    table: TableArguments,
    /// The bucket, or several such as 0,4-7
    #[arg(default_value = "0", value_parser = parse_buckets)]
    bucket: std::vec::Vec<i32>,
}

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&POLLING_SERVICE, &DEFINITIONS, &DECODING, &STORAGE]), allow_negative_numbers = true)]
pub(crate) struct Stream {
    /// The polling service's host [default: as for merge]
    host: Option<String>,
    /// Its port
    port: Option<u16>,
    /// The metadata service's host
    meta_host: Option<String>,
    /// Its port
    meta_port: Option<u16>,
    #[command(flatten)]
    table: TableArguments,
    /// Such as 0,4-7 [default: all]
    #[arg(id = "bucket_list", value_name = "BUCKETS", value_parser = parse_buckets)]
    buckets: Option<std::vec::Vec<i32>>,
}

#[derive(Debug, clap::Args)]
struct TableArguments {
    /// The Pixels database
    #[arg(id = "database_name", value_name = "DATABASE", default_value = "pixels_bench")]
    database: String,
    /// The Pixels table
    #[arg(id = "table_name", value_name = "TABLE", default_value = "savingaccount")]
    name: String,
    /// Leave the records in the spool here, for the next merge
    #[arg(long, value_name = "PATH")]
    checkpoint_location: Option<String>,
}

impl TableArguments {
    fn spool(&self, settings: &Settings) -> Result<Option<SpoolLocation>> {
        let Some(path) = &self.checkpoint_location else {
            tracing::warn!(
                "polled records leave the server for good; --checkpoint-location keeps them for the next merge"
            );
            return Ok(None);
        };
        let location = settings.location(path)?;
        tracing::info!(
            "polled records leave the server for good, and wait in {location} for the next merge"
        );
        Ok(Some(spool_location(&location)))
    }
}

impl Pull {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let mut source = SourceSettings::read(settings, self.host.as_deref(), self.port)?;
        source.set_buckets(self.bucket);
        let (database, table) = (&self.table.database, &self.table.name);
        let spool = self.table.spool(settings)?;
        // A signal is only noted, so that the poll can finish.
        stop_on_signal()?;
        let records = pixels_cdc_source::pull(
            &source.endpoint,
            database,
            table,
            &source.buckets,
            spool.as_ref(),
        );
        let records = records.await.map_err(|error| source.explain(error))?;
        say!("record_count={}", records.len());
        for record in records.iter().take(SHOWN_RECORDS) {
            say!("{record}");
        }
        if records.is_empty() {
            tracing::warn!("{}", source.describe_silence(database, table));
        }
        Ok(())
    }
}

impl Stream {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let mut source = SourceSettings::read(settings, self.host.as_deref(), self.port)?;
        self.buckets.into_iter().for_each(|buckets| source.set_buckets(buckets));
        let (database, name) = (&self.table.database, &self.table.name);
        let definitions =
            Definitions::named_in_arguments(settings, self.meta_host.as_deref(), self.meta_port)?;
        let table = definitions.table(database, name).await?;
        source.check_column_forms(std::slice::from_ref(&table))?;
        let mut builder = source.builder(table).catalog(definitions.catalog);
        if let Some(spool) = self.table.spool(settings)? {
            builder = builder.spool_at(spool).peek(true);
        }
        let explain = |error| source.explain(error);
        let (stop, opened) = (stop_on_signal()?, builder.open().await.map_err(explain)?);
        let (schema, handle) = (opened.schema(), opened.handle());
        let changes = opened.resume_after(None).await.map_err(explain)?;
        let batches = changes.groups(Trigger::Once, stop).try_concat().await;
        handle.close().await?;

        let rows: Vec<_> = batches.map_err(explain)?.into_iter().map(|batch| batch.rows).collect();
        print_schema(&schema);
        say!("row_count={}", rows.iter().map(|rows| rows.num_rows()).sum::<usize>());
        for same_columns in rows.chunk_by(|a, b| a.schema() == b.schema()) {
            RowPrinter::new(Format::Table).print(same_columns)?;
        }
        if rows.is_empty() {
            tracing::warn!("{}", source.describe_silence(database, name));
        }
        Ok(())
    }
}
