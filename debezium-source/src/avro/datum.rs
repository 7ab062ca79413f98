//! Avro's binary encoding.

use std::fmt::{Debug, Write};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

/// Every value takes a byte or more, so the input's size bounds the work.
#[derive(Debug)]
pub(super) enum Encoding {
    Boolean,
    Long,
    Float,
    Double,
    Bytes,
    Text,
    Fixed(usize),
    /// Its symbols, as JSON.
    Enum(Vec<String>),
    Array(Arc<Encoding>),
    Map(Arc<Encoding>),
    /// Its fields, with their names as JSON.
    Record(Vec<(String, Arc<Encoding>)>),
    /// `None` is the branch of NULL.
    Union(Vec<Option<Arc<Encoding>>>),
}

impl Encoding {
    /// `None` unless `bytes` are exactly one value.
    pub(super) fn to_json(&self, bytes: &[u8]) -> Option<String> {
        let (mut input, mut json) = (Input(bytes), String::with_capacity(bytes.len() * 4));
        self.write(&mut input, &mut json)?;
        input.0.is_empty().then_some(json)
    }

    fn write(&self, input: &mut Input, json: &mut String) -> Option<()> {
        match self {
            Self::Boolean => json.push_str(["false", "true"].get(usize::from(input.take(1)?[0]))?),
            Self::Long => write!(json, "{}", input.long()?).ok()?,
            Self::Float => write_float(f32::from_le_bytes(input.take(4)?.try_into().ok()?), json)?,
            Self::Double => write_float(f64::from_le_bytes(input.take(8)?.try_into().ok()?), json)?,
            Self::Bytes => write_bytes(input.counted()?, json),
            Self::Fixed(size) => write_bytes(input.take(*size)?, json),
            Self::Text => write!(json, "{}", json!(str::from_utf8(input.counted()?).ok()?)).ok()?,
            Self::Enum(symbols) => json.push_str(symbols.get(input.size()?)?),
            Self::Array(item) => {
                json.push('[');
                while let count @ 1.. = input.block()? {
                    for _ in 0..count {
                        item.write(input, json)?;
                        json.push(',');
                    }
                }
                close(json, ']');
            }
            Self::Map(value) => {
                json.push('{');
                while let count @ 1.. = input.block()? {
                    for _ in 0..count {
                        Self::Text.write(input, json)?;
                        json.push(':');
                        value.write(input, json)?;
                        json.push(',');
                    }
                }
                close(json, '}');
            }
            Self::Record(fields) => {
                json.push('{');
                for (name, field) in fields {
                    json.extend([name, ":"]);
                    field.write(input, json)?;
                    json.push(',');
                }
                close(json, '}');
            }
            Self::Union(branches) => match branches.get(input.size()?)? {
                Some(branch) => branch.write(input, json)?,
                None => json.push_str("null"),
            },
        }
        Some(())
    }
}

fn close(json: &mut String, bracket: char) {
    if json.ends_with(',') {
        json.pop();
    }
    json.push(bracket);
}

fn write_bytes(bytes: &[u8], json: &mut String) {
    json.push('"');
    BASE64_STANDARD.encode_string(bytes, json);
    json.push('"');
}

fn write_float(number: impl Into<f64> + Debug + Copy, json: &mut String) -> Option<()> {
    match number.into() {
        f64::INFINITY => json.write_str(r#""Infinity""#),
        f64::NEG_INFINITY => json.write_str(r#""-Infinity""#),
        other if other.is_nan() => json.write_str(r#""NaN""#),
        _ => write!(json, "{number:?}"),
    }
    .ok()
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn long(&mut self) -> Option<i64> {
        let mut zigzag = 0_u64;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first().filter(|byte| shift < 63 || **byte < 2)?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        None
    }

    fn size(&mut self) -> Option<usize> {
        self.long()?.try_into().ok()
    }

    fn counted(&mut self) -> Option<&'a [u8]> {
        self.size().and_then(|len| self.take(len))
    }

    /// The count of items in the next block. A negative one is followed by their size.
    fn block(&mut self) -> Option<u64> {
        let count = self.long()?;
        if count < 0 {
            self.size()?;
        }
        Some(count.unsigned_abs())
    }
}
