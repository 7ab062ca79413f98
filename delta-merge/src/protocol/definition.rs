//! New and altered table definitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use change_stream::same_name;
use delta_kernel::table_properties::TableProperties;
use deltalake::kernel::{StructField, StructType};
use serde_json::json;

use super::{Layout, Metadata, Protocol, parse_interval, properties};
use crate::schema::{as_stored, to_delta_field};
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
    /// A table that does not exist yet.
    pub(crate) fn new(
        fields: &[Field],
        partition_columns: &[String],
        configuration: BTreeMap<String, String>,
        now_millis: i64,
    ) -> Result<Self> {
        let metadata = Metadata {
            id: uuid::Uuid::new_v4().to_string(),
            name: None,
            description: None,
            format: json!({"provider": "parquet", "options": {}}),
            schema_string: String::new(),
            partition_columns: partition_columns.to_vec(),
            configuration,
            created_time: Some(now_millis),
        };
        let definition = Self::build(&Protocol::PLAIN, metadata, delta_fields(fields)?)?;
        let mut partitions =
            definition.layout.partition_columns.iter().map(|&at| definition.layout.field(at));
        // Engines disagree on how to spell such a value.
        match partitions.find(|field| *field.data_type() == DataType::BinaryView) {
            Some(field) => {
                Err(Error::column(field.name(), "is binary, so it cannot be a partition column"))
            }
            None => Ok(definition),
        }
    }

    /// The same table with other columns altogether, for when all of its content is replaced. A
    /// column that stays keeps its comment and its constraints.
    pub(crate) fn with_columns(
        &self,
        fields: &[Field],
        partition_columns: &[String],
    ) -> Result<Self> {
        let metadata = Metadata {
            partition_columns: partition_columns.to_vec(),
            ..self.layout.metadata.clone()
        };
        let fields = fields.iter().map(|field| self.successor(field)).collect::<Result<_>>()?;
        Self::build(&self.protocol, metadata, fields)
    }

    fn successor(&self, field: &Field) -> Result<StructField> {
        let mut new = to_delta_field(field)?;
        let position = self.layout.position(field.name());
        let Some((at, old)) =
            position.and_then(|at| Some((at, self.layout.delta_schema.fields().nth(at)?)))
        else {
            return Ok(new);
        };
        new.nullable &= old.nullable;
        new.metadata.clone_from(&old.metadata);
        if as_stored(field)?.data_type() == self.layout.field(at).data_type() {
            new.data_type = old.data_type.clone();
        } else {
            new.metadata.retain(|name, _| name == "comment");
        }
        Ok(new)
    }

    /// The same table with `added` columns and `changed` properties, unless that changes nothing.
    pub(crate) fn altered(
        &self,
        added: &[Field],
        changed: &BTreeMap<String, String>,
    ) -> Result<Option<Self>> {
        let is_set = |(name, value): (&String, &String)| self.layout.property(name) == Some(value);
        if added.is_empty() && changed.iter().all(is_set) {
            return Ok(None);
        }
        let mut metadata = self.layout.metadata.clone();
        metadata.configuration.extend(changed.clone());
        // The rows that are there already have no value in a new column.
        let added: Vec<_> = added.iter().map(|field| field.clone().with_nullable(true)).collect();
        let fields =
            self.layout.delta_schema.fields().cloned().chain(delta_fields(&added)?).collect();
        Self::build(&self.protocol, metadata, fields).map(Some)
    }

    /// Refuses a `delta.` property that is misspelt, or whose value is.
    pub(crate) fn check_properties(requested: &BTreeMap<String, String>) -> Result<()> {
        let parsed = TableProperties::from(&properties::for_kernel(requested));
        let is_refused = |name: &String, value: &String| {
            let is_unknown = parsed.unknown_properties.contains_key(name);
            is_unknown && name.to_ascii_lowercase().starts_with("delta.")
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

    fn build(
        protocol: &Protocol,
        mut metadata: Metadata,
        fields: Vec<StructField>,
    ) -> Result<Self> {
        for (at, field) in fields.iter().enumerate() {
            if fields[..at].iter().any(|earlier| same_name(earlier.name(), field.name())) {
                return Err(Error::column(
                    field.name(),
                    "appears twice; Delta ignores letter case in names",
                ));
            }
        }
        for column in &mut metadata.partition_columns {
            if let Some(field) = fields.iter().find(|field| same_name(field.name(), column)) {
                column.clone_from(field.name());
            }
        }
        let schema = StructType::try_new(fields).map_err(crate::error::from_kernel)?;
        metadata.schema_string =
            serde_json::to_string(&schema).map_err(|cause| Error::Data(cause.into()))?;
        let layout = Layout::new(metadata)?;
        check_layout(&layout)?;
        let definition = Self { protocol: protocol.covering(&layout), layout };
        definition.check_writable()?;
        Ok(definition)
    }
}

fn delta_fields(fields: &[Field]) -> Result<Vec<StructField>> {
    fields.iter().map(to_delta_field).collect()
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
    match FEED_COLUMNS.iter().find(|name| layout.position(name).is_some()) {
        Some(name) if layout.is_enabled(properties::CHANGE_FEED) => {
            Err(Error::column(*name, "has a name that the change feed needs for itself; rename it"))
        }
        _ => Ok(()),
    }
}
