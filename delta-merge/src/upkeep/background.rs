//! The upkeep that a sink starts between its commits.

use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use super::policy::{self, Group};
use super::{Compactor, VacuumOptions, log_cleanup, vacuum};
use crate::log::{Snapshot, Table};
use crate::task::joined;
use crate::{Error, Result};

/// Both clean-ups list a folder that may be large.
const CLEAN_UP_PAUSE: Duration = Duration::from_hours(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Background {
    compactor: Compactor,
    compaction: Chore<()>,
    checkpoint: Chore<LogState>,
    log_state: LogState,
}

#[derive(Debug, Clone, Copy)]
struct LogState {
    checkpoint_version: u64,
    cleaned_at_millis: Option<i64>,
}

impl Background {
    pub(crate) fn new(compactor: Compactor, checkpoint_version: u64) -> Self {
        let log_state = LogState { checkpoint_version, cleaned_at_millis: None };
        Self {
            compactor,
            compaction: Chore::new("compaction"),
            checkpoint: Chore::new("checkpoint"),
            log_state,
        }
    }

    pub(crate) fn start_what_is_due(&mut self, table: &Table) {
        self.compaction.reap();
        if self.compaction.may_start() && !due(&self.compactor, &table.snapshot).is_empty() {
            let compactor = self.compactor.clone();
            self.compaction.start(async move { compact(&compactor).await });
        }
        self.log_state = self.checkpoint.reap().unwrap_or(self.log_state);
        if self.checkpoint.may_start()
            && let Some(checkpoint) = checkpoint_if_due(table, self.log_state)
        {
            self.checkpoint.start(checkpoint);
        }
    }

    /// Waits for what is running and does what is left. Work that failed is still due, so an
    /// error that persists comes up here.
    pub(crate) async fn finish(mut self) -> Result<()> {
        self.compaction.wait().await;
        let compacted = compact(&self.compactor).await;
        let log_state = self.checkpoint.wait().await.unwrap_or(self.log_state);
        let checkpoint = checkpoint_if_due(&*self.compactor.table.lock().await, log_state);
        if let Some(checkpoint) = checkpoint {
            checkpoint.await?;
        }
        compacted
    }
}

async fn compact(compactor: &Compactor) -> Result<()> {
    compactor.run(|snapshot| due(compactor, snapshot)).await.map(drop)
}

fn due(compactor: &Compactor, snapshot: &Snapshot) -> Vec<Group> {
    policy::due(snapshot, compactor.context.scope.as_deref())
}

fn checkpoint_if_due(
    table: &Table,
    state: LogState,
) -> Option<impl Future<Output = Result<LogState>> + use<>> {
    let (version, layout) = (table.snapshot.version, table.snapshot.layout());
    if !policy::is_checkpoint_due(layout, version, state.checkpoint_version) {
        return None;
    }
    let (log, clock, definition) =
        (table.log.clone(), table.clock.clone(), table.snapshot.definition.clone());
    Some(async move {
        let layout = &definition.layout;
        // Another writer may have seen to it.
        let is_due = |last| policy::is_checkpoint_due(layout, version, last);
        let checkpoint_version = log.write_checkpoint(version, &definition, is_due).await?;
        let mut state = LogState { checkpoint_version, ..state };
        if checkpoint_version < version {
            return Ok(state);
        }
        if state.cleaned_at_millis.is_none_or(|at| at <= clock.millis_before_now(CLEAN_UP_PAUSE)) {
            unless_unreadable(log_cleanup::clean_log(&log, layout, &clock).await)?;
            unless_unreadable(vacuum::vacuum(&log, &clock, &VacuumOptions::new()).await)?;
            state.cleaned_at_millis = Some(clock.now_millis());
        }
        Ok(state)
    })
}

/// A retention that cannot be read stops the clean-up, but not the job.
fn unless_unreadable<T>(outcome: Result<T>) -> Result<()> {
    match outcome {
        Err(error @ Error::InvalidOption(_)) => {
            tracing::warn!(%error, "nothing is cleaned up");
            Ok(())
        }
        other => other.map(drop),
    }
}

/// One kind of work, of which at most one task runs.
#[derive(Debug)]
struct Chore<T> {
    name: &'static str,
    task: Option<AbortOnDropHandle<Result<T>>>,
    failed_at: Option<Instant>,
}

impl<T: Send + 'static> Chore<T> {
    fn new(name: &'static str) -> Self {
        Self { name, task: None, failed_at: None }
    }

    fn may_start(&self) -> bool {
        self.task.is_none() && self.failed_at.is_none_or(|at| at.elapsed() >= PAUSE_AFTER_FAILURE)
    }

    fn start(&mut self, work: impl Future<Output = Result<T>> + Send + 'static) {
        self.task = Some(AbortOnDropHandle::new(tokio::spawn(work)));
    }

    /// The task's result, if it has succeeded by now.
    fn reap(&mut self) -> Option<T> {
        self.wait().now_or_never().flatten()
    }

    async fn wait(&mut self) -> Option<T> {
        let outcome = joined(self.task.as_mut()?.await);
        self.task = None;
        if let Err(error) = &outcome {
            tracing::warn!(%error, "{} failed and will be tried again", self.name);
            self.failed_at = Some(Instant::now());
        }
        outcome.ok()
    }
}
