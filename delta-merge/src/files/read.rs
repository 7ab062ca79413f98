//! Reads rows from data files, by position if need be.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch, RecordBatchOptions, new_null_array,
};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use change_stream::Priority;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, RowSelection,
};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};

use lake_store::{LegacyCalendar, ParquetFile, has_int96};
use parquet::basic::Type;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use roaring::RoaringBitmap;

use super::stretches::{Stretch, stretches};
use super::{DataFile, partition};
use crate::protocol::{Layout, properties};
use crate::schema::{conform_stored, map_leaves, stored_position};
use crate::task::{CORES, blocking, in_order};
use crate::{Error, MemoryBudget, Result, TableLocation};

const BATCH_ROWS: usize = 1 << 17;
const BATCH_BYTES: usize = 4 << 20;
/// The most that Arrow takes for one value, apart from its text.
const SLOT_BYTES: usize = 16;

/// Which rows of a file to read.
#[derive(Debug, Clone)]
pub(crate) enum Rows {
    All,
    Except(Arc<RoaringBitmap>),
    Only(Arc<RoaringBitmap>),
}

impl Rows {
    /// The rows of the stretch's row group to decode. Deleted ones are cheaper to drop afterwards.
    fn within(&self, stretch: &Stretch) -> RowSelection {
        let in_group = |row: u32| (row - stretch.group_rows.start) as usize;
        let ranges = match self {
            Self::Only(wanted) => {
                let rows = wanted.range(stretch.rows.clone()).map(in_group);
                rows.map(|row| row..row + 1).collect()
            }
            _ => {
                let whole_stretch = in_group(stretch.rows.start)..in_group(stretch.rows.end);
                vec![whole_stretch]
            }
        };
        RowSelection::from_consecutive_ranges(ranges.into_iter(), stretch.group_rows.len())
    }
}

/// Reads some of a table's columns. Whatever a file looks like inside, the batches have the
/// table's types, partition values filled in, and NULL for a column that the file lacks.
#[derive(Debug, Clone)]
pub(crate) struct FileReader {
    location: TableLocation,
    schema: SchemaRef,
    partition_zone: Option<Arc<str>>,
    /// What the footers that it keeps count against. Without one it keeps none.
    memory: Option<MemoryBudget>,
}

impl FileReader {
    pub(crate) fn new(location: &TableLocation, layout: &Layout, columns: &[usize]) -> Self {
        let fields: Vec<_> =
            columns.iter().map(|&at| layout.copied_schema.fields()[at].clone()).collect();
        let partition_zone = layout.property(properties::PARTITION_TIME_ZONE).map(Arc::from);
        let schema = Arc::new(Schema::new(fields));
        Self { location: location.clone(), schema, partition_zone, memory: None }
    }

    pub(super) fn keeping_footers(self, memory: &MemoryBudget) -> Self {
        Self { memory: Some(memory.clone()), ..self }
    }

    pub(crate) fn location(&self) -> &TableLocation {
        &self.location
    }

