//! Reads all partitions of a topic as one sequence, in the order in which Debezium sent the records.

use std::ffi::CStr;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use change_stream::{CancellationToken, DeadLetter, Error, ErrorKind, Result};
use rdkafka::bindings as native;
use rdkafka::consumer::Consumer;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};
use tokio::sync::Notify;

use super::cluster::{Client, Cluster, Complaints, REPLY_TIME, complaint_of, failure, list_of};
use super::order::{Rank, Stamp};
use super::registry::{Unpacked, Unpacker};
use crate::batcher::Place;
use crate::decoder::Refusal;
use crate::event::{Part, Record};

/// Enough memory to read a few records.
pub(super) const PROBE_BYTES: usize = 1 << 20;
const POLL_TIME: Duration = Duration::from_millis(100);
const LONGEST_STALL: Duration = Duration::from_secs(30);
/// Debezium puts them on the two halves of a change of key.
const OTHER_KEY_HEADERS: [&CStr; 2] = [c"__debezium.newkey", c"__debezium.oldkey"];

/// A record that was fetched.
pub(super) struct Fetched {
    pub(super) partition: usize,
    pub(super) offset: i64,
    pub(super) place: Place,
    pub(super) stamp: Option<Stamp>,
    rank: Rank,
    stored_millis: i64,
    /// Whether the table has it, so that it is read only to learn what came last.
    pub(super) is_committed: bool,
    key: Option<Result<Unpacked, Refusal>>,
    value: Option<Result<Unpacked, Refusal>>,
    bytes: [Option<Vec<u8>>; 2],
}

impl Fetched {
    pub(super) fn record(&self) -> Result<Record<'_>, Refusal> {
        fn part(it: &Option<Result<Unpacked, Refusal>>) -> Result<Option<Part<'_>>, Refusal> {
            it.as_ref()
                .map(|it| it.as_ref().map(Unpacked::part).map_err(Refusal::clone))
                .transpose()
        }
        let value = part(&self.value)?.unwrap_or(Part::NULL);
        Ok(Record { key: part(&self.key)?, value })
    }

    pub(super) fn is_tombstone(&self) -> bool {
        self.record().is_ok_and(|it| it.value.payload == Part::NULL.payload)
    }

    pub(super) fn add_parts(&self, letter: DeadLetter) -> DeadLetter {
        letter.with_part("key", self.bytes[0].clone()).with_part("value", self.bytes[1].clone())
    }
}

pub(super) struct Partition {
    queue: PartitionQueue<Complaints>,
    label: Arc<str>,
    /// Every record before this has been taken.
    pub(super) next: i64,
    /// The records before this were in the table at the start.
    pub(super) committed: i64,
    head: Option<Fetched>,
    /// The round must take the records before `goal`, and may take those before `horizon`.
    goal: i64,
    horizon: i64,
    is_at_end: bool,
    last_delete: Option<i64>,
}

pub(super) struct Partitions {
    pub(super) all: Vec<Partition>,
    /// Woken when a record arrives.
    pub(super) news: Arc<Notify>,
    client: Arc<Client>,
    topic: String,
    unpackers: [Unpacker; 2],
    /// When the round began, and Kafka's latest time for a record that was taken.
    round_millis: i64,
    taken_millis: i64,
}

impl Partitions {
    /// Reads each from its offset in `starts`.
    pub(super) fn open(
        cluster: &Cluster,
        topic: &str,
        starts: &[i64],
        memory_bytes: usize,
    ) -> Result<Self> {
        let client = Arc::new(cluster.new_client(memory_bytes / starts.len().max(1))?);
        let (news, mut all) = (Arc::new(Notify::new()), Vec::new());
        for (number, &next) in (0..).zip(starts) {
            let queue = client.split_partition_queue(topic, number);
            let mut queue =
                queue.ok_or(Error::new(ErrorKind::Internal, "a partition has no queue"))?;
            let news = news.clone();
            queue.set_nonempty_callback(move || news.notify_one());
            let label = format!("topic `{topic}` partition {number} offset").into();
            all.push(Partition {
                queue,
                label,
                next,
                committed: next,
                head: None,
                goal: next,
                horizon: next,
                is_at_end: false,
                last_delete: None,
            });
        }
        let starts = list_of(topic, starts.iter().map(|it| Offset::Offset(*it)).collect())?;
        client.assign(&starts).map_err(|it| failure(&it))?;
        let unpackers = [(); 2].map(|()| Unpacker::new(cluster.registry.clone()));
        Ok(Self {
            all,
            news,
            client,
            topic: topic.to_owned(),
            unpackers,
            round_millis: 0,
            taken_millis: 0,
        })
    }

    pub(super) fn start_round(&mut self, goals: &[i64], horizons: &[i64]) {
        // Outages show in the questions that start a round.
        complaint_of(&self.client);
        self.round_millis = chrono::Utc::now().timestamp_millis();
        for ((partition, goal), horizon) in self.all.iter_mut().zip(goals).zip(horizons) {
            (partition.goal, partition.horizon) = (*goal, *horizon.max(goal));
        }
    }

    /// Waits until each partition has shown its next record, or that it has none before its horizon.
    pub(super) fn fetch_heads(&mut self, stop: &CancellationToken) -> Result<()> {
        (0..self.all.len()).try_for_each(|number| self.fetch_head(number, stop))
    }

