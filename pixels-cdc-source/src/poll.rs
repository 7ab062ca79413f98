//! The lanes that poll. Each has buckets of its own, so no bucket is ever polled twice at once.

use std::{
    sync::{Arc, Mutex, Once, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use lake_store::Backoff;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use crate::settings::Ending;
use crate::{
    Error, Result,
    client::{Client, PollFailure},
    handle::Shared,
    wire::records,
};

const MAX_LANES: usize = 16;
/// How many of the lanes go to discarded buckets, if there are others too.
const MAX_DISCARDING_LANES: usize = 4;
const FIRST_EMPTY_PAUSE: Duration = Duration::from_millis(1);

/// A reply with records, whose lane waits until it is spooled.
#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) bytes: Bytes,
    pub(crate) spooled: oneshot::Sender<()>,
}

/// Starts the lanes. Cancelling `done` ends them after their polls in flight, and one that fails
/// cancels it.
pub(crate) fn start_lanes(
    shared: &Arc<Shared>,
    client: Client,
    ending: Ending,
    done: CancellationToken,
) -> (JoinSet<Result<()>>, mpsc::UnboundedReceiver<Reply>) {
    let (kept, discarded) = (&shared.settings.buckets, &shared.settings.discard_buckets);
    let discarding =
        deal(discarded, if kept.is_empty() { MAX_LANES - 1 } else { MAX_DISCARDING_LANES });
    let spare = deal(&shared.settings.spare_buckets, 1);
    let keeping = deal(kept, MAX_LANES - discarding.len() - spare.len());
    let lanes = [(keeping, Duty::Keep), (spare, Duty::Spare), (discarding, Duty::Discard)];
    let lanes =
        lanes.into_iter().flat_map(|(lanes, duty)| lanes.into_iter().map(move |it| (it, duty)));
    let lanes: Vec<_> = lanes.collect();

    let (replies, received) = mpsc::unbounded_channel();
    let started_at = Instant::now();
    let is_quiet = vec![false; lanes.len()];
    let common = Arc::new(Common {
        shared: Arc::clone(shared),
        client,
        ending,
        done,
        replies,
        started_at,
        spare_warning: Once::new(),
        silence: Mutex::new(Silence { since: started_at, is_quiet }),
    });
    let lanes = lanes.into_iter().enumerate().map(|(number, (buckets, duty))| {
        let lane = Lane { common: Arc::clone(&common), number, buckets, duty };
        let done = common.done.clone();
        async move { lane.run().await.inspect_err(|_| done.cancel()) }
    });
    (lanes.collect(), received)
}

fn deal(buckets: &[i32], max_lanes: usize) -> Vec<Vec<i32>> {
    let count = buckets.len().min(max_lanes);
    (0..count).map(|lane| buckets.iter().copied().skip(lane).step_by(count).collect()).collect()
}

struct Common {
    shared: Arc<Shared>,
    client: Client,
    ending: Ending,
    done: CancellationToken,
    replies: mpsc::UnboundedSender<Reply>,
    started_at: Instant,
    spare_warning: Once,
    silence: Mutex<Silence>,
}

struct Silence {
    /// When any lane last got records.
    since: Instant,
    /// For each lane, whether it found nothing after the silence had lasted long enough. A lane
    /// that is held back or failing has not looked, so the source is not idle.
    is_quiet: Vec<bool>,
}

struct Lane {
    common: Arc<Common>,
    number: usize,
    buckets: Vec<i32>,
    duty: Duty,
}

/// What a lane's buckets are to the caller.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Duty {
    Keep,
    /// The server is not thought to have them, but their records are kept.
    Spare,
    Discard,
}

