//! Bounds the memory of the replies in flight. A poll cannot ask for less, so fewer are sent at once.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Semaphore, SemaphorePermit};

/// The limit is dealt out in this many shares.
const SHARES: u32 = 64;
/// With each reply, this part of an earlier and larger one is forgotten.
const FADING: usize = 32;

#[derive(Debug)]
pub(crate) struct InFlight {
    share_bytes: usize,
    shares: Semaphore,
    /// The largest of the recent replies, or zero before the first.
    expected_bytes: AtomicUsize,
}

impl InFlight {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            share_bytes: (limit / SHARES as usize).max(1),
            shares: Semaphore::new(SHARES as usize),
            expected_bytes: AtomicUsize::new(0),
        }
    }

    /// Waits until one more reply fits. One of unknown size, or larger than the limit, goes alone.
    pub(crate) async fn reserve(&self) -> Option<SemaphorePermit<'_>> {
        let shares = match self.expected_bytes.load(Ordering::Relaxed) {
            0 => SHARES,
            bytes => bytes.div_ceil(self.share_bytes).min(SHARES as usize) as u32,
        };
        self.shares.acquire_many(shares).await.ok()
    }

    pub(crate) fn note_reply(&self, bytes: usize) {
        let fade = |expected: usize| bytes.max(expected - expected / FADING);
        self.expected_bytes.update(Ordering::Relaxed, Ordering::Relaxed, fade);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::InFlight;

    fn polls_at_once(in_flight: &InFlight) -> usize {
        std::iter::from_fn(|| in_flight.reserve().now_or_never()).collect::<Vec<_>>().len()
    }

    #[test]
    fn the_polls_at_once_follow_the_size_of_recent_replies() {
        let in_flight = InFlight::new(8 << 20);
        assert_eq!(polls_at_once(&in_flight), 1);
        in_flight.note_reply(2 << 20);
        assert_eq!(polls_at_once(&in_flight), 4);
        in_flight.note_reply(25 << 20);
        in_flight.note_reply(1000);
        assert_eq!(polls_at_once(&in_flight), 1);
        (0..200).for_each(|_| in_flight.note_reply(1000));
        assert_eq!(polls_at_once(&in_flight), 64);
    }
}
