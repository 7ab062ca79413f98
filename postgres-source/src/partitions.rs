//! Notices when a single partition is truncated, attached, detached or dropped, which the stream does
//! not tell.

use std::time::Duration;

use change_stream::{Offsets, Result};
use tokio::time::Instant;

use crate::wire::Row;

const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// The partitions as a table's rows have them. A commit records that as two offsets.
#[derive(Debug)]
pub(crate) struct PartitionWatch {
    streams: [String; 2],
    /// Counts changes to `stamp`. It is the high 32 bits of both offsets, since a stored offset may
    /// only grow.
    revision: u64,
    /// The greatest oid, and a checksum of the partitions up to it.
    stamp: Option<[u32; 2]>,
    checked_at: Option<Instant>,
}

pub(crate) struct Partition {
    oid: u32,
    file: u32,
    attached_by: u32,
    /// Whether it was made as a partition, and still has the file that it was made with.
    is_fresh: bool,
}

/// Unlike `pg_partition_tree`, it takes no lock and follows the transaction's snapshot.
pub(crate) fn partitions_query(table: u32) -> String {
    format!(
        "WITH RECURSIVE tree AS (
            SELECT inhrelid, xmin AS attached_by FROM pg_inherits WHERE inhparent = {table}
            UNION ALL SELECT i.inhrelid, i.xmin FROM pg_inherits i JOIN tree ON i.inhparent = tree.inhrelid)
        SELECT c.oid, relfilenode, attached_by, relfilenode IN (0, c.oid) AND attached_by = t.xmin
        FROM tree JOIN pg_class c ON c.oid = inhrelid JOIN pg_type t ON t.oid = reltype ORDER BY 1"
    )
}

pub(crate) fn read_partitions(rows: &[Row]) -> Result<Vec<Partition>> {
    let read = |row: &Row| {
        let (oid, file, attached_by) = (row.get(0)?, row.get(1)?, row.get(2)?);
        Ok(Partition { oid, file, attached_by, is_fresh: row.is_true(3) })
    };
    rows.iter().map(read).collect()
}

impl PartitionWatch {
    pub(crate) fn new(stream_id: &str, offsets: &Offsets) -> Self {
        let streams = ["last-partition", "partitions"].map(|name| format!("{stream_id}/{name}"));
        let stored = offsets.get(&streams[0]).zip(offsets.get(&streams[1]));
        Self {
            streams,
            revision: stored.map_or(0, |(last, _)| last >> 32),
            stamp: stored.map(|(last, checksum)| [last as u32, checksum as u32]),
            checked_at: None,
        }
    }

    pub(crate) fn is_due(&self) -> bool {
        self.checked_at.is_none_or(|time| time.elapsed() >= CHECK_INTERVAL)
    }

    /// Whether the stream has told all that has happened to the rows, given the partitions of now.
    pub(crate) fn explains(&self, partitions: &[Partition]) -> bool {
        self.stamp.is_none_or(|[last_oid, checksum]| {
            let (old, new) =
                partitions.split_at(partitions.partition_point(|it| it.oid <= last_oid));
            checksum_of(old) == checksum && new.iter().all(|it| it.is_fresh)
        })
    }

    pub(crate) fn adopt(&mut self, partitions: &[Partition]) {
        let stamp = Some([partitions.last().map_or(0, |it| it.oid), checksum_of(partitions)]);
        self.revision += u64::from(stamp != self.stamp);
        (self.stamp, self.checked_at) = (stamp, Some(Instant::now()));
    }

    pub(crate) fn offsets(&self) -> impl Iterator<Item = (&String, u64)> {
        let offsets =
            self.stamp.into_iter().flatten().map(|it| self.revision << 32 | u64::from(it));
        self.streams.iter().zip(offsets)
    }
}

fn checksum_of(partitions: &[Partition]) -> u32 {
    let numbers = partitions.iter().flat_map(|it| [it.oid, it.file, it.attached_by]);
    crc32fast::hash(&Vec::from_iter(numbers.flat_map(u32::to_be_bytes)))
}
