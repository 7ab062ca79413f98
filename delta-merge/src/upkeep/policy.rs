//! Chooses the files that are worth compacting, and the time for a checkpoint.

use std::collections::BTreeMap;
use std::sync::Arc;

use key_index::compaction::{self, FileSize, Measured};

use crate::files::{DataFile, ShardScope};
use crate::log::{LastCheckpoint, Snapshot};
use crate::protocol::{Layout, millis};

/// A reader pays for each commit since the last checkpoint, so small checkpoints are written often:
/// once there has been a commit for each so many of their bytes.
const CHECKPOINT_BYTES_PER_COMMIT: u64 = 64 << 10;
const SHORTEST_CHECKPOINT_INTERVAL: u64 = 10;
const LONGEST_CHECKPOINT_INTERVAL: u64 = 100;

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
    compaction::due(by_partition(tended(snapshot, scope)), |file| {
        file.deleted_count() > 0 && Some(file.add.modification_time) <= purge_cutoff
            || scope.is_some_and(|scope| scope.should_split(file))
    })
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
    compaction::one_commit_of(untidy(files))
}

/// All the groups on that way.
pub(super) fn untidy<'a>(files: impl Iterator<Item = &'a Arc<DataFile>>) -> Vec<Group> {
    let oldest_first = |mut files: Group| {
        files.sort_by_key(|file| file.add.modification_time);
        files
    };
    compaction::untidy(by_partition(files).map(oldest_first), |file| {
        file.add.deletion_vector.is_some()
    })
}

fn by_partition<'a>(files: impl Iterator<Item = &'a Arc<DataFile>>) -> impl Iterator<Item = Group> {
    let mut partitions = BTreeMap::<_, Group>::new();
    for file in files {
        partitions.entry(&file.add.partition_values).or_default().push(file.clone());
    }
    partitions.into_values()
}

impl Measured for DataFile {
    fn measure(&self) -> FileSize {
        let deleted_rows = self.deleted_count();
        // The count of rows may have to be parsed, and matters only beside deleted ones.
        let rows = if deleted_rows == 0 { None } else { self.row_count() };
        FileSize {
            bytes: self.add.size,
            rows: rows.unwrap_or(u64::MAX),
            deleted_rows,
            is_full: self.is_full(),
        }
    }
}
