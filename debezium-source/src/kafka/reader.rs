//! Reads one table's events from its topic, in rounds that each end at offsets known beforehand.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use change_stream::{Batch, CancellationToken, Error, ErrorKind, Offsets, Result};
use futures::FutureExt;
use futures::future::BoxFuture;
use metrics::gauge;
use rdkafka::Offset;

use super::cluster::Cluster;
use super::identity::Identity;
use super::key_changes::{KeyChanges, Step};
use super::order::{History, Stamp};
use super::partitions::{Fetched, PROBE_BYTES, Partitions};
use crate::batcher::Batcher;
use crate::decoder::Refusal;
use crate::source::{Medium, Reader};
use crate::topics::Topic;

/// For one table, and for all together.
const READ_AHEAD_BYTES: usize = 16 << 20;
const TOTAL_READ_AHEAD_BYTES: usize = 64 << 20;
/// So many committed records of each partition are read again, to learn which events the table has.
const RECALLED_RECORDS: i64 = 8;
/// How much later than the next an event may reach its partition, and still be applied before it.
const SETTLING_TIME: Duration = Duration::from_millis(500);
/// How often an idle topic is checked for new partitions, and for whether the brokers still answer.
const IDLE_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub(super) struct Brokers {
    pub(super) cluster: Arc<Cluster>,
    /// Whether the source ends after it has checked the table's offsets.
    pub(super) only_checks: bool,
}

struct TopicReader {
    brokers: Brokers,
    topic: String,
    identity: Identity,
    batcher: Batcher,
    partitions: Partitions,
    history: History,
    /// The offsets that the table has, with those of the batches so far.
    offsets: Offsets,
    /// The end of each partition at the last look.
    ends: Vec<i64>,
    key_changes: KeyChanges,
}

fn stream_id(topic: &str, identity: &Identity, partition: usize) -> String {
    format!("kafka/{topic}/{}/{partition}", identity.id)
}

/// Its offset is that of the partition's last truncate.
fn truncate_stream_id(topic: &str, identity: &Identity, partition: usize) -> String {
    format!("kafka-truncate/{topic}/{}/{partition}", identity.id)
}

impl Medium for Brokers {
    fn open(&self, topic: &Topic, offsets: Offsets, batcher: Batcher) -> Result<Box<dyn Reader>> {
        let (cluster, topic) = (&self.cluster, topic.name.clone());
        let identity = cluster.identity(&topic)?;
        let firsts = cluster.offsets(&topic, identity.partition_count, Offset::Beginning)?;
        let ends = cluster.offsets(&topic, identity.partition_count, Offset::End)?;
        let committed = self.resume(&topic, &identity, &offsets, &firsts, &ends)?;
        let starts = Vec::from_iter(
            committed.iter().zip(&firsts).map(|(it, first)| (it - RECALLED_RECORDS).max(*first)),
        );
        let share = (TOTAL_READ_AHEAD_BYTES / cluster.table_count.load(Relaxed).max(1))
            .min(READ_AHEAD_BYTES);
        let memory_bytes = batcher.run.buffer_bytes.map_or(share, |it| (it / 4).min(share));
        let mut partitions = Partitions::open(cluster, &topic, &starts, memory_bytes)?;
        partitions.all.iter_mut().zip(committed).for_each(|(it, offset)| it.committed = offset);
        let truncates = Vec::from_iter((0..ends.len()).map(|number| {
            let offset = offsets.get(&truncate_stream_id(&topic, &identity, number));
            offset.map(u64::cast_signed).filter(|it| *it >= firsts[number]).unwrap_or(ends[number])
        }));
        let last_truncate = self.last_truncate(&topic, &truncates, &ends, &batcher.run.stop)?;
        let (brokers, history) = (self.clone(), History::new(ends.len(), last_truncate));
        Ok(Box::new(TopicReader {
            brokers,
            topic,
            identity,
            batcher,
            partitions,
            history,
            offsets,
            ends,
            key_changes: KeyChanges::default(),
        }))
    }
}

impl Brokers {
    /// Reads the truncates at `offsets` again. The last decides about the events that follow it.
    fn last_truncate(
        &self,
        topic: &str,
        offsets: &[i64],
        ends: &[i64],
        stop: &CancellationToken,
    ) -> Result<Option<Stamp>> {
        if offsets == ends {
            return Ok(None);
        }
        let mut partitions = Partitions::open(&self.cluster, topic, offsets, PROBE_BYTES)?;
        partitions.start_round(ends, ends);
        partitions.fetch_heads(stop)?;
        let stamps = (0..ends.len()).filter_map(|number| partitions.head(number)?.stamp.clone());
        Ok(stamps.filter(Stamp::is_truncate).max_by_key(Stamp::sent_nanos))
    }

