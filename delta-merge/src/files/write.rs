//! Writes rows as Parquet files.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array, make_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Float32Type, Float64Type, Schema};

use object_store::path::Path;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use super::data_file::FULL_TAG;
use super::shard::SHARD_TAG;
use super::{DataFile, TableContext, batch_bytes, partition, statistics};
use crate::keys::{FileIndex, Keys};
use crate::protocol::{Add, Cdc, Layout, PartitionValues};
use crate::schema::{conform, without_void};
use crate::task::{STORAGE_CONCURRENCY, blocking, in_order};
use crate::{Error, Result};

pub(crate) const CHANGE_FOLDER: &str = "_change_data";

/// Small enough for readers to skip by key and to scan in parallel.
const ROW_GROUP_ROWS: usize = 1 << 18;
/// Small, because fetching one old row decodes the whole page that it is in.
const PAGE_ROWS: usize = 4096;
const DICTIONARY_SAMPLE_ROWS: usize = 256;

/// Writes the files of one table. Nothing that it writes counts until a commit names it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FileWriter<'a>(pub(crate) &'a TableContext);

/// What is known of the rows that go into a file.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Label {
    /// Whether they were cut from a longer run for their size.
    pub(crate) is_full: bool,
    /// The shard that all their keys belong to.
    pub(crate) shard: Option<u32>,
}

impl FileWriter<'_> {
    /// Writes a data file for each partition that `rows` fall in.
    pub(crate) async fn write(self, rows: RecordBatch, label: Label) -> Result<Vec<Arc<DataFile>>> {
        let partitions = self.split(rows).await?;
        let label = Label { is_full: label.is_full && partitions.len() == 1, ..label };
        let writes =
            partitions.into_iter().map(|(values, rows)| self.write_data_file(values, rows, label));
        in_order(STORAGE_CONCURRENCY, writes).await
    }

    /// Writes change-feed files for `rows`, which end with the kind of change. They are split by
    /// partition, unless `partition` spells the one that they are all in.
    pub(crate) async fn write_changes(
        self,
        rows: RecordBatch,
        partition: Option<PartitionValues>,
    ) -> Result<Vec<Cdc>> {
        let partitions = match partition {
            Some(values) => vec![(values, rows)],
            None => self.split(rows).await?,
        };
        let writes = partitions.into_iter().map(|(partition_values, rows)| async move {
            let layout = self.0.layout.clone();
            let (content, _) = blocking(move || encode(&stored_columns(&layout, &rows)?)).await?;
            let size = content.len() as u64;
            let folder =
                format!("{CHANGE_FOLDER}/{}", partition::folder(&self.0.layout, &partition_values));
            let path = self.put(&folder, "cdc", content).await?;
            Ok(Cdc { path, partition_values, size, data_change: false })
        });
        in_order(STORAGE_CONCURRENCY, writes).await
    }

    async fn split(self, rows: RecordBatch) -> Result<Vec<(PartitionValues, RecordBatch)>> {
        let layout = self.0.layout.clone();
        match rows.num_rows() {
            0 => Ok(Vec::new()),
            _ if layout.partition_columns.is_empty() => partition::split(&layout, rows),
            _ => blocking(move || partition::split(&layout, rows)).await,
        }
    }

    /// Writes rows of one partition, which the log is to spell as `partition_values`.
    pub(super) async fn write_data_file(
        self,
        partition_values: PartitionValues,
        rows: RecordBatch,
        label: Label,
    ) -> Result<Arc<DataFile>> {
        let context = self.0.clone();
        let is_foreign = self
            .0
            .strict_scope()
            .zip(label.shard)
            .is_some_and(|(scope, shard)| shard != scope.index());
        let (content, stats, index) = blocking(move || {
            let stored = stored_columns(&context.layout, &rows)?;
            let (content, footer) = encode(&stored)?;
            let stats =
                statistics::collect(&context.layout, &context.key, stored.schema_ref(), &footer)?;
            let index = (context.keeps_index && !is_foreign)
                .then(|| FileIndex::of(Keys::of(&rows, &context.key)?, &context.memory));
            Ok((content, stats, index.transpose()?))
        })
        .await?;
        let size = content.len() as u64;
        let tags = [
            label.is_full.then(|| (FULL_TAG.to_owned(), Some("true".to_owned()))),
            self.0.scope.as_ref().map(|scope| (SHARD_TAG.to_owned(), Some(scope.tag(label.shard)))),
        ];
        let tags: BTreeMap<_, _> = tags.into_iter().flatten().collect();
        let file = DataFile::new(Add {
            path: self
                .put(&partition::folder(&self.0.layout, &partition_values), "part", content)
                .await?,
            partition_values,
            size,
            modification_time: self.0.clock.now_millis(),
            stats: Some(stats),
            tags: Some(tags).filter(|tags| !tags.is_empty()),
            ..Add::default()
        });
        if let Some(index) = index {
            file.indexes.set(index);
        }
        Ok(Arc::new(file))
    }

    /// Stores a new file and returns its path as the log spells it.
    async fn put(self, folder: &str, kind: &str, content: Vec<u8>) -> Result<String> {
        let path = format!("{folder}{kind}-{}.snappy.parquet", uuid::Uuid::new_v4());
        let object = Path::parse(&path).map_err(|cause| Error::Data(cause.into()))?;
        self.0.location.put(&object, content).await?;
        // Folder names are escaped already, so `%` is all that a URI cannot hold as it is.
        Ok(path.replace('%', "%25"))
    }
}

