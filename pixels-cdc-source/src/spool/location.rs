//! Where spools live, and what can be read from them without the lock.

use std::{path::PathBuf, sync::Arc, time::SystemTime};

use lake_store::Location;
use object_store::{ObjectStore, path::Path};

use super::{
    DeadLetter, dead_letter, gaps,
    log::{list_segments, segment_name},
    manifest::{MANIFEST_FILE, Manifest},
    segment::read_segment,
    storage::Storage,
};
use crate::{Result, Shard, blocking::off_thread, wire::from_micros};

pub(super) const ID_PREFIX: &str = "pixels-";
const SPOOL_FOLDER: &str = "spool";
const SHARDS_FOLDER: &str = "shards";
/// File systems allow no longer a name, and neither does MinIO.
const MAX_NAME_BYTES: usize = 255;

/// A checkpoint location. Each table's spool is at `spool/<database>/<table>/` below it.
#[derive(Clone, Debug)]
pub struct SpoolLocation(Storage);

/// A spool as seen from outside. While its holder runs, the figures may lag.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpoolInfo {
    /// The shard that it is for.
    pub shard: Shard,
    /// The id under which the target records this spool's offsets.
    pub id: String,
    /// The id of the target table, if one was named.
    pub target_table_id: Option<String>,
    /// Everything up to this offset is known to be committed or discarded. The target may be
    /// further.
    pub released_offset: u64,
    /// The offset of the newest record, or 0.
    pub last_offset: u64,
    /// The size of the segments.
    pub bytes: u64,
    /// How many records have been set aside.
    pub dead_letter_count: u64,
    /// How often replies may have been lost, since that was last [forgotten](SpoolLocation::forget_gaps).
    /// A run that was killed counts once the next one starts.
    pub possible_gaps: u64,
    /// When the last of those was noticed.
    pub last_gap_at: Option<SystemTime>,
    /// Whether a process is polling into the spool, or was until it was killed.
    pub is_running: bool,
}

impl SpoolInfo {
    /// Whether a stream id that a target has recorded is that of a spool.
    pub fn is_spool_id(id: &str) -> bool {
        id.starts_with(ID_PREFIX)
    }

    /// How many records a target that has committed up to `committed` is still to get.
    pub fn pending_after(&self, committed: Option<u64>) -> u64 {
        self.last_offset.saturating_sub(committed.unwrap_or(0).max(self.released_offset))
    }
}

impl SpoolLocation {
    /// A folder on local disk, relative or absolute. It is created when a spool is first opened.
    pub fn local(checkpoint: impl Into<PathBuf>) -> Self {
        Self(Storage::Local(checkpoint.into()))
    }

    /// A prefix in an object store that has conditional puts.
    pub fn in_store(store: Arc<dyn ObjectStore>, prefix: impl Into<Path>) -> Self {
        Self(Storage::Store(store, prefix.into()))
    }

    /// Describes a table's spools: one for each shard that has ever run. Only reads, and needs no
    /// lock.
    ///
    /// # Errors
    ///
    /// If the spool cannot be read, is damaged, or is of a later format.
    pub async fn inspect(&self, database: &str, table: &str) -> Result<Vec<SpoolInfo>> {
        let mut spools = Vec::new();
        for (shard, storage) in self.spools(database, table).await? {
            spools.extend(Self::inspect_one(storage, shard).await?);
        }
        Ok(spools)
    }

    /// The database and the name of the source that feeds the target with the id `table_id`, for each
    /// one that has a spool here.
    ///
    /// # Errors
    ///
    /// As for [`inspect`](Self::inspect).
    pub async fn sources_of(&self, table_id: &str) -> Result<Vec<(String, String)>> {
        let (root, mut sources) = (self.0.child(SPOOL_FOLDER), Vec::new());
        for database in root.list_folders().await? {
            for name in root.child(&database).list_folders().await? {
                let table = root.child(&database).child(&name);
                for shard in list_shards(&table).await? {
                    let manifest = Manifest::load(&storage_of_shard(&table, shard)).await?;
                    let is_bound = |it: &Manifest| {
                        it.target.as_ref().is_some_and(|it| it.table_id == table_id)
                    };
                    sources.extend(manifest.filter(is_bound).map(|it| (it.database, it.table)));
                }
            }
        }
        sources.dedup();
        Ok(sources)
    }

    /// Sets a table's count of possible gaps to zero. It needs no lock.
    ///
    /// # Errors
    ///
    /// If the spool cannot be written.
    pub async fn forget_gaps(&self, database: &str, table: &str) -> Result<()> {
        for (_, storage) in self.spools(database, table).await? {
            gaps::forget(&storage).await?;
        }
        Ok(())
    }