    /// Where each partition goes on for a table with these `offsets`.
    fn resume(
        &self,
        topic: &str,
        identity: &Identity,
        offsets: &Offsets,
        firsts: &[i64],
        ends: &[i64],
    ) -> Result<Vec<i64>> {
        let invalid = |problem: String| Error::new(ErrorKind::Invalid, problem);
        let start_anew = "delete the table's folder and have Debezium snapshot the table again";
        let start_late = "start with `--kafka-option auto.offset.reset=earliest`";
        let streams = Vec::from_iter((0..firsts.len()).map(|it| stream_id(topic, identity, it)));
        let prefix = format!("kafka/{topic}/");
        let recorded =
            Vec::from_iter(offsets.iter().map(|it| it.0).filter(|it| it.starts_with(&prefix)));
        if recorded.iter().any(|id| !streams.iter().any(|it| it == id)) {
            return Err(invalid(format!(
                "topic `{topic}` was deleted and made again, or is on another cluster; {start_anew}"
            )));
        }
        let resume_one = |(number, stream): (usize, &String)| {
            let (first, end) = (firsts[number], ends[number]);
            let partition = format!("topic `{topic}` partition {number}");
            match offsets.get(stream).unwrap_or(0).cast_signed() {
                next if next > end => Err(format!(
                    "{partition} ends at offset {end}, but the table has it up to {next}; {start_anew}"
                )),
                next if next >= first => Ok(next),
                _ if recorded.is_empty() && self.cluster.may_start_late => Ok(first),
                _ if recorded.is_empty() => Err(format!(
                    "retention has removed the records of {partition} before offset {first}, so the table would \
                     lack rows; if Debezium has taken a snapshot since, or will, {start_late}"
                )),
                next => Err(format!(
                    "retention has removed the offsets {next} to {} of {partition}, which the table lacks; \
                     {start_anew}, and {start_late}",
                    first - 1
                )),
            }
        };
        streams.iter().enumerate().map(resume_one).collect::<Result<_, _>>().map_err(invalid)
    }
}

impl Reader for TopicReader {
    fn look(&mut self) -> Result<()> {
        let ends = || {
            self.brokers.cluster.offsets(&self.topic, self.identity.partition_count, Offset::End)
        };
        let goals = ends()?;
        let has_news = self
            .partitions
            .all
            .iter()
            .zip(&goals)
            .any(|(it, goal)| it.committed.max(it.next) < *goal);
        self.ends = goals.clone();
        if has_news && goals.len() > 1 {
            std::thread::sleep(SETTLING_TIME);
            self.ends = self.brokers.cluster.offsets(&self.topic, goals.len(), Offset::End)?;
        }
        self.partitions.start_round(&goals, &self.ends);
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        if self.brokers.only_checks {
            return Ok(None);
        }
        while self.advance()? {}
        // Only now is it sure that all those records were of this topic, and of all its partitions.
        if self.brokers.cluster.identity(&self.topic)? != self.identity {
            let change = format!("topic `{}` has new partitions, or was made again", self.topic);
            return Err(Error::new(ErrorKind::Unavailable, change));
        }
        let mut lag = 0;
        for (number, (partition, end)) in self.partitions.all.iter().zip(&self.ends).enumerate() {
            let stream = stream_id(&self.topic, &self.identity, number);
            let unsettled =
                [self.key_changes.waiting_offset(number), self.history.resend_start(number)];
            let next = unsettled
                .into_iter()
                .flatten()
                .fold(partition.next, i64::min)
                .max(partition.committed);
            lag += (end - next).max(0);
            if self.offsets.get(&stream) != Some(next.cast_unsigned()) {
                self.batcher.reach(&stream, next.cast_unsigned());
                self.offsets.extend([(stream, next.cast_unsigned())]);
            }
        }
        gauge!("pixels_kafka_lag_records", "table" => self.batcher.run.name.clone())
            .set(lag as f64);
        self.batcher.finish()
    }

    fn pause(&self) -> Option<BoxFuture<'static, ()>> {
        let (news, has_more) = (self.partitions.news.clone(), self.partitions.has_more());
        let pause = async move {
            if !has_more {
                tokio::time::timeout(IDLE_PAUSE, news.notified()).await.ok();
            }
        };
        (!self.brokers.only_checks).then(|| pause.boxed())
    }
}

impl TopicReader {
    /// Takes a record, or waits for one. False at the end of the batch.
    fn advance(&mut self) -> Result<bool> {
        self.partitions.fetch_heads(&self.batcher.run.stop)?;
        if self.batcher.run.stop.is_cancelled() {
            return Ok(false);
        }
        match self.key_changes.next_step(&self.partitions, &self.history) {
            Step::Take(number) => self.take(number),
            Step::Join(number) => Ok(self.release()? && self.take(number)?),
            Step::Release => self.release(),
            Step::EndRound => Ok(false),
        }
    }

    /// False if the batch must end before the next record of this partition.
    fn take(&mut self, number: usize) -> Result<bool> {
        let Some(head) = self.partitions.head(number) else { return Ok(false) };
        let stamp = head.stamp.clone();
        let is_skipped = self.history.is_outdated(number, stamp.as_ref(), head.is_tombstone())
            || head.is_committed && stamp.as_ref().is_some_and(|it| self.history.is_undone(it));
        let is_new = !is_skipped && !head.is_committed;
        let must_wait = is_new && stamp.as_ref().is_some_and(Stamp::starts_key_change);
        if is_new && !must_wait && !offer(&mut self.batcher, &self.history, head)? {
            return Ok(false);
        }
        if is_new && stamp.as_ref().is_some_and(Stamp::is_truncate) {
            let stream = truncate_stream_id(&self.topic, &self.identity, number);
            self.batcher.reach(&stream, head.offset.cast_unsigned());
        }
        self.history.note(number, head.offset, stamp, is_skipped);
        self.key_changes.deletes.extend(self.partitions.take(number).filter(|_| must_wait));
        Ok(true)
    }

    /// False if the batch must end before the last delete that waits.
    fn release(&mut self) -> Result<bool> {
        let Some(delete) = self.key_changes.deletes.last() else { return Ok(false) };
        let is_taken = offer(&mut self.batcher, &self.history, delete)?;
        self.key_changes.deletes.pop_if(|_| is_taken);
        Ok(is_taken)
    }
}

fn offer(batcher: &mut Batcher, history: &History, fetched: &Fetched) -> Result<bool> {
    let checked = history.check(fetched.partition, fetched.stamp.as_ref()).map_err(Refusal::Fatal);
    let record = checked.and_then(|()| fetched.record());
    batcher.offer(record, fetched.place.clone(), |it| fetched.add_parts(it))
}
