//! The Iceberg types of a new table.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use iceberg::arrow::arrow_schema_to_schema_auto_assign_ids;

use super::{bridge, conform};
use crate::{Error, Result};

pub(crate) fn table_schema(source: &Schema) -> Result<iceberg::spec::Schema> {
    conform::check_distinct(source.fields())?;
    if source.fields().is_empty() {
        return Err(Error::InvalidOption("a table needs at least one column".into()));
    }
    let fields = source.fields().iter().map(stored_field).collect::<Result<Vec<_>>>()?;
    Ok(arrow_schema_to_schema_auto_assign_ids(&*bridge::schema_to_old(Schema::new(fields))?)?)
}

fn stored_field(field: &FieldRef) -> Result<FieldRef> {
    Ok(Arc::new(
        field.as_ref().clone().with_data_type(stored_type(field.name(), field.data_type())?),
    ))
}

/// The nearest type that Iceberg has. Each value is checked as it is written.
fn stored_type(name: &str, source: &DataType) -> Result<DataType> {
    use DataType::*;
    Ok(match source {
        Dictionary(_, values) => stored_type(name, values)?,
        List(item) | LargeList(item) | FixedSizeList(item, _) => List(stored_field(item)?),
        Map(entries, _) => Map(stored_field(entries)?, false),
        Struct(fields) => Struct(fields.iter().map(stored_field).collect::<Result<_>>()?),
        Null => Utf8,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Date64 => Date32,
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into())),
        &(Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale))
            if digits <= 38 && scale >= 0 =>
        {
            Decimal128(digits, scale)
        }
        Boolean | FixedSizeBinary(_) | Date32 => source.clone(),
        _ if source.is_integer()
            || source.is_floating()
            || source.is_string()
            || source.is_binary() =>
        {
            source.clone()
        }
        _ => {
            return Err(Error::column(name, format!("has the type {source}, which Iceberg lacks")));
        }
    })
}
