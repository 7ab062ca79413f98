//! Columns of values, each a pure function of a number.

use std::sync::Arc;

use arrow::{
    array::{
        ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, PrimitiveArray, StringArray,
        UInt64Array,
    },
    buffer::OffsetBuffer,
    compute::take,
    datatypes::{
        Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
        Int64Type, Time32MillisecondType, TimestampMicrosecondType,
    },
    error::ArrowError,
};
use pixels_metadata::PixelsType;
use rand::{RngCore, SeedableRng};
use rand_xoshiro::SplitMix64;

use crate::shape::{SECONDS_PER_DAY, Shape, limits};

/// 2015-01-01, from which generated dates and timestamps count.
const FIRST_DAY: i64 = 16_436;
/// Ten years, over which dates and timestamps are spread.
const DAY_COUNT: i64 = 3_653;
pub(super) const SECOND_COUNT: i64 = DAY_COUNT * SECONDS_PER_DAY;

/// A one-to-one function whose results look random.
pub(super) fn scramble(number: u64) -> u64 {
    SplitMix64::seed_from_u64(number).next_u64()
}

/// Maps random bits to `0..bound`.
fn below(bits: u64, bound: u64) -> u64 {
    ((u128::from(bits) * u128::from(bound)) >> 64) as u64
}

/// Into how many steps a whole number is divided: cents for amounts, milliseconds for times.
pub(super) fn steps(pixels_type: PixelsType) -> i64 {
    match pixels_type {
        PixelsType::Float | PixelsType::Double => 100,
        PixelsType::Decimal { scale, .. } => 10_i64.pow(scale.unsigned_abs().min(3).into()),
        PixelsType::Time | PixelsType::Timestamp => 1_000,
        _ => 1,
    }
}

/// One value of the shape for each element of `bits`.
pub(super) fn random(
    pixels_type: PixelsType,
    shape: &Shape,
    bits: impl Iterator<Item = u64>,
) -> Result<ArrayRef, ArrowError> {
    let steps = steps(pixels_type);
    let (low, count) = match (shape, pixels_type) {
        (Shape::OneOf(choices), _) => {
            let picks = bits.map(|bits| below(bits, choices.len() as u64));
            return take(choices, &UInt64Array::from_iter_values(picks), None);
        }
        (&Shape::Text { alphabet, shortest, longest }, _) => {
            return text(pixels_type, bits, |bits, out| {
                let length = u64::from(shortest) + below(bits, u64::from(longest - shortest) + 1);
                push_random_text(alphabet, length as usize, bits, out);
            });
        }
        (Shape::Any, PixelsType::String | PixelsType::Binary) => {
            return random(pixels_type, &Shape::WORD, bits);
        }
        (Shape::Between(low, high), _) => (low * steps, (high - low) * steps + 1),
        (Shape::Any, PixelsType::Date) => (0, DAY_COUNT),
        (Shape::Any, PixelsType::Timestamp) => (0, SECOND_COUNT * steps),
        (Shape::Any, _) => (0, ((*limits(pixels_type).end()).min(999_999) + 1) * steps),
    };
    from_steps(pixels_type, bits.map(|bits| low + below(bits, count.unsigned_abs()) as i64))
}

/// Turns numbers of [`steps`] within the type's [`limits`] into values, keeping their order.
pub(super) fn from_steps(
    pixels_type: PixelsType,
    numbers: impl Iterator<Item = i64>,
) -> Result<ArrayRef, ArrowError> {
    fn array<T: ArrowPrimitiveType>(
        pixels_type: PixelsType,
        values: impl Iterator<Item = T::Native>,
    ) -> ArrayRef {
        let array = PrimitiveArray::<T>::new(values.collect::<Vec<_>>().into(), None);
        Arc::new(array.with_data_type(pixels_type.to_arrow()))
    }

    let ty = pixels_type;
    Ok(match pixels_type {
        PixelsType::Boolean => Arc::new(numbers.map(|n| Some(n != 0)).collect::<BooleanArray>()),
        PixelsType::TinyInt => array::<Int8Type>(ty, numbers.map(|n| n as i8)),
        PixelsType::SmallInt => array::<Int16Type>(ty, numbers.map(|n| n as i16)),
        PixelsType::Int => array::<Int32Type>(ty, numbers.map(|n| n as i32)),
        PixelsType::BigInt => array::<Int64Type>(ty, numbers),
        PixelsType::Float => array::<Float32Type>(ty, numbers.map(|n| (n as f64 / 100.0) as f32)),
        PixelsType::Double => array::<Float64Type>(ty, numbers.map(|n| n as f64 / 100.0)),
        PixelsType::Decimal { scale, .. } => {
            let step = 10_i128.pow(scale.unsigned_abs().into()) / i128::from(steps(ty));
            array::<Decimal128Type>(ty, numbers.map(|n| i128::from(n) * step))
        }
        PixelsType::Date => array::<Date32Type>(ty, numbers.map(|n| (FIRST_DAY + n) as i32)),
        PixelsType::Time => array::<Time32MillisecondType>(ty, numbers.map(|n| n as i32)),
        PixelsType::Timestamp => {
            let first = FIRST_DAY * SECONDS_PER_DAY * 1_000;
            array::<TimestampMicrosecondType>(ty, numbers.map(|n| (first + n) * 1_000))
        }
        _ => text(ty, numbers.map(i64::unsigned_abs), push_uuid)?,
    })
}

fn text(
    pixels_type: PixelsType,
    numbers: impl Iterator<Item = u64>,
    push: impl Fn(u64, &mut Vec<u8>),
) -> Result<ArrayRef, ArrowError> {
    let mut bytes = Vec::new();
    let mut offsets = vec![0];
    for number in numbers {
        push(number, &mut bytes);
        let end = i32::try_from(bytes.len());
        offsets.push(end.map_err(|_| ArrowError::OffsetOverflowError(bytes.len()))?);
    }
    let offsets = OffsetBuffer::new(offsets.into());
    Ok(match pixels_type {
        PixelsType::Binary => Arc::new(BinaryArray::try_new(offsets, bytes.into(), None)?),
        _ => Arc::new(StringArray::try_new(offsets, bytes.into(), None)?),
    })
}

fn push_random_text(alphabet: &[u8], length: usize, seed: u64, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + length, 0);
    SplitMix64::seed_from_u64(seed).fill_bytes(&mut out[start..]);
    for byte in &mut out[start..] {
        *byte = alphabet[(usize::from(*byte) * alphabet.len()) >> 8];
    }
}

/// A version 7 UUID with `number` in place of the time, so that the texts sort as the numbers do.
fn push_uuid(number: u64, out: &mut Vec<u8>) {
    let tail = scramble(number);
    let high = (0x0190_0000_0000 + number) << 16 | 0x7000 | scramble(tail) & 0xfff;
    let uuid = u128::from(high) << 64 | u128::from(tail >> 2 | 1 << 63);
    for digit in 0..32 {
        if matches!(digit, 8 | 12 | 16 | 20) {
            out.push(b'-');
        }
        out.push(b"0123456789abcdef"[(uuid >> (124 - 4 * digit)) as usize & 0xf]);
    }
}
