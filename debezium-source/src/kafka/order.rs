//! The order in which Debezium sent its events, and which of them it has sent twice.

use change_stream::{UNAVAILABLE_VALUE, UNAVAILABLE_VALUE_BASE64};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Problem;

/// What an event says of its place among the others.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Stamp {
    /// When the connector sent it. An event that is sent again has a later time.
    sent_nanos: i64,
    /// Its place in the log of Postgres or MySQL.
    position: Option<[u64; 2]>,
    changed_millis: i64,
    /// Positions compare only within one table of one server, of which this is a hash.
    origin: u32,
    op: char,
    /// A hash of the row, if it is an insert that takes values from a row deleted just before.
    moved_row: Option<u32>,
    /// Postgres gives both halves of a change of key the same.
    lsn: Option<u64>,
    pub(super) has_key_change_header: bool,
}

#[derive(Deserialize)]
struct Event<'a> {
    op: char,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
    #[serde(default, borrow)]
    source: SourceBlock<'a>,
    ts_ms: Option<i64>,
    ts_ns: Option<i64>,
}

/// Connectors differ in the types of these.
#[derive(Default, Deserialize)]
struct SourceBlock<'a> {
    #[serde(borrow)]
    name: Option<&'a RawValue>,
    db: Option<&'a RawValue>,
    schema: Option<&'a RawValue>,
    table: Option<&'a RawValue>,
    sequence: Option<&'a RawValue>,
    lsn: Option<&'a RawValue>,
    file: Option<&'a RawValue>,
    pos: Option<&'a RawValue>,
    ts_ms: Option<i64>,
}

impl SourceBlock<'_> {
    fn position(&self) -> Option<[u64; 2]> {
        let number = |it: Option<&RawValue>| it?.get().parse().ok();
        if let Some(file) = self.file {
            let file = file.get().trim_matches('"').rsplit('.').next()?.parse().ok()?;
            // Not with `row`, which starts again for each statement of a compressed transaction.
            return Some([file, number(self.pos)?]);
        }
        // Postgres's is the last commit before the change and then the change, as JSON within a string.
        let parts = self.sequence?.get().split(['"', '\\', '[', ']', ',']);
        let mut numbers = parts.filter(|it| !it.is_empty()).map(|it| it.parse().ok());
        Some([numbers.next()??, numbers.next()??])
    }
}

impl Stamp {
    /// `None` for a tombstone, or for what is no event. `stored_millis` is Kafka's time for the record.
    pub(crate) fn of(payload: &str, stored_millis: i64) -> Option<Self> {
        let Event { op, after, source, ts_ms, ts_ns } = serde_json::from_str(payload).ok()?;
        let mut origin = crc32fast::Hasher::new();
        for name in [source.name, source.db, source.schema, source.table].into_iter().flatten() {
            origin.update(name.get().as_bytes());
        }
        let is_moved = |row: &&str| {
            op == 'c'
                && [UNAVAILABLE_VALUE, UNAVAILABLE_VALUE_BASE64].iter().any(|it| row.contains(it))
        };
        Some(Self {
            sent_nanos: ts_ns.unwrap_or(ts_ms.unwrap_or(stored_millis).saturating_mul(1_000_000)),
            position: source.position(),
            changed_millis: source.ts_ms.unwrap_or_default(),
            origin: origin.finalize(),
            op,
            moved_row: after
                .map(RawValue::get)
                .filter(is_moved)
                .map(|it| crc32fast::hash(it.as_bytes())),
            lsn: source.lsn.and_then(|it| it.get().parse().ok()),
            has_key_change_header: false,
        })
    }

    pub(super) fn is_delete(&self) -> bool {
        self.op == 'd'
    }

    pub(super) fn sent_nanos(&self) -> i64 {
        self.sent_nanos
    }

    pub(super) fn is_truncate(&self) -> bool {
        self.op == 't'
    }

    fn is_half(&self) -> bool {
        self.has_key_change_header && self.lsn.is_some()
    }

    pub(super) fn starts_key_change(&self) -> bool {
        self.is_half() && self.is_delete()
    }

    pub(super) fn ends_key_change(&self) -> bool {
        self.is_half() && self.op == 'c'
    }

    pub(super) fn is_other_half_of(&self, half: &Self) -> bool {
        matches!((self.op, half.op), ('c', 'd') | ('d', 'c')) && self.lsn == half.lsn
    }

    /// Whether it is known to be earlier in the database's log.
    pub(super) fn precedes(&self, other: &Self) -> bool {
        self.origin == other.origin
            && self.position.zip(other.position).is_some_and(|(own, other)| own < other)
    }

