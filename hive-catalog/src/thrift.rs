//! Thrift's binary protocol, with values as a tree.
//!
//! An entry is changed by sending all of it back. Generated types would drop the fields that a later
//! metastore has added, and a tree keeps them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt};

const VERSION: u32 = 0x8001_0000;
const CALL: u32 = 1;
const REPLY: u32 = 2;
const EXCEPTION: u32 = 3;
const MAX_DEPTH: u8 = 32;

const STOP: u8 = 0;
const BOOL: u8 = 2;
const I32: u8 = 8;
const STRING: u8 = 11;
const STRUCT: u8 = 12;
const MAP: u8 = 13;
const SET: u8 = 14;
const LIST: u8 = 15;

/// A struct's fields by their ids.
pub(crate) type Fields = BTreeMap<i16, Value>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Value {
    /// A number or a boolean, as it is on the wire.
    Fixed {
        code: u8,
        bytes: Vec<u8>,
    },
    String(Vec<u8>),
    Struct(Fields),
    Map {
        codes: [u8; 2],
        entries: Vec<[Value; 2]>,
    },
    /// A list or a set.
    Sequence {
        code: u8,
        item_code: u8,
        items: Vec<Value>,
    },
}

#[derive(Debug)]
pub(crate) enum Reply {
    /// The result is field 0, and a declared exception has the id that the call gives it.
    Returned(Fields),
    /// The server could not make the call at all.
    Failed(Fields),
}

impl Value {
    pub(crate) fn of<const N: usize>(fields: [(i16, Self); N]) -> Self {
        Self::Struct(fields.into())
    }

    pub(crate) fn structs(items: impl IntoIterator<Item = Self>) -> Self {
        Self::Sequence { code: LIST, item_code: STRUCT, items: items.into_iter().collect() }
    }

    pub(crate) fn no_strings() -> Self {
        Self::Sequence { code: LIST, item_code: STRING, items: Vec::new() }
    }

    pub(crate) fn properties(entries: &[(&str, &str)]) -> Self {
        let entries = entries.iter().map(|&(key, value)| [key.into(), value.into()]).collect();
        Self::Map { codes: [STRING; 2], entries }
    }

    pub(crate) fn field(&self, id: i16) -> Option<&Self> {
        if let Self::Struct(fields) = self { fields.get(&id) } else { None }
    }

    pub(crate) fn fields_mut(&mut self) -> Option<&mut Fields> {
        if let Self::Struct(fields) = self { Some(fields) } else { None }
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Self::Sequence { items, .. } = self { items } else { &[] }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Self::String(bytes) = self { str::from_utf8(bytes).ok() } else { None }
    }

    pub(crate) fn property(&self, name: &str) -> Option<&str> {
        let Self::Map { entries, .. } = self else { return None };
        entries.iter().find(|[key, _]| key.text() == Some(name))?[1].text()
    }

