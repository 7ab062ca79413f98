//! The lanes that poll. Each has buckets of its own, so no bucket is ever polled twice at once.
//! While all are quiet, a scout also polls their buckets in one request, between their polls.

use std::{
    sync::{Arc, Mutex, Once, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use futures::future::OptionFuture;
use lake_store::Backoff;
use tokio::{
    sync::{RwLock, mpsc, oneshot},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::settings::Ending;
use crate::{
    Error, Result,
    client::{Client, PollFailure},
    handle::Shared,
    in_flight::InFlight,
    wire::records,
};

const MAX_LANES: usize = 16;
/// How many of the lanes go to discarded buckets, if there are others too.
const MAX_DISCARDING_LANES: usize = 4;
const FIRST_EMPTY_PAUSE: Duration = Duration::from_millis(1);
/// The scout polls this many times as often as a quiet lane.
const SCOUT_RATE: u32 = 4;
/// Each write to a spool in an object store is paid for, so records gather at the server this long.
const REMOTE_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A reply of this size is worth a write, and the server may well have more.
const LARGE_REPLY_BYTES: usize = 256 << 10;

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
    let scout = if ending == Ending::OnRequest { deal(kept, 1) } else { Vec::new() };
    let lanes = [
        (keeping, Duty::Keep),
        (spare, Duty::Spare),
        (discarding, Duty::Discard),
        (scout, Duty::Scout),
    ];
    let lanes =
        lanes.into_iter().flat_map(|(lanes, duty)| lanes.into_iter().map(move |it| (it, duty)));
    let lanes: Vec<_> = lanes.collect();

    let (replies, received) = mpsc::unbounded_channel();
    let started_at = Instant::now();
    let is_quiet = vec![false; lanes.len()];
    let keeping_count = lanes.iter().filter(|(_, duty)| *duty == Duty::Keep).count();
    let common = Arc::new(Common {
        shared: Arc::clone(shared),
        client,
        ending,
        done,
        replies,
        started_at,
        spare_warning: Once::new(),
        kept_buckets: RwLock::new(()),
        silence: Mutex::new(Silence { since: started_at, is_quiet }),
        drains: Mutex::new(Drains { times: vec![None; keeping_count], most_records: 0 }),
        rounds: Mutex::new(Rounds { next_at: started_at, most_records: 0 }),
        in_flight: shared.settings.max_bytes_in_flight.map(InFlight::new),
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
    /// Held from a poll until its reply is spooled: shared by the lanes, or by the scout alone.
    kept_buckets: RwLock<()>,
    silence: Mutex<Silence>,
    drains: Mutex<Drains>,
    rounds: Mutex<Rounds>,
    in_flight: Option<InFlight>,
}

/// Makes the lanes poll together, and less often.
struct Rounds {
    next_at: Instant,
    /// The server's limit is not known, so a reply as long as any before may have been cut by it.
    most_records: usize,
}

/// When each lane that keeps records last emptied its buckets.
struct Drains {
    times: Vec<Option<Instant>>,
    /// A reply with fewer records than this was not cut by the server's limit.
    most_records: usize,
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
    /// All the kept buckets, so that a lone change is found sooner for few more polls.
    Scout,
}

impl Lane {
    async fn run(mut self) -> Result<()> {
        let mut backoff = Backoff::default();
        let mut empty_pause = Duration::ZERO;
        let mut may_have_more = false;
        let common = Arc::clone(&self.common);
        loop {
            let reserved =
                OptionFuture::from(common.in_flight.as_ref().map(InFlight::reserve)).await;
            let Some(claim) = self.claim(&common).await else {
                // The other lanes judge whether the server has been away for too long.
                backoff = Backoff::default();
                drop(reserved);
                match common.done.run_until_cancelled(sleep(self.longest_pause())).await {
                    Some(()) => continue,
                    None => break,
                }
            };
            if !self.wait_for_turn(may_have_more).await {
                break;
            }
            let polled_at = Instant::now();
            let reply = match self.poll().await {
                Ok(reply) => reply,
                // A run that commits only once makes room, and it waits for the lanes.
                Err(PollFailure { error: Error::Storage { .. }, .. })
                    if self.time_left().is_zero()
                        && self.common.shared.progress.has_admitted_any() =>
                {
                    break;
                }
                Err(failure) => {
                    drop((claim, reserved));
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
            may_have_more = has_records && self.note_round(&reply);
            if has_records && !self.hand_over(reply.clone()).await {
                break;
            }
            self.note_drain(polled_at, &reply).await;
            drop((claim, reserved));
            let time_left = self.time_left();
            if time_left.is_zero() {
                break;
            }
            if has_records {
                empty_pause = Duration::ZERO;
            } else {
                let longest = self.longest_pause();
                empty_pause = empty_pause.saturating_mul(2).max(FIRST_EMPTY_PAUSE).min(longest);
                self.common.done.run_until_cancelled(sleep(empty_pause.min(time_left))).await;
            }
        }
        Ok(())
    }

    /// The right to poll this lane's buckets. The scout gets it only while all the lanes before
    /// it have found nothing, so that it never takes a backlog in one reply.
    async fn claim<'a>(&self, common: &'a Common) -> Option<Box<dyn Send + 'a>> {
        Some(match self.duty {
            Duty::Spare | Duty::Discard => Box::new(()),
            Duty::Keep => Box::new(common.kept_buckets.read().await),
            Duty::Scout => {
                let silence = common.silence.lock().unwrap_or_else(PoisonError::into_inner);
                let is_quiet = !silence.is_quiet[..self.number].contains(&false);
                Box::new(common.kept_buckets.try_write().ok().filter(|_| is_quiet)?)
            }
        })
    }

    fn longest_pause(&self) -> Duration {
        let pause = self.common.shared.settings.empty_poll_pause;
        if self.duty == Duty::Scout { FIRST_EMPTY_PAUSE.max(pause / SCOUT_RATE) } else { pause }
    }

    /// Puts off the next round of polls. Returns whether this lane should not wait for it.
    fn note_round(&self, reply: &[u8]) -> bool {
        let Common { shared, ending, rounds, .. } = &*self.common;
        let interval = match shared.has_remote_spool() {
            true => REMOTE_POLL_INTERVAL,
            false => shared.settings.poll_interval,
        };
        if *ending != Ending::OnRequest || interval.is_zero() {
            return true;
        }
        let (count, now) = (records(reply).count(), Instant::now());
        let mut rounds = rounds.lock().unwrap_or_else(PoisonError::into_inner);
        if rounds.next_at <= now {
            rounds.next_at = now + interval;
        }
        rounds.most_records = rounds.most_records.max(count);
        count == rounds.most_records || reply.len() >= LARGE_REPLY_BYTES
    }

    /// Waits for the next round and for room, and returns whether to poll again.
    async fn wait_for_turn(&self, skips_round: bool) -> bool {
        let Common { shared, done, ending, .. } = &*self.common;
        let spool_has_room = || shared.spool.as_ref().is_none_or(|spool| spool.has_room());
        if *ending == Ending::AfterOneBatch {
            // A run that commits only once comes after polling ends, so waiting could not make room.
            return !done.is_cancelled()
                && !shared.progress.has_admitted_a_batch()
                && spool_has_room();
        }
        let next_at = self.common.rounds.lock().unwrap_or_else(PoisonError::into_inner).next_at;
        if !skips_round && next_at > Instant::now() {
            done.run_until_cancelled(sleep_until(next_at)).await;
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
            shared.count_gap();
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
        self.common.in_flight.iter().for_each(|it| it.note_reply(bytes.len()));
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

    /// Tells a spool that waits for it when the server can hold no record of an earlier definition.
    async fn note_drain(&self, polled_at: Instant, reply: &[u8]) {
        let spool = self.common.shared.spool.as_ref();
        let Some(spool) = spool.filter(|it| self.duty == Duty::Keep && it.awaits_drain()) else {
            return;
        };
        let drained_at = {
            let count = records(reply).count();
            let mut drains = self.common.drains.lock().unwrap_or_else(PoisonError::into_inner);
            if count == 0 || count < drains.most_records {
                drains.times[self.number] = Some(polled_at);
            }
            drains.most_records = drains.most_records.max(count);
            drains.times.iter().copied().min().flatten()
        };
        if let Some(time) = drained_at {
            // If it fails, the next poll tries again.
            spool.note_drained(time).await.ok();
        }
    }

    fn note_silence(&self, polled_at: Instant, has_records: bool) {
        let Common { shared, done, ending, silence, .. } = &*self.common;
        let mut silence = silence.lock().unwrap_or_else(PoisonError::into_inner);
        let is_waiting_for_idle = *ending == Ending::WhenIdle;
        let long_enough =
            if is_waiting_for_idle { shared.settings.max_wait } else { Duration::ZERO };
        if has_records {
            silence.since = Instant::now();
            silence.is_quiet.fill(false);
        } else if polled_at.checked_duration_since(silence.since) >= Some(long_enough) {
            silence.is_quiet[self.number] = true;
            if is_waiting_for_idle && !silence.is_quiet.contains(&false) {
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
