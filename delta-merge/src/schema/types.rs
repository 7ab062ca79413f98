//! Arrow types to Delta types and back.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use change_stream::position_of;
use deltalake::kernel::{
    ArrayType, DataType as DeltaType, MapType, PrimitiveType, StructField, StructType,
};

use super::{DECLARED_TYPE, widens};
use crate::{Error, Result};

/// The field metadata that holds a column's name in data files under column mapping.
pub(crate) const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";

/// The field metadata that holds its id there.
pub(crate) const FIELD_ID: &str = "delta.columnMapping.id";

/// The most levels of structs, lists and maps in a column. Readers parse a schema recursively.
pub(crate) const MAX_DEPTH: usize = 40;

/// How a table's data files name its columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mapping {
    None,
    ByName,
    ById,
}

/// The Delta column that holds every value of `field`.
pub(crate) fn to_delta_field(field: &Field) -> Result<StructField> {
    let declared = field.metadata().get(DECLARED_TYPE).map(|it| (DECLARED_TYPE, it.clone()));
    Ok(delta_field_at(field, 0)?.with_metadata(declared))
}

/// Whether Delta allows `name` only with column mapping.
pub(crate) fn needs_mapping(name: &str) -> bool {
    name.contains([' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='])
}

/// As a Delta schema spells it, if Delta has it.
pub(crate) fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Null => "void".to_owned(),
        other => to_delta_type("", other, 0).map_or(other.to_string(), |it| it.to_string()),
    }
}

fn delta_field_at(field: &Field, depth: usize) -> Result<StructField> {
    let name = field.name();
    if name.is_empty() {
        return Err(Error::column(name, "has no name"));
    }
    Ok(StructField::new(name, to_delta_type(name, field.data_type(), depth)?, field.is_nullable()))
}

/// `field` as it is handled once a table has it.
pub(crate) fn as_stored(field: &Field) -> Result<Field> {
    to_arrow_field(&to_delta_field(field)?, Mapping::None)
}

fn to_delta_type(column: &str, data_type: &DataType, depth: usize) -> Result<DeltaType> {
    use DataType::*;
    if depth > MAX_DEPTH {
        return Err(Error::column(column, format!("is nested more than {MAX_DEPTH} levels deep")));
    }
    let unsupported = |advice: &str| {
        Error::column(column, format!("has type {data_type}, which Delta cannot hold; {advice}"))
    };
    let decimal = |precision: u8, scale: i8| {
        let scale = u8::try_from(scale).ok();
        scale
            .and_then(|scale| DeltaType::decimal(precision, scale).ok())
            .ok_or_else(|| unsupported("decimals have up to 38 digits and no negative scale"))
    };
    Ok(match data_type {
        Boolean => DeltaType::BOOLEAN,
        Int8 => DeltaType::BYTE,
        Int16 | UInt8 => DeltaType::SHORT,
        Int32 | UInt16 | Time32(_) => DeltaType::INTEGER,
        Int64 | UInt32 | Time64(_) => DeltaType::LONG,
        UInt64 => decimal(20, 0)?,
        Float16 | Float32 => DeltaType::FLOAT,
        Float64 => DeltaType::DOUBLE,
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => decimal(*p, *s)?,
        Utf8 | LargeUtf8 | Utf8View => DeltaType::STRING,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => DeltaType::BINARY,
        Date32 | Date64 => DeltaType::DATE,
        Timestamp(TimeUnit::Nanosecond, _) => return Err(unsupported("cast it to microseconds")),
        Timestamp(_, Some(_)) => DeltaType::TIMESTAMP,
        Timestamp(_, None) => DeltaType::TIMESTAMP_NTZ,
        Dictionary(_, values) => to_delta_type(column, values, depth)?,
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            ArrayType::new(to_delta_type(column, item.data_type(), depth + 1)?, item.is_nullable())
                .into()
        }
        Struct(fields) if !fields.is_empty() => {
            let fields = fields
                .iter()
                .map(|field| delta_field_at(field, depth + 1))
                .collect::<Result<Vec<_>>>()?;
            StructType::try_new(fields).map_err(|e| unsupported(&e.to_string()))?.into()
        }
        Map(entries, _) => {
            let (key, value) = map_fields(entries).ok_or_else(|| unsupported("it is malformed"))?;
            let key_type = to_delta_type(column, key.data_type(), depth + 1)?;
            MapType::new(
                key_type,
                to_delta_type(column, value.data_type(), depth + 1)?,
                value.is_nullable(),
            )
            .into()
        }
        _ => return Err(unsupported("cast it to another type")),
    })
}