impl Lane {
    async fn run(mut self) -> Result<()> {
        let mut backoff = Backoff::default();
        let mut empty_pause = Duration::ZERO;
        while self.wait_for_turn().await {
            let polled_at = Instant::now();
            let reply = match self.poll().await {
                Ok(reply) => reply,
                // The one commit makes room, and it waits for the lanes.
                Err(PollFailure { error: Error::Storage { .. }, .. })
                    if self.time_left().is_zero()
                        && self.common.shared.progress.has_admitted_any() =>
                {
                    break;
                }
                Err(failure) => {
                    let pause = self.pause_after(failure, &mut backoff)?;
                    self.common.done.run_until_cancelled(sleep(pause)).await;
                    continue;
                }
            };
            backoff = Backoff::default();
            // The server drains buckets in the order of the request, so each must get to be first.
            self.buckets.rotate_left(1);

            let has_records = records(&reply).next().is_some();
            self.note_silence(polled_at, has_records);
            if has_records && !self.hand_over(reply).await {
                break;
            }
            let time_left = self.time_left();
            if time_left.is_zero() {
                break;
            }
            if has_records {
                empty_pause = Duration::ZERO;
            } else {
                let longest = self.common.shared.settings.empty_poll_pause;
                empty_pause = empty_pause.saturating_mul(2).max(FIRST_EMPTY_PAUSE).min(longest);
                self.common.done.run_until_cancelled(sleep(empty_pause.min(time_left))).await;
            }
        }
        Ok(())
    }

    /// Waits for room, and returns whether to poll again.
    async fn wait_for_turn(&self) -> bool {
        let Common { shared, done, ending, .. } = &*self.common;
        let spool_has_room = || shared.spool.as_ref().is_none_or(|spool| spool.has_room());
        if *ending == Ending::AfterOneBatch {
            // The one commit comes after polling ends, so waiting could not make room.
            return !done.is_cancelled()
                && !shared.progress.has_admitted_a_batch()
                && spool_has_room();
        }
        done.run_until_cancelled(shared.progress.room(spool_has_room)).await;
        !done.is_cancelled()
    }

    async fn poll(&self) -> Result<Bytes, PollFailure> {
        if let Some(spool) = &self.common.shared.spool {
            let prepared = spool.prepare_for_reply().await;
            prepared.map_err(|error| PollFailure { error, may_have_lost_records: false })?;
        }
        self.common.client.poll(&self.buckets).await
    }

    fn pause_after(&self, failure: PollFailure, backoff: &mut Backoff) -> Result<Duration> {
        let PollFailure { error, may_have_lost_records } = failure;
        let shared = &self.common.shared;
        let (table, buckets) = (&shared.table_name, &self.buckets);
        shared.stats().poll_retries += 1;
        if may_have_lost_records && self.duty != Duty::Discard {
            shared.stats().possible_gaps += 1;
            tracing::warn!(table, ?buckets, %error, "possible gap: a poll failed in flight");
        } else if self.number == 0 {
            // The other lanes would only repeat it.
            tracing::warn!(table, %error, "cannot poll");
        }
        let pause = backoff.after_failure(match error {
            Error::Storage { .. } => shared.patience_for_room(self.common.ending),
            _ => shared.settings.give_up_after,
        });
        pause.filter(|_| error.is_retryable()).ok_or(error)
    }

    /// Returns whether the records were taken care of.
    async fn hand_over(&self, bytes: Bytes) -> bool {
        if self.duty == Duty::Discard {
            let count = records(&bytes).count() as u64;
            self.common.shared.stats().discarded += count;
            return true;
        }
        let shared = &self.common.shared;
        if self.duty == Duty::Spare {
            self.common.spare_warning.call_once(|| {
                tracing::warn!(
                    table = shared.table_name,
                    "the server has another number of buckets than was assumed; set \
                     `node.bucket.num` to its value, or some may go unpolled"
                );
            });
        }
        shared.spool.iter().for_each(|spool| spool.note_reply(bytes.len()));
        let (spooled, is_spooled) = oneshot::channel();
        self.common.replies.send(Reply { bytes, spooled }).is_ok() && is_spooled.await.is_ok()
    }

    fn note_silence(&self, polled_at: Instant, has_records: bool) {
        let Common { shared, done, ending, silence, .. } = &*self.common;
        if *ending != Ending::WhenIdle {
            return;
        }
        let mut silence = silence.lock().unwrap_or_else(PoisonError::into_inner);
        if has_records {
            silence.since = Instant::now();
            silence.is_quiet.fill(false);
        } else if polled_at.checked_duration_since(silence.since) >= Some(shared.settings.max_wait)
        {
            silence.is_quiet[self.number] = true;
            if !silence.is_quiet.contains(&false) {
                done.cancel();
            }
        }
    }

    fn time_left(&self) -> Duration {
        let Common { shared, ending, started_at, .. } = &*self.common;
        match ending {
            Ending::AfterOneBatch => shared.settings.max_wait.saturating_sub(started_at.elapsed()),
            Ending::OnRequest | Ending::WhenIdle => Duration::MAX,
        }
    }
}
