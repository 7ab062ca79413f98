//! The messages of `pgoutput`, version 1, as far as routing them takes.

use change_stream::Result;

use crate::rows::SqlType;
use crate::wire::{Lsn, Reader};

/// A table's columns, as the rows that follow have them.
#[derive(Debug)]
pub(crate) struct Relation {
    pub(super) oid: u32,
    pub(crate) columns: Vec<(String, SqlType)>,
    /// The positions of the columns that identify a row. `None` if all do.
    pub(crate) identity: Option<Vec<usize>>,
}

#[derive(Debug)]
pub(crate) enum Message {
    Begin {
        commit_start: Lsn,
    },
    Commit {
        end: Lsn,
    },
    Relation(Relation),
    /// An insert, an update or a delete in this table.
    Row(u32),
    Truncate(Vec<u32>),
    Other,
}

impl Message {
    pub(crate) fn parse(mut body: Reader) -> Result<Self> {
        Ok(match body.u8()? {
            b'B' => Self::Begin { commit_start: body.lsn()? },
            b'C' => {
                let (_flags, _start) = (body.u8()?, body.lsn()?);
                Self::Commit { end: body.lsn()? }
            }
            b'R' => Self::Relation(Relation::parse(body)?),
            b'I' | b'U' | b'D' => Self::Row(body.u32()?),
            b'T' => {
                let (count, _options) = (body.u32()?, body.u8()?);
                Self::Truncate((0..count).map(|_| body.u32()).collect::<Result<_>>()?)
            }
            _ => Self::Other,
        })
    }
}

impl Relation {
    fn parse(mut body: Reader) -> Result<Self> {
        let (oid, _schema, _name) = (body.u32()?, body.name()?, body.name()?);
        let (is_full, mut columns, mut identity) = (body.u8()? == b'f', Vec::new(), Vec::new());
        for at in 0..body.u16()?.into() {
            identity.extend((body.u8()? & 1 == 1).then_some(at));
            let name = body.name()?.to_owned();
            columns.push((name, SqlType { oid: body.u32()?, modifier: body.u32()?.cast_signed() }));
        }
        Ok(Self { oid, columns, identity: (!is_full).then_some(identity) })
    }
}
