//! Control of a running source.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use lake_store::Backoff;
use pixels_metadata::TableDefinition;
use tokio::time::{Instant, sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    ChangeBatch, DeadLetter, Error, Result, progress::Progress, settings::Ending,
    settings::Settings, spool::Spool,
};

/// What a source has done since it was opened, and what it holds now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Inserts decoded, replayed ones included.
    pub inserts: u64,
    /// Updates decoded.
    pub updates: u64,
    /// Deletes decoded, not counting empty ones.
    pub deletes: u64,
    /// Snapshot rows decoded.
    pub snapshots: u64,
    /// Deletes that named no row and were passed over.
    pub empty_deletes: u64,
    /// Records polled from the buckets that are discarded.
    pub discarded: u64,
    /// Records newly set aside.
    pub dead_letters: u64,
    /// Polls that failed.
    pub poll_retries: u64,
    /// Times that a reply may have been lost: one for each poll that failed after connecting, and
    /// one if the spool's last run did not stop cleanly.
    pub possible_gaps: u64,
    /// The size of the spool's segments.
    pub spool_bytes: u64,
    /// How long ago the oldest record that has not been released arrived.
    pub oldest_unreleased_age: Option<Duration>,
}

impl Stats {
    /// The number of rows decoded, of any operation.
    pub fn change_count(&self) -> u64 {
        self.inserts + self.updates + self.deletes + self.snapshots
    }
}

/// Releases offsets, stops and closes a source, and reads its statistics. Clones are cheap.
#[derive(Clone, Debug)]
pub struct SourceHandle {
    pub(crate) shared: Arc<Shared>,
}

/// What the stream, its tasks and its handles have in common.
#[derive(Debug)]
pub(crate) struct Shared {
    id: String,
    pub(crate) table_name: String,
    pub(crate) settings: Settings,
    pub(crate) spool: Option<Arc<Spool>>,
    pub(crate) progress: Progress,
    /// No new poll starts.
    pub(crate) stopping: CancellationToken,
    /// Nobody will take another batch, so decoding may stop too.
    pub(crate) abandoned: CancellationToken,
    pub(crate) tasks: TaskTracker,
    stats: Mutex<Stats>,
    /// The possible gaps of this run that the spool has yet to record.
    unrecorded_gaps: AtomicU64,
    /// Since when the spool's storage has been failing. All who wait for it give up together.
    failing_since: Mutex<Option<Instant>>,
}

impl SourceHandle {
    pub(crate) fn new(table_name: String, settings: Settings, spool: Option<Arc<Spool>>) -> Self {
        let id = spool.as_ref().map_or_else(Spool::fresh_id, |spool| spool.id().to_owned());
        let possible_gaps = spool.as_ref().is_some_and(|spool| spool.was_interrupted()).into();
        let shared = Shared {
            id,
            table_name,
            progress: Progress::new(&settings),
            settings,
            spool,
            stopping: CancellationToken::new(),
            abandoned: CancellationToken::new(),
            tasks: TaskTracker::new(),
            stats: Mutex::new(Stats { possible_gaps, ..Stats::default() }),
            unrecorded_gaps: 0.into(),
            failing_since: Mutex::default(),
        };
        Self { shared: Arc::new(shared) }
    }

    /// See [`CdcSource::id`](crate::CdcSource::id).
    pub fn id(&self) -> &str {
        &self.shared.id
    }

    /// The offset of the newest record in the spool, or 0.
    pub fn spooled_offset(&self) -> u64 {
        self.shared.spool.as_ref().map_or(0, |spool| spool.last_offset())
    }

    /// What a sink must record with the rows up to `offset`: the offset under the source's id and,
    /// if the spool lacks those rows, under a second id too.
    /// [`resume_from`](crate::CdcSource::resume_from) reads both back.
    pub fn offsets_to_commit(&self, offset: u64) -> Vec<(String, u64)> {
        let is_unspooled = self.shared.spool.as_ref().is_some_and(|it| it.last_offset() < offset);
        let ids =
            [self.id().to_owned()].into_iter().chain(is_unspooled.then(|| self.unspooled_id()));
        ids.map(|id| (id, offset)).collect()
    }

