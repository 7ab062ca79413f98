//! Keeps the two halves of a change of key together.
//!
//! The insert takes unchanged large values from the row that the delete removes. A slow broker or a
//! crash of Debezium can hold back either half. Then only what is earlier in Postgres's log may pass.

use std::time::Duration;

use super::order::{History, Stamp};
use super::partitions::{Fetched, Partitions};

/// A half may never come, as when a transform drops it. Kafka Connect is usually back within this time.
const PATIENCE: Duration = Duration::from_secs(3600);
const WARNING_TIME: Duration = Duration::from_secs(30);

/// What the reader does next.
#[derive(Debug, Clone, Copy)]
pub(super) enum Step {
    /// Goes on with the next record of this partition.
    Take(usize),
    /// Applies the last delete that waits, and then its insert, which is next in this partition.
    Join(usize),
    /// Applies the last delete that waits, without its insert.
    Release,
    EndRound,
}

#[derive(Default)]
pub(super) struct KeyChanges {
    /// Deletes that wait for their inserts. Each is earlier in the log than the one before it.
    pub(super) deletes: Vec<Fetched>,
    has_warned: bool,
}

impl KeyChanges {
    pub(super) fn next_step(&mut self, partitions: &Partitions, history: &History) -> Step {
        let delete = self.deletes.last();
        if delete.is_none() && partitions.is_round_done() {
            return Step::EndRound;
        }
        let is_new = |it: &Fetched| {
            !it.is_committed
                && !history.is_outdated(it.partition, it.stamp.as_ref(), it.is_tombstone())
        };
        let (mut half, mut lone_insert) = (delete, None);
        let cannot_wait = loop {
            let may_pass = |it: &Fetched| {
                it.stamp.as_ref().zip(half.and_then(|it| it.stamp.as_ref())).is_none_or(
                    |(own, half)| own.precedes(half) || own.is_other_half_of(half) || !is_new(it),
                )
            };
            let Some(head) = partitions.first(may_pass) else { break partitions.all_have_heads() };
            let (number, stamp) = (head.partition, head.stamp.as_ref());
            let waiting = delete.and_then(|it| it.stamp.as_ref());
            if stamp.zip(waiting).is_some_and(|(own, delete)| own.is_other_half_of(delete)) {
                return Step::Join(number);
            } else if self.waiting_offset(number).is_some() && is_new(head) {
                // The partition's offset could not pass the delete, so a restart would apply this twice.
                return Step::Release;
            } else if half.is_some() && stamp.is_some_and(Stamp::is_truncate) && is_new(head) {
                // It must not overtake what the other partitions have.
                break true;
            } else if stamp.is_some_and(|it| it.ends_key_change() && !history.has_delete_of(it))
                && is_new(head)
            {
                (half, lone_insert) = (Some(head), Some(number));
            } else {
                self.has_warned &= half.is_some();
                return Step::Take(number);
            }
        };
        let Some(half) = half else { return Step::EndRound };
        let silence = partitions.silence_after(half);
        let holds_up_others = partitions.first(|_| true).is_some();
        if cannot_wait || holds_up_others && silence > PATIENCE {
            return lone_insert.map_or(Step::Release, Step::Take);
        }
        if silence > WARNING_TIME && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "{} is half of a change of key; later changes wait up to an hour for the other half, \
                 so check that Debezium is running and skips no operations",
                half.place
            );
        }
        Step::EndRound
    }

    /// The offset of the delete that waits in `partition`, which a restart must read again.
    pub(super) fn waiting_offset(&self, partition: usize) -> Option<i64> {
        self.deletes.iter().find(|it| it.partition == partition).map(|it| it.offset)
    }
}
