//! What a change file says about a change, put in the columns that the sink knows.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, ListBuilder, RecordBatch, StringBuilder,
    StructArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use change_stream::{ChangeBuilder, UNAVAILABLE_VALUE, field_named, same_name};

use crate::{Error, Result};

/// Lists the values that Debezium left out in a column that is added if there are any.
pub(crate) fn mark_unchanged(rows: RecordBatch, key: &[String]) -> Result<RecordBatch> {
    let mut marked = Vec::new();
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        if let Some(is_marker) = find_markers(column)?.filter(|it| it.true_count() > 0) {
            let name = field.name();
            let is_key = key.iter().any(|it| same_name(it, name));
            if is_key {
                return Err(Error::BadChange(format!(
                    "column `{name}` is in the key, but holds `{UNAVAILABLE_VALUE}`"
                )));
            }
            marked.push((name, is_marker));
        }
    }
    if marked.is_empty() {
        return Ok(rows);
    }
    let list_of_text = DataType::new_list(DataType::Utf8, true);
    let named = column_named(&rows, ChangeBuilder::UNCHANGED_COLUMN)
        .map(|it| cast(it, &list_of_text))
        .transpose()?;
    let mut lists = ListBuilder::new(StringBuilder::new());
    for row in 0..rows.num_rows() {
        if let Some(named) = named.as_ref().filter(|it| it.is_valid(row)) {
            lists.values().extend(named.as_list::<i32>().value(row).as_string::<i32>());
        }
        let own = marked.iter().filter(|(_, is_marker)| is_marker.value(row));
        lists.values().extend(own.map(|(name, _)| Some(name)));
        lists.append(true);
    }
    replaced(
        &rows,
        &[ChangeBuilder::UNCHANGED_COLUMN.to_owned()],
        ChangeBuilder::UNCHANGED_COLUMN,
        Arc::new(lists.finish()),
    )
}

/// Which values are Debezium's marker, if the type can hold it. It is the only item of an array
/// or map.
fn find_markers(column: &ArrayRef) -> Result<Option<BooleanArray>> {
    Ok(match column.data_type() {
        DataType::Dictionary(_, values) => find_markers(&cast(column, values)?)?,
        DataType::LargeList(item) => find_markers(&cast(column, &DataType::List(item.clone()))?)?,
        DataType::Map(..) => {
            let (_, offsets, pairs, nulls, _) = column.as_map().clone().into_parts();
            let item = Arc::new(Field::new_list_field(pairs.column(0).data_type().clone(), true));
            let keys = ListArray::try_new(item, offsets, pairs.column(0).clone(), nulls)?;
            find_markers(&(Arc::new(keys) as ArrayRef))?
        }
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            find_markers(lists.values())?.map(|items| {
                let is_marker = |(row, ends): (usize, &[i32])| {
                    Some(
                        lists.is_valid(row)
                            && ends[1] - ends[0] == 1
                            && items.value(ends[0] as usize),
                    )
                };
                lists.offsets().windows(2).enumerate().map(is_marker).collect()
            })
        }
        DataType::FixedSizeBinary(_) => None,
        other if other.is_string() || other.is_binary() => {
            let view = if other.is_string() { DataType::Utf8View } else { DataType::BinaryView };
            let values = cast(&cast(column, &view)?, &DataType::BinaryView)?;
            let is_marker =
                |value: Option<&[u8]>| Some(value == Some(UNAVAILABLE_VALUE.as_bytes()));
            Some(values.as_binary_view().iter().map(is_marker).collect())
        }
        _ => None,
    })
}

/// Gathers the columns `previous`, which hold a row's former `key` where it has changed, in one
/// struct column.
pub(crate) fn gather_previous_key(
    rows: RecordBatch,
    previous: &[String],
    key: &[String],
) -> Result<RecordBatch> {
    let columns: Vec<_> =
        previous.iter().filter_map(|name| column_named(&rows, name).cloned()).collect();
    if columns.is_empty() {
        return Ok(rows);
    }
    if columns.len() != key.len() {
        return Err(Error::BadChange(
            "the file has only some of the columns of the previous key".to_owned(),
        ));
    }
    let field =
        |(name, column): (&String, &ArrayRef)| Field::new(name, column.data_type().clone(), true);
    let fields: Fields = key.iter().zip(&columns).map(field).collect();
    let nulls: Vec<_> = columns.iter().map(|column| column.logical_nulls()).collect();
    let is_set = |row| nulls.iter().any(|nulls| nulls.as_ref().is_none_or(|it| it.is_valid(row)));
    let keys =
        StructArray::try_new(fields, columns, Some((0..rows.num_rows()).map(is_set).collect()))?;
    replaced(&rows, previous, ChangeBuilder::PREVIOUS_KEY_COLUMN, Arc::new(keys))
}

fn column_named<'a>(rows: &'a RecordBatch, name: &str) -> Option<&'a ArrayRef> {
    rows.column_by_name(field_named(rows.schema_ref(), name)?.name())
}

/// `rows` without the columns `old`, and with `column` at the end.
fn replaced(
    rows: &RecordBatch,
    old: &[String],
    name: &str,
    column: ArrayRef,
) -> Result<RecordBatch> {
    let added = (Arc::new(Field::new(name, column.data_type().clone(), true)), column);
    let kept = rows.schema_ref().fields().iter().cloned().zip(rows.columns().iter().cloned());
    let kept = kept.filter(|(field, _)| !old.iter().any(|it| same_name(it, field.name())));
    let (fields, columns): (Vec<_>, Vec<_>) = kept.chain([added]).unzip();
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}