    /// Moves a table's dead letters into a folder in which they no longer count, and returns their
    /// number. It needs no lock.
    ///
    /// # Errors
    ///
    /// If the spool cannot be written.
    pub async fn dismiss_dead_letters(&self, database: &str, table: &str) -> Result<u64> {
        let mut count = 0;
        for (_, storage) in self.spools(database, table).await? {
            for offset in dead_letter::offsets(&storage).await? {
                dead_letter::settle(&storage, offset).await?;
                count += 1;
            }
        }
        Ok(count)
    }

    async fn spools(&self, database: &str, table: &str) -> Result<Vec<(Shard, Storage)>> {
        let table = self.storage(database, table).await;
        let shards = list_shards(&table).await?;
        Ok(shards.into_iter().map(|shard| (shard, storage_of_shard(&table, shard))).collect())
    }

    async fn inspect_one(storage: Storage, shard: Shard) -> Result<Option<SpoolInfo>> {
        // Before the manifest, which accounts for a segment before that is deleted.
        let segments = list_segments(&storage).await?;
        let mut last_offset = 0;
        if let Some(last) = segments.back() {
            let name = segment_name(last.first_offset);
            let bytes = storage.read(&name).await?.unwrap_or_default();
            let (file, first_offset) = (storage.describe(&name), last.first_offset);
            let contents = off_thread(move || read_segment(&file, first_offset, &bytes)).await??;
            last_offset = contents.next_offset - 1;
        }
        let Some(manifest) = Manifest::load(&storage).await? else {
            return Ok(None);
        };
        let deleted = segments.front().map_or(0, |first| first.first_offset - 1);
        let gaps = gaps::load(&storage).await?;
        Ok(Some(SpoolInfo {
            possible_gaps: gaps.count + u64::from(manifest.lost_reply && !manifest.running),
            last_gap_at: gaps.last_at_micros.map(from_micros),
            shard,
            id: manifest.id,
            target_table_id: manifest.target.map(|target| target.table_id),
            released_offset: manifest.released_offset.max(deleted),
            last_offset: last_offset.max(manifest.released_offset),
            bytes: segments.iter().map(|segment| segment.size).sum(),
            dead_letter_count: dead_letter::offsets(&storage).await?.len() as u64,
            is_running: manifest.running,
        }))
    }

    /// A table's dead letters, oldest first. Only reads, and needs no lock.
    ///
    /// # Errors
    ///
    /// If a letter cannot be read, is damaged, or is of a later format.
    pub async fn dead_letters(&self, database: &str, table: &str) -> Result<Vec<DeadLetter>> {
        let mut letters = Vec::new();
        for (_, storage) in self.spools(database, table).await? {
            letters.extend(dead_letter::load_all(&storage).await?);
        }
        letters.sort_by_key(|letter| letter.arrived_at);
        Ok(letters)
    }

    pub(super) async fn storage(&self, database: &str, table: &str) -> Storage {
        let names = [escape(database), escape(table)];
        let in_full = self.storage_at(&names);
        // S3 takes long names, so an earlier release may have made a spool under them.
        if names.iter().all(|name| name.len() <= MAX_NAME_BYTES)
            || matches!(in_full.read(MANIFEST_FILE).await, Ok(Some(_)))
        {
            return in_full;
        }
        self.storage_at(&names.map(shorten))
    }

    fn storage_at(&self, [database, table]: &[String; 2]) -> Storage {
        self.0.child(SPOOL_FOLDER).child(database).child(table)
    }
}

impl From<Location> for SpoolLocation {
    fn from(checkpoint: Location) -> Self {
        match checkpoint.local_path() {
            Some(folder) => Self::local(folder),
            None => Self::in_store(checkpoint.store().clone(), checkpoint.prefix().clone()),
        }
    }
}

/// Makes a name one harmless path segment, the same on disk and in a store.
fn escape(name: &str) -> String {
    let escape_byte = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' => char::from(byte).to_string(),
        _ => format!("={byte:02X}"),
    };
    name.bytes().map(escape_byte).collect()
}

/// Cuts an escaped name that is too long, and ends it with a checksum of the whole.
fn shorten(name: String) -> String {
    if name.len() <= MAX_NAME_BYTES {
        return name;
    }
    format!("{}.{:08x}", &name[..200], crc32fast::hash(name.as_bytes()))
}

/// Where a shard's spool is, within the folder of its `table`.
pub(super) fn storage_of_shard(table: &Storage, shard: Shard) -> Storage {
    match shard {
        Shard::WHOLE => table.clone(),
        _ => table.child(&format!("{SHARDS_FOLDER}/{}-of-{}", shard.index(), shard.count())),
    }
}

/// The shards that have a spool.
pub(super) async fn list_shards(table: &Storage) -> Result<Vec<Shard>> {
    let names = table.child(SHARDS_FOLDER).list_folders().await?;
    let mut shards: Vec<Shard> =
        names.iter().filter_map(|name| name.replace("-of-", "/").parse().ok()).collect();
    shards.extend(table.read(MANIFEST_FILE).await?.map(|_| Shard::WHOLE));
    shards.sort_unstable();
    Ok(shards)
}
