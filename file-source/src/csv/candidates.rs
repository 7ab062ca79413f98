//! The narrowest type that holds every value of a column.

use arrow::datatypes::{DataType, TimeUnit};

use super::column::{self, Spelling};
use super::number::{self, DecimalMark};

/// The types that hold every value of a column so far.
///
/// An ambiguous value such as `1,234` keeps its type, so that reading asks what it means instead
/// of quietly making the column text.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidates {
    has_value: bool,
    boolean: bool,
    long: bool,
    double: bool,
    date: bool,
    timestamp: bool,
}

impl Candidates {
    pub(super) const ALL: Self = Self {
        has_value: false,
        boolean: true,
        long: true,
        double: true,
        date: true,
        timestamp: true,
    };

    pub(super) fn narrow(&mut self, text: &str, spelling: &Spelling) {
        if text.is_empty() || column::is_null_word(text) {
            return;
        }
        self.has_value = true;
        self.boolean &= text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
        if self.long || self.double {
            let (long, double) = number_types(text, spelling.mark);
            self.long &= long;
            self.double &= double;
        }
        if self.timestamp {
            let is_bare_number = text.bytes().all(|byte| byte.is_ascii_digit());
            let (date, timestamp) = match spelling.calendar.moment(text) {
                _ if is_bare_number => (false, false),
                Ok(moment) => (moment.time.is_none(), true),
                Err(refusal) => (refusal.is_ambiguous, refusal.is_ambiguous),
            };
            self.date &= date;
            self.timestamp &= timestamp;
        }
    }

    pub(super) fn narrowest(self) -> DataType {
        match self {
            Self { has_value: false, .. } => DataType::Utf8,
            Self { boolean: true, .. } => DataType::Boolean,
            Self { long: true, .. } => DataType::Int64,
            Self { double: true, .. } => DataType::Float64,
            Self { date: true, .. } => DataType::Date32,
            Self { timestamp: true, .. } => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            _ => DataType::Utf8,
        }
    }
}

/// Whether a long, and whether a double, loses nothing of `text`.
fn number_types(text: &str, mark: DecimalMark) -> (bool, bool) {
    if is_code(text, mark) {
        return (false, false);
    }
    let whole = |digits: &[u8]| {
        let value = lexical_core::parse::<i64>(digits).ok()?;
        Some((true, value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS))
    };
    if let Some(types) = whole(text.as_bytes()) {
        return types;
    }
    match mark.plain(text) {
        Ok(plain) => whole(plain.bytes()).unwrap_or_else(|| {
            let is_huge_integer = !plain.bytes().iter().any(|byte| b".e".contains(byte));
            (false, !is_huge_integer && mark.exact_double(text).is_ok())
        }),
        Err(refusal) => (refusal.is_ambiguous, refusal.is_ambiguous || number::is_non_finite(text)),
    }
}

/// Whether this reads as a number but is more likely a zip code, phone number, address or hash.
fn is_code(text: &str, mark: DecimalMark) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let count = |wanted: &[u8]| unsigned.bytes().filter(|byte| wanted.contains(byte)).count();
    matches!(unsigned.as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..])
        || (count(b" ") > 0 && count(b".,") == 0)
        || (count(b".") > 1 && count(b",") == 0 && mark != DecimalMark::Comma)
        || (count(b"eE") > 0 && count(b".,+-") == 0)
}
