//! `serve`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use pixels_benchdefs::RowGenerator;
use pixels_cdc_source::{ColumnForm, Simulator};
use pixels_examples::pixels::{Workload, bucket_counts, column_of, load_benchmark};
use pixels_examples::process::stop_on_signal;
use pixels_examples::settings::{Settings, Tables, column_form};
use pixels_examples::{bail_usage, say};

use super::{choose_tables, parse_positive};

#[derive(Debug, clap::Args)]
pub(crate) struct Serve {
    /// `hybench`, `chbenchmark` or a definitions file
    #[arg(long, value_name = "NAME", default_value = "hybench")]
    benchmark: String,
    /// The database to serve the tables in
    #[arg(long, value_name = "NAME", default_value = "pixels_bench")]
    database: String,
    /// The tables to serve
    #[arg(long, value_name = "A,B|all", default_value = "all")]
    tables: Tables,
    /// The polling service's port on 127.0.0.1, or 0 for a free one
    #[arg(long, value_name = "PORT", default_value_t = 9091)]
    rpc_port: u16,
    /// The metadata service's port
    #[arg(long, value_name = "PORT", default_value_t = 18888)]
    metadata_port: u16,
    /// The changes follow on the rows that `generate` writes at this scale
    #[arg(long, value_name = "N", default_value_t = 0.01, value_parser = parse_positive)]
    scale: f64,
    /// In place of --scale, the number of rows that each table starts with
    #[arg(long, value_name = "N", conflicts_with = "scale")]
    rows: Option<u64>,
    /// Send those rows first, as SNAPSHOT records
    #[arg(long)]
    snapshot: bool,
    /// How many changes to publish for each table
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    changes: u64,
    /// Changes a second for each table [default: as fast as they are polled]
    #[arg(long, value_name = "N", value_parser = parse_positive)]
    rate: Option<f64>,
    /// The same seed gives the same changes, but for `freshness_ts`, the time of publishing
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Send values as the real Pixels sink does: booleans and small integers in 4 bytes, decimals as
    /// floats, and a delete with its whole row
    #[arg(long)]
    real_sink_forms: bool,
    /// Send a column in this form; repeatable
    #[arg(long, value_name = "[TABLE.]COLUMN=FORM", value_parser = column_form)]
    column_form: Vec<(String, ColumnForm)>,
    /// Also write the changes to TABLE.parquet in this folder and, to unconfirmed.json, the serial
    /// numbers in each reply that its client never followed with another poll
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
}

impl Serve {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let tables = choose_tables(&load_benchmark(&self.benchmark, "--benchmark")?, &self.tables)?;
        let stop = stop_on_signal()?;
        let mut server = Simulator::builder().real_sink_forms(self.real_sink_forms);
        for (name, form) in &self.column_form {
            let columns =
                tables.iter().filter_map(|it| Some((it.name(), column_of(it.definition(), name)?)));
            let columns: Vec<_> = columns.collect();
            if columns.is_empty() {
                bail_usage!("--column-form names `{name}`, but there is no such column");
            }
            server = columns
                .iter()
                .fold(server, |it, (table, column)| it.column_form(table, column, *form));
        }
        let server = server
            .polling_port(self.rpc_port)
            .metadata_port(self.metadata_port)
            .keep_ledger(self.record.is_some())
            .bucket_count(bucket_counts(settings)?.polled())
            .start()
            .await?;
        if let Some(folder) = &self.record {
            std::fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        let mut publishers = Vec::new();
        for table in tables {
            let workload = Workload {
                seed: self.seed,
                row_count: self
                    .rows
                    .unwrap_or(RowGenerator::new(&table, self.seed).row_count(self.scale)),
                has_snapshot: self.snapshot,
                change_count: self.changes,
                rate: self.rate,
                record: self
                    .record
                    .as_ref()
                    .map(|folder| folder.join(format!("{}.parquet", table.name()))),
                table,
            };
            publishers.push(workload.start(&server, &self.database)?);
        }
        let (polling, metadata) = (server.polling_address(), server.metadata_address());
        say!("rpc_host={}\nrpc_port={}", polling.ip(), polling.port());
        say!("metadata_host={}\nmetadata_port={}", metadata.ip(), metadata.port());
        say!("database={}", self.database);

        let served = stop.run_until_cancelled(async {
            try_join_all(publishers).await?;
            server.drained().await;
            say!("drained=true");
            std::future::pending().await
        });
        let outcome = served.await.unwrap_or(Ok(()));
        server.stop().await;
        if let Some(folder) = &self.record {
            let unconfirmed = server.ledger().into_iter().filter(|reply| !reply.was_followed);
            let serials: Vec<_> = unconfirmed.map(|reply| reply.records).collect();
            std::fs::write(folder.join("unconfirmed.json"), serde_json::to_vec(&serials)?)?;
        }
        outcome
    }
}
