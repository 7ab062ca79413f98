//! A table's metadata file. What this crate does not change is written again as it was read.

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;
use std::sync::Arc;

use iceberg::spec::TableMetadata;
use serde::de::DeserializeOwned;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::{BoxError, Error, Result};

pub(crate) const MAIN: &str = "main";
const NEWEST_VERSION: u64 = 3;

#[derive(Debug, Clone)]
pub(crate) struct Metadata {
    /// For its schemas, specs and sort orders. It has no snapshots, and its properties may be outdated.
    pub(crate) definition: Arc<TableMetadata>,
    pub(crate) properties: BTreeMap<String, String>,
    pub(crate) snapshots: Vec<Arc<Snapshot>>,
    pub(crate) refs: BTreeMap<String, Reference>,
    pub(super) snapshot_log: Vec<SnapshotLogEntry>,
    pub(super) metadata_log: Vec<MetadataLogEntry>,
    pub(super) other_fields: Map<String, Value>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Snapshot {
    pub(crate) snapshot_id: i64,
    pub(crate) parent_snapshot_id: Option<i64>,
    pub(crate) timestamp_ms: i64,
    pub(crate) manifest_list: String,
    #[serde(default)]
    pub(super) sequence_number: i64,
    #[serde(default)]
    pub(super) added_rows: i64,
    #[serde(skip)]
    pub(super) json: Box<RawValue>,
}

/// A branch or a tag.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Reference {
    pub(crate) snapshot_id: i64,
    #[serde(rename = "type")]
    pub(crate) kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) min_snapshots_to_keep: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_snapshot_age_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_ref_age_ms: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct SnapshotLogEntry {
    pub(super) timestamp_ms: i64,
    pub(super) snapshot_id: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct MetadataLogEntry {
    pub(super) timestamp_ms: i64,
    pub(super) metadata_file: String,
}

impl Snapshot {
    pub(crate) fn of(json: Box<RawValue>) -> serde_json::Result<Self> {
        Ok(Self { json: json.clone(), ..serde_json::from_str(json.get())? })
    }

    pub(crate) fn summary(&self) -> BTreeMap<String, String> {
        let mut snapshot: Value = serde_json::from_str(self.json.get()).unwrap_or_default();
        serde_json::from_value(snapshot["summary"].take()).unwrap_or_default()
    }
}

impl Metadata {
    pub(crate) fn parse(json: &[u8]) -> Result<Self> {
        Self::read(json)
            .map_err(|cause| Error::data(format!("cannot read the table's metadata: {cause}")))
    }

    fn read(json: &[u8]) -> Result<Self, BoxError> {
        fn take<T: DeserializeOwned + Default>(
            fields: &mut HashMap<String, &RawValue>,
            name: &str,
        ) -> serde_json::Result<T> {
            fields
                .remove(name)
                .map_or(Ok(None), |it| serde_json::from_str(it.get()))
                .map(Option::unwrap_or_default)
        }
        let fields = &mut serde_json::from_slice(json)?;
        let snapshots = take::<Vec<_>>(fields, "snapshots")?
            .into_iter()
            .map(|it| Snapshot::of(it).map(Arc::new));
        let (properties, mut refs) =
            (take(fields, "properties")?, take::<BTreeMap<_, _>>(fields, "refs")?);
        if let Some(snapshot_id) =
            take::<Option<i64>>(fields, "current-snapshot-id")?.filter(|it| *it != -1)
        {
            refs.entry(MAIN.to_owned()).or_insert(Reference::branch(snapshot_id));
        }
        let (snapshot_log, metadata_log) =
            (take(fields, "snapshot-log")?, take(fields, "metadata-log")?);
        let other_fields =
            fields.drain().map(|(name, it)| Ok((name, serde_json::from_str(it.get())?)));
        let other_fields: Map<_, _> = other_fields.collect::<serde_json::Result<_>>()?;
        let (definition, snapshots) =
            (definition_of(&other_fields)?, snapshots.collect::<Result<_, _>>()?);
        let metadata = Self {
            definition,
            properties,
            snapshots,
            refs,
            snapshot_log,
            metadata_log,
            other_fields,
        };
        match metadata.refs.iter().find(|(_, it)| metadata.snapshot(it.snapshot_id).is_none()) {
            Some((name, _)) => Err(format!("`{name}` names a snapshot that is not there").into()),
            None => Ok(metadata),
        }
    }

    pub(crate) fn format_version(&self) -> u8 {
        self.definition.format_version() as u8
    }

    /// Such as `last-sequence-number`. Zero if it is missing.
    pub(crate) fn number(&self, field: &str) -> i64 {
        self.other_fields.get(field).and_then(Value::as_i64).unwrap_or(0)
    }

    pub(crate) fn snapshot(&self, id: i64) -> Option<&Arc<Snapshot>> {
        self.snapshots.iter().rfind(|it| it.snapshot_id == id)
    }

    pub(crate) fn current_snapshot(&self) -> Option<&Arc<Snapshot>> {
        self.snapshot(self.refs.get(MAIN)?.snapshot_id)
    }

    pub(crate) fn property<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |value: &String| {
            let parsed = value.trim().to_lowercase().parse();
            parsed.map_err(|_| {
                Error::invalid(format!("the table property `{name}` cannot be `{value}`"))
            })
        };
        self.properties.get(name).map(parse).transpose()
    }

    /// A property of this crate's own, which is JSON with a `version`.
    pub(crate) fn own_property<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some(text) = self.properties.get(name) else { return Ok(None) };
        let damaged =
            |cause| Error::data(format!("the table property `{name}` is damaged: {cause}"));
        let value: Value = serde_json::from_str(text).map_err(damaged)?;
        match &value["version"] {
            version if *version == 1 => serde_json::from_value(value).map(Some).map_err(damaged),
            version => Err(Error::Unsupported(format!(
                "the table property `{name}` has format version {version}, and this release reads 1; upgrade"
            ))),
        }
    }

    pub(crate) fn data_folder(&self) -> String {
        self.folder(&["write.data.path", "write.folder-storage.path"], "data")
    }

    pub(crate) fn metadata_folder(&self) -> String {
        self.folder(&["write.metadata.path"], "metadata")
    }

    /// The folder that the first of `properties` names, or else `default` in the table's.
    pub(crate) fn folder(&self, properties: &[&str], default: &str) -> String {
        let named = properties.iter().find_map(|it| self.properties.get(*it));
        named.map_or_else(
            || format!("{}/{default}", self.definition.location()),
            |it| it.trim_end_matches('/').to_owned(),
        )
    }

    pub(crate) fn earlier_files(&self) -> impl Iterator<Item = &str> {
        self.metadata_log.iter().map(|it| it.metadata_file.as_str())
    }

    pub(crate) fn statistics_files(&self) -> impl Iterator<Item = &str> {
        let lists = STATISTICS.iter().filter_map(|it| self.other_fields.get(*it)?.as_array());
        lists.flatten().filter_map(|it| it["statistics-path"].as_str())
    }
}

