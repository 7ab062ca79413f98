//! Spellings of numbers.

use lexical_core::FromLexical;

use super::{
    CsvOption, CsvOptions,
    refusal::{Parsed, Refusal},
};

const NOT_A_NUMBER: Refusal = Refusal::invalid("is not a number; correct it", None);
const OUT_OF_RANGE: Refusal =
    Refusal::invalid("is out of range for the column's type; correct it or widen the type", None);
const NOT_WHOLE: Refusal = Refusal::invalid("is not a whole number, which the column needs", None);
const TOO_PRECISE: Refusal =
    Refusal::invalid("has more decimal places than the column holds; round it", None);
const ROUNDED: Refusal = Refusal::invalid(
    "lacks its last digits, as when a spreadsheet shortens it; export the number in full",
    None,
);
const TOO_MANY_DIGITS: Refusal = Refusal::invalid(
    "has more digits than a double holds; round it, or give the column a decimal or text type",
    None,
);
const TWO_READINGS: Refusal = Refusal::ambiguous(
    "could have a fraction or a thousands separator; give the decimal mark",
    CsvOption::DecimalMark,
);
const OTHER_MARK: Refusal = Refusal::ambiguous(
    "does not have the decimal mark that the file is read with; give the mark, or correct the value",
    CsvOption::DecimalMark,
);

/// Spreadsheets show whole numbers from here on with an exponent, and save what they show.
const FIRST_SHORTENED: u128 = 100_000_000_000;

/// What is known of a file's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
    /// Nothing speaks for a comma. `1.234` has a fraction, but `1,234` and `1,5` are refused.
    LikelyPoint,
    /// A comma is possible, so both `1.234` and `1,234` are refused.
    Either,
}

impl DecimalMark {
    pub(super) fn given(options: &CsvOptions) -> Option<Self> {
        options.decimal_mark.map(|mark| if mark == b',' { Self::Comma } else { Self::Point })
    }

    /// Judges by some of a file's numbers, and by its delimiter: spreadsheets use `;` where the
    /// comma is the decimal mark.
    pub(super) fn detect<'a>(numbers: impl Iterator<Item = &'a str>, delimiter: u8) -> Self {
        let mut has_point = false;
        for number in numbers {
            match (Plain::new(number, '.'), Plain::new(number, ',')) {
                (None, Some(_)) => return Self::Either,
                (Some(_), None) => has_point = true,
                _ => {}
            }
        }
        if delimiter == b';' && !has_point { Self::Either } else { Self::LikelyPoint }
    }

    #[inline]
    pub(super) fn integer<T: TryFrom<i64>>(self, text: &str) -> Parsed<T> {
        let value = match lexical_core::parse(text.as_bytes()) {
            Ok(value) => value,
            Err(_) => self.spelled_integer(text)?,
        };
        T::try_from(value).map_err(|_| &OUT_OF_RANGE)
    }

    #[cold]
    fn spelled_integer(self, text: &str) -> Parsed<i64> {
        // `2.000` is an odd way to write 2, so the point is not taken for granted here.
        let mark = if self == Self::LikelyPoint { Self::Either } else { self };
        let plain = mark.plain(text)?;
        let value = plain.scaled(0, &NOT_WHOLE)?;
        if value.unsigned_abs() >= FIRST_SHORTENED && plain.parts().1 > 0 {
            return Err(&ROUNDED);
        }
        i64::try_from(value).map_err(|_| &OUT_OF_RANGE)
    }

    #[inline]
    pub(super) fn float<T: FromLexical + Into<f64>>(self, text: &str) -> Parsed<T> {
        if matches!(self, Self::Point | Self::LikelyPoint)
            && let Ok(value) = lexical_core::parse::<T>(text.as_bytes())
            && value.into().is_finite()
        {
            return Ok(value);
        }
        self.spelled_float(text)
    }

    #[cold]
    fn spelled_float<T: FromLexical + Into<f64>>(self, text: &str) -> Parsed<T> {
        if is_non_finite(text) {
            return lexical_core::parse(text.as_bytes()).map_err(|_| &NOT_A_NUMBER);
        }
        let value: T = lexical_core::parse(self.plain(text)?.bytes()).map_err(|_| &NOT_A_NUMBER)?;
        if value.into().is_finite() { Ok(value) } else { Err(&OUT_OF_RANGE) }
    }

    /// A double that gives `text` back when it is written with as many digits.
    #[inline]
    pub(super) fn exact_double(self, text: &str) -> Parsed<f64> {
        let value: f64 = self.float(text)?;
        if (text.len() <= f64::DIGITS as usize && value.is_normal()) || is_non_finite(text) {
            return Ok(value);
        }
        // Text too long to be rewritten has more digits than anyone prints.
        let plain = self.plain(text).map_err(|_| &TOO_MANY_DIGITS)?;
        let digits: String = plain.parts().0.map(|digit| char::from(b'0' + digit)).collect();
        let digits = digits.trim_matches('0');
        let has_digits = |printed: String| {
            printed
                .split('e')
                .next()
                .is_some_and(|it| it.replace('.', "").trim_end_matches('0') == digits)
        };
        let (size, places) = (value.abs(), digits.len().saturating_sub(1));
        let is_exact = has_digits(format!("{size:e}")) || has_digits(format!("{size:.places$e}"));
        if is_exact { Ok(value) } else { Err(&TOO_MANY_DIGITS) }
    }

    /// The value in units of `10^-scale`. Nothing is rounded.
    pub(super) fn decimal(self, text: &str, precision: u8, scale: i8) -> Parsed<i128> {
        let value = self.plain(text)?.scaled(scale, &TOO_PRECISE)?;
        let limit = 10_u128.saturating_pow(precision.into());
        if value.unsigned_abs() < limit { Ok(value) } else { Err(&OUT_OF_RANGE) }
    }

    pub(super) fn plain(self, text: &str) -> Parsed<Plain> {
        let (with_point, with_comma) = (Plain::new(text, '.'), Plain::new(text, ','));
        match (self, with_point, with_comma) {
            (_, None, None) => Err(&NOT_A_NUMBER),
            (Self::Point, Some(plain), _) | (Self::Comma, _, Some(plain)) => Ok(plain),
            (Self::LikelyPoint, Some(plain), _) if !text.contains(',') => Ok(plain),
            (Self::LikelyPoint | Self::Either, Some(plain), None)
            | (Self::Either, None, Some(plain)) => Ok(plain),
            (_, Some(one), Some(other)) if one.bytes() == other.bytes() => Ok(one),
            (_, Some(_), Some(_)) => Err(&TWO_READINGS),
            _ => Err(&OTHER_MARK),
        }
    }
}

