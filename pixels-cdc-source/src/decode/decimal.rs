//! Decimals in each of the forms that servers send.

use std::{
    fmt::LowerExp,
    io::{Cursor, Write},
};

use arrow::datatypes::{Decimal128Type, DecimalType};

use super::value::{OUT_OF_RANGE, Reason, count, ieee};
use crate::ColumnForm;

const FLOAT_OUT_OF_RANGE: Reason = "it came as a float that is out of range or not finite; set \
    `decimal.handling.mode=string` in Debezium";
const FLOAT_TOO_COARSE: Reason = "it came as a float, which cannot tell it from its neighbours; set \
    `decimal.handling.mode=string` in Debezium";

/// Reads the values of one decimal column.
#[derive(Clone, Copy, Debug)]
pub(super) struct DecimalReader {
    precision: u8,
    scale: i8,
}

impl DecimalReader {
    pub(super) fn new(precision: u8, scale: i8) -> Self {
        Self { precision, scale }
    }

    /// The unscaled value.
    #[inline]
    pub(super) fn read(&self, bytes: &[u8], form: ColumnForm) -> Result<i128, Reason> {
        let in_range = |value: i128| {
            let fits = Decimal128Type::is_valid_decimal_precision(value, self.precision);
            if fits { Ok(value) } else { Err(OUT_OF_RANGE) }
        };
        match form {
            ColumnForm::Text => in_range(self.text(bytes)?),
            ColumnForm::Float | ColumnForm::Double => {
                // The bytes of an integer are a float far below any last digit.
                let digits = ieee(bytes)?.abs() * 10_f64.powi(self.scale.into());
                if digits != 0.0 && digits < 1e-10 {
                    return Err(
                        "it is too small a float for a decimal; the source may have an integer",
                    );
                }
                self.float(bytes).and_then(in_range).map_err(|_| FLOAT_OUT_OF_RANGE)
            }
            _ => in_range(unscaled(bytes).ok_or("an unscaled decimal has 8 or 16 bytes")?),
        }
    }

    /// Refuses a float that two values of the column would both be sent as.
    pub(super) fn check_is_told_apart(&self, bytes: &[u8], form: ColumnForm) -> Result<(), Reason> {
        let step = match form {
            ColumnForm::Float => {
                let size = ieee(bytes)?.abs() as f32;
                f64::from(size.next_up() - size)
            }
            ColumnForm::Double => {
                let size = ieee(bytes)?.abs();
                size.next_up() - size
            }
            _ => return Ok(()),
        };
        if step * 10_f64.powi(self.scale.into()) > 1.0 { Err(FLOAT_TOO_COARSE) } else { Ok(()) }
    }

    /// Whether the bytes are the float that some value with the column's scale is sent as.
    pub(super) fn is_exact_float(&self, bytes: &[u8]) -> bool {
        // Most text is a float far below the last digit, which is cheaper to see.
        let is_too_small =
            |float: f64| float != 0.0 && float.abs() * 10_f64.powi(self.scale.into()) < 0.5;
        if ieee(bytes).is_ok_and(is_too_small) {
            return false;
        }
        let Ok(unscaled) = self.float(bytes) else { return false };
        let spelled = format!("{unscaled}e-{}", self.scale);
        match bytes.try_into() {
            Ok(short) => spelled.parse() == Ok(f32::from_be_bytes(short)),
            Err(_) => spelled.parse().ok() == ieee(bytes).ok(),
        }
    }

    /// Whether 8 bytes are an integer of at most 18 digits.
    #[inline]
    pub(super) fn is_short_unscaled(bytes: &[u8]) -> bool {
        unscaled(bytes).is_some_and(|value| value.unsigned_abs() < 10_u128.pow(18))
    }

    fn text(&self, bytes: &[u8]) -> Result<i128, Reason> {
        Spelled::parse(bytes).ok_or("it is not a finite number")?.unscaled(self.scale)
    }

    fn float(&self, bytes: &[u8]) -> Result<i128, Reason> {
        match bytes.try_into() {
            Ok(short) => self.shortest_spelling(f32::from_be_bytes(short)),
            Err(_) => self.shortest_spelling(ieee(bytes)?),
        }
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

#[inline]
pub(super) fn is_spelled_number(bytes: &[u8]) -> bool {
    matches!(bytes.first(), Some(b'+'..=b'9')) && Spelled::parse(bytes).is_some()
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

#[inline]
pub(super) fn integer<T: TryFrom<i64>>(bytes: &[u8], form: ColumnForm) -> Result<T, Reason> {
    let value = match form {
        ColumnForm::Raw | ColumnForm::Unscaled => count(bytes)?,
        _ => whole_decimal(bytes, form)?,
    };
    T::try_from(value).map_err(|_| OUT_OF_RANGE)
}

#[cold]
fn whole_decimal(bytes: &[u8], form: ColumnForm) -> Result<i64, Reason> {
    const SCALE: u8 = 18;
    let unit = 10_i128.pow(SCALE.into());
    let scaled = DecimalReader::new(38, SCALE.cast_signed()).read(bytes, form)?;
    if scaled % unit != 0 {
        return Err("it is not a whole number");
    }
    DecimalReader::new(38, 0).check_is_told_apart(bytes, form)?;
    i64::try_from(scaled / unit).map_err(|_| OUT_OF_RANGE)
}
