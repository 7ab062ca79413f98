//! Writes a stream to an Iceberg table, as a job file says.

mod job_file;
mod views;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches};
use iceberg_sink::{CatalogConfig, IcebergSink, IcebergSinkBuilder};
use pixels_examples::csv_flags::CsvFlags;
use pixels_examples::process::{UsageError, describe, stop_on_signal};
use pixels_examples::settings::{Settings, flags, known, pair};
use pixels_examples::{bail_usage, say};

use job_file::JobFile;
use views::Job;

/// Writes a stream to an Iceberg table, as a job file says.
#[derive(Debug, clap::Parser)]
#[command(name = "pixels-iceberg", version, args_override_self = true)]
#[command(args = flags(&[&known::CATALOG, &known::FAULTS, &known::DECODING, &known::STORAGE]))]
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
    /// A folder that files arrive in, or pixels://host:port/database/table; repeatable
    #[arg(long, value_name = "NAME=SOURCE", value_parser = pair)]
    view: Vec<(String, String)>,
    /// Such as token=T or s3.endpoint=URL; repeatable
    #[arg(long, value_name = "K=V")]
    catalog_property: Vec<String>,
    #[command(flatten)]
    csv: CsvFlags,
}

fn main() -> ExitCode {
    let matches = Command::command().get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    pixels_examples::process::run(async { command.run(&Settings::load(matches)?).await })
}

impl Command {
    async fn run(self, settings: &Settings) -> Result<()> {
        let file = JobFile::read(&self.config).with_context(|| self.config.display().to_string());
        let file = file.map_err(|error| UsageError(describe(&error)))?;
        let source = self.source_of(&file.view)?;
        let sink = IcebergSink::builder(self.catalog()?, &file.table).output_mode(file.output_mode);
        let sink = file.fanout.into_iter().fold(sink, IcebergSinkBuilder::fanout);
        let stop = stop_on_signal()?;
        if let Some(time) = file.stop_after {
            let stop = stop.clone();
            tokio::spawn(async move {
                tokio::time::sleep(time).await;
                stop.cancel();
            });
        }

        let job = Job { file: &file, settings, sink, stop };
        let outcome = match source.starts_with("pixels:") {
            true => job.run_pixels(source).await,
            false => job.run_folder(source, self.csv.options()?).await,
        };
        let totals = outcome.map_err(|error| {
            match error.downcast_ref().and_then(change_stream::Error::find_cause) {
                Some(iceberg_sink::Error::InvalidOption(_)) => UsageError(describe(&error)).into(),
                _ => error,
            }
        })?;
        say!("table={}\nrows={}\ncommits={}", file.table, totals.changes, totals.commits);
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
