//! Tells whether the key of a dead letter has changed since.
//!
//! The table cannot tell: a delete of a row that never landed leaves no trace there. So each letter has
//! a watch, and no segment is deleted before it has been searched for the watched keys. Wherever
//! records may have passed unseen, the watches are deleted.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use pixels_metadata::TableDefinition;
use serde::{Deserialize, Serialize};

use super::{
    dead_letter::{self, CONCURRENT_READS, DeadLetter},
    json,
    schema::Schema,
    storage::Storage,
};
use crate::{
    Operation, Result,
    decode::is_marker,
    wire::{Frame, RowRecord, TransactionInfo, read_row},
};

const FOLDER: &str = "key-watches";

/// The values of a key as the server sends them. They need no decoding, which a letter may fail.
pub(super) type Key = Vec<Vec<u8>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Watch {
    /// The definition that the letter was read by.
    pub(super) schema: Schema,
    pub(super) key_positions: Vec<usize>,
    /// Two if the letter moves a row to another key.
    pub(super) keys: BTreeSet<Key>,
    pub(super) later_change: Option<LaterChange>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct LaterChange {
    pub(super) offset: u64,
    /// Whether it leaves nothing of the letter to apply.
    pub(super) is_complete: bool,
}

/// The watches that have seen no later change yet.
#[derive(Debug, Default)]
pub(super) struct Watches {
    /// The offsets of the letters, by the positions of their key and then by its values.
    open: HashMap<Vec<usize>, HashMap<Key, BTreeSet<u64>>>,
}

impl Watches {
    /// Also deletes those whose letter is gone.
    pub(super) async fn load(storage: &Storage) -> Result<Self> {
        let (mut watches, watched) = (Self::default(), offsets(storage).await?);
        if watched.is_empty() {
            return Ok(watches);
        }
        let letters = BTreeSet::from_iter(dead_letter::offsets(storage).await?);
        let (kept, stale): (Vec<_>, Vec<_>) =
            watched.into_iter().partition(|it| letters.contains(it));
        delete(storage, &stale).await?;
        let loads = stream::iter(kept)
            .map(|offset| async move { Ok((offset, load(storage, offset).await?)) });
        let loaded: Result<Vec<_>> = loads.buffered(CONCURRENT_READS).try_collect().await;
        for (offset, watch) in loaded? {
            watch
                .into_iter()
                .filter(|it| it.later_change.is_none())
                .for_each(|it| watches.open(offset, it));
        }
        Ok(watches)
    }

    /// The offset after which records must be searched, if any must.
    pub(super) fn earliest(&self) -> Option<u64> {
        self.letters().min()
    }

    fn letters(&self) -> impl Iterator<Item = u64> {
        self.open.values().flat_map(HashMap::values).flatten().copied()
    }

    /// A letter gets none if it is its key that cannot be read.
    pub(super) async fn add(
        &mut self,
        storage: &Storage,
        letter: &DeadLetter,
        table: &TableDefinition,
    ) -> Result<()> {
        let key_positions = table.key_positions().to_vec();
        let keys = BTreeSet::from_iter(Touched::by(letter.record.bytes(), &key_positions).keys);
        if keys.is_empty()
            || letter.column.as_ref().is_some_and(|it| table.primary_key().contains(it))
        {
            return Ok(());
        }
        let watch = Watch { schema: Schema::of(table), key_positions, keys, later_change: None };
        storage.create(&name(letter.offset), json::encode(&watch)?).await?;
        self.open(letter.offset, watch);
        Ok(())
    }

    fn open(&mut self, offset: u64, watch: Watch) {
        let by_key = self.open.entry(watch.key_positions).or_default();
        watch.keys.into_iter().for_each(|key| by_key.entry(key).or_default().extend([offset]));
    }

    /// Records the first later change that `frames` have for each letter.
    pub(super) async fn search(&mut self, storage: &Storage, frames: &[Frame]) -> Result<()> {
        for (offset, record) in frames.iter().flat_map(Frame::records) {
            for (positions, by_key) in &mut self.open {
                let Touched { keys, is_complete } = Touched::by(record, positions);
                for key in keys {
                    let Some(letters) = by_key.get_mut(&key) else { continue };
                    while let Some(&letter) = letters.first().filter(|&&it| it < offset) {
                        let is_complete = is_complete && !may_hand_values_on(record, frames);
                        close(storage, letter, LaterChange { offset, is_complete }).await?;
                        letters.pop_first();
                    }
                    if letters.is_empty() {
                        by_key.remove(&key);
                    }
                }
            }
        }
        self.open.retain(|_, by_key| !by_key.is_empty());
        Ok(())
    }

    /// For when records may pass, or have passed, without being searched.
    pub(super) async fn abandon(&mut self, storage: &Storage) -> Result<()> {
        let open = Vec::from_iter(self.letters());
        delete(storage, &open).await?;
        self.open.clear();
        Ok(())
    }
}

/// What a record does to keys.
#[derive(Default)]
struct Touched {
    keys: Vec<Key>,
    /// Whether it has all the values of its row.
    is_complete: bool,
}

impl Touched {
    fn by(record: &[u8], key_positions: &[usize]) -> Self {
        let Ok(record) = RowRecord::read(record) else { return Self::default() };
        let (mut touched, mut slots) =
            (Self { keys: Vec::new(), is_complete: !is_partial(&record) }, Vec::new());
        for row in [record.before, record.after].into_iter().flatten() {
            // The sink sends a row of empty values in place of one that was not logged.
            if read_row(row, usize::MAX, &mut slots).is_ok()
                && slots.iter().flatten().any(|it| !it.is_empty())
            {
                let value = |&at: &usize| Some((*slots.get(at)?)?.to_vec());
                touched.keys.extend(key_positions.iter().map(value).collect::<Option<Key>>());
            }
        }
        touched
    }
}

/// Whether the record leaves out a value that has not changed.
pub(super) fn is_partial(record: &RowRecord) -> bool {
    let mut slots = Vec::new();
    record.after.is_some_and(|row| read_row(row, usize::MAX, &mut slots).is_ok())
        && slots.into_iter().flatten().any(is_marker)
}

/// A change of key comes as a delete and an insert, and the insert can take values from the deleted row.
fn may_hand_values_on(record: &[u8], frames: &[Frame]) -> bool {
    fn transaction_of<'a>(record: &RowRecord<'a>) -> Option<&'a [u8]> {
        Some(TransactionInfo::read(record.transaction?).ok()?.id)
    }
    let delete =
        RowRecord::read(record).ok().filter(|it| it.operation_code == Operation::Delete as u64);
    let Some(id) = delete.as_ref().and_then(transaction_of) else { return false };
    let mut others =
        frames.iter().flat_map(Frame::records).filter_map(|(_, it)| RowRecord::read(it).ok());
    others.any(|it| {
        it.operation_code == Operation::Insert as u64
            && transaction_of(&it) == Some(id)
            && is_partial(&it)
    })
}

