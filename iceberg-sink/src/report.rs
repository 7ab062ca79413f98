//! What a commit did, and what upkeep did.

use std::time::Duration;

/// What a commit did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteReport {
    /// The snapshot that was written. `None` if there was nothing to write.
    pub snapshot_id: Option<i64>,
    /// Whether the table had these offsets already, so that the commit was skipped.
    pub is_replay: bool,
    /// The rows that were written.
    pub row_count: u64,
    /// The rows that were taken in. In update mode, several may end as one.
    pub change_count: u64,
    /// In update mode, the changes that were dropped for being older than their key's row.
    pub late_change_count: u64,
    /// In update mode, the rows that were deleted or replaced.
    pub removed_rows: u64,
    /// New data files.
    pub written_files: u64,
    /// Their size.
    pub written_bytes: u64,
    /// The size of the new delete files.
    pub delete_bytes: u64,
    /// How often the commit had to be tried again.
    pub retries: u32,
    /// How long the call took.
    pub duration: Duration,
}

/// What upkeep did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct UpkeepReport {
    /// The data and delete files that it took out of the table.
    pub removed_files: u64,
    /// Those that it wrote in their place.
    pub added_files: u64,
    /// The snapshots that it expired.
    pub expired_snapshots: u64,
    /// The files of any kind that it deleted from storage.
    pub deleted_files: u64,
}
