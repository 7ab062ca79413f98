//! The functions of dates and times.

use arrow::array::timezone::Tz;
use arrow::array::{Date32Array, Int32Array, StringViewArray, TimestampMicrosecondArray};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Date32Type};
use chrono::{DateTime, Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Utc};

use super::casts::cast;
use super::clock::{LOCAL, of_clock_times};
use super::term::{Compiled, Term, shared, strictly};
use crate::schema::instant_type;

/// How to get the part of a time that the function `name` gives, if it is such a function.
pub(super) fn part_named(name: &str) -> Option<fn(NaiveDateTime) -> i32> {
    Some(match name {
        "year" => |it| it.year(),
        "quarter" => |it| it.quarter() as i32,
        "month" => |it| it.month() as i32,
        "weekofyear" | "week" => |it| it.iso_week().week() as i32,
        "day" | "dayofmonth" => |it| it.day() as i32,
        "dayofyear" | "doy" => |it| it.ordinal() as i32,
        "dayofweek" | "dow" => |it| it.weekday().number_from_sunday() as i32,
        "weekday" => |it| it.weekday().num_days_from_monday() as i32,
        "hour" => |it| it.hour() as i32,
        "minute" => |it| it.minute() as i32,
        "second" => |it| it.second() as i32,
        _ => return None,
    })
}

pub(super) fn part(term: Term, get: fn(NaiveDateTime) -> i32, zone: Tz) -> Compiled {
    cast(term, &LOCAL, zone)?
        .map(move |it| shared(of_clock_times::<_, Int32Array>(it, zone, |time| Some(get(time)))?))
}

pub(super) fn extract(unit: &str, term: Term, zone: Tz) -> Compiled {
    // Here the second has a fraction.
    let get = part_named(&unit.to_lowercase()).filter(|_| !unit.eq_ignore_ascii_case("second"));
    part(term, get.ok_or_else(|| format!("extracting `{unit}` is not supported"))?, zone)
}

pub(super) fn format(term: Term, pattern: &str, zone: Tz) -> Compiled {
    let mut format = String::new();
    let letters: Vec<_> = pattern.chars().collect();
    let mut is_quoted = false;
    for run in letters.chunk_by(|a, b| a == b) {
        let run: String = run.iter().collect();
        is_quoted ^= run == "'";
        format += match run.as_str() {
            "'" => "",
            text if is_quoted && !text.contains(['%', '\'']) => text,
            "yyyy" => "%Y",
            "yy" => "%y",
            "MM" => "%m",
            "M" => "%-m",
            "dd" => "%d",
            "d" => "%-d",
            "HH" => "%H",
            "H" => "%-H",
            "mm" => "%M",
            "ss" => "%S",
            text if text.starts_with(['-', '/', ':', '.', ' ', '_', ',']) => text,
            other => return Err(format!("`{other}` in a date's pattern is not supported")),
        };
    }
    cast(term, &LOCAL, zone)?.map(move |values| {
        let spell = |time: NaiveDateTime| Some(time.format(&format).to_string());
        shared(of_clock_times::<_, StringViewArray>(values, zone, spell)?)
    })
}

/// `trunc`: the first day of the year, quarter, month or week.
pub(super) fn first_day(term: Term, unit: &str, zone: Tz) -> Compiled {
    let first: fn(NaiveDate) -> Option<NaiveDate> = match unit.to_lowercase().as_str() {
        "year" | "yyyy" | "yy" => |it| it.with_ordinal(1),
        "quarter" => |it| it.with_day(1)?.with_month0(it.month0() / 3 * 3),
        "month" | "mon" | "mm" => |it| it.with_day(1),
        "week" => |it| it.checked_sub_days(Days::new(it.weekday().num_days_from_monday().into())),
        _ => return Err(format!("truncating to `{unit}` is not supported")),
    };
    cast(term, &DataType::Date32, zone)?.map(move |values| {
        let day = |time: NaiveDateTime| first(time.date()).map(Date32Type::from_naive_date);
        shared(of_clock_times::<_, Date32Array>(values, zone, day)?)
    })
}

/// `date_trunc`.
pub(super) fn truncate(term: Term, unit: &str, zone: Tz) -> Compiled {
    let unit_micros: i64 = match unit.to_lowercase().as_str() {
        "hour" => 3_600_000_000,
        "minute" => 60_000_000,
        "second" => 1_000_000,
        "day" | "dd" => return cast(cast(term, &DataType::Date32, zone)?, &instant_type(), zone),
        _ => return cast(first_day(term, unit, zone)?, &instant_type(), zone),
    };
    // Going back by the excess keeps apart the two hours that share a name when summer time ends.
    cast(term, &instant_type(), zone)?.map(move |values| {
        let excess = |time: NaiveDateTime| {
            Some((time.time() - NaiveTime::MIN).num_microseconds()? % unit_micros)
        };
        let excess: arrow::array::DurationMicrosecondArray = of_clock_times(values, zone, excess)?;
        numeric::sub(values, &excess)
    })
}

/// The number of a day, counted from 1970.
pub(super) fn day_number(term: Term, zone: Tz) -> Compiled {
    cast(term, &DataType::Date32, zone)?.map(|it| strictly(it, &DataType::Int32))
}

pub(super) fn day_of_number(term: Term, zone: Tz) -> Compiled {
    cast(term, &DataType::Int32, zone)?.map(|it| strictly(it, &DataType::Date32))
}

pub(super) fn instant(now: DateTime<Utc>) -> Term {
    let micros = TimestampMicrosecondArray::from(vec![now.timestamp_micros()]);
    Term::constant(micros.with_timezone("UTC"))
}
