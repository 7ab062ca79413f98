//! Single values, each in a known form. Older servers take the width from the source database.

use std::{ops::RangeInclusive, str::FromStr};

use arrow::{
    array::timezone::Tz,
    compute::kernels::cast_utils::{Parser, string_to_datetime},
    datatypes::Date32Type,
};
use change_stream::{MICROS_PER_DAY, SQL_DAYS};

use crate::ColumnForm;

/// From 4714 BC, where Postgres starts, to the year 262142, where Arrow's calendar ends. Debezium
/// sends the infinities as values beyond both.
pub(super) const STORABLE_DAYS: RangeInclusive<i64> = -2_440_588..=95_026_236;

/// What is wrong with a value.
pub(super) type Reason = &'static str;

pub(super) const OUT_OF_RANGE: Reason = "it is out of range";
const NO_DATE: Reason = "it is infinity, or further from today than a date can be";

#[inline]
pub(super) fn count(bytes: &[u8]) -> Result<i64, Reason> {
    Ok(match *bytes {
        [a, b, c, d, e, f, g, h] => i64::from_be_bytes([a, b, c, d, e, f, g, h]),
        [a, b, c, d] => i32::from_be_bytes([a, b, c, d]).into(),
        [a, b] => i16::from_be_bytes([a, b]).into(),
        [a] => a.cast_signed().into(),
        _ => return Err("an integer has 1, 2, 4 or 8 bytes"),
    })
}

#[inline]
pub(super) fn ieee(bytes: &[u8]) -> Result<f64, Reason> {
    match *bytes {
        [a, b, c, d, e, f, g, h] => Ok(f64::from_be_bytes([a, b, c, d, e, f, g, h])),
        [a, b, c, d] => Ok(f32::from_be_bytes([a, b, c, d]).into()),
        _ => Err("a floating-point number has 4 or 8 bytes"),
    }
}

#[cold]
fn spelled<T: FromStr>(bytes: &[u8]) -> Result<T, Reason> {
    str::from_utf8(bytes).ok().and_then(|text| text.parse().ok()).ok_or("it is not a number")
}

#[inline]
pub(super) fn double(bytes: &[u8], form: ColumnForm) -> Result<f64, Reason> {
    if form == ColumnForm::Text { spelled(bytes) } else { ieee(bytes) }
}

#[inline]
pub(super) fn float(bytes: &[u8], form: ColumnForm) -> Result<f32, Reason> {
    let wide = double(bytes, form)?;
    let narrow = if form == ColumnForm::Text { spelled(bytes)? } else { wide as f32 };
    if narrow.is_infinite() && wide.is_finite() { Err(OUT_OF_RANGE) } else { Ok(narrow) }
}

#[inline]
pub(super) fn boolean(bytes: &[u8]) -> Result<bool, Reason> {
    match (bytes, count(bytes)) {
        (b"false", _) | (_, Ok(0)) => Ok(false),
        (b"true", _) | (_, Ok(1)) => Ok(true),
        _ => Err("a boolean is the number 0 or 1, or the text true or false"),
    }
}

#[inline]
pub(super) fn date(bytes: &[u8], form: ColumnForm) -> Result<i32, Reason> {
    let day = if form == ColumnForm::Text {
        // Arrow would take a timestamp too, and drop its time.
        let text = str::from_utf8(bytes).ok().filter(|text| text.len() == "2024-02-29".len());
        text.and_then(Date32Type::parse).ok_or("a date is 4 bytes of days, or ISO text")?.into()
    } else {
        count(bytes)?
    };
    if STORABLE_DAYS.contains(&day) { Ok(day as i32) } else { Err(NO_DATE) }
}

#[inline]
fn micros(bytes: &[u8], unit: ColumnForm) -> Result<i64, Reason> {
    if !matches!(bytes.len(), 4 | 8) {
        return Err("a count of time has 4 or 8 bytes");
    }
    let count = count(bytes)?;
    match unit {
        ColumnForm::Days => count.checked_mul(MICROS_PER_DAY).ok_or(NO_DATE),
        ColumnForm::Millis => count.checked_mul(1000).ok_or(NO_DATE),
        // Debezium's infinities lie within a day of the ends, in any unit.
        ColumnForm::Nanos if count.unsigned_abs() > (i64::MAX - MICROS_PER_DAY).unsigned_abs() => {
            Err(NO_DATE)
        }
        ColumnForm::Nanos => Ok(count.div_euclid(1000)),
        _ => Ok(count),
    }
}

#[inline]
pub(super) fn time_millis(bytes: &[u8], form: ColumnForm) -> Result<i32, Reason> {
    i32::try_from(micros(bytes, form)?.div_euclid(1000)).map_err(|_| OUT_OF_RANGE)
}

#[inline]
pub(super) fn timestamp_micros(bytes: &[u8], form: ColumnForm) -> Result<i64, Reason> {
    let micros = match form {
        ColumnForm::Text if bytes.ends_with(b"infinity") => return Err(NO_DATE),
        ColumnForm::Text => {
            iso_instant(bytes).ok_or("a timestamp is a count in 4 or 8 bytes, or ISO text")?
        }
        unit => micros(bytes, unit)?,
    };
    let day = micros.div_euclid(MICROS_PER_DAY);
    match form {
        _ if !STORABLE_DAYS.contains(&day) => Err(NO_DATE),
        ColumnForm::Millis if day > *SQL_DAYS.end() => {
            Err("as milliseconds it is after the year 9999, so the column may be in `micros`")
        }
        _ => Ok(micros),
    }
}

fn iso_instant(bytes: &[u8]) -> Option<i64> {
    let utc: Tz = "+00:00".parse().ok()?;
    Some(string_to_datetime(&utc, str::from_utf8(bytes).ok()?).ok()?.timestamp_micros())
}

#[inline]
pub(super) fn text(bytes: &[u8]) -> Result<&[u8], Reason> {
    if bytes.is_ascii() || str::from_utf8(bytes).is_ok() {
        Ok(bytes)
    } else {
        Err("it is not UTF-8")
    }
}
