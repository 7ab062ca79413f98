//! One of several sinks that divide a table's keys among them.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{ArrayRef, UInt32Array};
use change_stream::KeyShard;

use super::DataFile;
use crate::{BoxError, Error, Result};

/// `<index>/<count>/<scheme>` on a file with only that shard's keys, and with `+` after it on a
/// file that is that shard's to compact but may hold any keys.
pub(crate) const SHARD_TAG: &str = "deltaMerge.shard";

/// A sink's share of a table that several sinks keep, each for its own keys.
///
/// A shard indexes only its own keys, and writes and compacts its own files. A file that shards
/// share is split among them once it has a deleted row, so in the end they share only the log.
///
/// The division only saves work. A sink that is handed another shard's key warns, and indexes all
/// keys from then on.
#[derive(Clone)]
pub struct Shard(pub(crate) KeyShard);

impl Shard {
    /// Shard `index` of `count`, counted from 0.
    ///
    /// `assign` gives a number for each key, from the key's columns as the table types them, with
    /// text and binary as views. The key belongs to the shard of that number modulo `count`, and
    /// to the first for a NULL. `scheme` names the function: files are tagged with it, so **a
    /// function that gives other numbers must have another name**.
    ///
    /// # Errors
    ///
    /// If `index` is not below `count`.
    pub fn new(
        index: u32,
        count: u32,
        scheme: &str,
        assign: impl Fn(&[ArrayRef]) -> Result<UInt32Array, BoxError> + Send + Sync + 'static,
    ) -> Result<Self> {
        let shard = KeyShard::new(index, count, scheme, assign).map(Self);
        shard.ok_or_else(|| Error::InvalidOption(format!("there is no shard {index} of {count}")))
    }
}

impl fmt::Debug for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The keys and files that one open sink looks after.
#[derive(Debug)]
pub(crate) struct ShardScope {
    shard: KeyShard,
    /// A checksum of the scheme's name, for tags.
    scheme: u32,
    /// True as long as the sink has been sent only its own keys, and so may ignore the others.
    is_strict: AtomicBool,
}

impl ShardScope {
    pub(crate) fn new(shard: KeyShard) -> Self {
        Self { scheme: crc32fast::hash(shard.scheme().as_bytes()), shard, is_strict: true.into() }
    }

    pub(crate) fn is_strict(&self) -> bool {
        self.is_strict.load(Ordering::Relaxed)
    }

    pub(crate) fn index(&self) -> u32 {
        self.shard.index()
    }

    /// The shard of each key.
    pub(crate) fn assign(&self, key_columns: &[ArrayRef]) -> Result<Vec<u32>> {
        let shards = self.shard.assign(key_columns).map_err(Error::Input)?;
        if key_columns.iter().any(|column| column.len() != shards.len()) {
            return Err(Error::InvalidOption(
                "a shard's function must give a number for each key".into(),
            ));
        }
        Ok(shards)
    }

    /// Stops being strict if one of these keys belongs to another shard. A key with a NULL matches no
    /// row, so it does not count.
    pub(crate) fn admit(&self, key_columns: &[ArrayRef]) -> Result<()> {
        let is_foreign = |(row, shard): (usize, u32)| {
            shard != self.shard.index() && key_columns.iter().all(|column| column.is_valid(row))
        };
        if self.is_strict() && self.assign(key_columns)?.into_iter().enumerate().any(is_foreign) {
            let shard = &self.shard;
            tracing::warn!(
                ?shard,
                "a key came that is computed to be another shard's; indexing all keys"
            );
            self.is_strict.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    /// The tag for a file that has only the keys of the shard `sole`. With `None`, it is the tag for a
    /// file that this shard compacts and that may have any keys.
    pub(crate) fn tag(&self, sole: Option<u32>) -> String {
        let (index, count, scheme) = (self.shard.index(), self.shard.count(), self.scheme);
        format!(
            "{}/{count}/{scheme:08x}{}",
            sole.unwrap_or(index),
            if sole.is_some() { "" } else { "+" }
        )
    }

    /// The shard that a file is tagged with, and whether it holds that one's keys alone.
    fn tagged(&self, file: &DataFile) -> Option<(u32, bool)> {
        let tag = file.add.tags.as_ref()?.get(SHARD_TAG)?.as_deref()?;
        let index = tag
            .split('/')
            .next()?
            .parse()
            .ok()
            .filter(|index| *index < self.shard.count().get())?;
        let rest = tag.strip_prefix(&self.tag(Some(index)))?;
        Some((index, rest.is_empty()))
    }

    /// The one shard whose keys a file holds, if that is known.
    pub(crate) fn sole_shard(&self, file: &DataFile) -> Option<u32> {
        self.tagged(file).and_then(|(index, is_sole)| is_sole.then_some(index))
    }

    /// Whether a file may hold a key that this sink is asked for.
    pub(crate) fn may_need(&self, file: &DataFile) -> bool {
        !self.is_strict() || self.sole_shard(file).is_none_or(|index| index == self.shard.index())
    }

    /// Whether this sink is the one to compact a file.
    pub(crate) fn tends(&self, file: &DataFile) -> bool {
        let by_lot = || crc32fast::hash(file.add.path.as_bytes()) % self.shard.count();
        self.tagged(file).map_or_else(by_lot, |(index, _)| index) == self.shard.index()
    }

    /// Whether shards contend for a file's deletion vector, which splitting it would end.
    pub(crate) fn should_split(&self, file: &DataFile) -> bool {
        self.is_strict() && self.tagged(file).is_none() && file.add.deletion_vector.is_some()
    }
}
