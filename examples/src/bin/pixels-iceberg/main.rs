//! Writes a stream to an Iceberg table, as a job file says.

mod job_file;
mod views;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use iceberg_sink::{CatalogConfig, IcebergSink, IcebergSinkBuilder};
use lake_store::Location;
use pixels_examples::csv_flags::CsvFlags;
use pixels_examples::job::{is_postgres, memory_budget, replication_to, serve_metrics};
use pixels_examples::process::{UsageError, describe, stop_on_signal};
use pixels_examples::settings::known::*;
use pixels_examples::settings::{Group, Settings, flags, pair};
use pixels_examples::{bail_usage, say};

use job_file::JobFile;
use views::Job;

const SETTINGS: &[&Group] = &[
    &ICEBERG_TABLE,
    &DEFINITIONS,
    &FAULTS,
    &DECODING,
    &VIEWED_DATABASE,
    &POSTGRES,
    &KAFKA,
    &MEMORY,
    &STORAGE,
    &MONITORING,
];

/// Writes a stream to an Iceberg table, as a job file says.
#[derive(Debug, clap::Parser)]
#[command(name = "pixels-iceberg", version, args_override_self = true)]
#[command(args = flags(SETTINGS))]
struct Command {
    /// The job file: .yaml, .json or .xml
    #[arg(long, value_name = "JOB")]
    config: PathBuf,
    /// sqlite:///file.db, or a REST catalog's address [default: catalog.db in the warehouse]
    #[arg(long, value_name = "URI")]
    catalog_uri: Option<String>,
    /// Where new tables go
    #[arg(long, value_name = "PATH", required_unless_present = "catalog_uri")]
    warehouse: Option<String>,
    /// A folder that files arrive in, pixels://host:port/database/table, postgres://user@host/database, kafka://host:port/topic, or Debezium events; repeatable
    #[arg(long, value_name = "NAME=SOURCE", value_parser = pair)]
    view: Vec<(String, String)>,
    /// Such as token=T or s3.endpoint=URL; repeatable
    #[arg(long, value_name = "K=V")]
    catalog_property: Vec<String>,
    /// Read no view: merge small files, purge deleted rows, expire snapshots, delete orphans, and exit
    #[arg(long)]
    upkeep: bool,
    /// Drop the slot and the publication, so that Postgres keeps no more WAL for this table, and exit
    #[arg(long, help_heading = "Postgres", conflicts_with = "upkeep")]
    drop_slot: bool,
    #[command(flatten)]
    csv: CsvFlags,
}

fn main() -> ExitCode {
    pixels_examples::process::run(async |command: Command, flags| {
        command.run(&Settings::load(flags)?).await
    })
}

impl Command {
    async fn run(self, settings: &Settings) -> Result<()> {
        let file = JobFile::read(&self.config).with_context(|| self.config.display().to_string());
        let file = file.map_err(|error| UsageError(describe(&error)))?;
        let memory = memory_budget(settings.get(&MEMORY_LIMIT)?);
        let sink = IcebergSink::builder(self.catalog()?, &file.table).memory_budget(memory.clone());
        if self.upkeep {
            return tend(sink).await;
        }
        let source = self.source_of(&file.view)?;
        let replication = is_postgres(source)
            .then(|| replication_to(settings, source, &self.destination(&file)?))
            .transpose()?;
        if self.drop_slot {
            let Some(replication) = replication else {
                bail_usage!("--drop-slot is only for a postgres:// view")
            };
            say!("dropped_slot={}", replication.drop_slot().await?.unwrap_or_default());
            return Ok(());
        }
        if let Some(address) = settings.get(&METRICS_ADDRESS)? {
            serve_metrics(&address)?;
        }
        let stop = stop_on_signal()?;
        if let Some(time) = file.stop_after {
            let stop = stop.clone();
            tokio::spawn(async move {
                tokio::time::sleep(time).await;
                stop.cancel();
            });
        }

        let job =
            Job { file: &file, settings, sink: configure(sink, &file, settings)?, memory, stop };
        let outcome = if source.starts_with("pixels:") {
            job.run_pixels(source).await
        } else if replication.is_some() || views::is_debezium(source, settings) {
            job.run_database(source, replication).await
        } else {
            job.run_folder(source, self.csv.options()?).await
        };
        let totals = outcome.map_err(|error| {
            match error.downcast_ref().and_then(change_stream::Error::find_cause) {
                Some(iceberg_sink::Error::InvalidOption(_)) => UsageError(describe(&error)).into(),
                _ => error,
            }
        })?;
        say!("table={}\nrows={}\ncommits={}", file.table, totals.changes, totals.commits);
        if totals.dead_letters > 0 {
            say!("dead_letters={}", totals.dead_letters);
        }
        Ok(())
    }

    fn source_of(&self, view: &str) -> Result<&str> {
        let named: Vec<_> = self.view.iter().filter(|(name, _)| name == view).collect();
        match named[..] {
            [(_, source)] if !source.is_empty() => Ok(source),
            [_, _, ..] => bail_usage!("--view names `{view}` twice"),
            _ => bail_usage!("the job writes the view `{view}`; give it as --view {view}=SOURCE"),
        }
    }

    /// What tells this table from any other that the same database may feed.
    fn destination(&self, file: &JobFile) -> Result<String> {
        let catalog = match (&self.catalog_uri, &self.warehouse) {
            (Some(uri), _) => uri.clone(),
            (None, warehouse) => {
                Location::parse(warehouse.as_deref().unwrap_or_default())?.to_string()
            }
        };
        Ok(format!("{}/{}", catalog.trim_end_matches('/'), file.table))
    }

    fn catalog(&self) -> Result<CatalogConfig> {
        let config = self.catalog_uri.iter().fold(CatalogConfig::new(), CatalogConfig::with_uri);
        let mut config = self.warehouse.iter().fold(config, CatalogConfig::with_warehouse);
        for property in &self.catalog_property {
            // Not left to clap, which would repeat a mistyped secret.
            let Ok((name, value)) = pair(property) else {
                bail_usage!("--catalog-property takes KEY=VALUE")
            };
            config = config.with_property(name, value);
        }
        Ok(config)
    }
}

fn configure(
    sink: IcebergSinkBuilder,
    file: &JobFile,
    settings: &Settings,
) -> Result<IcebergSinkBuilder> {
    let mut sink = sink
        .output_mode(file.output_mode)
        .primary_key(&file.key)
        .sequence_columns(&file.sequence_columns)
        .delete_retention(settings.require(&DELETE_RETENTION)?)
        .partition_by(&file.partition_fields);
    sink = file.fanout.into_iter().fold(sink, IcebergSinkBuilder::fanout);
    let properties = settings.all(&ICEBERG_PROPERTY)?.into_iter();
    Ok(properties.fold(sink, |sink, (name, value)| sink.table_property(name, value)))
}

async fn tend(sink: IcebergSinkBuilder) -> Result<()> {
    let report = sink.open().await?.tend().await?;
    say!("removed_files={}\nadded_files={}", report.removed_files, report.added_files);
    say!("expired_snapshots={}\ndeleted_files={}", report.expired_snapshots, report.deleted_files);
    Ok(())
}
