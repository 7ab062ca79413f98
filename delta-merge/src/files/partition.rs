//! Partition values: from rows to the log's text, and back.

use std::collections::HashMap;

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array, new_null_array,
};
use arrow::compute::{take, take_record_batch};
use arrow::datatypes::{DataType, Date32Type, Field, TimestampMicrosecondType};
use arrow::row::{RowConverter, SortField};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Result;
use crate::log::PartitionValues;
use crate::schema::{Layout, conform, same_name, stored_name};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// File systems allow 255 bytes in a name. Readers take values from the log, not from folders.
const LONGEST_FOLDER_NAME: usize = 200;

/// Splits `rows`, which start with the table's columns, by partition. Their order is kept.
pub(super) fn split(
    layout: &Layout,
    rows: RecordBatch,
) -> Result<Vec<(PartitionValues, RecordBatch)>> {
    if layout.partition_columns.is_empty() {
        return Ok(vec![(PartitionValues::new(), rows)]);
    }
    let columns: Vec<_> =
        layout.partition_columns.iter().map(|&at| rows.column(at).clone()).collect();
    let converter =
        RowConverter::new(columns.iter().map(|c| SortField::new(c.data_type().clone())).collect())?;
    let encoded = converter.convert_columns(&columns)?;
    let mut members = HashMap::<_, Vec<u32>, foldhash::fast::FixedState>::default();
    for (row, partition) in (0..).zip(&encoded) {
        members.entry(partition).or_default().push(row);
    }

    let format = FormatOptions::new()
        .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.6f"))
        .with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.6fZ"));
    let mut partitions = Vec::with_capacity(members.len());
    for members in members.into_values() {
        let first = members[0] as usize;
        let mut values = PartitionValues::new();
        for (&at, column) in layout.partition_columns.iter().zip(&columns) {
            let text = ArrayFormatter::try_new(column, &format)?.value(first).try_to_string()?;
            // Java, whose spelling readers expect, writes infinity in full.
            let text = if column.data_type().is_floating() {
                text.replace("inf", "Infinity")
            } else {
                text
            };
            values.insert(layout.field(at).name().clone(), column.is_valid(first).then_some(text));
        }
        let rows = if members.len() == rows.num_rows() {
            rows.clone()
        } else {
            take_record_batch(&rows, &UInt32Array::from(members))?
        };
        partitions.push((values, rows));
    }
    Ok(partitions)
}

/// Why the value at `row` would not read back the same as a partition value, if so.
pub(crate) fn unstorable_partition_value(column: &ArrayRef, row: usize) -> Option<&'static str> {
    // The first day of the year 1 and the last of 9999, counted from 1970.
    const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;
    const MICROS_PER_DAY: i64 = 86_400_000_000;
    let day = match column.data_type() {
        _ if column.is_null(row) => return None,
        DataType::Utf8View if column.as_string_view().value(row).is_empty() => {
            return Some("is an empty string, which Delta turns into NULL in a partition column");
        }
        DataType::Date32 => column.as_primitive::<Date32Type>().value(row).into(),
        DataType::Timestamp(..) => {
            column.as_primitive::<TimestampMicrosecondType>().value(row).div_euclid(MICROS_PER_DAY)
        }
        _ => return None,
    };
    (!DAYS.contains(&day))
        .then_some("is outside the years 1 to 9999, which a partition value cannot spell")
}

/// The folder of a partition, such as `day=Mon/`, as a path in the store.
pub(super) fn folder(layout: &Layout, values: &PartitionValues) -> String {
    let mut folder = String::new();
    for &column in &layout.partition_columns {
        let name = layout.field(column).name();
        let value = value_of(values, name).unwrap_or("__HIVE_DEFAULT_PARTITION__");
        let mut part = format!(
            "{}={}",
            utf8_percent_encode(name, ESCAPED),
            utf8_percent_encode(value, ESCAPED)
        );
        if part.len() > LONGEST_FOLDER_NAME {
            part.truncate(LONGEST_FOLDER_NAME);
            // Not in the middle of an escape.
            part.truncate(part.rfind('%').filter(|at| at + 3 > part.len()).unwrap_or(part.len()));
        }
        folder.push_str(&part);
        folder.push('/');
    }
    folder
}

/// Whether a file with these partition `values` was written with `field` as a partition column.
pub(super) fn is_partition(field: &Field, values: &PartitionValues) -> bool {
    values.keys().any(|name| same_name(name, stored_name(field)))
}

/// A file's value for the partition column `field`, `len` times.
pub(super) fn column(field: &Field, values: &PartitionValues, len: usize) -> Result<ArrayRef> {
    let Some(text) = value_of(values, stored_name(field)) else {
        return Ok(new_null_array(field.data_type(), len));
    };
    let text: ArrayRef = std::sync::Arc::new(StringArray::from(vec![text]));
    Ok(take(&conform(&text, field)?, &UInt32Array::from(vec![0; len]), None)?)
}

fn value_of<'a>(values: &'a PartitionValues, column: &str) -> Option<&'a str> {
    let (_, value) = values.iter().find(|(name, _)| same_name(name, column))?;
    value.as_deref().filter(|text| !text.is_empty())
}
