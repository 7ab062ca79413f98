//! Brings arrays to the exact types of a table's columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use change_stream::position_of;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::types::{FIELD_ID, PHYSICAL_NAME, map_fields};
use super::{Column, Mapping, Shape};
use crate::{Error, Result};

/// Converts a caller's array to the type of `field`.
pub(crate) fn conform(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    convert(array, field.data_type(), |fields, field| position_of(fields, field.name())).map_err(
        |cause| Error::column(field.name(), format!("has a value that does not fit: {cause}")),
    )
}

/// Converts an array read from a data file, whose nested fields go by their stored names.
pub(crate) fn conform_stored(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    convert(array, field.data_type(), stored_position).map_err(|cause| {
        Error::column(
            field.name(),
            format!("is stored with a type that the table no longer has: {cause}"),
        )
    })
}

/// The name that data files and partition values know a column by.
pub(crate) fn stored_name(field: &Field) -> &str {
    field.metadata().get(PHYSICAL_NAME).unwrap_or(field.name())
}

/// Where the `stored` fields of a data file have `field`.
pub(crate) fn stored_position(stored: &Fields, field: &Field) -> Option<usize> {
    let ids = || stored.iter().map(|it| it.metadata().get(PARQUET_FIELD_ID_META_KEY));
    match field.metadata().get(FIELD_ID) {
        Some(id) if ids().any(|it| it.is_some()) => ids().position(|it| it == Some(id)),
        _ => position_of(stored, stored_name(field)),
    }
}

/// Converts an array of a table's column to its [`file_field`].
pub(crate) fn to_stored(array: &ArrayRef, stored: &Field) -> Result<ArrayRef> {
    let find =
        |own: &Fields, stored: &Field| own.iter().position(|it| stored_name(it) == stored.name());
    Ok(convert(array, stored.data_type(), find)?)
}

/// `field`, which is `column`, as data files have it: with stored names and ids, and without `void`,
/// which Parquet lacks. `None` if nothing is left.
pub(crate) fn file_field(field: &Field, column: &Column, mapping: Mapping) -> Option<FieldRef> {
    let stored = |fields: &[FieldRef]| -> Fields {
        let stored = fields.iter().zip(&column.children).map(|(field, child)| {
            let stored = file_field(field, child, mapping);
            if column.shape == Shape::Struct { stored } else { stored.or(Some(field.clone())) }
        });
        stored.flatten().collect()
    };
    let data_type = match field.data_type() {
        DataType::Null => return None,
        DataType::Struct(fields) => {
            DataType::Struct(Some(stored(fields)).filter(|it| !it.is_empty())?)
        }
        DataType::List(item) => DataType::List(stored(std::slice::from_ref(item))[0].clone()),
        DataType::Map(entries, is_sorted) if let DataType::Struct(pair) = entries.data_type() => {
            DataType::Map(Field::new_struct(entries.name(), stored(pair), false).into(), *is_sorted)
        }
        other => other.clone(),
    };
    let id = column.text(FIELD_ID).filter(|_| mapping != Mapping::None);
    let metadata = id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id)).into_iter().collect();
    Some(
        Field::new(stored_name(field), data_type, field.is_nullable())
            .with_metadata(metadata)
            .into(),
    )
}

fn convert(
    array: &ArrayRef,
    to: &DataType,
    find: fn(&Fields, &Field) -> Option<usize>,
) -> Result<ArrayRef, ArrowError> {
    use DataType::*;
    let cast = |array: &ArrayRef, to: &DataType| {
        cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
    };
    let through = |step: DataType| convert(&cast(array, &step)?, to, find);
    Ok(match (array.data_type(), to) {
        (from, _) if from == to => array.clone(),
        (Null, _) | (_, Null) => new_null_array(to, array.len()),
        (Dictionary(_, values), _) => through(values.as_ref().clone())?,
        (Time32(_), _) => through(Int32)?,
        (Time64(_), _) => through(Int64)?,
        (FixedSizeBinary(_), _) => through(LargeBinary)?,
        (LargeList(item) | FixedSizeList(item, _), _) => through(List(item.clone()))?,
        // A time with no zone is taken as UTC, so only the label changes.
        (Timestamp(TimeUnit::Microsecond, _), Timestamp(_, zone)) => Arc::new(
            array
                .as_primitive::<TimestampMicrosecondType>()
                .clone()
                .with_timezone_opt(zone.clone()),
        ),
        (Timestamp(_, zone), Timestamp(..)) => {
            through(Timestamp(TimeUnit::Microsecond, zone.clone()))?
        }
        (List(_), List(item)) => {
            let list = array.as_list::<i32>();
            let values = convert(list.values(), item.data_type(), find)?;
            Arc::new(ListArray::try_new(
                item.clone(),
                list.offsets().clone(),
                values,
                list.nulls().cloned(),
            )?)
        }
        (Struct(from), Struct(fields)) => {
            let source = array.as_struct();
            let child = |field: &FieldRef| match find(from, field) {
                Some(at) => convert(source.column(at), field.data_type(), find),
                None => Ok(new_null_array(field.data_type(), array.len())),
            };
            let children = fields.iter().map(child).collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new(fields.clone(), children, source.nulls().cloned())?)
        }
        (Map(..), Map(entries, _)) => {
            let map = array.as_map();
            let (key, value) =
                map_fields(entries).ok_or(ArrowError::SchemaError("malformed map".into()))?;
            let children = vec![
                convert(map.keys(), key.data_type(), find)?,
                convert(map.values(), value.data_type(), find)?,
            ];
            let pairs =
                StructArray::try_new(vec![key.clone(), value.clone()].into(), children, None)?;
            Arc::new(MapArray::try_new(
                entries.clone(),
                map.offsets().clone(),
                pairs,
                map.nulls().cloned(),
                false,
            )?)
        }
        _ => cast(array, to)?,
    })
}

/// `field` with `leaf` applied to each type that has no children.
pub(crate) fn map_leaves(field: &FieldRef, leaf: &impl Fn(&DataType) -> DataType) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(map_leaves(item, leaf)),
        DataType::Map(entries, sorted) => DataType::Map(map_leaves(entries, leaf), *sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|f| map_leaves(f, leaf)).collect())
        }
        other => leaf(other),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// About how many bytes the values of `array` take, not counting buffers that it merely shares.
pub(crate) fn used_bytes(array: &dyn Array) -> usize {
    const VIEW_BYTES: usize = 16;
    let share_of = |values: &dyn Array, offsets: &[i32]| {
        let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        size_of_val(offsets) + used_bytes(&values.slice(start, end - start))
    };
    match array.data_type() {
        DataType::Utf8View => {
            array.len() * VIEW_BYTES + array.as_string_view().total_buffer_bytes_used()
        }
        DataType::BinaryView => {
            array.len() * VIEW_BYTES + array.as_binary_view().total_buffer_bytes_used()
        }
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|child| used_bytes(child)).sum()
        }
        DataType::List(_) => {
            share_of(array.as_list::<i32>().values(), array.as_list::<i32>().offsets())
        }
        DataType::Map(..) => share_of(array.as_map().entries(), array.as_map().offsets()),
        other => match other.primitive_width() {
            Some(width) => array.len() * width,
            None => array.to_data().get_slice_memory_size().unwrap_or(array.len()),
        },
    }
}
