//! The chore that writes checkpoints, and deletes files and log entries as their retention ends.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use lake_store::Clock;
use tokio::sync::Mutex;

use super::books::SharedBooks;
use super::listing::delete_files;
use super::pace::Backlog;
use super::survey::{Survey, live_paths};
use super::worker::Chore;
use super::{log_cleanup, policy};
use crate::Result;
use crate::log::{LastCheckpoint, Log, Table};
use crate::protocol::{Definition, Layout, millis};

const SECOND: Duration = Duration::from_secs(1);
/// A sink with nothing to commit looks this often for what other writers have done.
const LOOK_INTERVAL: Duration = Duration::from_mins(1);

/// A job that ends sooner than this, and writes no checkpoint, lists nothing.
const FIRST_SURVEY_AFTER: Duration = Duration::from_secs(10);
/// Later surveys only find what a killed writer left.
const SURVEY_INTERVAL: Duration = Duration::from_hours(24);
const SURVEY_RETRY_INTERVAL: Duration = Duration::from_mins(1);

/// Files are deleted this many times in a retention period, and at least once an hour.
const SWEEPS_PER_RETENTION: u32 = 16;
/// The log is listed to clean it, so that is done less often.
const LOG_CLEAN_UPS_PER_RETENTION: u32 = 8;

/// After this long without a commit, readers are spared the replay of the last ones.
const IDLE_AFTER: Duration = Duration::from_secs(10);
/// A shorter log is read faster than any checkpoint.
const FIRST_IDLE_CHECKPOINT_VERSION: u64 = 10;
/// Each is kept as long as the log, so a slow stream must not get one at every pause.
const IDLE_CHECKPOINTS_PER_RETENTION: u32 = 100;

#[derive(Debug)]
pub(super) struct Housekeeping {
    table: Arc<Mutex<Table>>,
    log: Log,
    books: SharedBooks,
    clock: Clock,
    opened_at: i64,
    looked_at: i64,
    surveyed_at: Option<i64>,
    survey_failed_at: Option<i64>,
    swept_at: Option<i64>,
    checkpoint: LastCheckpoint,
    checkpointed_at: Option<i64>,
    /// Since when there have been commits after that checkpoint.
    uncovered_since: Option<i64>,
    log_cleaned_at: Option<i64>,
    /// The first version that the last clean-up left in the log.
    log_start: u64,
    has_warned: bool,
}

#[async_trait]
impl Chore for Housekeeping {
    async fn do_what_is_due(&mut self) -> Result<()> {
        let Some((version, definition)) = self.look().await? else { return Ok(()) };
        let layout = &definition.layout;
        let needs_checkpoint = self.is_checkpoint_due(layout, version);
        // A checkpoint forgets expired removals, so their files go first. A step that fails does not
        // stop the others: a job that may not delete still needs its checkpoints.
        let swept = match self.readable(layout.file_retention()) {
            Some(retention) => {
                let surveyed = self.survey_if_due(retention, needs_checkpoint).await;
                surveyed.and(self.sweep_if_due(retention, needs_checkpoint).await)
            }
            None => Ok(()),
        };
        if needs_checkpoint {
            self.write_checkpoint(version, &definition).await?;
        }
        swept.and(self.clean_log_if_due(layout).await)
    }
}

impl Housekeeping {
    pub(super) fn new(
        table: Arc<Mutex<Table>>,
        log: Log,
        books: SharedBooks,
        clock: Clock,
        checkpoint: LastCheckpoint,
    ) -> Self {
        let now = clock.now_millis();
        Self {
            table,
            log,
            books,
            clock,
            opened_at: now,
            looked_at: now,
            surveyed_at: None,
            survey_failed_at: None,
            swept_at: None,
            checkpoint,
            checkpointed_at: None,
            uncovered_since: None,
            log_cleaned_at: None,
            log_start: 0,
            has_warned: false,
        }
    }

    /// Whether `span` has passed since `time`, or there is no such time.
    fn has_passed(&self, span: Duration, time: impl Into<Option<i64>>) -> bool {
        time.into().is_none_or(|time| self.clock.now_millis() - time >= millis(span))
    }

