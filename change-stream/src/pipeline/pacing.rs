//! Gathers a source's groups into one commit for as long as the table needs to rest.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};

use crate::{Batch, BatchGroups, Error, Result, Run, Trigger};

/// How often the source is emptied during a pause, so that its own buffer does not fill.
const GATHER_INTERVAL: Duration = Duration::from_millis(100);
/// A commit of this size is worth its cost, whatever the table.
const FULL_COMMIT_BYTES: usize = 128 << 20;
/// The rows are held again as the source got them, and again by the sink.
const COPIES_OF_A_ROW: usize = 4;
/// What a batch counts for if its rows are not in memory.
const UNREAD_BATCH_BYTES: usize = 1 << 20;

/// A pause never slows the stream down: it ends once a full commit has gathered.
pub(super) struct PacedGroups<'a> {
    groups: BatchGroups,
    run: &'a Run,
    due_at: Instant,
    /// When the last group was given out.
    given_at: Instant,
    /// The failure that is to follow the group before it.
    error: Option<Error>,
}

impl<'a> PacedGroups<'a> {
    pub(super) fn new(groups: BatchGroups, run: &'a Run) -> Self {
        let now = Instant::now();
        Self { groups: groups.fuse().boxed(), run, due_at: now, given_at: now, error: None }
    }

    /// Holds the next group back until `pause` after the last, if the trigger leaves that to the table.
    pub(super) fn pause(&mut self, pause: Duration) {
        if self.run.trigger == Trigger::ProcessingTime(Duration::ZERO) {
            self.due_at = self.given_at + pause;
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<Batch>>> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let Some(mut group) = self.groups.next().await.transpose()? else { return Ok(None) };
        if Instant::now() < self.due_at {
            self.gather(&mut group).await;
        }
        self.given_at = Instant::now();
        Ok(Some(group))
    }

    async fn gather(&mut self, group: &mut Vec<Batch>) {
        let limit = self.run.buffer_bytes.map_or(usize::MAX, |bytes| bytes / COPIES_OF_A_ROW);
        let mut room = limit.min(FULL_COMMIT_BYTES).saturating_sub(weight(group));
        while room > 0 {
            match self.groups.next().now_or_never() {
                Some(Some(Ok(more))) => {
                    room = room.saturating_sub(weight(&more));
                    group.extend(more);
                }
                Some(end) => {
                    self.error = end.and_then(Result::err);
                    return;
                }
                None if Instant::now() >= self.due_at || self.run.stop.is_cancelled() => return,
                None => {
                    let until = self.due_at.min(Instant::now() + GATHER_INTERVAL);
                    self.run.stop.run_until_cancelled(sleep_until(until)).await;
                }
            }
        }
    }
}

/// How much of a commit's room `group` takes. An urgent batch takes it all.
fn weight(group: &[Batch]) -> usize {
    let of_batch = |batch: &Batch| match batch.rows_in_memory() {
        _ if batch.is_urgent() => usize::MAX,
        Some(rows) => rows.get_array_memory_size().max(size_of::<Batch>()),
        None => UNREAD_BATCH_BYTES,
    };
    group.iter().map(of_batch).fold(0, usize::saturating_add)
}
