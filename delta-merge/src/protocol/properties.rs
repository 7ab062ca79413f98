//! The names of table properties, and their values as the kernel must be given them.

use std::collections::BTreeMap;

use super::parse_interval;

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
pub(crate) const LOG_CLEAN_UP: &str = "delta.enableExpiredLogCleanup";
pub(crate) const MAPPING_MODE: &str = "delta.columnMapping.mode";
pub(crate) const TXN_RETENTION: &str = "delta.setTransactionRetentionDuration";
pub(crate) const RETENTIONS: [&str; 3] = [FILE_RETENTION, LOG_RETENTION, TXN_RETENTION];

/// The key columns, separated by commas, which no column's name can hold.
pub(crate) const PRIMARY_KEY: &str = "deltaMerge.primaryKey";
/// A fresh id each time that the table's content is replaced as a whole.
pub(crate) const GENERATION: &str = "deltaMerge.generation";
/// The columns that order a key's changes, separated by commas. Empty for none.
pub(crate) const SEQUENCE_COLUMNS: &str = "deltaMerge.sequenceColumns";
/// The zone of partition timestamps that name none.
pub(crate) const PARTITION_TIME_ZONE: &str = "deltaMerge.partitionTimeZone";

/// The same properties in the few spellings that the kernel reads as Spark does. A retention that
/// cannot be read becomes one that keeps everything.
pub(crate) fn for_kernel(properties: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    const THOUSAND_YEARS: &str = "interval 365000 days";
    let respelled = |(name, value): (&String, &String)| {
        let value = if RETENTIONS.contains(&name.as_str()) {
            let in_millis =
                |it: std::time::Duration| format!("interval {} milliseconds", it.as_millis());
            parse_interval(value).map_or(THOUSAND_YEARS.to_owned(), in_millis)
        } else if ["true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word)) {
            value.to_ascii_lowercase()
        } else {
            value.clone()
        };
        (name.clone(), value)
    };
    properties.iter().map(respelled).collect()
}
