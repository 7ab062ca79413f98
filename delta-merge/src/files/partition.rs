//! Partition values: from rows to the log's text, and back.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, RecordBatch, StringArray, UInt32Array,
    new_null_array,
};
use arrow::compute::kernels::cast_utils::parse_decimal;
use arrow::compute::{take, take_record_batch};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, TimeUnit, TimestampMicrosecondType,
};
use arrow::row::{RowConverter, SortField};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use change_stream::{MICROS_PER_DAY, SQL_DAYS, same_name};
use lake_store::partition_folder;

use crate::protocol::{Layout, PartitionValues, properties};
use crate::schema::{conform, stored_name};
use crate::{Error, Result};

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
            let text = match column.data_type() {
                // Java, whose spelling readers expect, writes infinity in full.
                float if float.is_floating() => text.replace("inf", "Infinity"),
                DataType::BinaryView => {
                    String::from_utf8_lossy(column.as_binary_view().value(first)).into_owned()
                }
                _ => text,
            };
            values.insert(
                stored_name(layout.field(at)).to_owned(),
                column.is_valid(first).then_some(text),
            );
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
    let day = match column.data_type() {
        _ if column.is_null(row) => return None,
        DataType::Utf8View if column.as_string_view().value(row).is_empty() => {
            return Some("is an empty string, which Delta turns into NULL in a partition column");
        }
        DataType::BinaryView => {
            let text = str::from_utf8(column.as_binary_view().value(row)).unwrap_or_default();
            return text
                .is_empty()
                .then_some("is empty or not UTF-8, which a partition value cannot spell");
        }
        DataType::Date32 => column.as_primitive::<Date32Type>().value(row).into(),
        DataType::Timestamp(..) => {
            column.as_primitive::<TimestampMicrosecondType>().value(row).div_euclid(MICROS_PER_DAY)
        }
        _ => return None,
    };
    (!SQL_DAYS.contains(&day))
        .then_some("is outside the years 1 to 9999, which a partition value cannot spell")
}

/// The folder of a partition, such as `day=Mon/`, as a path in the store.
pub(super) fn folder(layout: &Layout, values: &PartitionValues) -> String {
    let mut folder = String::new();
    for &column in &layout.partition_columns {
        let name = stored_name(layout.field(column));
        let value = value_of(values, name).unwrap_or("__HIVE_DEFAULT_PARTITION__");
        folder.push_str(&partition_folder(name, value.as_bytes()));
        folder.push('/');
    }
    folder
}

/// `values` of a file of `from`, under the names that `to` stores the same columns by.
pub(super) fn renamed(values: PartitionValues, from: &Layout, to: &Layout) -> PartitionValues {
    let in_new = |name: String| match from.stored_position(&name) {
        Some(at) if stored_name(from.field(at)) != stored_name(to.field(at)) => {
            stored_name(to.field(at)).to_owned()
        }
        _ => name,
    };
    values.into_iter().map(|(name, value)| (in_new(name), value)).collect()
}

/// Whether a file with these partition `values` was written with `field` as a partition column.
pub(super) fn is_partition(field: &Field, values: &PartitionValues) -> bool {
    values.keys().any(|name| same_name(name, stored_name(field)))
}

/// A file's value for the partition column `field`, `len` times. A timestamp that names no zone is
/// read in `zone`, or else in UTC.
pub(super) fn column(
    field: &Field,
    values: &PartitionValues,
    zone: Option<&Arc<str>>,
    len: usize,
) -> Result<ArrayRef> {
    let Some(text) = value_of(values, stored_name(field)) else {
        return Ok(new_null_array(field.data_type(), len));
    };
    let spelled: ArrayRef = Arc::new(StringArray::from(vec![text]));
    let value = match (field.data_type(), zone) {
        // A cast does not read an exponent, which Java writes for small numbers.
        (&DataType::Decimal128(precision, scale), _) if text.contains(['e', 'E']) => {
            let unscaled = parse_decimal::<Decimal128Type>(text, precision, scale)?;
            Arc::new(
                Decimal128Array::from(vec![unscaled]).with_data_type(field.data_type().clone()),
            )
        }
        (DataType::Timestamp(_, Some(_)), Some(zone)) => {
            let local = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.clone()));
            conform(&spelled, &field.clone().with_data_type(local))?
        }
        _ => spelled,
    };
    Ok(take(&conform(&value, field)?, &UInt32Array::from(vec![0; len]), None)?)
}

/// The one of `columns`, if any, for which a file has a partition timestamp that Spark reads in
/// the zone of its session, which we do not know.
pub(crate) fn time_of_unknown_zone(
    layout: &Layout,
    columns: &[usize],
    values: &PartitionValues,
) -> Option<usize> {
    let is_unknown = |&column: &usize| {
        let field = layout.field(column);
        let names_no_zone = |text: &str| {
            !text.get("2024-01-31".len()..).unwrap_or_default().contains(['Z', '+', '-'])
        };
        matches!(field.data_type(), DataType::Timestamp(_, Some(_)))
            && value_of(values, stored_name(field)).is_some_and(names_no_zone)
            && layout.property(properties::PARTITION_TIME_ZONE).is_none()
    };
    layout.partition_columns.iter().copied().filter(|it| columns.contains(it)).find(is_unknown)
}

/// Refuses to compare or copy a file's `columns` if one is such a timestamp.
pub(crate) fn check_zone_is_known(
    layout: &Layout,
    columns: &[usize],
    values: &PartitionValues,
) -> Result<()> {
    let Some(column) = time_of_unknown_zone(layout, columns, values) else { return Ok(()) };
    let problem = format!(
        "has partition values that name no time zone; set the table property `{}` to the zone \
         that they were written in, such as `UTC`",
        properties::PARTITION_TIME_ZONE
    );
    Err(Error::column(layout.field(column).name(), problem))
}

fn value_of<'a>(values: &'a PartitionValues, column: &str) -> Option<&'a str> {
    let (_, value) = values.iter().find(|(name, _)| same_name(name, column))?;
    value.as_deref().filter(|text| !text.is_empty())
}
