//! The scan of a generated table.

use std::{fmt, ops::Range, sync::Arc};

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::{
    common::{Result, Statistics, stats::Precision, tree_node::TreeNodeRecursion},
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::{EquivalenceProperties, PhysicalExpr},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
        execution_plan::{Boundedness, EmissionType},
        stream::RecordBatchStreamAdapter,
    },
};
use futures::stream;

use super::Rows;

/// The size of a row is taken from this many.
const SAMPLE_ROWS: u64 = 256;

#[derive(Clone, Debug)]
pub(super) struct GeneratedExec {
    name: String,
    rows: Rows,
    columns: Vec<usize>,
    count: u64,
    slices: u64,
    limit: Option<u64>,
    properties: Arc<PlanProperties>,
}

impl GeneratedExec {
    pub(super) fn new(
        name: String,
        rows: Rows,
        columns: Vec<usize>,
        count: u64,
        slices: u64,
    ) -> Result<Self> {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(rows.schema().project(&columns)?.into()),
            Partitioning::UnknownPartitioning(slices as usize),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Ok(Self { name, rows, columns, count, slices, limit: None, properties })
    }

    pub(super) fn narrowed(
        &self,
        projection: Option<&Vec<usize>>,
        limit: Option<usize>,
    ) -> Result<Self> {
        let columns = projection
            .map_or(self.columns.clone(), |all| all.iter().map(|&at| self.columns[at]).collect());
        let scan =
            Self::new(self.name.clone(), self.rows.clone(), columns, self.count, self.slices)?;
        Ok(Self { limit: limit.map(|limit| limit as u64), ..scan })
    }

    /// The rows of a partition, or of all. A limit takes the table's first.
    fn range(&self, partition: Option<usize>) -> Range<u64> {
        let bound = |slice: u64| {
            let row = u128::from(self.count) * u128::from(slice.min(self.slices))
                / u128::from(self.slices);
            (row as u64).min(self.limit.unwrap_or(u64::MAX))
        };
        partition
            .map_or(0..bound(self.slices), |slice| bound(slice as u64)..bound(slice as u64 + 1))
    }

    pub(super) fn size(&self, partition: Option<usize>) -> Result<Statistics> {
        let range = self.range(partition);
        let (row_count, sampled) =
            (range.end - range.start, SAMPLE_ROWS.min(range.end - range.start));
        let sample = self.rows.build(range.start..range.start + sampled, &self.columns)?;
        let sample_bytes = sample
            .iter()
            .map(|column| column.to_data().get_slice_memory_size())
            .sum::<Result<usize, _>>()?;
        let bytes = sample_bytes as f64 / sampled.max(1) as f64 * row_count as f64;
        Ok(Statistics::new_unknown(&self.schema())
            .with_num_rows(Precision::Exact(row_count as usize))
            .with_total_byte_size(Precision::Inexact(bytes as usize)))
    }

    fn batch(&self, rows: Range<u64>) -> Result<RecordBatch> {
        let options =
            RecordBatchOptions::new().with_row_count(Some((rows.end - rows.start) as usize));
        Ok(RecordBatch::try_new_with_options(
            self.schema(),
            self.rows.build(rows, &self.columns)?,
            &options,
        )?)
    }
}

impl DisplayAs for GeneratedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (schema, size) = (self.schema(), self.size(None).map_err(|_| fmt::Error)?);
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let mut facts = vec![
            format!("table={}", self.name),
            format!("slices={}", self.slices),
            format!("projection=[{}]", names.join(", ")),
            format!("rows={}", size.num_rows.get_value().unwrap_or(&0)),
            format!("bytes={}", size.total_byte_size.get_value().unwrap_or(&0)),
        ];
        facts.extend(self.limit.map(|limit| format!("limit={limit}")));
        match format {
            DisplayFormatType::TreeRender => f.write_str(&facts.join("\n")),
            _ => write!(f, "{}: {}", self.name(), facts.join(", ")),
        }
    }
}

impl ExecutionPlan for GeneratedExec {
    fn name(&self) -> &str {
        "GeneratedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.size(args.partition()).map(Arc::new)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (scan, range, size) = (
            self.clone(),
            self.range(Some(partition)),
            context.session_config().batch_size().max(1),
        );
        let batches = range
            .clone()
            .step_by(size)
            .map(move |start| scan.batch(start..range.end.min(start.saturating_add(size as u64))));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::iter(batches))))
    }
}
