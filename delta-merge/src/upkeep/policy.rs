//! Chooses the files that are worth compacting, and the time for a checkpoint.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::files::{DataFile, ShardScope};
use crate::log::{LastCheckpoint, Snapshot};
use crate::protocol::{Layout, millis};

/// A reader pays for each commit since the last checkpoint, so small checkpoints are written often:
/// once there has been a commit for each so many of their bytes.
const CHECKPOINT_BYTES_PER_COMMIT: u64 = 64 << 10;
const SHORTEST_CHECKPOINT_INTERVAL: u64 = 10;
const LONGEST_CHECKPOINT_INTERVAL: u64 = 100;

const MIB: u64 = 1 << 20;

/// A file with fewer live bytes may be merged with others.
const SMALL_FILE_BYTES: u64 = 16 * MIB;
const LARGEST_GROUP_BYTES: u64 = 64 * MIB;
/// Small files are merged this many at a time, so a row is copied once for each eightfold growth.
const FAN_IN: usize = 8;
/// Files up to this size cost the same to read, so they count as equals.
const LEAST_WEIGHT: u64 = 64 << 10;
/// Opening a file costs a reader about as much as scanning this many bytes.
const OPEN_COST_BYTES: u64 = MIB;
/// The share of deleted rows, in percent, from which a file is rewritten without them.
const PURGE_PERCENT: u64 = 30;
/// Fewer deleted rows than this, in fewer bytes than opening costs, are not worth a commit.
const PURGE_ROWS: u64 = 100_000;
/// Further groups join a commit up to this size. A longer run would have more deletes to carry over.
const COMMIT_BYTES: u64 = 32 * MIB;

/// Files of one partition that are rewritten together.
pub(super) type Group = Vec<Arc<DataFile>>;

pub(super) fn is_checkpoint_due(layout: &Layout, version: u64, last: LastCheckpoint) -> bool {
    let by_size = (last.bytes / CHECKPOINT_BYTES_PER_COMMIT)
        .clamp(SHORTEST_CHECKPOINT_INTERVAL, LONGEST_CHECKPOINT_INTERVAL);
    let interval = layout.properties.checkpoint_interval.map_or(by_size, u64::from);
    version.saturating_sub(last.version) >= interval
}

/// The groups that the next compaction in the background should take, the most rewarding first.
pub(super) fn due(snapshot: &Snapshot, scope: Option<&ShardScope>, now_millis: i64) -> Vec<Group> {
    // No row of a file was deleted before the file was written.
    let purge_cutoff =
        snapshot.layout().purge_after().map(|it| now_millis.saturating_sub(millis(it)));
    let is_due = |file: &Arc<DataFile>| {
        needs_purge(file)
            || file.deleted_count() > 0 && Some(file.add.modification_time) <= purge_cutoff
            || scope.is_some_and(|scope| scope.should_split(file))
    };
    let mut groups = Vec::new();
    for mut files in by_partition(tended(snapshot, scope)) {
        let mut small: Group = files.extract_if(.., |file| is_small(file)).collect();
        small.sort_by_key(|file| live_bytes(file));
        files.extend(small.split_off(tier_len(&small)));
        groups.extend(Some(small).filter(|tier| !tier.is_empty()));
        groups.extend(files.into_iter().filter(is_due).map(|file| vec![file]));
    }
    groups.sort_by(|a, b| benefit_per_byte(b).total_cmp(&benefit_per_byte(a)));
    one_commit_of(groups)
}

/// The files that are this sink's to compact.
pub(super) fn tended<'a>(
    snapshot: &'a Snapshot,
    scope: Option<&'a ShardScope>,
) -> impl Iterator<Item = &'a Arc<DataFile>> {
    snapshot.files.values().filter(move |file| scope.is_none_or(|scope| scope.tends(file)))
}

/// The next groups on the way to a table with no deletion vector and no small files to merge.
pub(super) fn thorough<'a>(files: impl Iterator<Item = &'a Arc<DataFile>>) -> Vec<Group> {
    one_commit_of(untidy(files))
}

/// All the groups on that way.
pub(super) fn untidy<'a>(files: impl Iterator<Item = &'a Arc<DataFile>>) -> Vec<Group> {
    let has_vector = |file: &Arc<DataFile>| file.add.deletion_vector.is_some();
    let mut groups = Vec::new();
    for mut files in by_partition(files) {
        files.retain(|file| has_vector(file) || is_small(file));
        // Files written at about the same time tend to hold neighbouring keys.
        files.sort_by_key(|file| file.add.modification_time);
        while !files.is_empty() {
            let len =
                leading_within(LARGEST_GROUP_BYTES, files.iter().map(|file| live_bytes(file)));
            groups.push(files.drain(..len).collect::<Group>());
        }
    }
    groups.retain(|group| group.len() > 1 || group.iter().any(has_vector));
    groups
}

fn by_partition<'a>(files: impl Iterator<Item = &'a Arc<DataFile>>) -> impl Iterator<Item = Group> {
    let mut partitions = BTreeMap::<_, Group>::new();
    for file in files {
        partitions.entry(&file.add.partition_values).or_default().push(file.clone());
    }
    partitions.into_values()
}

/// How many of the `ascending` files to merge: enough of like size, or enough to be small no more.
fn tier_len(ascending: &[Arc<DataFile>]) -> usize {
    let (mut total, mut tier) = (0, 0);
    for (len, file) in (1..).zip(ascending) {
        let weight = live_bytes(file).max(LEAST_WEIGHT);
        total += weight;
        if total > LARGEST_GROUP_BYTES {
            break;
        }
        if (len >= FAN_IN && weight * 4 <= total) || total >= 2 * SMALL_FILE_BYTES {
            tier = len;
        }
    }
    tier
}

fn one_commit_of(mut groups: Vec<Group>) -> Vec<Group> {
    groups.truncate(leading_within(COMMIT_BYTES, groups.iter().map(|group| group_bytes(group))));
    groups
}

/// How many of the first `sizes` add up to no more than `limit`, but at least one.
fn leading_within(limit: u64, sizes: impl Iterator<Item = u64>) -> usize {
    let totals = sizes.scan(0, |total, size| {
        *total += size;
        Some(*total)
    });
    totals.take_while(|&total| total <= limit).count().max(1)
}

fn benefit_per_byte(group: &[Arc<DataFile>]) -> f64 {
    let saved: u64 = group.iter().map(|file| OPEN_COST_BYTES + dead_bytes(file)).sum();
    (saved - OPEN_COST_BYTES) as f64 / group_bytes(group).max(1) as f64
}

fn is_small(file: &DataFile) -> bool {
    !file.is_full() && live_bytes(file) < SMALL_FILE_BYTES
}

fn needs_purge(file: &DataFile) -> bool {
    let dead = dead_bytes(file);
    dead >= file.add.size / 100 * PURGE_PERCENT
        && (dead >= OPEN_COST_BYTES || file.deleted_count() >= PURGE_ROWS)
}

fn group_bytes(group: &[Arc<DataFile>]) -> u64 {
    group.iter().map(|file| live_bytes(file)).sum()
}

fn live_bytes(file: &DataFile) -> u64 {
    file.add.size - dead_bytes(file)
}

fn dead_bytes(file: &DataFile) -> u64 {
    match file.deleted_count() {
        0 => 0,
        deleted => {
            let rows = file.row_count().unwrap_or(u64::MAX).max(deleted);
            (u128::from(file.add.size) * u128::from(deleted) / u128::from(rows)) as u64
        }
    }
}