pub(super) const STATISTICS: [&str; 2] = ["statistics", "partition-statistics"];

pub(super) fn definition_of(fields: &Map<String, Value>) -> Result<Arc<TableMetadata>, BoxError> {
    match fields.get("format-version").and_then(Value::as_u64) {
        Some(version) if version > NEWEST_VERSION => {
            Err(format!("format version {version} is not supported").into())
        }
        _ => Ok(Arc::new(serde_json::from_value(Value::Object(fields.clone()))?)),
    }
}

impl Reference {
    pub(super) fn branch(snapshot_id: i64) -> Self {
        Self { snapshot_id, kind: "branch".to_owned(), ..Self::default() }
    }
}

impl Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        // The sweep for orphans looks for the table's id at the start of a file.
        let (id, others): (Vec<_>, Vec<_>) =
            self.other_fields.iter().partition(|it| it.0 == "table-uuid");
        id.into_iter()
            .chain(others)
            .try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        map.serialize_entry("properties", &self.properties)?;
        self.refs
            .get(MAIN)
            .iter()
            .try_for_each(|it| map.serialize_entry("current-snapshot-id", &it.snapshot_id))?;
        map.serialize_entry("refs", &self.refs)?;
        map.serialize_entry(
            "snapshots",
            &Vec::from_iter(self.snapshots.iter().map(|it| &it.json)),
        )?;
        map.serialize_entry("snapshot-log", &self.snapshot_log)?;
        map.serialize_entry("metadata-log", &self.metadata_log)?;
        map.end()
    }
}
