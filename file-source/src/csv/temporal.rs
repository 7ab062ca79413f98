//! Spellings of dates and times.

use std::sync::LazyLock;

use change_stream::MICROS_PER_DAY;
use chrono::{
    DateTime, Datelike, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeZone,
    format::{self, Item, Numeric, StrftimeItems},
};

use super::{
    CsvOption, CsvOptions,
    number::DecimalMark,
    options::{TimestampFormat, Zone},
    refusal::{Parsed, Refusal},
};

const UNKNOWN_FORM: Refusal = Refusal::invalid(
    "is not a valid date or timestamp in a known form; correct it, or give its format",
    Some(CsvOption::TimestampFormat),
);
const BARE_NUMBER: Refusal = Refusal::invalid(
    "is a number, not a date; for a count since 1970 give a format such as `epoch-millis`, and \
     from a spreadsheet export dates as text",
    Some(CsvOption::TimestampFormat),
);
const DAY_OR_MONTH: Refusal = Refusal::ambiguous(
    "could have the day or the month first; give the format, such as `%d/%m/%Y` or `%m/%d/%Y`",
    CsvOption::TimestampFormat,
);
const REPEATED_HOUR: Refusal = Refusal::ambiguous(
    "occurs twice in the time zone, as the clocks go back; add its offset, or give a fixed one",
    CsvOption::TimeZone,
);
const SKIPPED_HOUR: Refusal = Refusal::ambiguous(
    "does not occur in the time zone, as the clocks go forward; check the zone",
    CsvOption::TimeZone,
);
const NOT_A_TIME: Refusal = Refusal::invalid("is not a time of day such as `08:15:42`", None);

const MICROS_PER_SECOND: i64 = 1_000_000;
const DAYS_FROM_CE_TO_1970: i32 = 719_163;

type Pattern = Vec<Item<'static>>;

fn compile<const N: usize>(patterns: [&'static str; N]) -> [Pattern; N] {
    patterns.map(|pattern| StrftimeItems::new(pattern).collect())
}

static DATES: LazyLock<[Pattern; 10]> = LazyLock::new(|| {
    compile([
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%Y年%m月%d日",
        "%d.%m.%Y",
        "%d %B %Y",
        "%d-%B-%Y",
        "%B %d, %Y",
        "%B %d %Y",
        "%Y%m%d",
    ])
});
static DATES_IN_EITHER_ORDER: LazyLock<[Pattern; 4]> =
    LazyLock::new(|| compile(["%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"]));
static TIMES: LazyLock<[Pattern; 4]> =
    LazyLock::new(|| compile(["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"]));
static OFFSET: LazyLock<[Pattern; 1]> = LazyLock::new(|| compile(["%#z"]));

/// A date as written, with what follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Moment {
    date: NaiveDate,
    pub(super) time: Option<NaiveTime>,
    /// Seconds ahead of UTC.
    offset: Option<i32>,
}

/// Reads dates and timestamps as the options say.
#[derive(Clone, Debug)]
pub(super) struct Calendar {
    formats: Vec<TimestampFormat>,
    zone: Option<Zone>,
}

impl Calendar {
    pub(super) fn new(options: &CsvOptions) -> Self {
        let mut formats = options.timestamp_formats.clone();
        // One format then serves a table with both date and timestamp columns.
        formats.extend(options.timestamp_formats.iter().filter_map(date_part));
        Self { formats, zone: options.time_zone }
    }

    /// Days since 1970. Of a timestamp, it is the day that is written.
    pub(super) fn date(&self, text: &str) -> Parsed<i32> {
        Ok(self.moment(text)?.date.num_days_from_ce() - DAYS_FROM_CE_TO_1970)
    }

    /// Microseconds since 1970. Unless `is_instant`, a time without an offset stays as written.
    #[inline]
    pub(super) fn timestamp(&self, text: &str, is_instant: bool) -> Parsed<i64> {
        let moment = self.moment(text)?;
        let local = moment.date.and_time(moment.time.unwrap_or_default());
        let offset = match (moment.offset, self.zone.filter(|_| is_instant)) {
            (Some(offset), _) => offset,
            (None, None) => 0,
            (None, Some(Zone::Fixed(offset))) => offset.local_minus_utc(),
            (None, Some(Zone::Named(zone))) => {
                match zone.offset_from_local_datetime(&within_zone_tables(local)) {
                    MappedLocalTime::Single(offset) => offset.fix().local_minus_utc(),
                    MappedLocalTime::Ambiguous(..) => return Err(&REPEATED_HOUR),
                    MappedLocalTime::None => return Err(&SKIPPED_HOUR),
                }
            }
        };
        Ok(local.and_utc().timestamp_micros() - i64::from(offset) * MICROS_PER_SECOND)
    }