/// The Arrow field that a Delta column is handled as. Text and bytes are views, which have no
/// 32-bit offsets to overflow.
pub(crate) fn to_arrow_field(field: &StructField, mapping: Mapping) -> Result<Field> {
    let data_type = to_arrow_type(field.name(), field.data_type(), mapping)?;
    let keys: &[&str] = match mapping {
        Mapping::None => &[],
        Mapping::ByName => &[PHYSICAL_NAME],
        Mapping::ById => &[PHYSICAL_NAME, FIELD_ID],
    };
    let entry = |&key: &&str| Some((key.to_owned(), field.metadata().get(key)?.to_string()));
    let metadata: HashMap<_, _> = keys.iter().filter_map(entry).collect();
    Ok(Field::new(field.name(), data_type, field.is_nullable()).with_metadata(metadata))
}

fn to_arrow_type(column: &str, data_type: &DeltaType, mapping: Mapping) -> Result<DataType> {
    let unsupported =
        || Error::column(column, format!("has type {data_type}, which is not supported"));
    Ok(match data_type {
        DeltaType::Primitive(primitive) => match primitive {
            PrimitiveType::Void => DataType::Null,
            PrimitiveType::Boolean => DataType::Boolean,
            PrimitiveType::Byte => DataType::Int8,
            PrimitiveType::Short => DataType::Int16,
            PrimitiveType::Integer => DataType::Int32,
            PrimitiveType::Long => DataType::Int64,
            PrimitiveType::Float => DataType::Float32,
            PrimitiveType::Double => DataType::Float64,
            PrimitiveType::Decimal(decimal) => {
                DataType::Decimal128(decimal.precision(), decimal.scale().cast_signed())
            }
            PrimitiveType::String => DataType::Utf8View,
            PrimitiveType::Binary => DataType::BinaryView,
            PrimitiveType::Date => DataType::Date32,
            PrimitiveType::Timestamp => instant_type(),
            PrimitiveType::TimestampNtz => DataType::Timestamp(TimeUnit::Microsecond, None),
            _ => return Err(unsupported()),
        },
        DeltaType::Array(array) => {
            let element = to_arrow_type(column, array.element_type(), mapping)?;
            DataType::List(Arc::new(Field::new("element", element, array.contains_null())))
        }
        DeltaType::Struct(fields) => DataType::Struct(
            fields.fields().map(|it| to_arrow_field(it, mapping)).collect::<Result<Fields>>()?,
        ),
        DeltaType::Map(map) => {
            let entry = Fields::from(vec![
                Field::new("key", to_arrow_type(column, map.key_type(), mapping)?, false),
                Field::new(
                    "value",
                    to_arrow_type(column, map.value_type(), mapping)?,
                    map.value_contains_null(),
                ),
            ]);
            DataType::Map(Arc::new(Field::new("key_value", DataType::Struct(entry), false)), false)
        }
        DeltaType::Variant(_) => return Err(unsupported()),
    })
}

/// Refuses a source column unless the table's column holds every value that it can have.
pub(crate) fn check_fits(source: &Field, table: &Field) -> Result<()> {
    if source.data_type() == table.data_type() || fits(source.data_type(), table.data_type()) {
        return Ok(());
    }
    to_delta_field(source)?;
    Err(Error::column(
        table.name(),
        format!(
            "is {} in the source but {} in the table, which cannot hold all its values; correct \
             the source's type, widen the column, or merge into a new table",
            type_name(source.data_type()),
            type_name(table.data_type()),
        ),
    ))
}

pub(crate) fn fits(source: &DataType, table: &DataType) -> bool {
    use DataType::*;
    match (source, table) {
        (Null, _) => true,
        (Dictionary(_, values), _) => fits(values, table),
        (List(from) | LargeList(from) | FixedSizeList(from, _), List(to)) => {
            fits(from.data_type(), to.data_type())
        }
        (Struct(from), Struct(to)) => from.iter().all(|field| {
            position_of(to, field.name())
                .is_some_and(|at| fits(field.data_type(), to[at].data_type()))
        }),
        (Map(from, _), Map(to, _)) => {
            map_fields(from).zip(map_fields(to)).is_some_and(|(from, to)| {
                fits(from.0.data_type(), to.0.data_type())
                    && fits(from.1.data_type(), to.1.data_type())
            })
        }
        _ => to_delta_type("", source, 0)
            .and_then(|delta| to_arrow_type("", &delta, Mapping::None))
            .is_ok_and(|it| {
                matches!((&it, table), (Timestamp(..), Timestamp(..))) || widens(&it, table)
            }),
    }
}

/// The key and value fields of a map's entries.
pub(crate) fn map_fields(entries: &Field) -> Option<(&Field, &Field)> {
    match entries.data_type() {
        DataType::Struct(fields) if fields.len() == 2 => Some((&fields[0], &fields[1])),
        _ => None,
    }
}

/// Delta's `timestamp`.
pub(crate) fn instant_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}
