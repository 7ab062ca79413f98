//! Dates and times. A timestamp is taken apart as the clock shows it in the table's zone.

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, Date32Array, Int32Array, StringViewArray, TimestampMicrosecondArray,
};
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use chrono::{
    DateTime, Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, TimeZone, Timelike, Utc,
};

use super::casts::{cast, strictly};
use super::term::{Compiled, Term, Values, failure, shared};

const LOCAL: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub(super) fn instant_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

fn out_of_range() -> ArrowError {
    failure("a date or time is out of range")
}

/// `apply` to the clock time of each of `values`, which are dates, timestamps or text.
fn of_clock_times<T, A: FromIterator<Option<T>>>(
    values: &ArrayRef,
    zone: Tz,
    apply: impl Fn(NaiveDateTime) -> Option<T>,
) -> Result<A, ArrowError> {
    let is_instant = matches!(values.data_type(), DataType::Timestamp(_, Some(_)));
    let values = if is_instant { values.clone() } else { strictly(values, &LOCAL)? };
    let of_micros = |micros: i64| {
        // Far from these years, adding the zone's offset could leave the calendar.
        let time =
            DateTime::from_timestamp_micros(micros).filter(|it| it.year().abs() < 200_000)?;
        apply(if is_instant { time.with_timezone(&zone).naive_local() } else { time.naive_utc() })
    };
    let times = values.as_primitive::<TimestampMicrosecondType>().iter();
    times
        .map(|it| it.map(|micros| of_micros(micros).ok_or_else(out_of_range)).transpose())
        .collect()
}

/// A cast from or to a date or a timestamp.
pub(super) fn convert(values: &ArrayRef, to: &DataType, zone: Tz) -> Values {
    let instants = |it: TimestampMicrosecondArray| shared(it.with_timezone("UTC"));
    match (values.data_type(), to) {
        (DataType::Utf8View, DataType::Timestamp(_, Some(_))) => {
            let parse = |text: &str| string_to_datetime(&zone, text.trim_ascii());
            let parsed = values.as_string_view().iter().map(|it| it.map(parse).transpose());
            instants(
                parsed
                    .map(|it| Ok(it?.map(|it| it.timestamp_micros())))
                    .collect::<Result<_, ArrowError>>()?,
            )
        }
        (DataType::Utf8View, DataType::Date32) => {
            let parsed = values.as_string_view().iter().map(|it| it.map(parse_date).transpose());
            shared(parsed.collect::<Result<Date32Array, _>>()?)
        }
        (_, DataType::Date32) => {
            let day = |time: NaiveDateTime| Some(Date32Type::from_naive_date(time.date()));
            shared(of_clock_times::<_, Date32Array>(values, zone, day)?)
        }
        (_, DataType::Timestamp(_, None)) => {
            let micros = |time: NaiveDateTime| Some(time.and_utc().timestamp_micros());
            shared(of_clock_times::<_, TimestampMicrosecondArray>(values, zone, micros)?)
        }
        (_, DataType::Timestamp(..)) => instants(of_clock_times(values, zone, |time| {
            Some(zone.from_local_datetime(&time).earliest()?.timestamp_micros())
        })?),
        (_, DataType::Int64) => {
            let times = values.as_primitive::<TimestampMicrosecondType>();
            shared(times.unary::<_, Int64Type>(|micros| micros.div_euclid(1_000_000)))
        }
        _ => shared(of_clock_times::<_, StringViewArray>(values, zone, |time| {
            let text = time.format("%Y-%m-%d %H:%M:%S%.6f").to_string();
            Some(text.trim_end_matches('0').trim_end_matches('.').to_owned())
        })?),
    }
}

/// Spark ignores whatever follows the day.
fn parse_date(text: &str) -> Result<i32, ArrowError> {
    let day = text.trim_ascii().split([' ', 'T']).next().filter(|it| it.find('-') == Some(4));
    let date = day.and_then(|day| NaiveDate::parse_from_str(day, "%Y-%m-%d").ok());
    date.map(Date32Type::from_naive_date).ok_or_else(|| failure(format!("`{text:.40}` is no date")))
}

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
