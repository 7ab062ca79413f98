//! Generated changes, published to a simulator.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use arrow::array::{AsArray, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::DataType;
use parquet::arrow::ArrowWriter;
use pixels_benchdefs::{BenchmarkTable, RowGenerator};
use pixels_cdc_source::{Operation, Simulator};
use pixels_metadata::{FRESHNESS_COLUMN, TableDefinition};
use tokio::time::{Instant, sleep};

const LARGEST_BATCH: u64 = 4096;

/// At a set rate, changes are published about this often.
const BATCHES_PER_SECOND: f64 = 500.0;

/// What is published for one table.
#[derive(Debug)]
pub struct Workload {
    pub table: BenchmarkTable,
    pub seed: u64,
    pub row_count: u64,
    pub has_snapshot: bool,
    pub change_count: u64,
    pub rate: Option<f64>,
    pub record: Option<PathBuf>,
}

impl Workload {
    /// Adds the table to `server` and starts publishing. The future ends when all is queued.
    pub fn start(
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
