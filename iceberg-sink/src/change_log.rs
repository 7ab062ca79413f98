//! A source's changes as the rows of a log, with the columns that describe them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{BooleanArray, Int64Array, RecordBatch};
use arrow::compute::{filter_record_batch, take_record_batch};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use change_stream::{Batch, Commit, Description, OnBadRecord, Rejection, Run, field_named};
use futures::{StreamExt, TryStreamExt, stream};

use crate::data::{Layout, NO_PARTITION, misfits, unpartitionable};
use crate::{Error, IcebergSink, Result, WriteReport};

pub(crate) struct ChangeLog {
    /// Columns that the table may lack for as long as they have no value.
    optional_columns: Vec<String>,
    /// It is written only if the table has it.
    pub(crate) offset_column: Option<String>,
    sets_rows_aside: bool,
}

impl ChangeLog {
    pub(crate) fn new(changes: &Description, run: &Run) -> Self {
        Self {
            optional_columns: changes
                .previous_key_column
                .iter()
                .chain(&changes.unchanged_column)
                .cloned()
                .collect(),
            offset_column: changes.offset_column.clone(),
            sets_rows_aside: run.on_bad_record == OnBadRecord::DeadLetter,
        }
    }

    pub(crate) fn table_schema(&self, source: &Schema) -> SchemaRef {
        let offset =
            self.offset_column.iter().map(|name| Arc::new(Field::new(name, DataType::Int64, true)));
        Arc::new(Schema::new(source.fields().iter().cloned().chain(offset).collect::<Fields>()))
    }

    pub(crate) fn check_fits(&self, schema: SchemaRef, table: &Layout) -> Result<()> {
        table
            .conform(&self.without_unneeded(&RecordBatch::new_empty(schema), &table.schema)?)
            .map(drop)
    }

    pub(crate) async fn write(
        &self,
        sink: &mut IcebergSink,
        commit: &Commit,
    ) -> Result<WriteReport> {
        let (layout, last_read, mut first_row) = (sink.layout.clone(), AtomicUsize::new(0), 0);
        let parts = stream::iter(0..commit.batches.len()).flat_map(|at| {
            last_read.store(at, Relaxed);
            commit.batches[at].rows().map_ok(move |rows| (at, rows))
        });
        let rows = parts.map(|part| {
            let (at, rows) = part?;
            let numbers = first_row..first_row + rows.num_rows();
            first_row = numbers.end;
            let rows = self.logged(&commit.batches[at], rows, &layout.schema)?;
            let is_kept = BooleanArray::from_iter(
                numbers.map(|row| Some(!commit.skipped_rows.contains(&row))),
            );
            Ok::<_, change_stream::Error>(filter_record_batch(&rows, &is_kept)?)
        });
        let offsets: Vec<_> = commit.offsets.iter().collect();
        match sink.write_all(rows.boxed(), offsets).await {
            Err(error @ Error::Column { .. }) => {
                if self.sets_rows_aside
                    && let Ok(rejections) = self.rejections(commit, &layout).await
                    && !rejections.is_empty()
                {
                    return Err(Error::RejectedRows(rejections));
                }
                // A batch is written before the next is read, so the misfit is in the last that was read.
                let origin = commit.batches.get(last_read.load(Relaxed)).and_then(Batch::origin);
                Err(Error::Input(
                    origin.into_iter().fold(error.into(), change_stream::Error::context).into(),
                ))
            }
            other => other,
        }
    }

    async fn rejections(&self, commit: &Commit, table: &Layout) -> Result<Vec<Rejection>> {
        let (mut rejections, mut first_row) = (Vec::new(), 0);
        for rows in commit.rows().await.map_err(|cause| Error::Input(cause.into()))? {
            let rows = self.without_unneeded(&rows, &table.schema)?;
            let own = misfits(rows.num_rows(), |some| {
                match unpartitionable(table, &table.conform(&take_record_batch(&rows, some)?)?)?[..]
                {
                    [(_, column), ..] => Err(Error::column(column, NO_PARTITION)),
                    [] => Ok(()),
                }
            })?;
            rejections.extend(
                own.into_iter().map(|it| Rejection::new(first_row + it.row, it.column, it.problem)),
            );
            first_row += rows.num_rows();
        }
        rejections.retain(|it| !commit.skipped_rows.contains(&it.row));
        Ok(rejections)
    }

    fn logged(&self, batch: &Batch, mut rows: RecordBatch, table: &Schema) -> Result<RecordBatch> {
        if let Some(offsets) = batch.row_offsets().filter(|_| self.offset_column.is_some()) {
            let offsets =
                Arc::new(Int64Array::from_iter_values(offsets.iter().map(|it| it.cast_signed())));
            rows = RecordBatch::try_new(
                self.table_schema(rows.schema_ref()),
                [rows.columns(), &[offsets]].concat(),
            )?;
        }
        self.without_unneeded(&rows, table)
    }

    fn without_unneeded(&self, rows: &RecordBatch, table: &Schema) -> Result<RecordBatch> {
        let is_needed = |&at: &usize| {
            let name = rows.schema_ref().field(at).name();
            let has_values = rows.column(at).null_count() < rows.num_rows();
            field_named(table, name).is_some()
                || self.offset_column.as_ref() != Some(name)
                    && (has_values || !self.optional_columns.contains(name))
        };
        Ok(rows.project(&Vec::from_iter((0..rows.num_columns()).filter(is_needed)))?)
    }
}
