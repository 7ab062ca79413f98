//! Reading protobuf messages in place.

use prost::encoding::{WireType, encode_key, encode_varint};

/// The bytes are no protobuf message of the expected shape.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Malformed;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Field<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
    /// 32 or 64 bits, which no field that we read has.
    Fixed,
}

/// Takes the next field off `message`, with its number.
#[inline]
pub(crate) fn take_field<'a>(message: &mut &'a [u8]) -> Result<(u64, Field<'a>), Malformed> {
    let key = take_varint(message)?;
    let field = match key & 7 {
        _ if key >> 3 == 0 => return Err(Malformed),
        0 => Field::Varint(take_varint(message)?),
        1 => take(message, 8).map(|_| Field::Fixed)?,
        2 => {
            let length = take_varint(message)?;
            Field::Bytes(take(message, length)?)
        }
        5 => take(message, 4).map(|_| Field::Fixed)?,
        _ => return Err(Malformed),
    };
    Ok((key >> 3, field))
}

#[inline]
fn take<'a>(bytes: &mut &'a [u8], length: u64) -> Result<&'a [u8], Malformed> {
    let length = usize::try_from(length).map_err(|_| Malformed)?;
    let (taken, rest) = bytes.split_at_checked(length).ok_or(Malformed)?;
    *bytes = rest;
    Ok(taken)
}

#[inline]
fn take_varint(bytes: &mut &[u8]) -> Result<u64, Malformed> {
    if let [byte @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Ok(u64::from(*byte));
    }
    let mut value = 0;
    for (position, &byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * position);
        if byte < 0x80 {
            *bytes = &bytes[position + 1..];
            return Ok(value);
        }
    }
    Err(Malformed)
}

/// Appends a length-delimited field.
pub(crate) fn put_field(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// The records of a `PollResponse`. Where it stops making sense, the rest is the last item, as an
/// error.
pub(crate) fn records(reply: &[u8]) -> Records<'_> {
    Records { rest: reply }
}

#[derive(Clone, Debug)]
pub(crate) struct Records<'a> {
    pub(crate) rest: &'a [u8],
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<&'a [u8], &'a [u8]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            let unread = self.rest;
            match take_field(&mut self.rest) {
                Ok((1, Field::Bytes(record))) => return Some(Ok(record)),
                Ok((2.., _)) => {}
                _ => {
                    self.rest = &[];
                    return Some(Err(unread));
                }
            }
        }
        None
    }
}

/// A `RowRecord` whose parts are still encoded.
#[derive(Debug, Default)]
pub(crate) struct RowRecord<'a> {
    pub(crate) before: Option<&'a [u8]>,
    pub(crate) after: Option<&'a [u8]>,
    pub(crate) transaction: Option<&'a [u8]>,
    pub(crate) operation_code: u64,
}

impl<'a> RowRecord<'a> {
    #[inline]
    pub(crate) fn read(mut message: &'a [u8]) -> Result<Self, Malformed> {
        let mut record = Self::default();
        while !message.is_empty() {
            match take_field(&mut message)? {
                (1, Field::Bytes(row)) if record.before.is_none() => record.before = Some(row),
                (2, Field::Bytes(row)) if record.after.is_none() => record.after = Some(row),
                (4, Field::Bytes(info)) => record.transaction = Some(info),
                (5, Field::Varint(code)) => record.operation_code = code,
                (1 | 2 | 4 | 5, _) => return Err(Malformed),
                _ => {}
            }
        }
        Ok(record)
    }
}

#[derive(Debug, Default)]
pub(crate) struct TransactionInfo<'a> {
    pub(crate) id: &'a [u8],
    pub(crate) total_order: i64,
    pub(crate) data_collection_order: i64,
}

impl<'a> TransactionInfo<'a> {
    #[inline]
    pub(crate) fn read(mut message: &'a [u8]) -> Result<Self, Malformed> {
        let mut info = Self::default();
        while !message.is_empty() {
            match take_field(&mut message)? {
                (1, Field::Bytes(id)) => info.id = id,
                (2, Field::Varint(order)) => info.total_order = order.cast_signed(),
                (3, Field::Varint(order)) => info.data_collection_order = order.cast_signed(),
                (1..=3, _) => return Err(Malformed),
                _ => {}
            }
        }
        Ok(info)
    }
}

/// A value's bytes, or `None` if it is flagged `is_null`.
pub(crate) type Slot<'a> = Option<&'a [u8]>;

/// Puts the first `limit` values of a `RowValue` in `slots`, and returns how many it has in all.
#[inline]
pub(crate) fn read_row<'a>(
    mut message: &'a [u8],
    limit: usize,
    slots: &mut Vec<Slot<'a>>,
) -> Result<usize, Malformed> {
    slots.clear();
    let mut count = 0;
    while !message.is_empty() {
        match take_field(&mut message)? {
            (1, Field::Bytes(value)) => {
                if count < limit {
                    slots.push(read_slot(value)?);
                }
                count += 1;
            }
            (1, _) => return Err(Malformed),
            _ => {}
        }
    }
    Ok(count)
}

#[inline]
fn read_slot(mut message: &[u8]) -> Result<Slot<'_>, Malformed> {
    // Nearly every value is one short field.
    if let [0x0a, length @ ..0x80, value @ ..] = message
        && usize::from(*length) == value.len()
    {
        return Ok(Some(value));
    }
    let (mut value, mut is_null) = (&message[..0], false);
    while !message.is_empty() {
        match take_field(&mut message)? {
            (1, Field::Bytes(bytes)) => value = bytes,
            (2, Field::Varint(flag)) => is_null = flag != 0,
            (1 | 2, _) => return Err(Malformed),
            _ => {}
        }
    }
    Ok((!is_null).then_some(value))
}