fn stored_columns(layout: &Layout, rows: &RecordBatch) -> Result<RecordBatch> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for (at, field) in rows.schema_ref().fields().iter().enumerate() {
        if let Some(stored) =
            without_void(field).filter(|_| !layout.partition_columns.contains(&at))
        {
            columns.push(conform(rows.column(at), &stored)?);
            fields.push(stored);
        }
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

fn encode(rows: &RecordBatch) -> Result<(Vec<u8>, ParquetMetaData)> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(Some(vec![lake_store::proleptic_marker()]))
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_data_page_row_count_limit(PAGE_ROWS);
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let path = || ColumnPath::new(vec![field.name().clone()]);
        if !column.data_type().is_nested() && is_mostly_distinct(column)? {
            properties = properties.set_column_dictionary_enabled(path(), false);
        }
    }
    // Parquet's bounds leave NaN out, so a reader that trusts them would skip it.
    let with_nan: Vec<_> = rows.columns().iter().map(has_nan).collect();
    if with_nan.contains(&true) {
        let leaves = ArrowSchemaConverter::new().convert(rows.schema_ref())?;
        for (at, leaf) in leaves.columns().iter().enumerate() {
            if with_nan[leaves.get_column_root_idx(at)] {
                properties = properties
                    .set_column_statistics_enabled(leaf.path().clone(), EnabledStatistics::None);
            }
        }
    }
    // Other readers should not be told to use views, which are only this crate's choice.
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut content = Vec::with_capacity(batch_bytes(rows) / 2);
    let mut writer = ArrowWriter::try_new_with_options(&mut content, rows.schema(), options)?;
    writer.write(rows)?;
    let footer = writer.close()?;
    Ok((content, footer))
}

/// A dictionary on such a column costs most of the encoding time and saves nothing.
fn is_mostly_distinct(column: &ArrayRef) -> Result<bool> {
    let step = column.len().div_ceil(DICTIONARY_SAMPLE_ROWS).max(1);
    let rows = UInt32Array::from_iter_values((0..column.len() as u32).step_by(step));
    let sample = Keys::of_columns(&[take(column, &rows, None)?])?;
    let values: Vec<_> = sample.valid_tags().collect();
    let distinct: HashSet<_, foldhash::fast::FixedState> = values.iter().collect();
    Ok(distinct.len() * 20 >= values.len() * 19)
}

fn has_nan(column: &ArrayRef) -> bool {
    match column.data_type() {
        DataType::Float32 => column
            .as_primitive::<Float32Type>()
            .values()
            .iter()
            .fold(false, |seen, v| seen | v.is_nan()),
        DataType::Float64 => column
            .as_primitive::<Float64Type>()
            .values()
            .iter()
            .fold(false, |seen, v| seen | v.is_nan()),
        nested if nested.is_nested() => {
            column.to_data().child_data().iter().any(|child| has_nan(&make_array(child.clone())))
        }
        _ => false,
    }
}
