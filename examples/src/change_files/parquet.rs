//! Parquet files.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow::array::{ArrayRef, RecordBatchReader};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::{FileRows, cast_exactly, field_named};

const MAX_BATCH_ROWS: usize = 1 << 16;

/// Keeps long strings within Arrow's 32-bit offsets.
const MAX_BATCH_BYTES: i64 = 64 << 20;

/// Data frames save every number in 64 bits and every time in nanoseconds, so such columns are
/// narrowed to what the table has, provided that no value changes.
pub(super) fn read(path: &Path, known: &Schema) -> Result<FileRows> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?;
    let groups = builder.metadata().row_groups().iter();
    let row_bytes = groups.map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
    let batch_rows = usize::try_from(MAX_BATCH_BYTES / row_bytes.unwrap_or(1).max(1))?;
    let reader = builder.with_batch_size(batch_rows.clamp(1, MAX_BATCH_ROWS)).build()?;
    let rows = FileRows { schema: reader.schema(), batches: reader.collect::<Result<_, _>>()? };

    let narrowed = |field: &FieldRef| {
        let wanted = field_named(known, field.name()).map(Field::data_type);
        let data_type = match (field.data_type(), wanted) {
            (DataType::Timestamp(TimeUnit::Nanosecond, zone), _) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            (own, Some(wanted)) if is_plain_number(own) && is_plain_number(wanted) => {
                wanted.clone()
            }
            (own, _) => own.clone(),
        };
        field.as_ref().clone().with_data_type(data_type)
    };
    let schema = Schema::new(rows.schema.fields().iter().map(narrowed).collect::<Vec<_>>());
    rows.converted(Arc::new(schema), narrow)
}

fn is_plain_number(data_type: &DataType) -> bool {
    data_type.is_integer() || data_type.is_floating()
}

fn narrow(column: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let narrowed = cast_exactly(column, field)?;
    ensure!(
        arrow::compute::cast(&narrowed, column.data_type())?.as_ref() == column.as_ref(),
        "it is {} in the file, with values that {} would round",
        column.data_type(),
        field.data_type()
    );
    Ok(narrowed)
}
