//! The names of table properties.

pub(crate) const APPEND_ONLY: &str = "delta.appendOnly";
pub(crate) const CHANGE_FEED: &str = "delta.enableChangeDataFeed";
pub(crate) const DELETION_VECTORS: &str = "delta.enableDeletionVectors";
pub(crate) const FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";
pub(crate) const IN_COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
pub(crate) const IN_COMMIT_TIMESTAMPS_SINCE_TIME: &str =
    "delta.inCommitTimestampEnablementTimestamp";
pub(crate) const IN_COMMIT_TIMESTAMPS_SINCE_VERSION: &str =
    "delta.inCommitTimestampEnablementVersion";
pub(crate) const LOG_RETENTION: &str = "delta.logRetentionDuration";

/// The key columns, separated by commas, which no column's name can hold.
pub(crate) const PRIMARY_KEY: &str = "deltaMerge.primaryKey";
/// A fresh id each time that the table's content is replaced as a whole.
pub(crate) const GENERATION: &str = "deltaMerge.generation";
