//! One query's read of the stream.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use arrow::{
    array::{AsArray, RecordBatch, RecordBatchOptions, UInt64Array},
    compute::take_record_batch,
    datatypes::SchemaRef,
};
use async_trait::async_trait;
use datafusion::{
    catalog::{Session, TableProvider},
    common::{DFSchema, Result, exec_datafusion_err, project_schema},
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::{
        Expr, TableProviderFilterPushDown, TableType, expr_rewriter::unnormalize_col,
        utils::conjunction,
    },
    physical_expr::PhysicalExpr,
    physical_plan::{
        ExecutionPlan,
        stream::RecordBatchStreamAdapter,
        streaming::{PartitionStream, StreamingTableExec},
    },
};
use futures::{TryStreamExt, stream};
use pixels_metadata::all_buckets;
use tokio::runtime::Handle;

use super::table::{PixelsTable, Reading, external};
use crate::{CdcSource, ChangeBatch, Changes, change_schema};

#[derive(Clone, Debug)]
struct Scan {
    table: PixelsTable,
    output: SchemaRef,
    /// The condition, and the columns that it is on.
    filter: Option<(Arc<dyn PhysicalExpr>, SchemaRef)>,
    limit: Option<usize>,
}

#[async_trait]
impl TableProvider for PixelsTable {
    fn schema(&self) -> SchemaRef {
        change_schema(&self.definition)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// Only a scan that filters can be given the limit, and so know which rows were read.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Exact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan(self.clone(), session, projection, filters, limit)
    }
}

fn plan(
    table: PixelsTable,
    session: &dyn Session,
    projection: Option<&Vec<usize>>,
    filters: &[Expr],
    limit: Option<usize>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = table.schema();
    let to_physical = |condition: Expr| -> Result<_> {
        let positions =
            condition.column_refs().into_iter().map(|column| schema.index_of(&column.name));
        let columns = Arc::new(schema.project(&positions.collect::<Result<Vec<_>, _>>()?)?);
        let planned = session.create_physical_expr(
            unnormalize_col(condition),
            &DFSchema::try_from(columns.clone())?,
        )?;
        Ok((planned, columns))
    };
    let filter = conjunction(filters.to_vec()).map(to_physical).transpose()?;
    let output = project_schema(&schema, projection)?;
    let scan = Arc::new(Scan { table, output: output.clone(), filter, limit });
    let is_endless = scan.is_endless();
    Ok(Arc::new(StreamingTableExec::try_new(output, vec![scan], None, [], is_endless, limit)?))
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.output
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = stream::once(self.clone().open()).map_ok(|reader| {
            stream::try_unfold(reader, async |mut reader| {
                Ok(reader.next().await?.map(|rows| (rows, reader)))
            })
        });
        Box::pin(RecordBatchStreamAdapter::new(self.output.clone(), batches.try_flatten()))
    }
}

impl Scan {
    fn is_endless(&self) -> bool {
        !self.table.options.end_when_idle && self.limit.is_none()
    }

    async fn open(self) -> Result<Reader> {
        let PixelsTable { spool, decode, closing, endpoint, definition, catalog, options, watch } =
            &self.table;
        closing.wait().await;
        let filtered = self.filter.iter().flat_map(|(_, columns)| columns.fields());
        let names = self.output.fields().iter().chain(filtered).map(|field| field.name());
        let own: Vec<_> =
            names.filter(|name| definition.schema().index_of(name).is_ok()).cloned().collect();
        let source = CdcSource::builder(endpoint, definition.clone())
            .columns(own)
            .catalog(catalog.clone())
            .decode_options(*decode)
            .buckets(all_buckets(options.bucket_count))
            .on_bad_record(options.on_bad_record)
            .end_when_idle(options.end_when_idle)
            .max_wait(options.idle_time)
            .spool_at(spool.clone());
        let source = options
            .column_forms
            .iter()
            .fold(source, |it, (column, form)| it.column_form(column, *form));
        // A query that can end may release nothing before it does.
        let source = if self.is_endless() { source } else { source.spool_size_limit(u64::MAX) };
        let changes =
            source.open().await.map_err(external)?.resume_after(None).await.map_err(external)?;
        let reading = Arc::new(Reading {
            source: changes.handle(),
            offset: 0.into(),
            has_ended: false.into(),
            closing: closing.clone(),
            runtime: Handle::current(),
        });
        watch.offer(&reading);
        Ok(Reader { rows_left: self.limit.unwrap_or(usize::MAX), changes, reading, scan: self })
    }
}

struct Reader {
    scan: Scan,
    changes: Changes,
    reading: Arc<Reading>,
    rows_left: usize,
}

impl Reader {
    /// A batch may be empty, so that the query gets to release the rows that it has passed over.
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let batch = if self.rows_left > 0 {
            self.changes.try_next().await.map_err(external)?
        } else {
            None
        };
        let rows = batch.map(|batch| self.select(&batch)).transpose()?;
        self.reading.has_ended.store(rows.is_none() || self.rows_left == 0, SeqCst);
        Ok(rows)
    }

    /// The rows of `batch` that the query is to have.
    fn select(&mut self, batch: &ChangeBatch) -> Result<RecordBatch> {
        let row_count = batch.rows.num_rows();
        let rows: Vec<usize> = match &self.scan.filter {
            Some((condition, columns)) => {
                let passes =
                    condition.evaluate(&project(&batch.rows, columns)?)?.into_array(row_count)?;
                let passes = passes
                    .as_boolean_opt()
                    .ok_or_else(|| exec_datafusion_err!("a condition must be boolean"))?;
                passes
                    .iter()
                    .enumerate()
                    .filter_map(|(row, passes)| passes?.then_some(row))
                    .take(self.rows_left)
                    .collect()
            }
            None => (0..row_count).take(self.rows_left).collect(),
        };
        self.rows_left -= rows.len();
        let last_read =
            rows.last().filter(|_| self.rows_left == 0).and_then(|&row| batch.offset_of(row));
        self.reading.offset.store(last_read.unwrap_or(batch.last_offset), SeqCst);

        let output = project(&batch.rows, &self.scan.output)?;
        if self.scan.filter.is_none() || output.num_columns() == 0 {
            return Ok(output.slice(0, rows.len()));
        }
        Ok(take_record_batch(
            &output,
            &UInt64Array::from_iter_values(rows.iter().map(|&row| row as u64)),
        )?)
    }
}

fn project(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let column = |name: &str| rows.schema_ref().index_of(name).map(|at| rows.column(at).clone());
    let columns =
        schema.fields().iter().map(|field| column(field.name())).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}
