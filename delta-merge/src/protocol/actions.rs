//! The actions of a log entry.
//!
//! deltalake's own types decode a path and encode it again their own way. A remove must repeat
//! its add's path byte for byte, so these keep paths as they were written.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub(crate) type PartitionValues = BTreeMap<String, Option<String>>;

/// One line of a log entry. Actions that are not listed here do not concern a merge.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Action {
    pub(crate) commit_info: Option<CommitInfo>,
    pub(crate) protocol: Option<Protocol>,
    pub(crate) meta_data: Option<Metadata>,
    pub(crate) txn: Option<Txn>,
    pub(crate) add: Option<Add>,
    pub(crate) remove: Option<Remove>,
    pub(crate) cdc: Option<Cdc>,
    pub(crate) domain_metadata: Option<Domain>,
}

/// The part of the free-form commit information that is read back.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CommitInfo {
    pub(crate) in_commit_timestamp: Option<i64>,
    pub(crate) txn_id: Value,
    pub(crate) operation: Value,
    operation_metrics: Value,
    pub(crate) engine_info: Value,
}

impl CommitInfo {
    /// Whether any release of this crate made the commit.
    pub(crate) fn is_own(&self) -> bool {
        self.engine_info.as_str().is_some_and(|engine| engine.starts_with("delta-merge/"))
    }

    /// Spark's MERGE rewrites the files that its condition matched, even if it then changes no row.
    pub(crate) fn is_idle_merge(&self) -> bool {
        let counts = ["numTargetRowsInserted", "numTargetRowsUpdated", "numTargetRowsDeleted"];
        self.operation == "MERGE"
            && counts.iter().all(|&count| self.operation_metrics[count] == "0")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Protocol {
    pub(crate) min_reader_version: i32,
    pub(crate) min_writer_version: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reader_features: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) writer_features: Option<BTreeSet<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    pub(crate) format: Value,
    /// Empty in the first version of a table that Delta Live Tables made.
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) schema_string: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) partition_columns: Vec<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(crate) configuration: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) created_time: Option<i64>,
}

fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// What a table feature or an application keeps in the log.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Domain {
    pub(crate) domain: String,
    #[serde(default, deserialize_with = "null_as_default")]
    configuration: String,
    #[serde(default, deserialize_with = "null_as_default")]
    removed: bool,
}

impl Domain {
    const ROW_TRACKING: (&str, &str) = ("delta.rowTracking", "rowIdHighWaterMark");
    const CLUSTERING: (&str, &str) = ("delta.clustering", "clusteringColumns");

    pub(crate) fn of_row_id_mark(mark: i64) -> Self {
        let (domain, setting) = Self::ROW_TRACKING;
        let configuration = serde_json::json!({setting: mark}).to_string();
        Self { domain: domain.to_owned(), configuration, removed: false }
    }

    /// The greatest row id that has been given out, if this domain tells.
    pub(crate) fn row_id_mark(&self) -> crate::Result<Option<i64>> {
        self.setting(Self::ROW_TRACKING, -1)
    }

    /// The paths of the clustering columns in data files, if this domain tells.
    pub(crate) fn clustering(&self) -> crate::Result<Option<Vec<Vec<String>>>> {
        // The protocol's example lists names, and Spark lists paths.
        let path = |column: Value| match column {
            Value::String(name) => Some(vec![name]),
            other => serde_json::from_value(other).ok(),
        };
        let columns = self.setting(Self::CLUSTERING, None::<Vec<Value>>)?;
        Ok(columns.map(|columns| columns.into_iter().flatten().filter_map(path).collect()))
    }

    fn setting<T: DeserializeOwned>(
        &self,
        (domain, name): (&str, &str),
        if_removed: T,
    ) -> crate::Result<Option<T>> {
        if self.domain != domain || self.removed {
            return Ok((self.domain == domain).then_some(if_removed));
        }
        let settings = serde_json::from_str::<Value>(&self.configuration);
        let setting = settings.and_then(|settings| T::deserialize(&settings[name]));
        setting
            .map(Some)
            .map_err(|cause| crate::Error::damaged(format!("the log's `{domain}`"), cause))
    }
}

/// A stream's offset.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Txn {
    pub(crate) app_id: String,
    pub(crate) version: i64,
    #[serde(skip_deserializing)]
    last_updated: i64,
}

impl Txn {
    /// Dated at the end of the year 9999. Where a table lets offsets expire, Spark drops those that
    /// are old or have no date.
    pub(crate) fn lasting(app_id: String, version: i64) -> Self {
        Self { app_id, version, last_updated: 253_402_300_799_000 }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Add {
    pub(crate) path: String,
    #[serde(default)]
    pub(crate) partition_values: PartitionValues,
    pub(crate) size: u64,
    pub(crate) modification_time: i64,
    pub(crate) data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tags: Option<BTreeMap<String, Option<String>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deletion_vector: Option<VectorDescriptor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) base_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) default_row_commit_version: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) clustering_provider: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Remove {
    pub(crate) path: String,
    pub(crate) deletion_timestamp: Option<i64>,
    pub(crate) data_change: bool,
    pub(crate) extended_file_metadata: Option<bool>,
    pub(crate) partition_values: Option<PartitionValues>,
    pub(crate) size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deletion_vector: Option<VectorDescriptor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) base_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) default_row_commit_version: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Cdc {
    pub(crate) path: String,
    #[serde(default)]
    pub(crate) partition_values: PartitionValues,
    pub(crate) size: u64,
    #[serde(default)]
    pub(crate) data_change: bool,
}

/// Where a deletion vector is stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct VectorDescriptor {
    pub(crate) storage_type: String,
    pub(crate) path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) offset: Option<u32>,
    pub(crate) size_in_bytes: u32,
    pub(crate) cardinality: u64,
}

impl Add {
    /// The action that takes this file, with this vector, out of the table.
    pub(crate) fn to_remove(&self, time: i64, data_change: bool) -> Remove {
        Remove {
            path: self.path.clone(),
            deletion_timestamp: Some(time),
            data_change,
            extended_file_metadata: Some(true),
            partition_values: Some(self.partition_values.clone()),
            size: Some(self.size),
            deletion_vector: self.deletion_vector.clone(),
            base_row_id: self.base_row_id,
            default_row_commit_version: self.default_row_commit_version,
        }
    }
}

impl Remove {
    /// When the file was removed, by a commit of `commit_millis`.
    pub(crate) fn time_or(&self, commit_millis: i64) -> i64 {
        self.deletion_timestamp.unwrap_or(commit_millis)
    }

    /// Whether this removes `add`: a file is identified by its path and its vector together.
    pub(crate) fn removes(&self, add: &Add) -> bool {
        fn identity(vector: &Option<VectorDescriptor>) -> Option<(&str, &str, Option<u32>)> {
            vector
                .as_ref()
                .map(|v| (v.storage_type.as_str(), v.path_or_inline_dv.as_str(), v.offset))
        }
        self.path == add.path && identity(&self.deletion_vector) == identity(&add.deletion_vector)
    }
}

pub(crate) fn parse_lines(lines: &[u8]) -> serde_json::Result<Vec<Action>> {
    serde_json::Deserializer::from_slice(lines).into_iter().collect()
}

/// Appends the line `{"<name>":<action>}`.
pub(crate) fn write_line(
    entry: &mut Vec<u8>,
    name: &str,
    action: &impl Serialize,
) -> serde_json::Result<()> {
    serde_json::to_writer(&mut *entry, &BTreeMap::from([(name, action)]))?;
    entry.push(b'\n');
    Ok(())
}
