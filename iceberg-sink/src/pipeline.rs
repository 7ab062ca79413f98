//! The Iceberg sink as the end of a [`Pipeline`](change_stream::Pipeline).

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use async_trait::async_trait;
use change_stream::{
    Commit, CommitReport, Description, OffsetConflict, Outcome, Result, Run, Sink, Target, Writer,
    field_named,
};
use futures::{StreamExt, stream};

use crate::{Error, IcebergSink, IcebergSinkBuilder};

struct LogWriter {
    sink: IcebergSink,
    /// Columns that the table may lack for as long as they have no value.
    optional_columns: Vec<String>,
}

#[async_trait]
impl Sink for IcebergSinkBuilder {
    async fn open(&self, changes: &Description, _: &Run) -> Result<Box<dyn Writer>> {
        let optional_columns = changes
            .previous_key_column
            .iter()
            .chain(&changes.unchanged_column)
            .cloned()
            .collect::<Vec<_>>();
        let opened = match (&changes.schema, self.clone().open().await) {
            (Some(schema), Err(Error::TableNotFound { .. })) => {
                self.clone().schema(schema.clone()).open().await
            }
            (Some(schema), Ok(sink)) => {
                let no_rows = RecordBatch::new_empty(schema.clone());
                let needed =
                    without_unneeded(&no_rows, &optional_columns, &sink.schema())?.schema();
                self.clone().schema(needed).open().await
            }
            (_, opened) => opened,
        };
        // Iceberg reports a wrong token or path as it does an outage, so opening is not tried again.
        let sink = opened.map_err(|error| change_stream::Error::from(error).after_retries())?;
        Ok(Box::new(LogWriter { sink, optional_columns }))
    }
}

#[async_trait]
impl Writer for LogWriter {
    fn target(&self) -> Target {
        Target::new(Some(self.sink.table_id()), self.sink.schema(), self.sink.offsets())
    }

    async fn refresh(&mut self) -> Result<()> {
        Ok(self.sink.refresh().await?)
    }

    async fn commit(&mut self, commit: &Commit) -> Result<Outcome> {
        // A batch is written before the next is read, so a misfit is in the last that was read.
        let (table, optional, last_read) =
            (self.sink.schema(), &self.optional_columns, AtomicUsize::new(0));
        let rows = stream::iter(0..commit.batches.len()).flat_map(|at| {
            last_read.store(at, Relaxed);
            commit.batches[at].rows()
        });
        let rows =
            rows.map(|rows| Result::<_>::Ok(without_unneeded(&rows?, optional, &table)?)).boxed();
        let offsets: Vec<_> = commit.offsets.iter().collect();
        let report = match self.sink.write_all(rows, offsets).await {
            Ok(report) => report,
            Err(Error::Fenced { stream, committed }) => {
                return Ok(Outcome::Conflict(OffsetConflict::Fenced { stream, committed }));
            }
            Err(error @ Error::Column { .. }) => {
                let origin = commit.batches.get(last_read.load(Relaxed)).and_then(|it| it.origin());
                return Err(origin.into_iter().fold(error.into(), change_stream::Error::context));
            }
            Err(error) => return Err(error.into()),
        };
        tracing::info!(
            snapshot = report.snapshot_id,
            rows = report.row_count,
            files = report.written_files,
            millis = report.duration.as_millis(),
            "committed"
        );
        let mut committed = CommitReport::new(report.snapshot_id.is_some(), report.row_count);
        committed.retries = report.retries;
        Ok(Outcome::Committed(committed))
    }
}

/// `rows` without those of the `optional` columns that the table lacks and that have no value.
fn without_unneeded(
    rows: &RecordBatch,
    optional: &[String],
    table: &Schema,
) -> Result<RecordBatch, ArrowError> {
    let is_needed = |&at: &usize| {
        let name = rows.schema_ref().field(at).name();
        !optional.contains(name)
            || field_named(table, name).is_some()
            || rows.column(at).null_count() < rows.num_rows()
    };
    rows.project(&(0..rows.num_columns()).filter(is_needed).collect::<Vec<_>>())
}
