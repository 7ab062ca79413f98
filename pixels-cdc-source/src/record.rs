//! Single records, for printing and for tests. The stream does not build these.

use std::fmt;

use bytes::Bytes;
use prost::Message;

use crate::proto;

/// How much of a value is printed.
const MAX_PRINTED_BYTES: usize = 64;

/// What happened to a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// A new row.
    #[default]
    Insert = 0,
    /// New values for a row.
    Update = 1,
    /// The removal of a row.
    Delete = 2,
    /// A row that was read when the source was first copied.
    Snapshot = 3,
}

impl Operation {
    /// The value in [`OP_COLUMN`](crate::OP_COLUMN).
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Insert => "INSERT",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Snapshot => "SNAPSHOT",
        }
    }

    /// The operation that [`as_str`](Self::as_str) spells as `name`, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        (0..4).filter_map(Self::from_code).find(|op| op.as_str().eq_ignore_ascii_case(name))
    }

    pub(crate) fn from_code(code: u64) -> Option<Self> {
        match code {
            0 => Some(Self::Insert),
            1 => Some(Self::Update),
            2 => Some(Self::Delete),
            3 => Some(Self::Snapshot),
            _ => None,
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A record's place in its source transaction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transaction {
    /// The transaction's id.
    pub id: String,
    /// The position among all of its changes.
    pub total_order: i64,
    /// The position among its changes to this table.
    pub data_collection_order: i64,
}

/// A record whose values are still in their wire form. `None` is a value flagged `is_null`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// What happened.
    pub operation: Operation,
    /// The row before the change, in column order.
    pub before: Option<Vec<Option<Vec<u8>>>>,
    /// The row after the change, in column order.
    pub after: Option<Vec<Option<Vec<u8>>>>,
    /// The source transaction.
    pub transaction: Option<Transaction>,
}

impl Record {
    /// A record that names no transaction.
    pub fn new(
        operation: Operation,
        before: Option<Vec<Option<Vec<u8>>>>,
        after: Option<Vec<Option<Vec<u8>>>>,
    ) -> Self {
        Self { operation, before, after, transaction: None }
    }

    /// The record as the server sends it.
    pub fn encode(&self) -> RawRecord {
        let value = |value: &Option<Vec<u8>>| proto::ColumnValue {
            value: value.clone().unwrap_or_default().into(),
            is_null: value.is_none(),
        };
        let row = |row: &Vec<_>| proto::RowValue { values: row.iter().map(value).collect() };
        let record = proto::RowRecord {
            before: self.before.as_ref().map(row),
            after: self.after.as_ref().map(row),
            transaction: self.transaction.as_ref().map(|transaction| proto::TransactionInfo {
                id: transaction.id.clone(),
                total_order: transaction.total_order,
                data_collection_order: transaction.data_collection_order,
            }),
            op: self.operation as i32,
        };
        RawRecord::new(record.encode_to_vec())
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "op={}", self.operation)?;
        for (name, row) in [("before", &self.before), ("after", &self.after)] {
            let Some(row) = row else { continue };
            write!(f, " {name}=[")?;
            for (position, value) in row.iter().enumerate() {
                f.write_str(if position == 0 { "" } else { ", " })?;
                match value {
                    Some(bytes) => write_bytes(f, bytes)?,
                    None => f.write_str("NULL")?,
                }
            }
            f.write_str("]")?;
        }
        match &self.transaction {
            Some(Transaction { id, total_order, .. }) => {
                write!(f, " txn_id={} total_order={total_order}", id.escape_debug())
            }
            None => Ok(()),
        }
    }
}

/// The bytes of one record, valid or not. It prints on one line, with values as text or in hex.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawRecord(pub(crate) Bytes);

impl RawRecord {
    /// Wraps the bytes of a `RowRecord` message.
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        Self(bytes.into())
    }

    /// The bytes of the `RowRecord` message.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The record's fields, or `None` if the bytes are no record.
    pub fn parse(&self) -> Option<Record> {
        let record = proto::RowRecord::decode(self.0.clone()).ok()?;
        let row = |row: proto::RowValue| {
            row.values.iter().map(|slot| (!slot.is_null).then(|| slot.value.to_vec())).collect()
        };
        Some(Record {
            operation: Operation::from_code(record.op.try_into().ok()?)?,
            before: record.before.map(row),
            after: record.after.map(row),
            transaction: record.transaction.map(|transaction| Transaction {
                id: transaction.id,
                total_order: transaction.total_order,
                data_collection_order: transaction.data_collection_order,
            }),
        })
    }
}

impl fmt::Display for RawRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parse() {
            Some(record) => write!(f, "{record}"),
            None => {
                f.write_str("unreadable=")?;
                write_bytes(f, &self.0)
            }
        }
    }
}

/// Without a schema, text is whatever looks like it.
pub(crate) fn write_bytes(out: &mut impl fmt::Write, bytes: &[u8]) -> fmt::Result {
    let shown = match str::from_utf8(bytes) {
        Ok(text) if !text.contains(char::is_control) => {
            let shown = &text[..text.floor_char_boundary(MAX_PRINTED_BYTES)];
            write!(out, "{shown:?}")?;
            shown.len()
        }
        _ => {
            out.write_str("0x")?;
            bytes.iter().take(MAX_PRINTED_BYTES).try_for_each(|byte| write!(out, "{byte:02x}"))?;
            MAX_PRINTED_BYTES
        }
    };
    if shown < bytes.len() { write!(out, "... ({} bytes)", bytes.len()) } else { Ok(()) }
}
