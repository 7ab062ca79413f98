//! Telling a column's form from its values.
//!
//! A column has one form. Most values fit only one, and so show which it is. A value that fits
//! several is read in the form that the others show, and is refused if they show none.

use std::ops::RangeInclusive;

use base64::{Engine, prelude::BASE64_STANDARD};
use change_stream::{MICROS_PER_DAY, SQL_DAYS};
use pixels_metadata::PixelsType;

use super::{
    decimal::{DecimalReader, is_spelled_number},
    value::STORABLE_DAYS,
};
use crate::{
    ColumnForm::{self, *},
    form::Forms,
};

const MILLIS_PER_DAY: i64 = MICROS_PER_DAY / 1000;

/// The years 1750 to 2250, in days since 1970. Such a count of milliseconds is, as microseconds,
/// within four months of New Year 1970.
const USUAL_DAYS: RangeInclusive<i64> = -80_353..=102_632;

/// What people write for "always" and "never": the first day of the years 1, 1000, 3000 and 9999,
/// and the last of 2999 and 9999.
const PLACEHOLDER_DAYS: [i64; 6] = [-719_162, -354_285, 376_200, 2_932_532, 376_199, 2_932_896];
/// The years 1990 to 2200. Such a count of nanoseconds is, as microseconds, after the year 20000.
const RECENT_DAYS: RangeInclusive<i64> = 7_305..=84_370;

/// What the bytes of one value say.
enum Sign {
    /// Only this form fits.
    Shows(ColumnForm),
    /// `likely` fits best, but is taken only on the user's word.
    Suggests { likely: ColumnForm, usual: ColumnForm },
    /// Each of `forms` gives another value. With nothing else to go by, `default` is safe to take.
    Fits { forms: Forms, default: Option<ColumnForm> },
    /// Every form gives the same value.
    Nothing(ColumnForm),
}

/// What is known of one column's form.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Evidence {
    pixels_type: PixelsType,
    declared: Option<ColumnForm>,
    shown: Forms,
    suggested: Forms,
}

impl Evidence {
    pub(super) fn new(pixels_type: PixelsType, declared: Option<ColumnForm>) -> Self {
        Self { pixels_type, declared, shown: Forms::default(), suggested: Forms::default() }
    }

    /// The form to read `bytes` in, or else the forms that the user must choose from. Until the
    /// values around it have been [noted](Self::note), a value that fits several is not read.
    #[inline]
    pub(super) fn form_of(&mut self, bytes: &[u8], are_noted: bool) -> Result<ColumnForm, Forms> {
        match self.sign_of(bytes) {
            Sign::Shows(form) => {
                self.shown = self.shown.with(form);
                Ok(form)
            }
            Sign::Nothing(form) => Ok(form),
            Sign::Suggests { likely, usual } => Err(Forms::of(&[likely, usual])),
            Sign::Fits { forms, default } => {
                self.choose(forms, default).filter(|_| are_noted).ok_or(forms)
            }
        }
    }

    #[cold]
    fn choose(&self, forms: Forms, default: Option<ColumnForm>) -> Option<ColumnForm> {
        let mut shown = self.shown.common(forms).iter();
        match (shown.next(), shown.next()) {
            _ if self.suggested.common(forms) != Forms::default() => None,
            (None, _) => default,
            (only, None) => only,
            _ => None,
        }
    }

    /// Learns what a value shows, without reading it.
    pub(super) fn note(&mut self, bytes: &[u8]) {
        match self.sign_of(bytes) {
            Sign::Shows(form) => self.shown = self.shown.with(form),
            Sign::Suggests { likely, .. } => self.suggested = self.suggested.with(likely),
            Sign::Fits { .. } | Sign::Nothing(_) => {}
        }
    }

    /// Whether the column is a decimal that has come as floats too short for its digits.
    pub(crate) fn has_lost_digits(&self) -> bool {
        let PixelsType::Decimal { precision, .. } = self.pixels_type else { return false };
        (self.shown.contains(Float) && u32::from(precision) > f32::DIGITS)
            || (self.shown.contains(Double) && u32::from(precision) > f64::DIGITS)
    }

    #[inline]
    fn sign_of(&self, bytes: &[u8]) -> Sign {
        match (self.declared, self.pixels_type) {
            // It has as many bytes as a count.
            (_, PixelsType::Timestamp | PixelsType::Date) if bytes == b"infinity" => {
                Sign::Nothing(Text)
            }
            (Some(Float | Double), _) => Sign::Shows(if bytes.len() == 4 { Float } else { Double }),
            (Some(Millis | Micros | Nanos), PixelsType::Timestamp) if bytes.len() != 8 => {
                timestamp(bytes)
            }
            (Some(form), _) => Sign::Shows(form),
            (
                _,
                PixelsType::TinyInt | PixelsType::SmallInt | PixelsType::Int | PixelsType::BigInt,
            ) => number(bytes),
            (_, PixelsType::Float | PixelsType::Double) => float(bytes),
            (_, PixelsType::Decimal { precision, scale }) => {
                decimal(bytes, DecimalReader::new(precision, scale))
            }
            (_, PixelsType::Date) => date(bytes),
            (_, PixelsType::Time) => Sign::Shows(if bytes.len() == 8 { Micros } else { Millis }),
            (_, PixelsType::Timestamp) => timestamp(bytes),
            (_, PixelsType::Binary) => binary(bytes),
            _ => Sign::Nothing(Raw),
        }
    }
}