    #[inline]
    pub(super) fn moment(&self, text: &str) -> Parsed<Moment> {
        if self.formats.is_empty()
            && let Some(moment) = iso_moment(text.as_bytes())
        {
            return Ok(moment);
        }
        self.spelled_moment(text)
    }

    #[cold]
    fn spelled_moment(&self, text: &str) -> Parsed<Moment> {
        let given = self.formats.iter().find_map(|format| match format {
            TimestampFormat::Pattern(pattern) => match_moment(text, pattern),
            TimestampFormat::Epoch(unit) => self.since_epoch(text, *unit),
        });
        if let Some(moment) = given.or_else(|| iso_moment(text.as_bytes())) {
            return Ok(moment);
        }
        if text.len() != "20240131".len() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(&BARE_NUMBER);
        }
        if let Some(moment) = DATES.iter().find_map(|pattern| match_moment(text, pattern)) {
            return Ok(moment);
        }
        // To read `3/19/2016` against a given day-first format would hide that it is wrong.
        if self.formats.iter().any(|format| matches!(format, TimestampFormat::Pattern(_))) {
            return Err(&UNKNOWN_FORM);
        }
        let mut readings = DATES_IN_EITHER_ORDER.iter().filter_map(|p| match_moment(text, p));
        let first = readings.next().ok_or(&UNKNOWN_FORM)?;
        if readings.all(|other| other == first) { Ok(first) } else { Err(&DAY_OR_MONTH) }
    }

    fn since_epoch(&self, text: &str, unit_nanos: i64) -> Option<Moment> {
        let billionths = DecimalMark::Point.decimal(text, 28, 9).ok()?;
        let micros = billionths.checked_mul(unit_nanos.into())?.div_euclid(1_000_000_000_000);
        let instant = DateTime::from_timestamp_micros(micros.try_into().ok()?)?;
        // A count in a finer unit than the given one lands far in the future.
        let utc = Some(instant.naive_utc()).filter(|utc| (1..=9999).contains(&utc.year()))?;
        let offset = match self.zone {
            None => instant.offset().fix(),
            Some(Zone::Fixed(offset)) => offset,
            Some(Zone::Named(zone)) => {
                zone.offset_from_utc_datetime(&within_zone_tables(utc)).fix()
            }
        };
        Some(Moment::at(utc.checked_add_offset(offset)?, Some(offset.local_minus_utc())))
    }
}

impl Moment {
    fn at(local: NaiveDateTime, offset: Option<i32>) -> Self {
        Self { date: local.date(), time: Some(local.time()), offset }
    }
}

/// The tables of clock changes end with 2099. The rules go by date and weekday, so a later time has
/// the offset of an earlier year that agrees in both.
fn within_zone_tables(time: NaiveDateTime) -> NaiveDateTime {
    const LAST_YEAR: i32 = 2099;
    if time.year() <= LAST_YEAR {
        return time;
    }
    let mut earlier = (LAST_YEAR - 28..=LAST_YEAR).rev().filter_map(|year| time.with_year(year));
    earlier.find(|it| it.weekday() == time.weekday()).unwrap_or(time)
}

/// Microseconds since midnight.
pub(super) fn time_of_day(text: &str) -> Parsed<i64> {
    let time = iso_time(text.as_bytes()).or_else(|| match match_time(text)? {
        (time, "") => Some(time),
        _ => None,
    });
    time.and_then(|time| (time - NaiveTime::MIN).num_microseconds())
        .filter(|&micros| micros < MICROS_PER_DAY)
        .ok_or(&NOT_A_TIME)
}

/// The start of a pattern, up to the last number before its hour.
fn date_part(format: &TimestampFormat) -> Option<TimestampFormat> {
    let TimestampFormat::Pattern(items) = format else { return None };
    let is_hour = |item: &Item| matches!(item, Item::Numeric(Numeric::Hour | Numeric::Hour12, _));
    let hour = items.iter().position(is_hour)?;
    let last = items[..hour].iter().rposition(|item| matches!(item, Item::Numeric(..)))?;
    Some(TimestampFormat::Pattern(items[..=last].to_vec()))
}