    /// Whether it is from before `newest` in the database's log, and was yet sent after it. A server
    /// that took over has other positions, but its changes are later.
    fn is_sent_again(&self, newest: &Self) -> bool {
        let Some((own, other)) = self.position.zip(newest.position) else { return false };
        let is_same_event = self.is_truncate()
            || self.starts_key_change()
            || self.ends_key_change() && newest.op == 'c'
            || self.moved_row.is_some() && self.moved_row == newest.moved_row;
        (own < other || own == other && is_same_event)
            && self.op != 'r'
            && self.origin == newest.origin
            && self.sent_nanos > newest.sent_nanos
            && self.changed_millis <= newest.changed_millis
    }
}

/// Of two records in different partitions, the one with the lower rank was sent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(i64, Option<[u64; 2]>, bool);

impl Rank {
    /// A tombstone follows its delete at once. If compaction has removed that, it has only Kafka's time.
    pub(super) fn of(stamp: Option<&Stamp>, follows_delete: bool, stored_millis: i64) -> Self {
        match stamp {
            Some(it) => Self(it.sent_nanos, it.position, !it.is_delete()),
            None if follows_delete => Self(i64::MIN, None, false),
            None => Self(stored_millis.saturating_mul(1_000_000), None, false),
        }
    }
}

/// What the partitions of a topic have brought so far.
#[derive(Debug)]
pub(super) struct History {
    partitions: Vec<Past>,
    last_truncate: Option<Stamp>,
}

#[derive(Debug, Clone, Default)]
struct Past {
    /// The last event that was applied, with the latest time of a change so far.
    newest: Option<Stamp>,
    /// Whether that is a truncate from another partition.
    is_foreign: bool,
    /// The last event that was applied or skipped.
    last: Option<Stamp>,
    skips_tombstone: bool,
    /// The offset at which a resend began that has not yet come up to `newest`.
    resend_start: Option<i64>,
}

impl History {
    pub(super) fn new(partition_count: usize, last_truncate: Option<Stamp>) -> Self {
        let past = Past { newest: last_truncate.clone(), is_foreign: true, ..Past::default() };
        Self { partitions: vec![past; partition_count], last_truncate }
    }

    /// Whether the last truncate has undone this committed event.
    pub(super) fn is_undone(&self, event: &Stamp) -> bool {
        self.last_truncate.as_ref().is_some_and(|it| event.sent_nanos < it.sent_nanos)
    }

    /// Whether the delete that goes with this insert has just been applied or skipped.
    pub(super) fn has_delete_of(&self, insert: &Stamp) -> bool {
        self.partitions.iter().flat_map(|it| &it.last).any(|it| it.is_other_half_of(insert))
    }

    /// Whether the table has the event already, or a truncate that has undone it. A tombstone goes with
    /// the delete before it, and is skipped if that starts a change of key.
    pub(super) fn is_outdated(
        &self,
        partition: usize,
        event: Option<&Stamp>,
        is_tombstone: bool,
    ) -> bool {
        let Past { newest, is_foreign, skips_tombstone, .. } = &self.partitions[partition];
        match event.zip(newest.as_ref()) {
            // A truncate has no key, so it may have been lost in another partition.
            Some((event, _)) if event.is_truncate() => {
                self.last_truncate.as_ref().is_some_and(|it| event.is_sent_again(it))
            }
            Some((event, newest)) => {
                let is_earlier =
                    event.sent_nanos < newest.sent_nanos && event.position <= newest.position;
                event.is_sent_again(newest) || *is_foreign && is_earlier
            }
            None => is_tombstone && *skips_tombstone,
        }
    }

    /// Refuses a truncate that would take later rows with it.
    pub(super) fn check(&self, partition: usize, event: Option<&Stamp>) -> Result<(), Problem> {
        let Some(truncate) = event.filter(|it| it.is_truncate()) else { return Ok(()) };
        let is_ahead = |past: &Past| {
            let is_later = |it: &Stamp| it.sent_nanos > truncate.sent_nanos;
            past.last.as_ref().is_some_and(|it| is_later(it) && !it.precedes(truncate))
        };
        match self
            .partitions
            .iter()
            .enumerate()
            .find(|(other, past)| *other != partition && is_ahead(past))
        {
            None => Ok(()),
            Some((other, _)) => Err(format!(
                "this truncate reached Kafka after later changes in partition {other}, which the table \
                 has; delete the table's folder, so that the topic is read again in order"
            )),
        }
    }

    /// The table's offset stays here during a resend, so that a restart recalls the newest event.
    pub(super) fn resend_start(&self, partition: usize) -> Option<i64> {
        self.partitions[partition].resend_start
    }

