//! How far records have come: admitted to the stream, yielded, released.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use tokio::sync::Notify;

use crate::{Error, Result, settings::Settings, wire::Frame};

/// Bounds the memory of a stream whose offsets are never released.
const MAX_ARRIVALS: usize = 4096;

#[derive(Debug)]
pub(crate) struct Progress {
    batch: Amount,
    max_pending: Amount,
    state: Mutex<State>,
    /// Signalled when there may be room for more records.
    room: Notify,
}

#[derive(Clone, Copy, Debug, Default)]
struct Amount {
    records: u64,
    bytes: u64,
}

impl Amount {
    fn reaches(self, limit: Self) -> bool {
        self.records >= limit.records || self.bytes >= limit.bytes
    }
}

#[derive(Debug, Default)]
struct State {
    admitted_offset: u64,
    yielded_offset: u64,
    admitted: Amount,
    /// The last offset and the size of each frame that is not wholly yielded.
    pending: VecDeque<(u64, u64)>,
    pending_bytes: u64,
    /// The last offset and the arrival of each run of records that is not wholly released.
    arrivals: VecDeque<(u64, SystemTime)>,
}

impl Progress {
    pub(crate) fn new(settings: &Settings) -> Self {
        let (records, bytes) = (settings.max_batch_rows() as u64, settings.max_batch_bytes as u64);
        let count = settings.max_pending_batches as u64;
        Self {
            batch: Amount { records, bytes },
            max_pending: Amount {
                records: records.saturating_mul(count),
                bytes: bytes.saturating_mul(count),
            },
            state: Mutex::default(),
            room: Notify::new(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn start_after(&self, offset: u64) {
        let mut state = self.state();
        state.admitted_offset = offset;
        state.yielded_offset = offset;
    }

    /// Notes that a frame is on its way to the decoder.
    pub(crate) fn admit(&self, frame: &Frame) {
        let (last_offset, bytes) = (frame.last_offset(), frame.payload.len() as u64);
        let mut state = self.state();
        state.admitted.records += last_offset - state.admitted_offset;
        state.admitted.bytes += bytes;
        state.admitted_offset = last_offset;
        state.pending.push_back((last_offset, bytes));
        state.pending_bytes += bytes;
        if state.arrivals.len() == MAX_ARRIVALS {
            // Joining neighbours can overstate an age, and never understates one.
            let pairs = state.arrivals.make_contiguous().chunks_exact(2);
            state.arrivals = pairs.map(|pair| (pair[1].0, pair[0].1)).collect();
        }
        state.arrivals.push_back((last_offset, frame.arrived_at));
    }

    pub(crate) fn has_admitted_a_batch(&self) -> bool {
        self.state().admitted.reaches(self.batch)
    }

    pub(crate) fn has_admitted_any(&self) -> bool {
        self.state().admitted.records > 0
    }

    pub(crate) fn yielded(&self, offset: u64) {
        let mut state = self.state();
        state.yielded_offset = offset;
        while let Some((_, bytes)) = state.pending.pop_front_if(|(last, _)| *last <= offset) {
            state.pending_bytes -= bytes;
        }
        drop(state);
        self.wake();
    }

    pub(crate) fn release(&self, offset: u64) -> Result<()> {
        let mut state = self.state();
        if offset > state.yielded_offset {
            let reason = format!(
                "{offset} cannot be released, as the stream has only reached {}",
                state.yielded_offset
            );
            return Err(Error::invalid("offset", reason));
        }
        while state.arrivals.pop_front_if(|(last, _)| *last <= offset).is_some() {}
        Ok(())
    }

    pub(crate) fn oldest_unreleased_age(&self) -> Option<Duration> {
        self.state().arrivals.front().map(|(_, arrival)| arrival.elapsed().unwrap_or_default())
    }

    /// Waits until the consumer has caught up enough, and `has_other_room` holds as well.
    pub(crate) async fn room(&self, has_other_room: impl Fn() -> bool) {
        loop {
            let woken = self.room.notified();
            if !self.pending().reaches(self.max_pending) && has_other_room() {
                return;
            }
            woken.await;
        }
    }

    /// Makes those who wait for [`room`](Self::room) look again.
    pub(crate) fn wake(&self) {
        self.room.notify_waiters();
    }

    fn pending(&self) -> Amount {
        let state = self.state();
        Amount { records: state.admitted_offset - state.yielded_offset, bytes: state.pending_bytes }
    }
}
