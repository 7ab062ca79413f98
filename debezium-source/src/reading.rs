//! How a column's JSON becomes its values.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use change_stream::{UNAVAILABLE_VALUE, UNAVAILABLE_VALUE_BASE64, Value};
use chrono::{DateTime, NaiveDate, NaiveDateTime};
use num_bigint::{BigInt, Sign};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Problem;
use crate::event::Object;

const MARKER_AS_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
/// Postgres's longest numeric has this many digits, and no more bytes.
const MOST_DIGITS: usize = 150_000;

/// How a column is sent, for events without schemas whose values could mean two things.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// A timestamp or a time in milliseconds.
    Millis,
    /// A timestamp in microseconds.
    Micros,
    /// A timestamp in nanoseconds.
    Nanos,
    /// A decimal as the bytes of its digits, which is Debezium's default.
    Base64,
    /// A decimal as text.
    Text,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Reading {
    Boolean,
    Integer(DataType),
    Float,
    Double,
    Text,
    Bytes,
    Decimal {
        precision: u8,
        scale: u8,
        form: Option<Form>,
    },
    /// A decimal that no Delta decimal holds, as text. Without a scale here, each value has its own.
    LongDecimal {
        scale: Option<i32>,
    },
    Date,
    /// A time of day or a duration, which is stored in microseconds.
    Span(Form),
    Timestamp {
        has_zone: bool,
        form: Option<Form>,
    },
    List(Box<Reading>),
    /// Its keys are text.
    Map(Box<Reading>),
    Struct(Vec<(String, Reading)>),
}

impl Reading {
    /// For a column that a table has with this type.
    pub(crate) fn of(data_type: &DataType, form: Option<Form>) -> Option<Self> {
        let of_field = |field: &Field| Self::of(field.data_type(), form);
        Some(match data_type {
            DataType::Int64 if let Some(form) = form => Self::Span(form),
            other if other.is_string() && form.is_some_and(|it| it != Form::Text) => return None,
            DataType::Boolean => Self::Boolean,
            DataType::Float32 => Self::Float,
            DataType::Float64 => Self::Double,
            DataType::Decimal128(precision, scale) => {
                Self::Decimal { precision: *precision, scale: u8::try_from(*scale).ok()?, form }
            }
            DataType::Date32 => Self::Date,
            DataType::Timestamp(_, zone) => Self::Timestamp { has_zone: zone.is_some(), form },
            DataType::List(item) => Self::List(Box::new(of_field(item)?)),
            DataType::Map(entry, _) => match of_field(entry)? {
                Self::Struct(mut pair) if pair.first()?.1 == Self::Text => {
                    Self::Map(Box::new(pair.pop()?.1))
                }
                _ => return None,
            },
            DataType::Struct(fields) => {
                let named = fields.iter().map(|it| Some((it.name().clone(), of_field(it)?)));
                Self::Struct(named.collect::<Option<_>>()?)
            }
            other if other.is_signed_integer() => Self::Integer(other.clone()),
            other if other.is_string() => Self::Text,
            other if other.is_binary() => Self::Bytes,
            _ => return None,
        })
    }