async fn close(storage: &Storage, letter: u64, change: LaterChange) -> Result<()> {
    let Some(watch) = load(storage, letter).await?.filter(|it| it.later_change.is_none()) else {
        return Ok(());
    };
    let is_complete = change.is_complete && watch.keys.len() == 1;
    let closed = Watch { later_change: Some(LaterChange { is_complete, ..change }), ..watch };
    match storage.replace(&name(letter), json::encode(&closed)?).await {
        // A full disk gets room only when the segment goes, and deleting needs none.
        Err(_) if storage.is_local() => delete(storage, &[letter]).await,
        written => written,
    }
}

fn name(offset: u64) -> String {
    format!("{FOLDER}/{offset:020}.json")
}

async fn offsets(storage: &Storage) -> Result<Vec<u64>> {
    Ok(storage
        .list_numbered(FOLDER, ".json")
        .await?
        .into_iter()
        .map(|(offset, _)| offset)
        .collect())
}

pub(super) async fn load(storage: &Storage, offset: u64) -> Result<Option<Watch>> {
    let name = name(offset);
    let Some(bytes) = storage.read(&name).await? else { return Ok(None) };
    json::decode_unless_damaged(&storage.describe(&name), &bytes)
}

async fn delete(storage: &Storage, offsets: &[u64]) -> Result<()> {
    storage.delete(&Vec::from_iter(offsets.iter().copied().map(name))).await
}
