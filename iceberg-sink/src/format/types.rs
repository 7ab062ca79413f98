//! Between Iceberg's types and Arrow's.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use iceberg::spec::{ListType, MapType, NestedField, PrimitiveType, StructType, Type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::{Error, Result};

pub(crate) const ROW_ID: i32 = 2_147_483_540;
pub(crate) const LAST_UPDATED_ID: i32 = 2_147_483_539;
const UTC: &str = "+00:00";

pub(crate) fn field_id(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

pub(crate) fn with_id(field: Field, id: i32) -> FieldRef {
    Arc::new(
        field
            .with_metadata(HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())])),
    )
}

/// The two columns of row lineage.
pub(crate) fn lineage_fields() -> [FieldRef; 2] {
    [("_row_id", ROW_ID), ("_last_updated_sequence_number", LAST_UPDATED_ID)]
        .map(|(name, id)| with_id(Field::new(name, DataType::Int64, true), id))
}

pub(crate) fn arrow_field(field: &NestedField) -> Result<FieldRef> {
    let data_type = match &*field.field_type {
        Type::Primitive(primitive) => arrow_type(primitive),
        Type::Struct(nested) => DataType::Struct(
            nested.fields().iter().map(|it| arrow_field(it)).collect::<Result<_>>()?,
        ),
        Type::List(list) => DataType::List(arrow_field(&list.element_field)?),
        Type::Map(map) => {
            let pair = Fields::from([arrow_field(&map.key_field)?, arrow_field(&map.value_field)?]);
            DataType::Map(Arc::new(Field::new_struct("key_value", pair, false)), false)
        }
        Type::Variant(_) => {
            return Err(Error::column(
                &field.name,
                "is a variant, which this writer does not support",
            ));
        }
    };
    Ok(with_id(Field::new(&field.name, data_type, !field.required), field.id))
}

fn arrow_type(primitive: &PrimitiveType) -> DataType {
    use PrimitiveType::*;
    match *primitive {
        Boolean => DataType::Boolean,
        Int => DataType::Int32,
        Long => DataType::Int64,
        Float => DataType::Float32,
        Double => DataType::Float64,
        Decimal { precision, scale } => DataType::Decimal128(precision as u8, scale as i8),
        Date => DataType::Date32,
        Time => DataType::Time64(TimeUnit::Microsecond),
        Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
        TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
        TimestamptzNs => DataType::Timestamp(TimeUnit::Nanosecond, Some(UTC.into())),
        String => DataType::Utf8,
        Uuid => DataType::FixedSizeBinary(16),
        Fixed(len) => DataType::FixedSizeBinary(len as i32),
        Binary => DataType::LargeBinary,
    }
}

/// A column of the nearest type that Iceberg has, with the ids after `last_id`. Each value is checked as it
/// is written.
pub(crate) fn new_field(source: &Field, last_id: &mut i32) -> Result<NestedField> {
    *last_id += 1;
    let id = *last_id;
    Ok(NestedField::new(
        id,
        source.name(),
        new_type(source.name(), source.data_type(), last_id)?,
        !source.is_nullable(),
    ))
}

fn new_type(name: &str, source: &DataType, last_id: &mut i32) -> Result<Type> {
    use DataType::*;
    let mut part = |field: &Field, name: &str| {
        new_field(field, last_id).map(|it| Arc::new(NestedField { name: name.to_owned(), ..it }))
    };
    Ok(Type::Primitive(match source {
        Dictionary(_, values) => return new_type(name, values, last_id),
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            return Ok(Type::List(ListType::new(part(item, "element")?)));
        }
        Map(entries, _)
            if let Struct(pair) = entries.data_type()
                && let [key, value] = &pair[..] =>
        {
            return Ok(Type::Map(MapType::new(part(key, "key")?, part(value, "value")?)));
        }
        Struct(fields) => {
            let fields = fields.iter().map(|it| part(it, it.name())).collect::<Result<_>>()?;
            return Ok(Type::Struct(StructType::new(fields)));
        }
        Boolean => PrimitiveType::Boolean,
        Int8 | Int16 | Int32 | UInt8 | UInt16 => PrimitiveType::Int,
        Int64 | UInt32 => PrimitiveType::Long,
        UInt64 => PrimitiveType::Decimal { precision: 20, scale: 0 },
        Float16 | Float32 => PrimitiveType::Float,
        Float64 => PrimitiveType::Double,
        Date32 | Date64 => PrimitiveType::Date,
        Time32(_) | Time64(_) => PrimitiveType::Time,
        Timestamp(_, None) => PrimitiveType::Timestamp,
        Timestamp(_, Some(_)) => PrimitiveType::Timestamptz,
        &(Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale))
            if digits <= 38 && scale >= 0 =>
        {
            PrimitiveType::Decimal { precision: digits.into(), scale: scale.unsigned_abs().into() }
        }
        FixedSizeBinary(len) => PrimitiveType::Fixed(len.unsigned_abs().into()),
        Null | Utf8 | LargeUtf8 | Utf8View => PrimitiveType::String,
        Binary | LargeBinary | BinaryView => PrimitiveType::Binary,
        _ => {
            return Err(Error::column(name, format!("has the type {source}, which Iceberg lacks")));
        }
    }))
}