    pub(crate) fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Integer(data_type) => data_type.clone(),
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Text | Self::LongDecimal { .. } => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Decimal { precision, scale, .. } => {
                DataType::Decimal128(*precision, scale.cast_signed())
            }
            Self::Date => DataType::Date32,
            Self::Span(_) => DataType::Int64,
            Self::Timestamp { has_zone, .. } => {
                DataType::Timestamp(TimeUnit::Microsecond, has_zone.then(|| "UTC".into()))
            }
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Map(value) => {
                let pair = vec![
                    Field::new("key", DataType::Utf8, false),
                    Field::new("value", value.data_type(), true),
                ];
                DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
            }
            Self::Struct(fields) => DataType::Struct(Fields::from_iter(
                fields.iter().map(|(name, it)| Field::new(name, it.data_type(), true)),
            )),
        }
    }

    /// The value of a whole column, which may be the marker for one that is unchanged.
    pub(crate) fn read_column(&self, json: &RawValue) -> Result<Value<'static>, Problem> {
        let json = json.get();
        if is_marker(json) {
            return Ok(Value::Unchanged);
        }
        self.read(json).ok_or_else(|| {
            let advice = match self {
                Self::Timestamp { form: None, .. } if json.parse::<i64>().is_ok() => {
                    "; give its form as `millis`, `micros` or `nanos`"
                }
                Self::Decimal { form: None, .. } => "; give its form as `base64` or `text`",
                _ => "",
            };
            format!("is {json:.60}, which is not surely a {}{advice}", self.data_type())
        })
    }

    fn read(&self, json: &str) -> Option<Value<'static>> {
        if json == "null" {
            return Some(Value::Null);
        }
        let (text, number) = (|| parse::<String>(json), || json.parse::<i64>().ok());
        Some(match self {
            Self::Boolean => Value::Boolean(parse(json)?),
            Self::Integer(data_type) => {
                let unused_bits = 64 - 8 * data_type.primitive_width()?;
                Value::Integer(number().filter(|it| it << unused_bits >> unused_bits == *it)?)
            }
            Self::Float => {
                Value::Float(float(json, |text| text.parse::<f32>().ok().map(f64::from))?)
            }
            Self::Double => Value::Float(float(json, |text| text.parse().ok())?),
            Self::Text if json.starts_with('{') => Value::Text(with_own_scale(json)?.into()),
            Self::Text => Value::Text(text()?.into()),
            Self::Bytes => Value::Bytes(BASE64_STANDARD.decode(text()?).ok()?),
            Self::Decimal { precision, scale, form } => {
                Value::decimal(&decimal_text(json, (*scale).into(), *form)?, *precision, *scale)?
            }
            Self::LongDecimal { scale: None } => Value::Text(with_own_scale(json)?.into()),
            Self::LongDecimal { scale: Some(scale) } => {
                Value::Text(decimal_text(json, *scale, Some(Form::Base64))?.into())
            }
            Self::Date => Value::date(number().or_else(|| {
                let date: NaiveDate = text()?.trim_end_matches('Z').parse().ok()?;
                Some((date - DateTime::UNIX_EPOCH.date_naive()).num_days())
            })?)?,
            Self::Span(form) => Value::Integer(in_micros(number()?, *form)?),
            Self::Timestamp { form, .. } => Value::timestamp(match (number(), form) {
                (Some(count), Some(form)) => in_micros(count, *form)?,
                // A count that is a time in milliseconds is one in microseconds too.
                (Some(count), None) => {
                    let as_millis = count.checked_mul(1000).and_then(Value::timestamp);
                    (count == 0 || as_millis.is_none()).then_some(count)?
                }
                (None, _) => micros_of(&text()?)?,
            })?,
            Self::List(item) => {
                let items =
                    parse::<Vec<&RawValue>>(json)?.into_iter().map(|it| item.read(it.get()));
                Value::Nested(items.collect::<Option<_>>()?)
            }
            Self::Map(value) => {
                let pair = |(key, it): (String, &RawValue)| {
                    Some(Value::Nested(vec![Value::Text(key.into()), value.read(it.get())?]))
                };
                Value::Nested(parse::<Object>(json)?.into_iter().map(pair).collect::<Option<_>>()?)
            }
            Self::Struct(fields) => {
                let mut given = parse::<Object>(json)?;
                let values = fields.iter().map(|(name, it)| {
                    it.read(given.swap_remove(name).map_or("null", RawValue::get))
                });
                Value::Nested(values.collect::<Option<_>>().filter(|_| given.is_empty())?)
            }
        })
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Option<T> {
    serde_json::from_str(json).ok()
}

/// Debezium spells the marker as the column's type allows: as text, as bytes, as the one item or key of
/// an array or a map, or as an array of its bytes.
fn is_marker(json: &str) -> bool {
    let is_text = |text: &str| {
        let as_map = || text.split(UNAVAILABLE_VALUE).map(str::trim).eq(["{\"", "\":\"", "\"}"]);
        [UNAVAILABLE_VALUE, UNAVAILABLE_VALUE_BASE64].contains(&text) || as_map()
    };
    match json.as_bytes() {
        _ if json.len() > 400 => false,
        [b'"', b'_' | b'X' | b'{', ..] => parse::<String>(json).is_some_and(|it| is_text(&it)),
        [b'{', ..] => parse::<Object>(json).is_some_and(|it| {
            it.contains_key(UNAVAILABLE_VALUE)
                || it
                    .get("value")
                    .is_some_and(|bytes| it.contains_key("scale") && is_marker(bytes.get()))
        }),
        [b'[', ..] => match parse::<Vec<&RawValue>>(json).unwrap_or_default()[..] {
            [item] => is_marker(item.get()) || item.get().trim_matches('"') == MARKER_AS_UUID,
            ref items => items
                .iter()
                .map(|it| it.get().parse().ok())
                .eq(UNAVAILABLE_VALUE.bytes().map(|it| Some(f64::from(it)))),
        },
        _ => false,
    }
}

/// JSON has no NaN or infinity, so those come as text. A number must not overflow into one.
fn float(json: &str, read: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    match json {
        r#""NaN""# | r#""Infinity""# | r#""-Infinity""# => read(json.trim_matches('"')),
        number => read(number).filter(|it| it.is_finite()),
    }
}

