//! Durable storage for replies between their poll and their commit. See `docs/formats.md`.

mod dead_letter;
mod definitions;
mod disk;
mod gaps;
mod json;
mod key_watch;
mod lease;
mod letters;
mod location;
mod lock;
mod log;
mod manifest;
mod replay;
mod reserve;
mod schema;
mod segment;
mod shards;
mod storage;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, SystemTime},
};

use tokio::{sync::Mutex, time::Instant};

use crate::{Error, OnReplacedTarget, Result, blocking::to_completion, wire::Frame};
pub use dead_letter::DeadLetter;
use key_watch::Watches;
pub use location::{SpoolInfo, SpoolLocation};
use lock::Lock;
use log::SegmentRange;
use log::{Log, list_segments};
pub(crate) use manifest::BoundTarget;
use manifest::{MANIFEST_FILE, Manifest, Resume};
use reserve::Reserve;
pub use segment::scan_segment;
pub(crate) use shards::{Claim, Handover};
use storage::Storage;

#[derive(Clone, Debug)]
pub(crate) struct SpoolOptions {
    pub(crate) size_limit: u64,
    pub(crate) lease_time: Duration,
    pub(crate) target: Option<BoundTarget>,
    pub(crate) target_replaced_at: Option<SystemTime>,
    pub(crate) is_peek: bool,
    /// Whether its holder is only to apply dead letters, and will not poll.
    pub(crate) is_replay: bool,
}

impl Default for SpoolOptions {
    fn default() -> Self {
        Self {
            size_limit: 4 << 30,
            lease_time: Duration::from_secs(15),
            target: None,
            target_replaced_at: None,
            is_peek: false,
            is_replay: false,
        }
    }
}

/// A spool that this process holds.
#[derive(Debug)]
pub(crate) struct Spool {
    id: String,
    storage: Storage,
    lock: Lock,
    log: Log,
    /// Only on local disk.
    reserve: Option<Reserve>,
    target: Option<BoundTarget>,
    target_replaced_at: Option<SystemTime>,
    /// As it is stored. Whoever deletes segments or closes the spool holds this lock too.
    manifest: Mutex<Manifest>,
    /// May be ahead of the manifest, which is only written when there is something to delete.
    released_offset: AtomicU64,
    /// The last record that went to the consumer without waiting for its write.
    outrun_offset: AtomicU64,
    /// Since when records of an earlier definition may be waiting on the server, if they may.
    earlier_since: std::sync::Mutex<Option<Instant>>,
    /// Loaded when they are first needed.
    watches: Mutex<Option<Watches>>,
    was_interrupted: bool,
    is_peek: bool,
    has_lost_reply: AtomicBool,
    is_closed: AtomicBool,
}

impl Spool {
    pub(crate) fn fresh_id() -> String {
        format!("{}{}", location::ID_PREFIX, uuid::Uuid::new_v4())
    }

