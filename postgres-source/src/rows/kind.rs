//! What each Postgres type becomes.

use std::borrow::Cow;

use arrow::datatypes::{DataType, TimeUnit};
use change_stream::{MICROS_PER_DAY, Value};
use chrono::NaiveDate;

use super::items_of;

const TEXT: u32 = 25;
const VARCHAR: u32 = 1043;
const NUMERIC: u32 = 1700;

/// A type as the catalog has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct SqlType {
    pub(crate) oid: u32,
    pub(crate) modifier: i32,
}

impl SqlType {
    /// Whether Postgres can change a column to `new` without touching its rows.
    pub(crate) fn keeps_values_as(self, new: Self) -> bool {
        match (self.oid, new.oid, self.digits().zip(new.digits())) {
            (VARCHAR | TEXT, VARCHAR | TEXT, _) => {
                new.modifier < 0 || (0..=new.modifier).contains(&self.modifier)
            }
            (NUMERIC, NUMERIC, Some((old, new))) => old.0 <= new.0 && old.1 == new.1,
            _ => self == new,
        }
    }

    /// The precision and scale of a numeric, if a Delta decimal can have them.
    fn digits(self) -> Option<(u8, u8)> {
        let packed = u32::try_from(self.modifier).ok()?.checked_sub(4)?;
        let (precision, scale) =
            (u8::try_from(packed >> 16).ok()?, u8::try_from(packed & 0xFFFF).ok()?);
        (scale <= precision && (1..=38).contains(&precision)).then_some((precision, scale))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Kind {
    Boolean,
    Short,
    Integer,
    Long,
    Float,
    Double,
    Decimal(u8, u8),
    Date,
    Time,
    Timestamp,
    Instant,
    Bytes,
    Text,
    List(Box<Kind>),
}

impl Kind {
    /// For a type that is neither a domain nor an array.
    pub(crate) fn of(base: SqlType) -> Self {
        match base.oid {
            16 => Self::Boolean,
            17 => Self::Bytes,
            20 | 26 => Self::Long,
            21 => Self::Short,
            23 => Self::Integer,
            700 => Self::Float,
            701 => Self::Double,
            1082 => Self::Date,
            1083 => Self::Time,
            1114 => Self::Timestamp,
            1184 => Self::Instant,
            NUMERIC => {
                base.digits().map_or(Self::Text, |(digits, scale)| Self::Decimal(digits, scale))
            }
            _ => Self::Text,
        }
    }

    pub(crate) fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Short => DataType::Int16,
            Self::Integer => DataType::Int32,
            Self::Long | Self::Time => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => {
                DataType::Decimal128(*precision, scale.cast_signed())
            }
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Bytes => DataType::Binary,
            Self::Text => DataType::Utf8,
            Self::List(item) => DataType::new_list(item.data_type(), true),
        }
    }

    /// `None` if the kind's type cannot hold the value.
    pub(crate) fn read<'a>(&self, text: &'a str) -> Option<Value<'a>> {
        Some(match self {
            Self::Boolean => Value::Boolean(text == "t"),
            Self::Short | Self::Integer | Self::Long => Value::Integer(text.parse().ok()?),
            Self::Float => Value::Float(text.parse::<f32>().ok()?.into()),
            Self::Double => Value::Float(text.parse().ok()?),
            Self::Decimal(precision, scale) => Value::decimal(text, *precision, *scale)?,
            Self::Date => Value::date(days_of(text)?)?,
            Self::Time => Value::Integer(micros_of_day(text)?),
            Self::Timestamp => timestamp_of(text)?,
            Self::Instant => timestamp_of(text.strip_suffix("+00")?)?,
            Self::Bytes => Value::Bytes(bytes_of(text)?),
            Self::Text => Value::Text(text.into()),
            Self::List(kind) => {
                let read =
                    |item: Option<_>| item.map_or(Some(Value::Null), |it| kind.read_either(it));
                Value::Nested(items_of(text)?.into_iter().map(read).collect::<Option<_>>()?)
            }
        })
    }

    /// As [`read`](Self::read), for text that may have been unescaped into a string of its own.
    pub(crate) fn read_either<'a>(&self, text: Cow<'a, str>) -> Option<Value<'a>> {
        match text {
            Cow::Borrowed(text) => self.read(text),
            Cow::Owned(text) => self.read(&text).map(Value::into_owned),
        }
    }
}

fn days_of(text: &str) -> Option<i64> {
    let ((year, rest), epoch) = (text.split_once('-')?, NaiveDate::from_ymd_opt(1970, 1, 1)?);
    let (month, day) = rest.split_once('-')?;
    let date = NaiveDate::from_ymd_opt(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?)?;
    Some((date - epoch).num_days())
}

fn micros_of_day(text: &str) -> Option<i64> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let part = |range| clock.get(range).and_then(|it: &str| it.parse::<u8>().ok()).map(i64::from);
    let seconds =
        (part(0..2)? * 60 + part(3..5)?) * 60 + part(6..8).filter(|_| clock.len() == 8)?;
    let unit = 10_i64.pow(6_usize.checked_sub(fraction.len())? as u32);
    Some(seconds * 1_000_000 + i64::from(fraction.parse::<u32>().ok()?) * unit)
}

fn timestamp_of(text: &str) -> Option<Value<'static>> {
    let (date, time) = text.split_once(' ')?;
    Value::timestamp(days_of(date)?.checked_mul(MICROS_PER_DAY)?.checked_add(micros_of_day(time)?)?)
}

fn bytes_of(text: &str) -> Option<Vec<u8>> {
    let (pairs, []) = text.strip_prefix("\\x")?.as_bytes().as_chunks::<2>() else { return None };
    let digit = |letter: u8| char::from(letter).to_digit(16).map(|it| it as u8);
    pairs.iter().map(|&[high, low]| Some(digit(high)? << 4 | digit(low)?)).collect()
}