pub(super) fn is_non_finite(text: &str) -> bool {
    let word = text.strip_prefix(['+', '-']).unwrap_or(text);
    ["nan", "inf", "infinity"].iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// A number rewritten in the form `-123.45e-6`.
pub(super) struct Plain {
    bytes: [u8; Self::CAPACITY],
    length: usize,
}

impl Plain {
    const CAPACITY: usize = 96;

    /// Reads `text` with `mark` before the fraction, if it is a number that way.
    fn new(text: &str, mark: char) -> Option<Self> {
        let mut plain = Self { bytes: [0; Self::CAPACITY], length: 0 };
        let negated = text
            .strip_prefix(['-', '\u{2212}'])
            .or_else(|| text.strip_suffix('-'))
            .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
        if negated.is_some() {
            plain.push(b'-')?;
        }
        let unsigned = negated.or_else(|| text.strip_prefix('+')).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, Some(exponent)),
            None => (unsigned, None),
        };
        let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }

        plain.push_grouped(whole)?;
        if !fraction.is_empty() {
            plain.push(b'.')?;
            plain.push_digits(fraction)?;
        }
        if let Some(exponent) = exponent {
            plain.push(b'e')?;
            if exponent.starts_with('-') {
                plain.push(b'-')?;
            }
            let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
            plain.push_digits(digits).filter(|count| (1..=4).contains(count))?;
        }
        Some(plain)
    }

    fn push_grouped(&mut self, whole: &str) -> Option<()> {
        let is_separator = |c: &char| ".,' \u{a0}\u{2009}\u{2019}\u{202f}".contains(*c);
        let Some(separator) = whole.chars().filter(|c| !c.is_ascii_digit()).find(is_separator)
        else {
            return self.push_digits(whole).map(drop);
        };
        let mut groups = whole.split(separator);
        let first = groups.next().filter(|first| !first.starts_with('0'))?;
        self.push_digits(first).filter(|count| (1..=3).contains(count))?;
        groups.try_for_each(|group| (self.push_digits(group)? == 3).then_some(()))
    }

    fn push_digits(&mut self, digits: &str) -> Option<usize> {
        let start = self.length;
        for digit in digits.chars() {
            self.push(match digit {
                '0'..='9' => digit as u8,
                '０'..='９' => b'0' + (digit as u32 - '０' as u32) as u8,
                _ => return None,
            })?;
        }
        Some(self.length - start)
    }

    fn push(&mut self, byte: u8) -> Option<()> {
        *self.bytes.get_mut(self.length)? = byte;
        self.length += 1;
        Some(())
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    /// The digits before the exponent, and the power of ten that the last of them stands for.
    pub(super) fn parts(&self) -> (impl Iterator<Item = u8> + Clone, i32) {
        let mut halves = self.bytes().split(|&byte| byte == b'e');
        let mantissa = halves.next().unwrap_or_default();
        let exponent: i32 =
            halves.next().and_then(|text| lexical_core::parse(text).ok()).unwrap_or(0);
        let places = mantissa.iter().rev().position(|&byte| byte == b'.').unwrap_or(0);
        let digits = mantissa.iter().filter(|byte| byte.is_ascii_digit()).map(|byte| byte - b'0');
        (digits, exponent - places as i32)
    }

    /// The value times `10^scale`, or `inexact` if that is not whole.
    fn scaled(&self, scale: i8, inexact: &'static Refusal) -> Parsed<i128> {
        let (mut digits, power) = self.parts();
        let shift = power + i32::from(scale);
        let kept = digits.clone().count().saturating_sub(shift.min(0).unsigned_abs() as usize);
        let value = digits
            .by_ref()
            .take(kept)
            .try_fold(0_i128, |value, digit| value.checked_mul(10)?.checked_add(digit.into()))
            .and_then(|value| value.checked_mul(10_i128.checked_pow(shift.max(0).unsigned_abs())?))
            .ok_or(&OUT_OF_RANGE)?;
        if digits.any(|digit| digit != 0) {
            return Err(inexact);
        }
        Ok(if self.bytes().starts_with(b"-") { -value } else { value })
    }
}