    /// A retention that cannot be read stops its clean-up, but not the job.
    fn readable(&mut self, retention: Result<Duration>) -> Option<Duration> {
        if let Err(error) = &retention
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!(%error, "nothing is cleaned up");
        }
        retention.ok()
    }

    /// The table's latest version, unless it is yet to be created.
    async fn look(&mut self) -> Result<Option<(u64, Definition)>> {
        let mut table = self.table.lock().await;
        if !table.exists() {
            return Ok(None);
        }
        let last_commit_at = self.books.updated(&mut table).last_commit_at;
        if self.has_passed(LOOK_INTERVAL, last_commit_at.max(self.looked_at)) {
            self.looked_at = self.clock.now_millis();
            table.catch_up().await?;
        }
        Ok(Some((table.snapshot.version, table.snapshot.definition.clone())))
    }

    async fn survey_if_due(&mut self, retention: Duration, needs_checkpoint: bool) -> Result<()> {
        let cutoff = self.clock.millis_before_now(retention);
        let is_due = match self.surveyed_at {
            Some(at) => {
                self.has_passed(SURVEY_INTERVAL, at)
                    || self.books.lock().ledger.needs_survey(cutoff)
            }
            None => {
                let delay = retention.clamp(SECOND, FIRST_SURVEY_AFTER);
                needs_checkpoint || self.has_passed(delay, self.opened_at)
            }
        };
        if is_due && self.has_passed(SURVEY_RETRY_INTERVAL, self.survey_failed_at) {
            self.survey_failed_at = Some(self.clock.now_millis());
            self.survey().await?;
            self.surveyed_at = self.survey_failed_at.take();
            self.swept_at = None;
        }
        Ok(())
    }

    async fn survey(&self) -> Result<()> {
        let (mut backlog, gap_count) = {
            let mut table = self.table.lock().await;
            (Backlog::new(&table.snapshot), self.books.updated(&mut table).ledger.gap_count())
        };
        let on_remove = &mut |remove: &_, time| backlog.add_remove(remove, time);
        let survey = Survey::take(&self.log, &self.clock, None, on_remove).await?;
        backlog.add_log(&self.log.list().await?);
        let mut books = self.books.lock();
        books.ledger.add(&self.log.location, survey.retired, gap_count);
        books.pacer.resume(backlog);
        Ok(())
    }

    async fn sweep_if_due(&mut self, retention: Duration, needs_checkpoint: bool) -> Result<()> {
        let interval = (retention / SWEEPS_PER_RETENTION).clamp(SECOND, Duration::from_hours(1));
        let is_closing = self.books.lock().is_closing;
        if !(needs_checkpoint || is_closing || self.has_passed(interval, self.swept_at)) {
            return Ok(());
        }
        let cutoff = self.clock.millis_before_now(retention);
        self.swept_at = Some(self.clock.now_millis());
        if self.books.lock().ledger.expired(cutoff).next().is_none() {
            return Ok(());
        }
        // Another writer may have restored a file, or lengthened the retention.
        let mut table = self.table.lock().await;
        table.catch_up().await?;
        let cutoff = self.clock.millis_before_now(table.snapshot.layout().file_retention()?);
        let expired: Vec<_> =
            self.books.updated(&mut table).ledger.expired(cutoff).cloned().collect();
        let snapshot = table.snapshot.clone();
        drop(table);

        let location = &self.log.location;
        let live = live_paths(location, &snapshot).await?;
        let unused: Vec<_> = expired.iter().filter(|path| !live.contains(path)).cloned().collect();
        tracing::debug!(table = %location, files = unused.len(), "deleting expired files");
        delete_files(location.store(), unused).await?;
        self.books.lock().ledger.settle(&expired, cutoff);
        Ok(())
    }

    fn is_checkpoint_due(&mut self, layout: &Layout, version: u64) -> bool {
        let uncovered_count = version.saturating_sub(self.checkpoint.version);
        if uncovered_count == 0 {
            return false;
        }
        let since = *self.uncovered_since.get_or_insert(self.clock.now_millis());
        let is_idle = version >= FIRST_IDLE_CHECKPOINT_VERSION
            && uncovered_count > 1
            && self.has_passed(IDLE_AFTER, self.books.lock().last_commit_at);
        let is_due_by_time = |retention: Duration| {
            // Only a checkpoint lets the entries before it expire.
            self.has_passed(IDLE_AFTER.max(retention / 2), since)
                || is_idle
                    && self.has_passed(
                        retention / IDLE_CHECKPOINTS_PER_RETENTION,
                        self.checkpointed_at,
                    )
        };
        policy::is_checkpoint_due(layout, version, self.checkpoint)
            || layout.log_retention().is_ok_and(is_due_by_time)
    }

    async fn write_checkpoint(&mut self, version: u64, definition: &Definition) -> Result<()> {
        // Another writer may have seen to it.
        let known = self.checkpoint.version;
        let is_due = |last: LastCheckpoint| {
            last.version <= known || policy::is_checkpoint_due(&definition.layout, version, last)
        };
        self.checkpoint =
            self.log.write_checkpoint(version, definition, &self.clock, is_due).await?;
        (self.checkpointed_at, self.uncovered_since) = (Some(self.clock.now_millis()), None);
        Ok(())
    }

    async fn clean_log_if_due(&mut self, layout: &Layout) -> Result<()> {
        let Some(retention) = self.readable(layout.log_retention()) else { return Ok(()) };
        let interval = SECOND.max(retention / LOG_CLEAN_UPS_PER_RETENTION);
        let is_due = self.surveyed_at.or(self.survey_failed_at).is_some()
            && self.log_start < self.checkpoint.version
            && self.has_passed(interval, self.log_cleaned_at);
        if is_due {
            self.log_cleaned_at = Some(self.clock.now_millis());
            let mut table = self.table.lock().await;
            table.catch_up_if_stale().await?;
            let layout = table.snapshot.layout().clone();
            drop(table);
            self.log_start =
                log_cleanup::clean_log(&self.log, &layout, &self.clock).await?.first_kept;
        }
        Ok(())
    }
}
