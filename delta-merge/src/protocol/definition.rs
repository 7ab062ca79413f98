//! What a table is apart from its files, and what that allows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use delta_kernel::table_properties::TableProperties;
use serde_json::json;

use super::{Layout, Metadata, Protocol, parse_interval, properties};
use crate::{Error, Result};

/// The feed's column that holds `insert`, `delete`, `update_preimage` or `update_postimage`.
pub const CHANGE_TYPE_COLUMN: &str = "_change_type";
/// The feed's column that holds the version of a change's commit.
pub const COMMIT_VERSION_COLUMN: &str = "_commit_version";
/// The feed's column that holds a commit's in-commit timestamp or, if it has none, its file's time.
pub const COMMIT_TIMESTAMP_COLUMN: &str = "_commit_timestamp";

const FEED_COLUMNS: [&str; 3] =
    [CHANGE_TYPE_COLUMN, COMMIT_VERSION_COLUMN, COMMIT_TIMESTAMP_COLUMN];

/// What a table is, apart from its files.
#[derive(Debug, Clone)]
pub(crate) struct Definition {
    pub(crate) protocol: Protocol,
    pub(crate) layout: Arc<Layout>,
}

impl Definition {
    /// A table that does not exist yet, and has no column.
    pub(crate) fn blank(now_millis: i64) -> Result<Self> {
        let metadata = Metadata {
            id: uuid::Uuid::new_v4().to_string(),
            name: None,
            description: None,
            format: json!({"provider": "parquet", "options": {}}),
            schema_string: String::new(),
            partition_columns: Vec::new(),
            configuration: BTreeMap::new(),
            created_time: Some(now_millis),
        };
        let layout = Layout::new(metadata, &Protocol::PLAIN, Vec::new(), None)?;
        Ok(Self { protocol: Protocol::PLAIN, layout })
    }

    /// Refuses what only a new table can be kept from having.
    pub(crate) fn check_new(&self) -> Result<()> {
        let mut partitions = self.layout.partition_columns.iter().map(|&at| self.layout.field(at));
        // Engines disagree on how to spell such a value.
        match partitions.find(|field| *field.data_type() == DataType::BinaryView) {
            Some(field) => {
                Err(Error::column(field.name(), "is binary, so it cannot be a partition column"))
            }
            None => Ok(()),
        }
    }

    /// Refuses a `delta.` property that is misspelt, or whose value is.
    pub(crate) fn check_properties(requested: &BTreeMap<String, String>) -> Result<()> {
        let parsed = TableProperties::from(&properties::for_kernel(requested));
        let is_refused = |name: &String, value: &String| {
            let is_unknown = parsed.unknown_properties.contains_key(name);
            is_unknown && name.to_ascii_lowercase().starts_with("delta.")
                || name == properties::MAX_COLUMN_ID
                || name.starts_with("delta.rowTracking")
                || name == "delta.checkpointPolicy" && value != "classic"
                || (properties::RETENTIONS.contains(&name.as_str())
                    || name == properties::PURGE_AFTER)
                    && parse_interval(value).is_none()
                || name == properties::PARTITION_TIME_ZONE
                    && value.parse::<arrow::array::timezone::Tz>().is_err()
        };
        match requested.iter().find(|(name, value)| is_refused(name, value)) {
            Some((name, value)) => Err(Error::InvalidOption(format!(
                "`{name}={value}` is not a Delta table property that can be set here; check the \
                 spelling and letter case of both name and value"
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        self.protocol.check_writable(&self.layout)
    }

    pub(crate) fn check_allows_removal(&self) -> Result<()> {
        if self.layout.is_enabled(properties::APPEND_ONLY) {
            let consequence =
                "so its rows cannot be updated or deleted; set `delta.appendOnly` to false";
            return Err(Error::UnsupportedFeature { feature: "appendOnly".into(), consequence });
        }
        Ok(())
    }

    pub(crate) fn allows_vectors(&self) -> bool {
        self.layout.is_enabled(properties::DELETION_VECTORS)
            && self.protocol.supports("deletionVectors")
    }

    pub(crate) fn records_changes(&self) -> bool {
        self.layout.is_enabled(properties::CHANGE_FEED)
    }

    pub(crate) fn has_in_commit_timestamps(&self) -> bool {
        self.layout.is_enabled(properties::IN_COMMIT_TIMESTAMPS)
            && self.protocol.supports("inCommitTimestamp")
    }

    /// Whether new files must be given row ids.
    pub(crate) fn numbers_rows(&self) -> bool {
        self.protocol.supports("rowTracking")
            && !self.layout.is_enabled(properties::ROW_TRACKING_SUSPENDED)
    }

    /// A table of `layout`, with `protocol` raised as far as that needs.
    pub(super) fn checked(protocol: &Protocol, layout: Arc<Layout>) -> Result<Self> {
        check_layout(&layout)?;
        if protocol.supports("clustering") && !layout.partition_columns.is_empty() {
            return Err(Error::InvalidOption("a clustered table cannot be partitioned too".into()));
        }
        let definition = Self { protocol: protocol.covering(&layout), layout };
        definition.check_writable()?;
        Ok(definition)
    }
}

fn check_layout(layout: &Layout) -> Result<()> {
    for (at, &column) in layout.partition_columns.iter().enumerate() {
        let field = layout.field(column);
        if layout.partition_columns[..at].contains(&column) {
            return Err(Error::column(field.name(), "is named twice as a partition column"));
        }
    }
    if layout.partition_columns.len() == layout.schema.fields().len() {
        return Err(Error::InvalidOption(
            "a table needs a column that is not a partition column".into(),
        ));
    }
    let is_gone = |name: &&String| layout.stored_position(name).is_none();
    if let Some(name) = layout.clustering.iter().filter_map(|path| path.first()).find(is_gone) {
        return Err(Error::column(name, "is a clustering column, so the table must keep it"));
    }
    match FEED_COLUMNS.iter().find(|name| layout.position(name).is_some()) {
        Some(name) if layout.is_enabled(properties::CHANGE_FEED) => {
            Err(Error::column(*name, "has a name that the change feed needs for itself; rename it"))
        }
        _ => Ok(()),
    }
}
