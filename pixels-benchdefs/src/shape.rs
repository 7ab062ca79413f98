//! What a definitions file says about a column's generated values.

use std::ops::RangeInclusive;

use arrow::{
    array::{ArrayRef, StringArray},
    compute::{CastOptions, cast_with_options},
};
use pixels_metadata::PixelsType;

/// Keeps a typing mistake from asking for gigabytes a value.
pub(crate) const SECONDS_PER_DAY: i64 = 86_400;
const MAX_LENGTH: u16 = 10_000;

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    /// Whatever suits the type.
    Any,
    /// `1..10`, both ends included.
    Between(i64, i64),
    /// `a*9|b`: one element of the array, in which a choice is repeated by its weight.
    OneOf(ArrayRef),
    /// `digits 11` or `letters 8..20`.
    Text { alphabet: &'static [u8], shortest: u16, longest: u16 },
}

impl Shape {
    pub(crate) const WORD: Self = Self::Text { alphabet: LETTERS, shortest: 10, longest: 20 };

    pub(crate) fn parse(text: &str, pixels_type: PixelsType) -> Result<Self, String> {
        let is_text = matches!(pixels_type, PixelsType::String | PixelsType::Binary);
        match text.split_once(' ') {
            Some(("digits", lengths)) if is_text => Self::text(b"0123456789", lengths),
            Some(("letters", lengths)) if is_text => Self::text(LETTERS, lengths),
            _ if !is_text && text.contains("..") => Self::between(text, pixels_type),
            _ => Self::one_of(text, pixels_type),
        }
    }

    fn text(alphabet: &'static [u8], lengths: &str) -> Result<Self, String> {
        let (shortest, longest) = lengths.split_once("..").unwrap_or((lengths, lengths));
        match (shortest.trim().parse(), longest.trim().parse()) {
            (Ok(shortest @ 1..), Ok(longest @ ..=MAX_LENGTH)) if shortest <= longest => {
                Ok(Self::Text { alphabet, shortest, longest })
            }
            _ => Err(format!("`{lengths}` is not a length or a range within 1..{MAX_LENGTH}")),
        }
    }

    fn between(text: &str, pixels_type: PixelsType) -> Result<Self, String> {
        let limits = limits(pixels_type);
        text.split_once("..")
            .and_then(|(low, high)| Some((low.trim().parse().ok()?, high.trim().parse().ok()?)))
            .filter(|(low, high)| low <= high && limits.contains(low) && limits.contains(high))
            .map(|(low, high)| Self::Between(low, high))
            .ok_or_else(|| format!("`{text}` is not a range of whole numbers within {limits:?}"))
    }

    fn one_of(text: &str, pixels_type: PixelsType) -> Result<Self, String> {
        let choices: StringArray = text
            .split('|')
            .flat_map(|choice| {
                let (choice, weight) = choice
                    .rsplit_once('*')
                    .and_then(|(choice, weight)| Some((choice, weight.trim().parse().ok()?)))
                    .unwrap_or((choice, 1_u16));
                let choice = Some(choice.trim()).filter(|choice| !choice.is_empty());
                std::iter::repeat_n(choice, weight.max(1).into())
            })
            .collect();
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(&choices, &pixels_type.to_arrow(), &strict)
            .map(Self::OneOf)
            .map_err(|_| format!("`{text}` is not a list of {pixels_type} values between `|`"))
    }
}

const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz";

/// The whole numbers that stand for distinct values of a type: days for a date, and seconds for
/// a time or timestamp.
pub(crate) fn limits(pixels_type: PixelsType) -> RangeInclusive<i64> {
    let around_zero = |limit: i64| -limit..=limit;
    match pixels_type {
        PixelsType::Boolean => 0..=1,
        PixelsType::TinyInt => around_zero(i8::MAX.into()),
        PixelsType::SmallInt => around_zero(i16::MAX.into()),
        PixelsType::Int => around_zero(i32::MAX.into()),
        PixelsType::Float => around_zero(1 << 24),
        PixelsType::Double => around_zero(1 << 46),
        PixelsType::Decimal { precision, scale } => {
            let digits = precision.saturating_sub(scale.unsigned_abs()).min(15);
            around_zero(10_i64.pow(digits.into()) - 1)
        }
        PixelsType::Date => 0..=2_900_000,
        PixelsType::Time => 0..=SECONDS_PER_DAY - 1,
        PixelsType::Timestamp => 0..=2_900_000 * SECONDS_PER_DAY,
        PixelsType::BigInt => around_zero(1 << 60),
        _ => 0..=1 << 47,
    }
}
