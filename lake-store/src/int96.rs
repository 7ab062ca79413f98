//! The timestamps of Spark and Hive, which overflow as nanoseconds outside the years 1677 to 2262.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as PhysicalType;

/// A footer with which a file's INT96 columns are read as instants in microseconds. `None` if it has none.
pub fn int96_in_micros(
    footer: &ArrowReaderMetadata,
    options: ArrowReaderOptions,
) -> parquet::errors::Result<Option<ArrowReaderMetadata>> {
    let leaves = footer.parquet_schema().columns().iter();
    let mut is_int96 = leaves.map(|leaf| leaf.physical_type() == PhysicalType::INT96);
    let fields: Fields =
        footer.schema().fields().iter().map(|it| in_micros(it, &mut is_int96)).collect();
    if fields == *footer.schema().fields() {
        return Ok(None);
    }
    ArrowReaderMetadata::try_new(
        footer.metadata().clone(),
        options.with_schema(Arc::new(Schema::new(fields))),
    )
    .map(Some)
}

/// `field` with each leaf that `is_int96` as an instant in microseconds.
fn in_micros(field: &FieldRef, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(children) => {
            DataType::Struct(children.iter().map(|it| in_micros(it, is_int96)).collect())
        }
        DataType::List(item) => DataType::List(in_micros(item, is_int96)),
        DataType::LargeList(item) => DataType::LargeList(in_micros(item, is_int96)),
        DataType::FixedSizeList(item, size) => {
            DataType::FixedSizeList(in_micros(item, is_int96), *size)
        }
        DataType::Map(entries, is_sorted) => {
            DataType::Map(in_micros(entries, is_int96), *is_sorted)
        }
        _ if is_int96.next() == Some(true) => {
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
        }
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
