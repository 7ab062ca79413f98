//! Dates and timestamps as the clock shows them in the table's zone, and the casts that this gives.

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, Date32Array, StringViewArray, TimestampMicrosecondArray,
};
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, TimeZone};

use super::term::{Values, failure, shared, strictly};

pub(super) const LOCAL: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

fn out_of_range() -> ArrowError {
    failure("a date or time is out of range")
}

/// `apply` to the clock time of each of `values`, which are dates, timestamps or text.
pub(super) fn of_clock_times<T, A: FromIterator<Option<T>>>(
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
