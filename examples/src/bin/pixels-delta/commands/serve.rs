//! `serve`.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use arrow::array::{AsArray, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::DataType;
use futures::future::try_join_all;
use parquet::arrow::ArrowWriter;
use pixels_benchdefs::{BenchmarkTable, RowGenerator};
use pixels_cdc_source::{ColumnForm, Operation, Simulator};
use pixels_examples::process::stop_on_signal;
use pixels_examples::{bail_usage, say};
use pixels_metadata::{FRESHNESS_COLUMN, TableDefinition};
use tokio::time::{Instant, sleep};

use super::{choose_tables, parse_positive};
use pixels_examples::pixels::{BucketCounts, column_of, load_benchmark};
use pixels_examples::settings::{Settings, Tables, column_form};

const LARGEST_BATCH: u64 = 4096;

/// At a set rate, changes are published about this often.
const BATCHES_PER_SECOND: f64 = 500.0;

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

/// What is published for one table.
#[derive(Debug)]
pub(super) struct Workload {
    pub(super) table: BenchmarkTable,
    pub(super) seed: u64,
    pub(super) row_count: u64,
    pub(super) has_snapshot: bool,
    pub(super) change_count: u64,
    pub(super) rate: Option<f64>,
    pub(super) record: Option<PathBuf>,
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
            .bucket_count(BucketCounts::read(settings)?.polled())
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

impl Workload {
    /// Adds the table to `server` and starts publishing. The future ends when all is queued.
    pub(super) fn start(
        self,
        server: &Simulator,
        database: &str,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        let defined = self.table.definition();
        let columns = defined.columns().to_vec();
        let table = TableDefinition::new(database, defined.name(), columns, defined.primary_key())?;
        server.set_table(Arc::new(table));
        let task = tokio::spawn(self.publish(server.clone(), database.to_owned()));
        Ok(async { task.await? })
    }

    async fn publish(self, server: Simulator, database: String) -> Result<()> {
        let (rows, name) = (RowGenerator::new(&self.table, self.seed), self.table.name());
        for batch in
            rows.batches(0..if self.has_snapshot { self.row_count } else { 0 }, LARGEST_BATCH)
        {
            let batch = batch?;
            server
                .publish(&database, name, &batch, &vec![Operation::Snapshot; batch.num_rows()])
                .await?;
        }

        let mut changes = rows.changes(self.row_count).build()?;
        let create =
            |path| anyhow::Ok(ArrowWriter::try_new(File::create(path)?, changes.schema(), None)?);
        let mut record = self.record.as_ref().map(create).transpose()?;
        let batch_size = self.rate.map_or(LARGEST_BATCH, |rate| (rate / BATCHES_PER_SECOND) as u64);
        let (started, mut published) = (Instant::now(), 0);
        while published < self.change_count {
            if let Some(rate) = self.rate {
                let due = Duration::try_from_secs_f64(published as f64 / rate)?;
                sleep(due.saturating_sub(started.elapsed())).await;
            }
            let size = batch_size.clamp(1, LARGEST_BATCH).min(self.change_count - published);
            let mut batch = stamped(changes.next_batch(size as usize)?)?;
            record.iter_mut().try_for_each(|record| record.write(&batch))?;
            let names = batch.remove_column(batch.num_columns() - 1);
            let operations: Vec<_> = names
                .as_string::<i32>()
                .iter()
                .flatten()
                .filter_map(Operation::from_name)
                .collect();
            server.publish(&database, name, &batch, &operations).await?;
            published += size;
            // Publishing waits only for a full queue, and the services need their turn.
            tokio::task::yield_now().await;
        }
        record.map(ArrowWriter::close).transpose()?;
        Ok(())
    }
}

/// Sets `freshness_ts` to now, as a benchmark's driver does.
fn stamped(changes: RecordBatch) -> Result<RecordBatch> {
    let (schema, mut columns, len) = changes.into_parts();
    if let Some((at, field)) = schema.column_with_name(FRESHNESS_COLUMN)
        && let DataType::Timestamp(_, zone) = field.data_type()
    {
        let now = TimestampMicrosecondArray::from_value(chrono::Utc::now().timestamp_micros(), len);
        columns[at] = Arc::new(now.with_timezone_opt(zone.clone()));
    }
    Ok(RecordBatch::try_new(schema, columns)?)
}