/// `None` if that would round it.
fn in_micros(count: i64, form: Form) -> Option<i64> {
    match form {
        Form::Millis => count.checked_mul(1000),
        Form::Micros => Some(count),
        Form::Nanos => (count % 1000 == 0).then_some(count / 1000),
        Form::Base64 | Form::Text => None,
    }
}

fn micros_of(text: &str) -> Option<i64> {
    let zoned = DateTime::parse_from_rfc3339(text).map(|it| it.to_utc());
    let time = zoned.or_else(|_| text.parse().map(|it: NaiveDateTime| it.and_utc())).ok()?;
    time.timestamp_subsec_nanos().is_multiple_of(1000).then(|| time.timestamp_micros())
}

fn decimal_text(json: &str, scale: i32, form: Option<Form>) -> Option<String> {
    if json.starts_with('{') {
        return with_own_scale(json);
    }
    let Some(text) = parse::<String>(json) else {
        return json.parse::<f64>().is_ok().then(|| json.to_owned());
    };
    match (form, from_base64(&text, scale)) {
        (Some(Form::Base64), decoded) => decoded,
        (Some(Form::Text), _) | (_, None) => Some(text),
        // `1234` is base64 too.
        (_, decoded) => decoded.filter(|_| !text.bytes().all(|it| it.is_ascii_digit())),
    }
}

fn with_own_scale(json: &str) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Scaled {
        scale: i32,
        value: String,
    }
    parse(json).and_then(|Scaled { scale, value }| from_base64(&value, scale))
}

/// Spells the number whose digits `text` holds as a big-endian integer.
fn from_base64(text: &str, scale: i32) -> Option<String> {
    let (bytes, places) = (BASE64_STANDARD.decode(text).ok()?, scale.unsigned_abs() as usize);
    if bytes.is_empty() || bytes.len().max(places) > MOST_DIGITS {
        return None;
    }
    let number = BigInt::from_signed_bytes_be(&bytes);
    let (sign, digits) =
        (if number.sign() == Sign::Minus { "-" } else { "" }, number.magnitude().to_string());
    if scale <= 0 {
        return Some(format!("{sign}{digits}{}", "0".repeat(places)));
    }
    let digits = "0".repeat((places + 1).saturating_sub(digits.len())) + &digits;
    let (whole, fraction) = digits.split_at(digits.len() - places);
    Some(format!("{sign}{whole}.{fraction}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(reading: &Reading, json: &str) -> Result<Value<'static>, Problem> {
        reading.read_column(parse(json).unwrap())
    }

    #[test]
    fn a_value_that_could_mean_two_things_is_refused() {
        let time = |form| Reading::Timestamp { has_zone: false, form };
        assert_eq!(
            read(&time(None), "1704189600000001"),
            Ok(Value::Integer(1_704_189_600_000_001))
        );
        assert!(read(&time(None), "1704189600000").unwrap_err().contains("`millis`"));
        assert_eq!(read(&time(Some(Form::Millis)), "-1"), Ok(Value::Integer(-1000)));
        assert!(read(&time(Some(Form::Nanos)), "1001").is_err());
        assert!(read(&time(Some(Form::Micros)), "9223372036825200000").is_err());
        let decimal = |scale, form| Reading::Decimal { precision: 10, scale, form };
        assert!(read(&decimal(0, None), r#""1234""#).unwrap_err().contains("`base64`"));
        assert_eq!(read(&decimal(0, Some(Form::Text)), r#""1234""#), Ok(Value::Decimal(1234)));
        for json in [r#""/w==""#, r#""-0.01""#, "-0.01", r#"{"scale":3,"value":"9g=="}"#] {
            assert_eq!(read(&decimal(2, None), json), Ok(Value::Decimal(-1)), "{json}");
        }
        assert!(read(&Reading::Integer(DataType::Int16), "32768").is_err());
        assert!(read(&Reading::Float, "1e300").is_err());
    }

    #[test]
    fn the_marker_is_told_in_each_of_its_forms() {
        let (marker, map) =
            (format!("{UNAVAILABLE_VALUE:?}"), format!("{{{0:?}:{0:?}}}", UNAVAILABLE_VALUE));
        let bytes = format!("{:?}", BASE64_STANDARD.encode(UNAVAILABLE_VALUE));
        let numbers = format!("{:?}", UNAVAILABLE_VALUE.as_bytes());
        for json in [&marker, &format!("[{marker}]"), &bytes, &numbers, &map, &format!("{map:?}")] {
            assert!(is_marker(json), "{json}");
        }
        for json in [&format!("[{marker},{marker}]"), "[95]", "[]", r#""_""#, "{}"] {
            assert!(!is_marker(json), "{json}");
        }
    }
}
