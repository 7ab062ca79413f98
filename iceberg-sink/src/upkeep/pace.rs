//! How often a table can bear a commit.
//!
//! However few its changes, a commit writes the whole metadata again, and each deletion vector that it
//! touches. So each commit is charged a time, and the next one waits until the charges are paid.

use std::time::Duration;

/// Metadata grows with the snapshots that are kept, so this slows commits until their number levels off.
const METADATA_BYTES_PER_SECOND: u64 = 1 << 20;
const OVERHEAD_BYTES_PER_SECOND: u64 = 128 << 10;
/// The manifests, the small file and the requests of any commit count as this much.
const LEAST_OVERHEAD_BYTES: u64 = 64 << 10;
/// Overhead alone never holds a change back for longer.
const USUAL_PAUSE_MILLIS: u64 = 1700;
const LONGEST_PAUSE_MILLIS: u64 = 300_000;
/// A quiet table saves up for this long, so that a few commits in a row need not wait.
const SAVINGS_MILLIS: i64 = 32_000;

#[derive(Debug, Default)]
pub(crate) struct Pacer {
    paid_at: i64,
}

impl Pacer {
    pub(crate) fn charge(&mut self, metadata_bytes: usize, delete_bytes: u64, now_millis: i64) {
        let for_metadata =
            (metadata_bytes as u64 * 1000 / METADATA_BYTES_PER_SECOND).min(LONGEST_PAUSE_MILLIS);
        let for_overhead = (LEAST_OVERHEAD_BYTES + delete_bytes) * 1000 / OVERHEAD_BYTES_PER_SECOND;
        let (price, longest) = (
            for_metadata.max(for_overhead).cast_signed(),
            for_metadata.max(USUAL_PAUSE_MILLIS).cast_signed(),
        );
        self.paid_at =
            (self.paid_at.max(now_millis - SAVINGS_MILLIS) + price).min(now_millis + longest);
    }

    pub(crate) fn pause(&self, now_millis: i64) -> Duration {
        Duration::from_millis(
            u64::try_from(self.paid_at - now_millis).unwrap_or(0).min(LONGEST_PAUSE_MILLIS),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_change_does_not_wait_and_large_metadata_slows_a_stream() {
        let (mut pacer, mut now) = (Pacer::default(), 1_000_000);
        let mut commit = |metadata_bytes| {
            pacer.charge(metadata_bytes, 1 << 20, now);
            let pause = pacer.pause(now);
            now += pause.as_millis() as i64;
            pause
        };
        assert_eq!(commit(10_000), Duration::ZERO);
        assert_eq!((0..10).map(|_| commit(10_000)).last(), Some(Duration::from_millis(1700)));
        assert_eq!(commit(20 << 20), Duration::from_secs(20));
    }
}