    /// The next record of a partition. It stays the next until it is [taken](Self::take).
    pub(super) fn head(&self, number: usize) -> Option<&Fetched> {
        let partition = &self.all[number];
        partition.head.as_ref().filter(|it| it.offset < partition.horizon)
    }

    /// Of the heads that `may_pass`, the one that was sent first.
    pub(super) fn first(&self, may_pass: impl Fn(&Fetched) -> bool) -> Option<&Fetched> {
        let heads = (0..self.all.len()).filter_map(|number| self.head(number));
        heads.filter(|it| may_pass(it)).min_by_key(|it| (!it.is_committed, it.rank))
    }

    pub(super) fn all_have_heads(&self) -> bool {
        (0..self.all.len()).all(|number| self.head(number).is_some())
    }

    pub(super) fn is_round_done(&self) -> bool {
        self.all.iter().all(|it| it.next >= it.goal)
    }

    /// The time from `record`, or the newest one taken since, to the start of the round.
    pub(super) fn silence_after(&self, record: &Fetched) -> Duration {
        let last_millis = record.stored_millis.max(self.taken_millis);
        Duration::from_millis(self.round_millis.abs_diff(last_millis))
    }

    pub(super) fn take(&mut self, number: usize) -> Option<Fetched> {
        let head = self.all[number].head.take()?;
        self.all[number].next = head.offset + 1;
        self.taken_millis = self.taken_millis.max(head.stored_millis);
        Some(head)
    }

    /// Whether a record is waiting for a later round.
    pub(super) fn has_more(&self) -> bool {
        self.all.iter().any(|it| it.head.is_some())
    }

    fn fetch_head(&mut self, number: usize, stop: &CancellationToken) -> Result<()> {
        let (partition, mut waiting_since, mut has_asked) = (&mut self.all[number], None, false);
        while partition.head.is_none() && !stop.is_cancelled() {
            let is_in_view = partition.next >= partition.horizon;
            match partition.queue.poll(if is_in_view { Duration::ZERO } else { POLL_TIME }) {
                Some(Ok(message)) => {
                    let head = unpack(&message, partition, &mut self.unpackers)?;
                    partition.last_delete =
                        head.stamp.as_ref().filter(|it| it.is_delete()).map(|_| head.offset);
                    (partition.next, partition.head, partition.is_at_end) =
                        (head.offset, Some(head), false);
                }
                Some(Err(KafkaError::PartitionEOF(_))) if has_asked => {
                    partition.next = partition.horizon
                }
                Some(Err(KafkaError::PartitionEOF(_))) => partition.is_at_end = true,
                Some(Err(error)) => {
                    return Err(failure(&error)
                        .context(Place(partition.label.clone(), partition.next.cast_unsigned())));
                }
                None if is_in_view => break,
                // What is missing may be only the marker of a transaction. A fetch from now on tells.
                None if partition.is_at_end && !has_asked => {
                    let next = Offset::Offset(partition.next);
                    self.client
                        .seek(&self.topic, number as i32, next, REPLY_TIME)
                        .map_err(|it| failure(&it))?;
                    has_asked = true;
                }
                None if waiting_since.get_or_insert_with(Instant::now).elapsed()
                    > LONGEST_STALL =>
                {
                    let silence = format!("partition {number} of `{}` sends nothing", self.topic);
                    return Err(complaint_of(&self.client)
                        .unwrap_or(Error::new(ErrorKind::Unavailable, silence)));
                }
                None => {}
            }
        }
        Ok(())
    }
}

fn unpack(
    message: &BorrowedMessage,
    partition: &Partition,
    [keys, values]: &mut [Unpacker; 2],
) -> Result<Fetched> {
    let value = message.payload().map(|it| values.unpack(it)).transpose()?;
    let payload = value.as_ref().and_then(|it| Some(it.as_ref().ok()?.part().payload));
    let stored_millis = message.timestamp().to_millis().unwrap_or_default();
    let mut stamp = payload.and_then(|it| Stamp::of(it, stored_millis));
    if let Some(stamp) = &mut stamp {
        stamp.has_key_change_header = OTHER_KEY_HEADERS.iter().any(|it| has_header(message, it));
    }
    Ok(Fetched {
        partition: message.partition().unsigned_abs() as usize,
        offset: message.offset(),
        place: Place(partition.label.clone(), message.offset().cast_unsigned()),
        is_committed: message.offset() < partition.committed,
        rank: Rank::of(
            stamp.as_ref(),
            partition.last_delete == Some(message.offset() - 1),
            stored_millis,
        ),
        stamp,
        stored_millis,
        key: message.key().map(|it| keys.unpack(it)).transpose()?,
        value,
        bytes: [message.key(), message.payload()].map(|it| it.map(<[u8]>::to_vec)),
    })
}

#[expect(unsafe_code, reason = "rdkafka panics at a header whose name is not UTF-8")]
fn has_header(message: &BorrowedMessage, name: &CStr) -> bool {
    let (mut headers, found) =
        (null_mut(), native::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR);
    // SAFETY: the headers belong to `message`, and are read only if it has any.
    unsafe {
        native::rd_kafka_message_headers(message.ptr(), &mut headers) == found
            && native::rd_kafka_header_get_last(headers, name.as_ptr(), &mut null(), &mut 0)
                == found
    }
}
