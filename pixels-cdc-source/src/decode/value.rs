//! Single values. Older servers take the width from the source database, so the length decides.

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// What is wrong with a value.
pub(super) type Reason = &'static str;

pub(super) const OUT_OF_RANGE: Reason = "it is out of range";

#[inline]
pub(super) fn integer<T: TryFrom<i64>>(bytes: &[u8]) -> Result<T, Reason> {
    let value = match *bytes {
        [a, b, c, d, e, f, g, h] => i64::from_be_bytes([a, b, c, d, e, f, g, h]),
        [a, b, c, d] => i32::from_be_bytes([a, b, c, d]).into(),
        [a, b] => i16::from_be_bytes([a, b]).into(),
        [a] => a.cast_signed().into(),
        _ => return Err("an integer has 1, 2, 4 or 8 bytes"),
    };
    T::try_from(value).map_err(|_| OUT_OF_RANGE)
}

#[inline]
pub(super) fn double(bytes: &[u8]) -> Result<f64, Reason> {
    match *bytes {
        [a, b, c, d, e, f, g, h] => Ok(f64::from_be_bytes([a, b, c, d, e, f, g, h])),
        [a, b, c, d] => Ok(f32::from_be_bytes([a, b, c, d]).into()),
        _ => Err("a floating-point number has 4 or 8 bytes"),
    }
}

#[inline]
pub(super) fn float(bytes: &[u8]) -> Result<f32, Reason> {
    let wide = double(bytes)?;
    let narrow = wide as f32;
    if narrow.is_infinite() && wide.is_finite() { Err(OUT_OF_RANGE) } else { Ok(narrow) }
}

#[inline]
pub(super) fn boolean(bytes: &[u8]) -> Result<bool, Reason> {
    match bytes {
        [0] | b"false" => Ok(false),
        [1] | b"true" => Ok(true),
        _ => Err("a boolean is the byte 0 or 1, or the text true or false"),
    }
}

#[inline]
pub(super) fn date(bytes: &[u8]) -> Result<i32, Reason> {
    bytes.try_into().map(i32::from_be_bytes).map_err(|_| "a date has 4 bytes")
}

#[inline]
pub(super) fn time_millis(bytes: &[u8]) -> Result<i32, Reason> {
    match bytes.len() {
        4 => integer(bytes),
        8 => i32::try_from(integer::<i64>(bytes)?.div_euclid(1000)).map_err(|_| OUT_OF_RANGE),
        _ => Err("a time has 4 or 8 bytes"),
    }
}

#[inline]
pub(super) fn timestamp_micros(bytes: &[u8], is_in_millis: bool) -> Result<i64, Reason> {
    let micros_per_unit = match bytes.len() {
        8 if is_in_millis => 1000,
        8 => 1,
        4 => MICROS_PER_DAY,
        _ => return Err("a timestamp has 4 or 8 bytes"),
    };
    integer::<i64>(bytes)?.checked_mul(micros_per_unit).ok_or(OUT_OF_RANGE)
}

#[inline]
pub(super) fn text(bytes: &[u8]) -> Result<&[u8], Reason> {
    if bytes.is_ascii() || str::from_utf8(bytes).is_ok() {
        Ok(bytes)
    } else {
        Err("it is not UTF-8")
    }
}
