//! Records that were set aside.

use std::time::SystemTime;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{json, storage::Storage};
use crate::{
    Error, RawRecord, Result,
    wire::{Frame, from_micros, to_micros},
};

pub(super) const FOLDER: &str = "dead-letters";
const SETTLED_FOLDER: &str = "settled-letters";

pub(super) const CONCURRENT_READS: usize = 16;

/// A record that could not be decoded or that the sink rejected.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The record's offset.
    pub offset: u64,
    /// The column that could not be decoded, if it was one column.
    pub column: Option<String>,
    /// What was wrong.
    pub cause: String,
    /// When the record arrived from the server.
    pub arrived_at: SystemTime,
    /// The record as the server sent it.
    pub record: RawRecord,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    offset: u64,
    column: Option<String>,
    cause: String,
    arrived_at_micros: u64,
    record_base64: String,
}

impl DeadLetter {
    pub(crate) fn new(
        frame: &Frame,
        offset: u64,
        record: &[u8],
        column: Option<String>,
        cause: String,
    ) -> Self {
        let record = RawRecord(frame.payload.slice_ref(record));
        Self { offset, column, cause, arrived_at: frame.arrived_at, record }
    }

    /// Returns whether it is new. A letter is named by its offset, so a replay adds none.
    pub(super) async fn store(&self, storage: &Storage) -> Result<bool> {
        let stored = Stored {
            offset: self.offset,
            column: self.column.clone(),
            cause: self.cause.clone(),
            arrived_at_micros: to_micros(self.arrived_at),
            record_base64: BASE64_STANDARD.encode(self.record.bytes()),
        };
        storage.create(&name(self.offset), json::encode(&stored)?).await
    }
}

fn name(offset: u64) -> String {
    format!("{FOLDER}/{offset:020}.json")
}

pub(super) async fn offsets(storage: &Storage) -> Result<Vec<u64>> {
    let files = storage.list_numbered(FOLDER, ".json").await?;
    Ok(files.into_iter().map(|(offset, _)| offset).collect())
}

pub(super) async fn load_all(storage: &Storage) -> Result<Vec<DeadLetter>> {
    let loads = stream::iter(offsets(storage).await?).map(|offset| load(storage, offset));
    let letters: Vec<_> = loads.buffered(CONCURRENT_READS).try_collect().await?;
    Ok(letters.into_iter().flatten().collect())
}

pub(super) async fn delete(storage: &Storage, offset: u64) -> Result<()> {
    storage.delete(&[name(offset)]).await
}

/// Moves a letter to where it no longer counts.
pub(super) async fn settle(storage: &Storage, offset: u64) -> Result<()> {
    if let Some(bytes) = storage.read(&name(offset)).await? {
        storage.replace(&format!("{SETTLED_FOLDER}/{offset:020}.json"), bytes).await?;
    }
    delete(storage, offset).await
}

pub(super) async fn load(storage: &Storage, offset: u64) -> Result<Option<DeadLetter>> {
    let name = name(offset);
    let Some(bytes) = storage.read(&name).await? else {
        return Ok(None);
    };
    let file = storage.describe(&name);
    let stored: Stored = json::decode(&file, &bytes)?;
    let record = BASE64_STANDARD
        .decode(stored.record_base64)
        .map_err(|error| Error::SpoolDamaged { file, reason: error.to_string() })?;
    Ok(Some(DeadLetter {
        offset: stored.offset,
        column: stored.column,
        cause: stored.cause,
        arrived_at: from_micros(stored.arrived_at_micros),
        record: RawRecord::new(record),
    }))
}