    /// Also reads `field`, which is in the files but not in the table.
    pub(crate) fn with_extra_column(mut self, field: Field) -> Self {
        let fields: Vec<FieldRef> =
            self.schema.fields().iter().cloned().chain([field.into()]).collect();
        self.schema = Arc::new(Schema::new(fields));
        self
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The chosen rows of `file`, in order.
    pub(crate) fn read(
        &self,
        file: Arc<DataFile>,
        rows: Rows,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        stream::once(self.clone().open(file, rows)).try_flatten().boxed()
    }

    /// All rows of `file`, deleted ones too, if these columns of them are in memory.
    pub(super) fn kept_rows(&self, file: &DataFile, now_millis: i64) -> Option<RecordBatch> {
        file.kept_rows.get(&self.schema, self.partition_zone.as_ref(), now_millis)
    }

    pub(super) fn keep_rows(&self, file: &DataFile, all: &RecordBatch, now_millis: i64) {
        if let Some(memory) = &self.memory {
            file.kept_rows.keep(all, self.partition_zone.as_ref(), memory, now_millis);
        }
    }

    /// False if `file` is known to have none of these columns.
    pub(super) fn may_find_any_in(&self, file: &DataFile) -> bool {
        let Some((footer, _)) = file.footer.metadata.get() else { return true };
        self.schema
            .fields()
            .iter()
            .any(|it| stored_position(footer.schema().fields(), it).is_some())
    }

    /// About how much memory all rows of `file` would take.
    pub(super) async fn memory_for_all_rows(&self, file: &DataFile) -> Result<usize> {
        let (_, footer, projection) = self.locate_columns(file).await?;
        let row_count = usize::try_from(footer.metadata().file_metadata().num_rows()).unwrap_or(0);
        let stored = footer.schema().fields();
        let filled_in =
            self.schema.fields().iter().filter(|it| stored_position(stored, it).is_none());
        let row_bytes = row_bytes(footer.metadata(), &projection) + filled_in.count() * SLOT_BYTES;
        Ok(row_count.saturating_mul(row_bytes))
    }

    /// The given rows of each file, as one batch in that order.
    pub(crate) async fn read_positions(
        &self,
        positions: Vec<(Arc<DataFile>, RoaringBitmap)>,
    ) -> Result<RecordBatch> {
        let reads = positions
            .into_iter()
            .map(|(file, rows)| self.read(file, Rows::Only(rows.into())).try_collect::<Vec<_>>());
        let batches = in_order(*CORES * 2, reads).await?;
        Ok(concat_batches(&self.schema, batches.iter().flatten())?)
    }

    async fn locate_columns(
        &self,
        file: &DataFile,
    ) -> Result<(ParquetFile, ArrowReaderMetadata, ProjectionMask)> {
        let mut input = ParquetFile::new(
            self.location.store().clone(),
            self.location.resolve(&file.add.path)?,
            file.add.size,
        );
        let footer = self.footer(file, &mut input).await.map_err(|it| name_file(it, file))?;
        let stored = self
            .schema
            .fields()
            .iter()
            .filter(|field| !partition::is_partition(field, &file.add.partition_values));
        let roots = stored.filter_map(|field| stored_position(footer.schema().fields(), field));
        let projection = ProjectionMask::roots(footer.parquet_schema(), roots);
        Ok((input, footer, projection))
    }

    async fn open(
        self,
        file: Arc<DataFile>,
        rows: Rows,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (input, footer, projection) = self.locate_columns(&file).await?;
        let row_bytes = row_bytes(footer.metadata(), &projection);
        let batch_rows = (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS);
        let stretches = stretches(footer.metadata(), &projection)
            .ok_or_else(|| Error::damaged(&file.add.path, "it has more than 2^32 rows"))?;

        let named = file.clone();
        let read_stretch = move |stretch: Stretch| {
            let builder =
                ParquetRecordBatchStreamBuilder::new_with_metadata(input.clone(), footer.clone())
                    .with_projection(projection.clone())
                    .with_batch_size(batch_rows)
                    .with_row_groups(vec![stretch.group])
                    .with_row_selection(rows.within(&stretch));
            let (reader, file, rows) = (self.clone(), file.clone(), rows.clone());
            async move {
                let decoder = builder.build()?.next_row_group().await?;
                Ok::<_, Error>(reader.decode(file, rows, decoder, stretch.rows.start))
            }
        };
        let batches = stream::iter(stretches).then(read_stretch).try_flatten();
        Ok(batches.map_err(move |error| name_file(error, &named)).boxed())
    }

    async fn footer(
        &self,
        file: &DataFile,
        input: &mut ParquetFile,
    ) -> Result<ArrowReaderMetadata> {
        let cache = &file.footer;
        if let Some((footer, _)) = cache.metadata.get() {
            return Ok(footer.clone());
        }
        let footer = load_footer(input).await?;
        let (facts, bytes) = (footer.metadata().file_metadata(), footer.metadata().memory_size());
        cache.row_count.get_or_init(|| u64::try_from(facts.num_rows()).unwrap_or(0));
        cache.legacy_calendar.get_or_init(|| LegacyCalendar::of(facts));
        if let Some(room) =
            self.memory.as_ref().and_then(|it| it.try_reserve(bytes, Priority::Bulk))
        {
            cache.metadata.get_or_init(|| (footer.clone(), room));
        }
        Ok(footer)
    }

    /// Decodes fetched pages off the runtime, a batch at a time.
    fn decode(
        self,
        file: Arc<DataFile>,
        rows: Rows,
        decoder: Option<ParquetRecordBatchReader>,
        first_row: u32,
    ) -> impl Stream<Item = Result<RecordBatch>> {
        stream::try_unfold((decoder, first_row), move |(decoder, first_row)| {
            let (reader, file, rows) = (self.clone(), file.clone(), rows.clone());
            async move {
                let Some(mut decoder) = decoder else { return Ok(None) };
                blocking(move || {
                    let Some(stored) = decoder.next().transpose()? else { return Ok(None) };
                    let next_row = first_row + stored.num_rows() as u32;
                    let batch = reader.present(&file, stored, &rows, first_row)?;
                    Ok(Some((batch, (Some(decoder), next_row))))
                })
                .await
            }
        })
    }

    /// Turns a batch as the file has it into a batch as the table has it.
    fn present(
        &self,
        file: &DataFile,
        mut stored: RecordBatch,
        rows: &Rows,
        first_row: u32,
    ) -> Result<RecordBatch> {
        if let Rows::Except(deleted) = rows {
            stored = without(stored, deleted, first_row)?;
        }
        let len = stored.num_rows();
        let legacy = file.footer.legacy_calendar.get().copied().flatten();
        let column = |field: &FieldRef| {
            if partition::is_partition(field, &file.add.partition_values) {
                return partition::column(
                    field,
                    &file.add.partition_values,
                    self.partition_zone.as_ref(),
                    len,
                );
            }
            let Some(at) = stored_position(stored.schema_ref().fields(), field) else {
                return Ok(new_null_array(field.data_type(), len));
            };
            let column = conform_stored(stored.column(at), field)?;
            if legacy.is_some_and(|calendar| calendar.shifts(&column)) {
                let problem = format!(
                    "column `{}` has early dates in Spark's legacy calendar; rewrite the table in \
                     Spark with the `RebaseModeInWrite` settings at `CORRECTED`",
                    field.name()
                );
                return Err(Error::damaged(&file.add.path, problem));
            }
            Ok(if matches!(rows, Rows::Only(_)) { release_pages(column) } else { column })
        };
        let columns = self.schema.fields().iter().map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(len));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

/// `rows`, which start at `first_row` of their file, less the `deleted` ones.
pub(super) fn without(
    rows: RecordBatch,
    deleted: &RoaringBitmap,
    first_row: u32,
) -> Result<RecordBatch> {
    if deleted.is_empty() {
        return Ok(rows);
    }
    let mut keep = BooleanBufferBuilder::new(rows.num_rows());
    keep.append_n(rows.num_rows(), true);
    for row in deleted.range(first_row..first_row + rows.num_rows() as u32) {
        keep.set_bit((row - first_row) as usize, false);
    }
    Ok(filter_record_batch(&rows, &keep.finish().into())?)
}

/// Views point into whole pages, which a few scattered rows should not keep in memory.
fn release_pages(column: ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Utf8View => Arc::new(column.as_string_view().gc()),
        DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
        _ => column,
    }
}

/// `rows` in buffers of their own, so that keeping them keeps nothing else.
pub(super) fn detached(rows: &RecordBatch) -> Result<RecordBatch> {
    let columns = rows.columns().iter().cloned().map(release_pages).collect();
    Ok(RecordBatch::try_new(rows.schema(), columns)?)
}

fn name_file(error: Error, file: &DataFile) -> Error {
    match error {
        Error::Data(cause) => Error::damaged(&file.add.path, cause),
        other => other,
    }
}

fn row_bytes(footer: &ParquetMetaData, projection: &ProjectionMask) -> usize {
    let columns = footer.row_groups().iter().flat_map(|group| group.columns().iter().enumerate());
    let bytes: i64 = columns
        .filter(|(at, _)| projection.leaf_included(*at))
        .map(|(_, column)| column.uncompressed_size().max(decoded_bytes(column)))
        .fold(0, i64::saturating_add);
    usize::try_from(bytes / footer.file_metadata().num_rows().max(1)).unwrap_or(0)
}

/// A dictionary or a run of NULLs stores in a few bits what takes a whole slot in Arrow.
fn decoded_bytes(column: &ColumnChunkMetaData) -> i64 {
    let slot_bytes = match column.column_type() {
        Type::BOOLEAN => 1,
        Type::INT32 | Type::FLOAT => 4,
        Type::INT64 | Type::INT96 | Type::DOUBLE => 8,
        Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY => 16,
    };
    let text_bytes = column.unencoded_byte_array_data_bytes().unwrap_or(0);
    column.num_values().saturating_mul(slot_bytes).saturating_add(text_bytes)
}

async fn load_footer(input: &mut ParquetFile) -> Result<ArrowReaderMetadata> {
    let footer = input.get_metadata(None).await?;
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(footer.clone(), options.clone())?;
    // Spark's INT96 timestamps would overflow as nanoseconds outside the years 1677 to 2262.
    let has_int96 = has_int96(footer.file_metadata());
    let decoded_as = |leaf: &DataType| match leaf {
        DataType::Utf8 => DataType::Utf8View,
        DataType::Binary => DataType::BinaryView,
        DataType::Timestamp(TimeUnit::Nanosecond, None) if has_int96 => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        other => other.clone(),
    };
    let fields: Vec<_> =
        plain.schema().fields().iter().map(|field| map_leaves(field, &decoded_as)).collect();
    Ok(ArrowReaderMetadata::try_new(footer, options.with_schema(Arc::new(Schema::new(fields))))?)
}