/// `2016-03-09`, alone or with a time and perhaps `Z`: what nearly every file holds.
#[inline]
fn iso_moment(bytes: &[u8]) -> Option<Moment> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = bytes else { return None };
    let year = two_digits(y1, y2)? * 100 + two_digits(y3, y4)?;
    let date = NaiveDate::from_ymd_opt(year as i32, two_digits(m1, m2)?, two_digits(d1, d2)?)?;
    let (time, offset) = match rest {
        [] => (None, None),
        [b' ' | b'T', time @ .., b'Z'] => (Some(iso_time(time)?), Some(0)),
        [b' ' | b'T', time @ ..] => (Some(iso_time(time)?), None),
        _ => return None,
    };
    Some(Moment { date, time, offset })
}

#[inline]
fn iso_time(bytes: &[u8]) -> Option<NaiveTime> {
    const NANOS_PER_LAST_DIGIT: [u32; 9] =
        [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];

    let &[h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..] = bytes else { return None };
    let nanos = match rest {
        [] => 0,
        [b'.' | b',', fraction @ ..] => {
            let unit = NANOS_PER_LAST_DIGIT.get(fraction.len().checked_sub(1)?)?;
            unit * fraction.iter().try_fold(0, |value, &byte| Some(value * 10 + digit(byte)?))?
        }
        _ => return None,
    };
    let (hour, minute, second) = (two_digits(h1, h2)?, two_digits(m1, m2)?, two_digits(s1, s2)?);
    NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)
}

#[inline]
fn digit(byte: u8) -> Option<u32> {
    byte.is_ascii_digit().then(|| u32::from(byte - b'0'))
}

#[inline]
fn two_digits(tens: u8, ones: u8) -> Option<u32> {
    Some(digit(tens)? * 10 + digit(ones)?)
}

fn match_start<'a>(text: &'a str, pattern: &Pattern) -> Option<(format::Parsed, &'a str)> {
    let mut fields = format::Parsed::new();
    let rest = format::parse_and_remainder(&mut fields, text, pattern.iter()).ok()?;
    Some((fields, rest))
}

/// Reads `pattern`, and then any time and offset that it leaves over.
fn match_moment(text: &str, pattern: &Pattern) -> Option<Moment> {
    let (fields, rest) = match_start(text, pattern)?;
    // `%Y` would take the `16` of `9/3/16` for the year 16.
    if fields.year().is_some_and(|year| !(1000..=9999).contains(&year) && !text.contains("000")) {
        return None;
    }
    let (mut moment, rest) = if fields.timestamp().is_some() {
        (Moment::at(fields.to_naive_datetime_with_offset(0).ok()?, Some(0)), rest)
    } else if fields.hour_mod_12().is_some() {
        let local = fields.to_naive_date().ok()?.and_time(fields.to_naive_time().ok()?);
        (Moment::at(local, fields.offset()), rest)
    } else if rest.is_empty() {
        (Moment { date: fields.to_naive_date().ok()?, time: None, offset: fields.offset() }, rest)
    } else {
        let (time, rest) = match_time(rest.strip_prefix([' ', 'T', 't', ','])?.trim_start())?;
        (Moment::at(fields.to_naive_date().ok()?.and_time(time), fields.offset()), rest)
    };
    if !rest.is_empty() {
        moment.offset = Some(match_offset(rest.trim_start()).filter(|_| moment.offset.is_none())?);
    }
    Some(moment)
}

fn match_time(text: &str) -> Option<(NaiveTime, &str)> {
    TIMES.iter().find_map(|pattern| {
        let (fields, rest) = match_start(text, pattern)?;
        Some((fields.to_naive_time().ok()?, rest))
    })
}

fn match_offset(text: &str) -> Option<i32> {
    match text.strip_prefix("UTC").or_else(|| text.strip_prefix("GMT")).unwrap_or(text) {
        "" if !text.is_empty() => Some(0),
        offset => match match_start(offset, &OFFSET[0])? {
            (fields, "") => Some(fields.to_fixed_offset().ok()?.local_minus_utc()),
            _ => None,
        },
    }
}