    pub(crate) fn unspooled_id(&self) -> String {
        format!("{}.unspooled", self.id())
    }

    /// Makes sure that this process still holds the spool, and will for some seconds. Call it before
    /// each attempt to commit: a process that was paused may have been replaced.
    ///
    /// # Errors
    ///
    /// If another process has taken over, or the store has been away for too long to tell.
    pub async fn confirm(&self) -> Result<()> {
        let Some(spool) = &self.shared.spool else { return Ok(()) };
        // A fresh lease says nothing about the store, so it must not count as an answer.
        if spool.confirm_lock().await.is_ok() {
            return Ok(());
        }
        self.shared.keep_trying(|| spool.confirm_lock()).await
    }

    /// Lets the spool delete everything up to `offset`. Call it only once that is committed.
    ///
    /// It may be repeated, dropped or left out: the next release or resume does its work. For the
    /// same reason a passing failure to delete is only logged.
    ///
    /// # Errors
    ///
    /// If the stream has not yielded `offset`, or the spool is closed or no longer ours.
    pub async fn release(&self, offset: u64) -> Result<()> {
        self.shared.progress.release(offset)?;
        if let Some(spool) = &self.shared.spool {
            match spool.release(offset).await {
                Err(error) if error.is_retryable() => {
                    tracing::warn!(%error, "committed changes stay in the spool for now");
                }
                other => other?,
            }
            self.shared.progress.wake();
        }
        Ok(())
    }

    /// Starts no more polls. Those in flight finish, and the stream yields what is left and ends.
    pub fn stop(&self) {
        self.shared.stopping.cancel();
    }

    /// Sets aside the rows of `batch` that a sink rejected, given as row numbers with causes.
    ///
    /// Call it before committing the batch's offset. The letters are durable when it returns, and
    /// a replay that rejects the same rows adds none. Without a spool they go to the log.
    ///
    /// # Errors
    ///
    /// If the batch has no such row, or the spool cannot be written.
    pub async fn dead_letter(
        &self,
        batch: &ChangeBatch,
        rows: impl IntoIterator<Item = (usize, impl ToString)>,
    ) -> Result<()> {
        self.shared.set_aside(letters_for(batch, rows)?, &batch.table).await
    }

    /// The counters and gauges as they are now.
    pub fn stats(&self) -> Stats {
        let counters = self.shared.stats().clone();
        Stats {
            spool_bytes: self.shared.spool.as_ref().map_or(0, |spool| spool.size()),
            oldest_unreleased_age: self.shared.progress.oldest_unreleased_age(),
            ..counters
        }
    }

    /// Stops, waits until the polls in flight are spooled, marks the stop as clean and unlocks the
    /// spool. Call it after a failure too, or the next run counts a possible gap.
    ///
    /// What the stream has not yielded stays in the spool, and is lost without one. Closing again
    /// does nothing.
    ///
    /// # Errors
    ///
    /// If the spool cannot be written, unless all that was polled has been released.
    pub async fn close(&self) -> Result<()> {
        self.stop();
        self.shared.abandoned.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
        let Some(spool) = &self.shared.spool else { return Ok(()) };
        self.shared.record_gaps().await;
        if self.shared.unrecorded_gaps.load(SeqCst) > 0 {
            spool.mark_gap();
        }
        if !spool.is_local() {
            // A stop that is not marked as clean makes the next run wait, and count a possible gap.
            self.shared.keep_trying(|| spool.mark_stopped()).await.ok();
        }
        match spool.close().await {
            Err(error)
                if error.is_retryable()
                    && !spool.has_unreleased()
                    && !spool.lacks_uncommitted() =>
            {
                tracing::warn!(%error, "all is committed, but the stop cannot be marked as clean");
                Ok(())
            }
            closed => closed,
        }
    }
}

impl Shared {
    pub(crate) fn stats(&self) -> MutexGuard<'_, Stats> {
        self.stats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn count_gap(&self) {
        self.stats().possible_gaps += 1;
        self.unrecorded_gaps.fetch_add(1, SeqCst);
    }

