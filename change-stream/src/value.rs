//! One value of a row that a source has decoded.

use std::borrow::Cow;

/// A value for a [`ChangeBuilder`](crate::ChangeBuilder). The column's type says what it counts.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// NULL.
    Null,
    /// The column keeps the value that it had.
    Unchanged,
    /// For a boolean column.
    Boolean(bool),
    /// For an integer column, or the days of a date, or the microseconds of a timestamp.
    Integer(i64),
    /// For a floating-point column.
    Float(f64),
    /// For a decimal column: the digits at its scale, without the point.
    Decimal(i128),
    /// For a text column.
    Text(Cow<'a, str>),
    /// For a binary column.
    Bytes(Vec<u8>),
    /// The items of a list, the fields of a struct, or a map's entries as pairs.
    Nested(Vec<Value<'a>>),
}

/// The days from 1970 to the years 1 and 9999, between which tables hold dates.
pub const SQL_DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;
/// Timestamps count microseconds, and know no leap seconds.
pub const MICROS_PER_DAY: i64 = 86_400_000_000;

impl Value<'_> {
    /// The number that `text` spells, if `decimal(precision, scale)` holds it without rounding.
    pub fn decimal(text: &str, precision: u8, scale: u8) -> Option<Self> {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = number.strip_prefix('-').unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if whole.is_empty() || !digits().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let wanted_count =
            whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?) + i64::from(scale);
        let wanted_count = usize::try_from(wanted_count).unwrap_or(0);
        let mut wanted = digits().chain(std::iter::repeat(b'0')).take(wanted_count);
        let unscaled = wanted.try_fold(0_i128, |sum, digit| {
            sum.checked_mul(10)?.checked_add((digit - b'0').into())
        })?;
        let fits = unscaled < 10_i128.checked_pow(precision.into())?
            && digits().skip(wanted_count).all(|digit| digit == b'0');
        fits.then_some(Self::Decimal(if number.starts_with('-') { -unscaled } else { unscaled }))
    }

    /// The same value, with its own copy of any text.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Unchanged => Value::Unchanged,
            Self::Boolean(value) => Value::Boolean(value),
            Self::Integer(value) => Value::Integer(value),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(value) => Value::Decimal(value),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes),
            Self::Nested(values) => {
                Value::Nested(values.into_iter().map(Self::into_owned).collect())
            }
        }
    }

    /// A date by its days since 1970, if it is in the years 1 to 9999.
    pub fn date(days: i64) -> Option<Self> {
        SQL_DAYS.contains(&days).then_some(Self::Integer(days))
    }

    /// A timestamp by its microseconds since 1970, if it is in the years 1 to 9999.
    pub fn timestamp(micros: i64) -> Option<Self> {
        SQL_DAYS.contains(&micros.div_euclid(MICROS_PER_DAY)).then_some(Self::Integer(micros))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_exact_or_refused() {
        let read = |text| Value::decimal(text, 5, 2);
        for (text, unscaled) in
            [("1", 100), ("-0.01", -1), ("999.990", 99_999), ("1.5E2", 15_000), ("25e-2", 25)]
        {
            assert_eq!(read(text), Some(Value::Decimal(unscaled)), "{text}");
        }
        for text in ["1000", "0.001", "1e-9", "1e999", "NaN", "", "-", "1.2.3", "1e"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