    /// Locks a spool, which is created if there is none.
    async fn open(
        storage: Storage,
        database: &str,
        table: &str,
        options: SpoolOptions,
    ) -> Result<Arc<Self>> {
        let lock = Lock::acquire(&storage, options.lease_time).await?;
        let (manifest, log, was_interrupted) =
            match recover(&storage, database, table, &options).await {
                Ok(recovered) => recovered,
                Err(error) => {
                    lock.release().await;
                    return Err(error);
                }
            };
        let spool = Arc::new(Self {
            id: manifest.id.clone(),
            released_offset: manifest.released_offset.max(log.deleted_offset()).into(),
            outrun_offset: 0.into(),
            earlier_since: None.into(),
            reserve: match &storage {
                Storage::Local(folder) => Some(Reserve::in_folder(folder)),
                Storage::Store(..) => None,
            },
            storage,
            lock,
            log,
            target: options.target,
            target_replaced_at: options.target_replaced_at,
            is_peek: options.is_peek,
            manifest: manifest.into(),
            was_interrupted,
            has_lost_reply: false.into(),
            is_closed: false.into(),
            watches: None.into(),
        });
        if was_interrupted {
            let location = spool.storage.location();
            tracing::warn!(
                spool = location,
                "possible gap: the last run may have lost replies in flight"
            );
            if !spool.record_gaps(1).await {
                spool.mark_gap();
            }
        }
        Ok(spool)
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn is_local(&self) -> bool {
        self.storage.is_local()
    }

    /// Whether the last run may have taken records off the server without spooling them.
    pub(crate) fn was_interrupted(&self) -> bool {
        self.was_interrupted
    }

    pub(crate) fn size(&self) -> u64 {
        self.log.size()
    }

    pub(crate) fn last_offset(&self) -> u64 {
        self.log.last_offset()
    }

    /// Whether it holds records that are not known to be committed.
    pub(crate) fn has_unreleased(&self) -> bool {
        self.last_offset() > self.released_offset.load(SeqCst)
    }

    pub(crate) fn is_released(&self, offset: u64) -> bool {
        offset <= self.released_offset.load(SeqCst)
    }

    /// Whether it is below its size limit, and no write is failing or stalled.
    pub(crate) fn has_room(&self) -> bool {
        self.log.has_room() && self.outrun_offset.load(SeqCst) <= self.last_offset()
    }

    pub(crate) fn is_at_size_limit(&self) -> bool {
        self.log.is_at_size_limit()
    }

    /// Notes that the records up to `offset` have gone to the consumer before they were stored.
    pub(crate) fn note_outrun(&self, offset: u64) {
        self.outrun_offset.store(offset, SeqCst);
    }

    /// Whether there are records that neither the spool nor the target has.
    pub(crate) fn lacks_uncommitted(&self) -> bool {
        let outrun = self.outrun_offset.load(SeqCst);
        outrun > self.last_offset() && !self.is_released(outrun)
    }

    /// Goes on after `offset`, up to which the target has records that were never stored here.
    pub(crate) fn skip_to(&self, offset: u64) {
        self.log.skip_to(offset);
        self.released_offset.fetch_max(offset, SeqCst);
    }

    /// Call it before each poll. It fails unless the spool is still ours and has room for the reply.
    pub(crate) async fn prepare_for_reply(self: &Arc<Self>) -> Result<()> {
        if let Some(reserve) = &self.reserve
            && reserve.secure().await.is_err()
        {
            self.log.set_disk_full(true);
            self.release(0).await.ok();
            reserve.secure().await?;
            self.log.set_disk_full(false);
        }
        self.confirm_lock().await
    }

    pub(crate) fn note_reply(&self, bytes: usize) {
        self.reserve.iter().for_each(|reserve| reserve.note_reply(bytes));
    }

    pub(crate) async fn confirm_lock(&self) -> Result<()> {
        if self.is_closed.load(SeqCst) {
            return Err(Error::Closed);
        }
        self.lock.confirm().await
    }

    /// Checks the target's offset against the spool's, and returns the offset to resume after.
    pub(crate) async fn resume_after(
        self: &Arc<Self>,
        committed: Option<u64>,
        policy: OnReplacedTarget,
    ) -> Result<u64> {
        if self.is_peek {
            return Ok(self.released_offset.load(SeqCst).min(self.last_offset()));
        }
        let spool = Arc::clone(self);
        to_completion(async move {
            let mut manifest = spool.manifest.lock().await;
            let mut resumed = manifest.clone();
            let last_before_target = match spool.target_replaced_at {
                Some(time) if manifest.target != spool.target => {
                    spool.last_polled_by(time, committed).await?
                }
                _ => spool.last_offset(),
            };
            let offset = resumed.resume(&Resume {
                location: &spool.storage.location(),
                target: spool.target.as_ref(),
                committed,
                policy,
                released: spool.released_offset.load(SeqCst),
                last: spool.last_offset(),
                last_before_target,
            })?;
            spool.update(&mut manifest, |manifest| *manifest = resumed).await?;
            spool.released_offset.fetch_max(offset, SeqCst);
            match spool.delete_released(&mut manifest, false).await {
                Err(error) if !error.is_retryable() => Err(error),
                _ => Ok(offset),
            }
        })
        .await
    }

    /// The last record after `committed` that had arrived at `time`, or 0.
    async fn last_polled_by(&self, time: SystemTime, committed: Option<u64>) -> Result<u64> {
        let mut last_offset = 0;
        for segment in
            self.segments_after(committed.unwrap_or(0).max(self.released_offset.load(SeqCst)))
        {
            let frames = self.read(segment).await?;
            let older = frames.iter().rfind(|frame| frame.arrived_at <= time);
            last_offset = older.map_or(last_offset, Frame::last_offset);
        }
        Ok(last_offset)
    }

    pub(crate) fn segments_after(&self, offset: u64) -> Vec<SegmentRange> {
        self.log.first_segments_after(usize::MAX, offset)
    }

    pub(crate) async fn read(&self, segment: SegmentRange) -> Result<Vec<Frame>> {
        self.log.read(segment).await
    }

    /// Call it before the first poll, so that the next run can tell a kill from a clean stop.
    pub(crate) async fn mark_running(&self) -> Result<()> {
        self.update(&mut *self.manifest.lock().await, |manifest| manifest.running = true).await
    }

    /// Makes the next run count a possible gap, even after a clean stop.
    pub(crate) fn mark_gap(&self) {
        self.has_lost_reply.store(true, SeqCst);
    }

    /// Stores the frame that follows the last. After a failure, only that frame may be tried.
    pub(crate) async fn append(&self, frame: &Frame) -> Result<()> {
        self.confirm_lock().await?;
        match (self.log.append(frame).await, &self.reserve) {
            (Err(error), Some(reserve)) if error.is_retryable() => {
                reserve.spend_on(self.log.append(frame)).await
            }
            (written, _) => written,
        }
    }

    /// Adds to the possible gaps that `status` shows, and returns whether it could.
    pub(crate) async fn record_gaps(&self, count: u64) -> bool {
        let recorded = gaps::add(&self.storage, count).await;
        recorded.inspect_err(|error| tracing::warn!(%error, "cannot record a possible gap")).is_ok()
    }

    /// The dead letters and the possible gaps that nobody has seen to yet.
    pub(crate) async fn count_open_troubles(&self) -> Result<(u64, u64)> {
        let letters = dead_letter::offsets(&self.storage).await?;
        Ok((letters.len() as u64, gaps::load(&self.storage).await?.count))
    }

    /// Deletes the segments that hold nothing after `offset`, or after an earlier release.
    pub(crate) async fn release(self: &Arc<Self>, offset: u64) -> Result<()> {
        self.released_offset.fetch_max(if self.is_peek { 0 } else { offset }, SeqCst);
        let spool = Arc::clone(self);
        to_completion(async move {
            let mut manifest = spool.manifest.lock().await;
            spool.confirm_lock().await?;
            spool.delete_released(&mut manifest, false).await
        })
        .await
    }

    /// Marks the stop as clean, as [`close`](Self::close) does, and keeps the lock.
    pub(crate) async fn mark_stopped(&self) -> Result<()> {
        self.save_stop(&mut *self.manifest.lock().await).await
    }

    async fn save_stop(&self, manifest: &mut Manifest) -> Result<()> {
        let stop = |manifest: &mut Manifest| {
            manifest.running = false;
            manifest.lost_reply = self.has_lost_reply.load(SeqCst) || self.lacks_uncommitted();
            manifest.released_offset = self.released_offset.load(SeqCst);
        };
        self.update(manifest, stop).await
    }

    /// Marks the stop as clean, and unlocks the spool even if that fails.
    pub(crate) async fn close(self: &Arc<Self>) -> Result<()> {
        let spool = Arc::clone(self);
        to_completion(async move {
            let mut manifest = spool.manifest.lock().await;
            if spool.is_closed.load(SeqCst) {
                return Ok(());
            }
            let stop = spool.save_stop(&mut manifest);
            let stopped = match &spool.reserve {
                Some(reserve) => reserve.spend_on(stop).await,
                None => stop.await,
            };
            if stopped.is_ok()
                && let Err(error) = spool.delete_released(&mut manifest, true).await
            {
                tracing::warn!(%error, "committed changes stay in the spool until the next run");
            }
            spool.is_closed.store(true, SeqCst);
            spool.lock.release().await;
            stopped
        })
        .await
    }

    async fn update(
        &self,
        stored: &mut Manifest,
        change: impl FnOnce(&mut Manifest),
    ) -> Result<()> {
        let mut changed = stored.clone();
        change(&mut changed);
        if changed != *stored {
            self.confirm_lock().await?;
            // After this write, nothing tells that some committed records were never stored here.
            if changed.released_offset > self.last_offset() {
                self.abandon_watches().await?;
            }
            changed.save(&self.storage).await?;
            *stored = changed;
        }
        Ok(())
    }

    async fn delete_released(&self, manifest: &mut Manifest, is_closing: bool) -> Result<()> {
        let offset = self.released_offset.load(SeqCst);
        let (count, is_all) = self.log.count_spent(offset, is_closing);
        if count == 0 {
            return Ok(());
        }
        self.search_for_watched_keys(count).await?;
        match self.update(manifest, |manifest| manifest.released_offset = offset).await {
            Ok(()) => self.log.delete_first(count).await,
            // A full disk has no room for the manifest. Deleting oldest first and sparing the last
            // segment leaves the names to tell how far the spool was released.
            Err(error) if error.is_retryable() => {
                self.confirm_lock().await?;
                for _ in usize::from(is_all)..count {
                    self.log.delete_first(1).await?;
                }
                Err(error)
            }
            Err(error) => Err(error),
        }
    }
}

/// Reads a locked spool, or starts one. Also returns whether its last run was interrupted.
async fn recover(
    storage: &Storage,
    database: &str,
    table: &str,
    options: &SpoolOptions,
) -> Result<(Manifest, Log, bool)> {
    let stored = Manifest::load(storage).await?;
    let segments = list_segments(storage).await?;
    if stored.is_none() && !segments.is_empty() {
        let reason = "it is missing, though there are segments".to_owned();
        return Err(Error::SpoolDamaged { file: storage.describe(MANIFEST_FILE), reason });
    }
    let manifest = stored.clone().unwrap_or_else(|| Manifest {
        id: Spool::fresh_id(),
        database: database.to_owned(),
        table: table.to_owned(),
        ..Manifest::default()
    });
    if let Some(reason) = manifest.misfit(database, table, options.target.as_ref()) {
        return Err(Error::SpoolMismatch { location: storage.location(), reason });
    }

    let was_interrupted = manifest.running || manifest.lost_reply;
    let (released, limit) = (manifest.released_offset, options.size_limit);
    let (log, was_torn) =
        Log::recover(storage.clone(), segments, released, was_interrupted, limit).await?;
    if was_torn {
        tracing::warn!(spool = storage.location(), "cut off a write that was not finished");
    }
    if stored.is_none() {
        manifest.save(storage).await?;
    }
    Ok((manifest, log, was_interrupted || was_torn))
}
