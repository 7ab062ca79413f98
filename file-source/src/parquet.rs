//! Parquet files.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{
    DataType, Field, FieldRef, Schema, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use change_stream::{BoxError, field_named};
use lake_store::{LegacyCalendar, int96_in_micros};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};

use crate::parquet_shape;
use crate::rows::{FileRows, cast_exactly};

const MAX_BATCH_ROWS: usize = 1 << 16;

/// Keeps long strings within Arrow's 32-bit offsets.
const MAX_BATCH_BYTES: i64 = 64 << 20;

/// Data frames save every number in 64 bits and every time in nanoseconds, so such columns are
/// narrowed to what the table has, provided that no value changes. If one would, the column stays as
/// it is for a table that `may_widen`.
pub(super) fn read(path: &Path, known: &Schema, may_widen: bool) -> Result<FileRows, BoxError> {
    let file = File::open(path)?;
    parquet_shape::check(&file)?;
    let footer = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
    let rows = read_with_int96(&file, footer.clone())?;
    if let Some(calendar) = LegacyCalendar::of(footer.metadata().file_metadata()) {
        for (at, field) in rows.schema.fields().iter().enumerate() {
            if rows.batches.iter().any(|batch| calendar.shifts(batch.column(at))) {
                return Err(format!(
                    "column `{}` has early dates in Spark's legacy calendar; write the file again \
                 with the `RebaseModeInWrite` settings at `CORRECTED`",
                    field.name()
                )
                .into());
            }
        }
    }
    let needs_own_type = |field: &Field, wanted: &DataType| {
        let narrower = field.clone().with_data_type(wanted.clone());
        may_widen
            && rows.batches.iter().any(|batch| narrow(&batch[field.name()], &narrower).is_err())
    };
    let narrowed = |field: &FieldRef| {
        let wanted = field_named(known, field.name()).map(Field::data_type);
        let data_type = match (field.data_type(), wanted) {
            (DataType::Timestamp(TimeUnit::Nanosecond, zone), _) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            (own, Some(wanted))
                if own.is_numeric() && wanted.is_numeric() && !needs_own_type(field, wanted) =>
            {
                wanted.clone()
            }
            (own, _) => own.clone(),
        };
        field.as_ref().clone().with_data_type(data_type)
    };
    let schema = Schema::new(rows.schema.fields().iter().map(narrowed).collect::<Vec<_>>());
    rows.converted(Arc::new(schema), narrow)
}

/// Reads INT96 timestamps in microseconds, as they overflow in nanoseconds after the year 2262.
fn read_with_int96(file: &File, footer: ArrowReaderMetadata) -> Result<FileRows, BoxError> {
    let in_nanos = read_as(file, footer.clone())?;
    let Some(footer) = int96_in_micros(&footer, ArrowReaderOptions::new())? else {
        return Ok(in_nanos);
    };
    let rows = read_as(file, footer)?;
    for (coarse, fine) in rows.batches.iter().zip(&in_nanos.batches) {
        for (at, field) in rows.schema.fields().iter().enumerate() {
            let name = field.name();
            if has_lost_nanos(coarse.column(at), fine.column(at)) {
                return Err(
                    format!("column `{name}` has times that microseconds would round").into()
                );
            }
        }
    }
    Ok(rows)
}

/// Nanoseconds that overflow wrap around, so they still tell whether they were whole microseconds.
fn has_lost_nanos(micros: &ArrayRef, nanos: &ArrayRef) -> bool {
    let both = micros
        .as_primitive_opt::<TimestampMicrosecondType>()
        .zip(nanos.as_primitive_opt::<TimestampNanosecondType>());
    both.is_some_and(|(micros, nanos)| {
        !micros.iter().map(|it| it.map(|it| it.wrapping_mul(1000))).eq(nanos)
    })
}

fn read_as(file: &File, footer: ArrowReaderMetadata) -> Result<FileRows, BoxError> {
    let groups = footer.metadata().row_groups().iter();
    let row_bytes = groups.map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
    let batch_rows = usize::try_from(MAX_BATCH_BYTES / row_bytes.unwrap_or(1).max(1))?;
    let schema = footer.schema().clone();
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone()?, footer);
    let reader = reader.with_batch_size(batch_rows.clamp(1, MAX_BATCH_ROWS)).build()?;
    let batches: Vec<RecordBatch> = reader.collect::<Result<_, _>>()?;
    Ok(FileRows { schema, batches, blank_row_count: 0 })
}

fn narrow(column: &ArrayRef, field: &Field) -> Result<ArrayRef, BoxError> {
    let narrowed = cast_exactly(column, field)?;
    if arrow::compute::cast(&narrowed, column.data_type())?.as_ref() != column.as_ref() {
        return Err(format!(
            "it is {} in the file, with values that {} would round",
            column.data_type(),
            field.data_type()
        )
        .into());
    }
    Ok(narrowed)
}