    /// What cannot be recorded now is left for the next call.
    pub(crate) async fn record_gaps(&self) {
        let count = self.unrecorded_gaps.load(SeqCst);
        if let Some(spool) = self.spool.as_ref().filter(|_| count > 0)
            && spool.record_gaps(count).await
        {
            self.unrecorded_gaps.update(SeqCst, SeqCst, |left| left.saturating_sub(count));
        }
    }

    /// Repeats a call to the spool's storage while its failure may pass.
    pub(crate) async fn keep_trying<T, F: Future<Output = Result<T>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T> {
        self.keep_trying_for(self.settings.give_up_after, call).await
    }

    pub(crate) async fn keep_trying_for<T, F: Future<Output = Result<T>>>(
        &self,
        patience: Option<Duration>,
        call: impl Fn() -> F,
    ) -> Result<T> {
        let failing_since = || self.failing_since.lock().unwrap_or_else(PoisonError::into_inner);
        let mut backoff = None;
        loop {
            let error = match call().await {
                Err(error) if error.is_retryable() => error,
                done => {
                    *failing_since() = None;
                    return done;
                }
            };
            let since = *failing_since().get_or_insert_with(Instant::now);
            let Some(pause) = backoff.get_or_insert(Backoff::since(since)).after_failure(patience)
            else {
                return Err(error);
            };
            tracing::warn!(table = self.table_name, %error, "waiting for the spool's storage");
            if self.spool.as_ref().is_some_and(|spool| spool.is_local()) {
                self.make_room().await;
            }
            sleep(pause).await;
        }
    }

    /// A full disk is waited out for as long as the stream is meant to run.
    pub(crate) fn patience_for_room(&self, ending: Ending) -> Option<Duration> {
        let is_local = self.spool.as_ref().is_some_and(|spool| spool.is_local());
        self.settings.give_up_after.filter(|_| !is_local || ending != Ending::OnRequest)
    }

    /// Deletes what an earlier release could not. With polling paused, no other release may come.
    pub(crate) async fn make_room(&self) {
        if let Some(spool) = &self.spool {
            spool.release(0).await.ok();
            self.progress.wake();
        }
    }

    pub(crate) fn has_remote_spool(&self) -> bool {
        self.spool.as_ref().is_some_and(|spool| !spool.is_local())
    }

    pub(crate) async fn set_aside(
        &self,
        letters: Vec<DeadLetter>,
        definition: &TableDefinition,
    ) -> Result<()> {
        for letter in letters {
            let (table, offset, cause) = (&self.table_name, letter.offset, &letter.cause);
            if let Some(spool) = &self.spool {
                if !self.keep_trying(|| spool.add_dead_letter(&letter, definition)).await? {
                    continue;
                }
                tracing::warn!(table, offset, cause, "set a record aside as a dead letter");
            } else {
                let base64 = BASE64_STANDARD.encode(letter.record.bytes());
                tracing::warn!(table, offset, cause, base64, "no spool to keep this dead letter");
            }
            self.stats().dead_letters += 1;
        }
        Ok(())
    }
}

fn letters_for(
    batch: &ChangeBatch,
    rows: impl IntoIterator<Item = (usize, impl ToString)>,
) -> Result<Vec<DeadLetter>> {
    let mut causes = BTreeMap::new();
    for (row, cause) in rows {
        let offset = batch.offset_of(row).ok_or_else(|| {
            let row_count = batch.rows.num_rows();
            Error::invalid("row number", format!("{row} is not among the batch's {row_count} rows"))
        })?;
        causes.entry(offset).or_insert_with(|| cause.to_string());
    }
    let mut letters = Vec::new();
    for frame in &batch.frames {
        if causes.is_empty() {
            break;
        }
        for (offset, record) in frame.records() {
            if let Some(cause) = causes.remove(&offset) {
                letters.push(DeadLetter::new(frame, offset, record, None, cause));
            }
        }
    }
    Ok(letters)
}
