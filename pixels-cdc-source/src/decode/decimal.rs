//! Decimals in each of the forms that servers send.

use std::{
    fmt::LowerExp,
    io::{Cursor, Write},
};

use super::{
    DecimalForm,
    value::{OUT_OF_RANGE, Reason},
};

/// Reads the values of one decimal column.
#[derive(Clone, Copy, Debug)]
pub(super) struct DecimalReader {
    form: DecimalForm,
    scale: i8,
    /// Ten to the power of the precision.
    bound: u128,
}

impl DecimalReader {
    pub(super) fn new(precision: u8, scale: i8, form: DecimalForm) -> Self {
        Self { form, scale, bound: 10_u128.saturating_pow(precision.into()) }
    }

    /// The unscaled value.
    #[inline]
    pub(super) fn read(&self, bytes: &[u8]) -> Result<i128, Reason> {
        let value = match self.form {
            DecimalForm::Auto => match Spelled::parse(bytes) {
                Some(number) => number.unscaled(self.scale),
                None if bytes.len() == 4 => self.float(bytes),
                None => unscaled(bytes)
                    .ok_or("a decimal is a number as text, a 4-byte float, or 8 or 16 bytes"),
            },
            DecimalForm::Unscaled => unscaled(bytes).ok_or("an unscaled decimal has 8 or 16 bytes"),
            DecimalForm::Text => self.text(bytes),
            DecimalForm::Float => self.float(bytes),
        }?;
        if value.unsigned_abs() < self.bound { Ok(value) } else { Err(OUT_OF_RANGE) }
    }

    fn text(&self, bytes: &[u8]) -> Result<i128, Reason> {
        Spelled::parse(bytes).ok_or("it is not a finite number")?.unscaled(self.scale)
    }

    fn float(&self, bytes: &[u8]) -> Result<i128, Reason> {
        if let Ok(bytes) = bytes.try_into() {
            return self.shortest_spelling(f32::from_be_bytes(bytes));
        }
        let bytes = bytes.try_into().map_err(|_| "a decimal sent as a float has 4 or 8 bytes")?;
        self.shortest_spelling(f64::from_be_bytes(bytes))
    }

    /// Going through text makes the float nearest to 19.99 read as 19.9900, not 19.9899.
    fn shortest_spelling(&self, float: impl LowerExp) -> Result<i128, Reason> {
        let mut text = Cursor::new([0; 32]);
        write!(text, "{float:e}").map_err(|_| OUT_OF_RANGE)?;
        self.text(&text.get_ref()[..text.position() as usize])
    }
}

#[inline]
fn unscaled(bytes: &[u8]) -> Option<i128> {
    match bytes.try_into() {
        Ok(short) => Some(i64::from_be_bytes(short).into()),
        Err(_) => bytes.try_into().ok().map(i128::from_be_bytes),
    }
}

/// A number as text, such as `-12.5E+3`.
struct Spelled<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i32,
}

impl<'a> Spelled<'a> {
    #[inline]
    fn parse(text: &'a [u8]) -> Option<Self> {
        let (is_negative, text) = split_sign(text);
        let (whole, text) = split_digits(text);
        let (fraction, text) = match text {
            [b'.', rest @ ..] => split_digits(rest),
            _ => (&text[..0], text),
        };
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let exponent = match text {
            [] => 0,
            [b'e' | b'E', rest @ ..] => str::from_utf8(rest).ok()?.parse().ok()?,
            _ => return None,
        };
        Some(Self { is_negative, whole, fraction, exponent })
    }

    fn unscaled(&self, scale: i8) -> Result<i128, Reason> {
        let digit_count = (self.whole.len() + self.fraction.len()) as i64;
        let shift = i64::from(scale) + i64::from(self.exponent) - self.fraction.len() as i64;
        let Ok(kept_count) = usize::try_from(digit_count + shift.min(0)) else {
            return Ok(0);
        };
        let mut digits = self.whole.iter().chain(self.fraction).map(|digit| digit - b'0');
        let kept = (digits.by_ref().take(kept_count))
            .try_fold(0_i128, |value, digit| value.checked_mul(10)?.checked_add(digit.into()));
        let rounds_up = digits.next().is_some_and(|digit| digit >= 5);
        let magnitude = kept.and_then(|kept| match kept.checked_add(rounds_up.into())? {
            0 => Some(0),
            value => value.checked_mul(10_i128.checked_pow(shift.max(0).try_into().ok()?)?),
        });
        magnitude.map(|value| if self.is_negative { -value } else { value }).ok_or(OUT_OF_RANGE)
    }
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}