    fn code(&self) -> u8 {
        match self {
            Self::Fixed { code, .. } | Self::Sequence { code, .. } => *code,
            Self::String(_) => STRING,
            Self::Struct(_) => STRUCT,
            Self::Map { .. } => MAP,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        let count = |count: usize| (count as u32).to_be_bytes();
        match self {
            Self::Fixed { bytes, .. } => out.extend(bytes),
            Self::String(bytes) => out.extend(count(bytes.len()).iter().chain(bytes)),
            Self::Struct(fields) => {
                for (id, value) in fields {
                    out.push(value.code());
                    out.extend(id.to_be_bytes());
                    value.write(out);
                }
                out.push(STOP);
            }
            Self::Map { codes, entries } => {
                out.extend(codes.iter().chain(&count(entries.len())));
                entries.iter().flatten().for_each(|value| value.write(out));
            }
            Self::Sequence { item_code, items, .. } => {
                out.extend([*item_code].iter().chain(&count(items.len())));
                items.iter().for_each(|item| item.write(out));
            }
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self::Fixed { code: I32, bytes: number.to_be_bytes().into() }
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Fixed { code: BOOL, bytes: vec![flag.into()] }
    }
}

pub(crate) fn encode_call(name: &str, arguments: &Value) -> Vec<u8> {
    let mut out = Vec::from((VERSION | CALL).to_be_bytes());
    // One call is made at a time, so the sequence number tells nothing.
    [&name.into(), &0.into(), arguments].into_iter().for_each(|part| part.write(&mut out));
    out
}

/// The caller bounds the length of `input`, and so the memory that a reply takes.
pub(crate) async fn read_reply(input: &mut (impl AsyncRead + Unpin + Send)) -> io::Result<Reply> {
    let kind = input.read_u32().await? ^ VERSION;
    if kind != REPLY && kind != EXCEPTION {
        return Err(malformed());
    }
    for name_and_number in [STRING, I32] {
        read_value(input, name_and_number, 0).await?;
    }
    let fields = read_fields(input, 0).await?;
    Ok(if kind == REPLY { Reply::Returned(fields) } else { Reply::Failed(fields) })
}

async fn read_fields(input: &mut (impl AsyncRead + Unpin + Send), depth: u8) -> io::Result<Fields> {
    let mut fields = Fields::new();
    while let code @ 1.. = input.read_u8().await? {
        fields.insert(input.read_i16().await?, read_value(input, code, depth).await?);
    }
    Ok(fields)
}

fn read_value(
    input: &mut (impl AsyncRead + Unpin + Send),
    code: u8,
    depth: u8,
) -> BoxFuture<'_, io::Result<Value>> {
    let read = async move {
        let depth = Some(depth + 1).filter(|&it| it <= MAX_DEPTH).ok_or_else(malformed)?;
        Ok(match code {
            STRING => {
                let length = input.read_u32().await?;
                Value::String(read_bytes(input, length).await?)
            }
            STRUCT => Value::Struct(read_fields(input, depth).await?),
            MAP => {
                let (codes, mut entries) = (input.read_u16().await?.to_be_bytes(), Vec::new());
                for _ in 0..input.read_u32().await? {
                    let key = read_value(input, codes[0], depth).await?;
                    entries.push([key, read_value(input, codes[1], depth).await?]);
                }
                Value::Map { codes, entries }
            }
            LIST | SET => {
                let (item_code, mut items) = (input.read_u8().await?, Vec::new());
                for _ in 0..input.read_u32().await? {
                    items.push(read_value(input, item_code, depth).await?);
                }
                Value::Sequence { code, item_code, items }
            }
            _ => Value::Fixed { code, bytes: read_bytes(input, width_of(code)?).await? },
        })
    };
    read.boxed()
}

fn width_of(code: u8) -> io::Result<u32> {
    const BYTE: u8 = 3;
    const DOUBLE: u8 = 4;
    const I16: u8 = 6;
    const I64: u8 = 10;
    match code {
        BOOL | BYTE => Ok(1),
        I16 => Ok(2),
        I32 => Ok(4),
        DOUBLE | I64 => Ok(8),
        _ => Err(malformed()),
    }
}

/// Memory is taken as the bytes come, whatever length was announced.
async fn read_bytes(input: &mut (impl AsyncRead + Unpin), length: u32) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match input.take(length.into()).read_to_end(&mut bytes).await? {
        count if count == length as usize => Ok(bytes),
        _ => Err(ErrorKind::UnexpectedEof.into()),
    }
}

fn malformed() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "its reply is not in Thrift's binary protocol")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn as_reply(mut call: Vec<u8>) -> Vec<u8> {
        call[3] = REPLY as u8;
        call
    }

    #[tokio::test]
    async fn fields_that_nobody_knows_come_back_as_they_were() {
        let long = Value::Fixed { code: 10, bytes: vec![0xff; 8] };
        let set = Value::Sequence { code: SET, item_code: BOOL, items: vec![true.into()] };
        let unknown = Value::of([(-1, long), (99, set), (100, Value::properties(&[("a", "b")]))]);
        let sent = Value::of([(0, Value::structs([unknown]))]);
        let reply = read_reply(&mut &as_reply(encode_call("get", &sent))[..]).await.unwrap();
        assert!(matches!(reply, Reply::Returned(fields) if Value::Struct(fields.clone()) == sent));
    }

    #[tokio::test]
    async fn a_reply_that_is_cut_short_or_too_deep_or_of_another_protocol_is_an_error() {
        let whole = as_reply(encode_call(
            "get",
            &Value::of([(0, Value::structs([Value::of([(1, "a".into())])]))]),
        ));
        for length in 0..whole.len() {
            assert!(read_reply(&mut &whole[..length]).await.is_err(), "{length}");
        }
        let deep = (0..100).fold(Value::from(1), |inner, _| Value::of([(0, inner)]));
        for bytes in [as_reply(encode_call("get", &deep)), b"HTTP/1.1 400 Bad Request".into()] {
            let error = read_reply(&mut &bytes[..]).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidData);
        }
    }
}
