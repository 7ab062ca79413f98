//! Lengths of time as Spark reads them in table properties.

use std::time::Duration;

const MICROS_PER_SECOND: i64 = 1_000_000;

/// Reads terms such as `interval 1 week 6 days`, in any letter case and with or without the first
/// word. Like Spark, it refuses months and years, and a sum below zero.
pub(crate) fn parse_interval(text: &str) -> Option<Duration> {
    let text = text.to_lowercase();
    let mut words = text.split_whitespace().peekable();
    words.next_if_eq(&"interval");
    words.peek()?;
    let (mut micros, mut months) = (0_i64, 0_i64);
    while let Some(word) = words.next() {
        let sign = if word.starts_with('-') { -1 } else { 1 };
        let number = match word.strip_prefix(['+', '-']).unwrap_or(word) {
            "" => words.next()?,
            number => number,
        };
        let unit = words.next()?;
        let unit = unit.strip_suffix('s').unwrap_or(unit);
        let (total, term) = match unit {
            "year" => (&mut months, digits(number)?.checked_mul(12)?),
            "month" => (&mut months, digits(number)?),
            "second" => (&mut micros, seconds_in_micros(number)?),
            _ => (&mut micros, digits(number)?.checked_mul(micros_in(unit)?)?),
        };
        *total = total.checked_add(sign * term)?;
    }
    u64::try_from(micros).ok().filter(|_| months == 0).map(Duration::from_micros)
}

/// In one whole unit, which is the only spelling that every engine reads.
pub(crate) fn format_interval(span: Duration) -> String {
    let micros = millis(span).min(i64::MAX / 1000) * 1000;
    let whole = ["day", "hour", "minute", "second"].into_iter().find_map(|unit| {
        let size = micros_in(unit)?;
        (micros % size == 0).then(|| (micros / size, unit))
    });
    let (count, unit) = whole.unwrap_or((micros / 1000, "millisecond"));
    format!("interval {count} {unit}s")
}

/// In the unit of the log's times.
pub(crate) fn millis(span: Duration) -> i64 {
    i64::try_from(span.as_millis()).unwrap_or(i64::MAX)
}

fn micros_in(unit: &str) -> Option<i64> {
    Some(match unit {
        "microsecond" => 1,
        "millisecond" => 1000,
        "second" => MICROS_PER_SECOND,
        "minute" => 60 * MICROS_PER_SECOND,
        "hour" => 3600 * MICROS_PER_SECOND,
        "day" => 86_400 * MICROS_PER_SECOND,
        "week" => 7 * 86_400 * MICROS_PER_SECOND,
        _ => return None,
    })
}

fn digits(text: &str) -> Option<i64> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

/// Only seconds may have a fraction.
fn seconds_in_micros(number: &str) -> Option<i64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.len() > 9 || number == "." {
        return None;
    }
    let whole = digits(&format!("0{whole}"))?.checked_mul(MICROS_PER_SECOND)?;
    whole.checked_add(digits(&format!("{fraction:0<9}"))? / 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_spark_reads_and_nothing_else() {
        for (text, millis) in [
            ("30 days", 30 * 86_400_000),
            (" INTERVAL 1 Week  6 days", 13 * 86_400_000),
            ("1 week - 1 day +2 hours", 6 * 86_400_000 + 7_200_000),
            ("interval 1.5 seconds 0 months", 1500),
            (".25 second", 250),
        ] {
            assert_eq!(parse_interval(text), Some(Duration::from_millis(millis)), "{text}");
            let span = Duration::from_millis(millis);
            assert_eq!(parse_interval(&format_interval(span)), Some(span), "{text}");
        }
        let huge = "99999999999999 weeks";
        for text in
            ["", "interval", "30", "30days", "1 month", "-1 day", "1.5 days", "1 day or so", huge]
        {
            assert_eq!(parse_interval(text), None, "{text}");
        }
    }
}
