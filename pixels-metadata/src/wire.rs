//! Arrow values in the form in which the server sends and hashes them.

use arrow::{
    array::{Array, AsArray, downcast_dictionary_array},
    datatypes::{
        ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type,
        Int8Type, Int16Type, Int32Type, Int64Type, Time32MillisecondType, Time64MicrosecondType,
        TimeUnit, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
        TimestampSecondType,
    },
};

use crate::{Error, Result};

/// Decimals of up to this many digits take 8 bytes, and longer ones 16.
const MAX_SHORT_DECIMAL_PRECISION: u8 = 18;

/// Appends the bytes that a current Pixels server sends for one value, and nothing for NULL.
///
/// # Errors
///
/// If Pixels has no such type, the value is out of its range, or `row` is out of bounds.
pub fn write_wire_value(column: &dyn Array, row: usize, out: &mut Vec<u8>) -> Result<()> {
    let refuse = |reason: &str| Error::Unencodable {
        data_type: column.data_type().clone(),
        reason: reason.to_owned(),
    };
    if row >= column.len() {
        return Err(refuse("the row is past the end of the column"));
    }
    if column.is_null(row) {
        return Ok(());
    }

    let mut put = |bytes: &[u8]| out.extend_from_slice(bytes);
    match column.data_type() {
        DataType::Int8 => put(&value::<Int8Type>(column, row).to_be_bytes()),
        DataType::Int16 => put(&value::<Int16Type>(column, row).to_be_bytes()),
        DataType::Int32 => put(&value::<Int32Type>(column, row).to_be_bytes()),
        DataType::Int64 => put(&value::<Int64Type>(column, row).to_be_bytes()),
        DataType::Float32 => put(&value::<Float32Type>(column, row).to_be_bytes()),
        DataType::Float64 => put(&value::<Float64Type>(column, row).to_be_bytes()),
        DataType::Boolean => put(&[u8::from(column.as_boolean().value(row))]),
        DataType::Decimal128(precision, _) if *precision <= MAX_SHORT_DECIMAL_PRECISION => {
            let unscaled = i64::try_from(value::<Decimal128Type>(column, row))
                .map_err(|_| refuse("it has more digits than its precision"))?;
            put(&unscaled.to_be_bytes());
        }
        DataType::Decimal128(..) => put(&value::<Decimal128Type>(column, row).to_be_bytes()),
        DataType::Date32 => put(&value::<Date32Type>(column, row).to_be_bytes()),
        DataType::Time32(TimeUnit::Millisecond) => {
            put(&value::<Time32MillisecondType>(column, row).to_be_bytes());
        }
        DataType::Time64(TimeUnit::Microsecond) => {
            put(&value::<Time64MicrosecondType>(column, row).to_be_bytes());
        }
        DataType::Timestamp(unit, _) => {
            let micros = timestamp_micros(column, row, *unit)
                .ok_or_else(|| refuse("it overflows in microseconds"))?;
            put(&micros.to_be_bytes());
        }
        DataType::Utf8 => put(column.as_string::<i32>().value(row).as_bytes()),
        DataType::LargeUtf8 => put(column.as_string::<i64>().value(row).as_bytes()),
        DataType::Utf8View => put(column.as_string_view().value(row).as_bytes()),
        DataType::Binary => put(column.as_binary::<i32>().value(row)),
        DataType::LargeBinary => put(column.as_binary::<i64>().value(row)),
        DataType::BinaryView => put(column.as_binary_view().value(row)),
        DataType::FixedSizeBinary(_) => put(column.as_fixed_size_binary().value(row)),
        _ => {
            let (values, index) = dictionary_entry(column, row)
                .ok_or_else(|| refuse("cast it to a type that Pixels has"))?;
            return write_wire_value(values, index, out);
        }
    }
    Ok(())
}

fn value<T: ArrowPrimitiveType>(column: &dyn Array, row: usize) -> T::Native {
    column.as_primitive::<T>().value(row)
}

fn timestamp_micros(column: &dyn Array, row: usize, unit: TimeUnit) -> Option<i64> {
    match unit {
        TimeUnit::Second => value::<TimestampSecondType>(column, row).checked_mul(1_000_000),
        TimeUnit::Millisecond => value::<TimestampMillisecondType>(column, row).checked_mul(1_000),
        TimeUnit::Microsecond => Some(value::<TimestampMicrosecondType>(column, row)),
        TimeUnit::Nanosecond => {
            Some(value::<TimestampNanosecondType>(column, row).div_euclid(1_000))
        }
    }
}

/// Where a dictionary column keeps the value of `row`. `None` for any other column.
fn dictionary_entry(column: &dyn Array, row: usize) -> Option<(&dyn Array, usize)> {
    downcast_dictionary_array!(
        column => Some((column.values().as_ref(), column.key(row)?)),
        _ => None
    )
}
