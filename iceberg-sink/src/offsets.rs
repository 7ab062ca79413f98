//! How far each stream has been written, kept in table properties.

use std::collections::{BTreeMap, HashMap};

use change_stream::{Offsets, StoredOffset};
use serde::{Deserialize, Serialize};

use crate::format::Metadata;
use crate::{Error, Result};

const PROPERTY_PREFIX: &str = "iceberg-sink.offset.";
const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Stored {
    version: u32,
    offset: u64,
    /// Tells a commit of ours whose reply was lost from another writer's.
    writer: String,
}

/// The offsets as one writer knows them.
#[derive(Debug, Clone)]
pub(crate) struct KnownOffsets {
    writer: String,
    known: HashMap<String, Stored>,
}

impl KnownOffsets {
    pub(crate) fn of(table: &Metadata) -> Result<Self> {
        Ok(Self { writer: uuid::Uuid::new_v4().to_string(), known: stored(table)? })
    }

    pub(crate) fn get(&self, stream: &str) -> Option<u64> {
        self.known.get(stream).map(|stored| stored.offset)
    }

    pub(crate) fn all(&self) -> Offsets {
        self.known.iter().map(|(stream, stored)| (stream, stored.offset)).collect()
    }

    pub(crate) fn take_over(&mut self, table: &Metadata) -> Result<()> {
        stored(table).map(|stored| self.known = stored)
    }

    /// Takes note of this writer's commits.
    pub(crate) fn follow(&mut self, table: &Metadata) -> Result<()> {
        self.known.extend(stored(table)?.into_iter().filter(|(_, it)| it.writer == self.writer));
        Ok(())
    }

    /// The properties that take `table` to the `wanted` offsets. `None` if it has them all.
    pub(crate) fn properties(
        &self,
        table: &Metadata,
        wanted: &Offsets,
    ) -> Result<Option<BTreeMap<String, String>>> {
        let current = stored(table)?;
        let stored_offset = |stream: &str| match current.get(stream)? {
            it if it.writer == self.writer || self.known.get(stream) == Some(it) => {
                Some(StoredOffset::Known(it.offset))
            }
            it => Some(StoredOffset::Foreign(it.offset)),
        };
        let property = |(stream, offset): (&str, u64)| {
            let value = Stored { version: FORMAT_VERSION, offset, writer: self.writer.clone() };
            Ok((
                format!("{PROPERTY_PREFIX}{stream}"),
                serde_json::to_string(&value).map_err(Error::data)?,
            ))
        };
        let ahead = wanted.ahead_of(stored_offset)?;
        ahead.as_ref().map(|ahead| ahead.iter().map(property).collect()).transpose()
    }
}

fn stored(table: &Metadata) -> Result<HashMap<String, Stored>> {
    let read = |name: &String| {
        let stream = name.strip_prefix(PROPERTY_PREFIX)?.to_owned();
        table.own_property(name).map(|stored| stored.map(|it| (stream, it))).transpose()
    };
    table.properties.keys().filter_map(read).collect()
}