    pub(super) fn note(
        &mut self,
        partition: usize,
        offset: i64,
        event: Option<Stamp>,
        is_skipped: bool,
    ) {
        let past = &mut self.partitions[partition];
        past.skips_tombstone = is_skipped || event.as_ref().is_some_and(Stamp::starts_key_change);
        past.resend_start.take_if(|_| !is_skipped);
        let Some(mut event) = event.filter(|it| it.op != 'r') else { return };
        // Of two halves with one position, the delete is behind the insert.
        let is_behind = is_skipped
            && !past.is_foreign
            && past.newest.as_ref().is_some_and(|it| event.precedes(it) || event.op != it.op);
        past.resend_start = is_behind.then(|| past.resend_start.unwrap_or(offset));
        past.last = Some(event.clone());
        if is_skipped {
            return;
        }
        if event.is_truncate() {
            self.last_truncate = Some(event.clone());
            for past in &mut self.partitions {
                (past.newest, past.is_foreign, past.resend_start) =
                    (Some(event.clone()), true, None);
            }
        }
        let past = &mut self.partitions[partition];
        if let Some(earlier) = past.newest.as_ref().filter(|it| it.position <= event.position) {
            event.changed_millis = event.changed_millis.max(earlier.changed_millis);
            if event.op == 'd' && event.position == earlier.position {
                event.moved_row = earlier.moved_row;
            }
        }
        (past.newest, past.is_foreign) = (Some(event), false);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Which are applied, of events given as partition, op, position, time of the change and time sent.
    fn applied(events: &[(usize, char, u64, i64, i64)]) -> Result<Vec<usize>, Problem> {
        let (mut history, mut numbers) = (History::new(2, None), Vec::new());
        for (number, &(partition, op, position, changed, sent)) in events.iter().enumerate() {
            let source = json!({"sequence": format!(r#"["1","{position}"]"#), "ts_ms": changed});
            let event =
                json!({"op": op, "after": [UNAVAILABLE_VALUE], "source": source, "ts_ms": sent});
            let stamp = Stamp::of(&event.to_string(), 0).filter(|_| op != '-');
            let is_skipped = history.is_outdated(partition, stamp.as_ref(), op == '-');
            if !is_skipped {
                history.check(partition, stamp.as_ref())?;
                numbers.push(number);
            }
            history.note(partition, 0, stamp, is_skipped);
        }
        Ok(numbers)
    }

    #[test]
    fn only_what_is_surely_sent_again_is_skipped() {
        let first = [(0, 'd', 5, 1, 1), (0, '-', 0, 0, 0), (0, 'u', 6, 2, 2)];
        let then = |more: &[_]| applied(&[&first, more].concat()).unwrap()[3..].to_vec();
        assert_eq!(then(&[(0, 'd', 5, 1, 3), (0, '-', 0, 0, 0), (0, 'u', 7, 2, 4)]), [5]);
        assert_eq!(then(&[(0, 'u', 1, 3, 3), (0, 'u', 2, 3, 4)]), [3, 4], "another server");
        assert_eq!(then(&[(0, 'u', 4, 1, 0)]), [3], "partitions that were joined");
        assert_eq!(then(&[(1, 'u', 4, 1, 3)]), [3], "lost when it was first sent");
        assert_eq!(then(&[(0, 'r', 1, 1, 3)]), [3], "a snapshot");
        let moves = [(0, 'd', 7, 2, 3), (0, 'c', 7, 2, 4), (0, 'd', 7, 2, 5), (0, 'c', 7, 2, 6)];
        assert_eq!(then(&moves), [3, 4, 5]);
    }

    #[test]
    fn the_statements_of_a_compressed_transaction_are_all_new() {
        let stamp = |row: u8, sent: u8| {
            let event = json!({"op": "u", "source": {"file": "log.1", "pos": 4, "row": row}, "ts_ms": sent});
            Stamp::of(&event.to_string(), 0).unwrap()
        };
        assert!(!stamp(0, 2).is_sent_again(&stamp(2, 1)));
    }

    #[test]
    fn a_truncate_holds_for_all_partitions() {
        assert_eq!(
            applied(&[(0, 't', 5, 1, 2), (1, 'c', 4, 1, 1), (1, 'c', 6, 1, 3)]),
            Ok(vec![0, 2])
        );
        let is_known = [(0, 't', 5, 1, 1), (0, 'c', 6, 1, 2), (1, 't', 5, 1, 3), (0, 'c', 7, 1, 4)];
        assert_eq!(applied(&is_known), Ok(vec![0, 1, 3]));
        assert_eq!(
            applied(&[(0, 't', 5, 1, 2), (1, 'c', 6, 1, 1)]),
            Ok(vec![0, 1]),
            "a clock went back"
        );
        let sent_again =
            [(1, 'u', 6, 1, 1), (1, 'u', 7, 1, 2), (0, 't', 5, 1, 3), (1, 'u', 6, 1, 4)];
        assert_eq!(applied(&sent_again), Ok(vec![0, 1, 2, 3]));
        assert!(
            applied(&[(1, 'c', 6, 1, 2), (0, 't', 5, 1, 1)]).unwrap_err().contains("partition 1")
        );
    }
}
