//! The names of table properties, and their values as the kernel must be given them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{format_interval, parse_interval};
use crate::schema::Mapping;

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
pub(crate) const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
pub(crate) const ROW_TRACKING: &str = "delta.enableRowTracking";
pub(crate) const ROW_TRACKING_SUSPENDED: &str = "delta.rowTrackingSuspended";
/// The properties that name the hidden columns of row tracking, and how Spark starts those names.
pub(crate) const ROW_ID_COLUMNS: [(&str, &str); 2] = [
    ("delta.rowTracking.materializedRowIdColumnName", "_row-id-col-"),
    ("delta.rowTracking.materializedRowCommitVersionColumnName", "_row-commit-version-col-"),
];
pub(crate) const STATISTICS_COLUMNS: &str = "delta.dataSkippingStatsColumns";
pub(crate) const TYPE_WIDENING: &str = "delta.enableTypeWidening";
pub(crate) const TXN_RETENTION: &str = "delta.setTransactionRetentionDuration";
pub(crate) const RETENTIONS: [&str; 3] = [FILE_RETENTION, LOG_RETENTION, TXN_RETENTION];

/// The key columns, separated by commas, by their names in data files, which no rename changes.
pub(crate) const PRIMARY_KEY: &str = "deltaMerge.primaryKey";
/// A fresh id each time that the table's content is replaced as a whole.
pub(crate) const GENERATION: &str = "deltaMerge.generation";
/// The sequence columns, listed as in [`PRIMARY_KEY`]. Empty for none.
pub(crate) const SEQUENCE_COLUMNS: &str = "deltaMerge.sequenceColumns";
/// A [`ColumnHistory`](super::ColumnHistory).
pub(crate) const COLUMN_HISTORY: &str = "deltaMerge.columnHistory";
/// The zone of partition timestamps that name none, and of the table's expressions.
pub(crate) const PARTITION_TIME_ZONE: &str = "deltaMerge.partitionTimeZone";

/// How long a deleted row may stay in a file that the latest version uses.
pub(crate) const PURGE_AFTER: &str = "deltaMerge.purgeAfter";

/// What Delta keeps where a table sets nothing.
pub(crate) const DELTA_FILE_RETENTION: Duration = Duration::from_hours(7 * 24);
pub(crate) const DELTA_LOG_RETENTION: Duration = Duration::from_hours(30 * 24);
/// What a table that we create keeps. Each commit is paid for again in every checkpoint of this
/// period, so at Delta's seven days a busy table could bear one only every few minutes.
const OWN_RETENTION: Duration = Duration::from_hours(1);

pub(crate) fn is_enabled(properties: &BTreeMap<String, String>, name: &str) -> bool {
    properties.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

pub(crate) fn mapping(properties: &BTreeMap<String, String>) -> Mapping {
    match properties.get(MAPPING_MODE).map(|mode| mode.to_lowercase()).as_deref() {
        Some("name") => Mapping::ByName,
        Some("id") => Mapping::ById,
        _ => Mapping::None,
    }
}

/// Adds the retentions that a new table is not given. A version needs both its files and its log, so
/// the log is kept as long as the files.
pub(crate) fn add_retentions(properties: &mut BTreeMap<String, String>) {
    let given = |name| properties.get(name).and_then(|value: &String| parse_interval(value));
    let files = given(FILE_RETENTION)
        .unwrap_or_else(|| given(LOG_RETENTION).unwrap_or(OWN_RETENTION).min(OWN_RETENTION));
    for name in [FILE_RETENTION, LOG_RETENTION] {
        properties.entry(name.to_owned()).or_insert_with(|| format_interval(files));
    }
}

/// The same properties in the few spellings that the kernel reads as Spark does. A retention that
/// cannot be read becomes one that keeps everything.
pub(crate) fn for_kernel(properties: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    const THOUSAND_YEARS: &str = "interval 365000 days";
    let respelled = |(name, value): (&String, &String)| {
        let value = if RETENTIONS.contains(&name.as_str()) {
            parse_interval(value).map_or(THOUSAND_YEARS.to_owned(), format_interval)
        } else if name == MAPPING_MODE
            || ["true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word))
        {
            value.to_ascii_lowercase()
        } else {
            value.clone()
        };
        (name.clone(), value)
    };
    properties.iter().map(respelled).collect()
}