/// With `decimal.handling.mode=string`, a source's decimal is text whatever type Pixels gives it.
#[inline]
fn number(bytes: &[u8]) -> Sign {
    match bytes.len() {
        _ if !is_spelled_number(bytes) => Sign::Shows(Raw),
        1 | 2 | 4 | 8 => Sign::Fits { forms: Forms::of(&[Raw, Text]), default: None },
        _ => Sign::Suggests { likely: Text, usual: Raw },
    }
}

#[inline]
fn float(bytes: &[u8]) -> Sign {
    match number(bytes) {
        Sign::Fits { .. } if bytes.len() < 4 => Sign::Suggests { likely: Text, usual: Raw },
        sign => sign,
    }
}

#[inline]
fn decimal(bytes: &[u8], reader: DecimalReader) -> Sign {
    let float = match bytes.len() {
        4 => Float,
        8 => Double,
        // An unscaled value would need 38 digits, and all of its 16 bytes to be characters.
        16 if !is_spelled_number(bytes) => return Sign::Shows(Unscaled),
        _ => return Sign::Shows(Text),
    };
    match (is_spelled_number(bytes), float) {
        (true, _) if reader.is_exact_float(bytes) => {
            Sign::Fits { forms: Forms::of(&[Text, float]), default: None }
        }
        (true, _) => Sign::Shows(Text),
        (false, Float) => Sign::Shows(Float),
        _ if bytes == [0; 8] => Sign::Nothing(Unscaled),
        // The bits of a double that a decimal can hold are an integer of 19 digits.
        _ if DecimalReader::is_short_unscaled(bytes) => Sign::Shows(Unscaled),
        _ if reader.is_exact_float(bytes) => Sign::Shows(Double),
        _ => Sign::Fits { forms: Forms::of(&[Double, Unscaled]), default: None },
    }
}

#[inline]
fn date(bytes: &[u8]) -> Sign {
    match bytes.len() {
        4 => Sign::Shows(Days),
        8 => Sign::Suggests { likely: Days, usual: Text },
        _ => Sign::Shows(Text),
    }
}

#[inline]
fn timestamp(bytes: &[u8]) -> Sign {
    let Ok(count) = bytes.try_into().map(i64::from_be_bytes) else {
        return if bytes.len() == 4 { Sign::Nothing(Days) } else { Sign::Shows(Text) };
    };
    let is_usual = |day| USUAL_DAYS.contains(&day) || PLACEHOLDER_DAYS.contains(&day);
    let day_if_millis = count.div_euclid(MILLIS_PER_DAY);
    if !SQL_DAYS.contains(&day_if_millis) {
        return match count.div_euclid(MICROS_PER_DAY) {
            day if RECENT_DAYS.contains(&(day / 1000)) => {
                Sign::Suggests { likely: Nanos, usual: Micros }
            }
            day if STORABLE_DAYS.contains(&day) => Sign::Shows(Micros),
            _ => Sign::Nothing(Micros),
        };
    }
    match count.abs() {
        0 => Sign::Nothing(Micros),
        366.. if is_usual(count) => {
            Sign::Fits { forms: Forms::of(&[Millis, Micros, Days]), default: None }
        }
        MILLIS_PER_DAY.. if is_usual(day_if_millis) => {
            Sign::Suggests { likely: Millis, usual: Micros }
        }
        // As microseconds it is between 1968 and 1978. A far date in milliseconds gives itself away
        // by its time of day.
        _ => {
            let is_far_date = is_edge_of_day(count, 1000) && !is_edge_of_day(count, 1_000_000);
            Sign::Fits {
                forms: Forms::of(&[Millis, Micros]),
                default: (!is_far_date).then_some(Micros),
            }
        }
    }
}

/// Whether `count` is a midnight or the last moment before one, away from New Year 1970.
fn is_edge_of_day(count: i64, units_per_second: i64) -> bool {
    let day = 86_400 * units_per_second;
    count.abs() >= day && [0, day - 1, day - units_per_second].contains(&count.rem_euclid(day))
}

fn binary(bytes: &[u8]) -> Sign {
    match bytes.len() {
        0 => Sign::Nothing(Raw),
        length if length % 4 != 0 || BASE64_STANDARD.decode(bytes).is_err() => Sign::Shows(Raw),
        _ => Sign::Fits { forms: Forms::of(&[Raw, Base64]), default: None },
    }
}
