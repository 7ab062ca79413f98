//! A table's metadata, parsed once.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use delta_kernel::table_properties::TableProperties;
use deltalake::kernel::StructType;

use super::{Metadata, parse_interval, properties};
use crate::schema::{LengthLimits, Mapping, position_of, to_arrow_field};
use crate::{Error, Result};

/// The columns, partitioning and settings of a table.
#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) metadata: Metadata,
    pub(crate) delta_schema: StructType,
    /// The columns as declared.
    pub(crate) schema: SchemaRef,
    /// The same columns, all nullable, as changes and data files have them.
    pub(crate) rows_schema: SchemaRef,
    pub(crate) partition_columns: Vec<usize>,
    pub(crate) properties: TableProperties,
    /// By column.
    pub(crate) length_limits: Vec<Option<LengthLimits>>,
}

impl Layout {
    pub(crate) fn new(metadata: Metadata) -> Result<Arc<Self>> {
        let schema = match metadata.schema_string.as_str() {
            "" => r#"{"type":"struct","fields":[]}"#,
            schema => schema,
        };
        let mode = metadata.configuration.get(properties::MAPPING_MODE).map(|it| it.to_lowercase());
        let mapping = match mode.as_deref() {
            Some("name") => Mapping::ByName,
            Some("id") => Mapping::ById,
            _ => Mapping::None,
        };
        let delta_schema: StructType = serde_json::from_str(schema)
            .map_err(|cause| Error::damaged("the table's schema", cause))?;
        let fields = delta_schema
            .fields()
            .map(|field| to_arrow_field(field, mapping))
            .collect::<Result<Fields>>()?;
        let nullable: Fields =
            fields.iter().map(|field| field.as_ref().clone().with_nullable(true)).collect();
        let mut layout = Self {
            properties: TableProperties::from(&properties::for_kernel(&metadata.configuration)),
            length_limits: delta_schema.fields().map(LengthLimits::of).collect(),
            schema: Arc::new(Schema::new(fields)),
            rows_schema: Arc::new(Schema::new(nullable)),
            partition_columns: Vec::new(),
            delta_schema,
            metadata,
        };
        layout.partition_columns =
            layout.positions(&layout.metadata.partition_columns, "a partition column")?;
        Ok(Arc::new(layout))
    }

    pub(crate) fn field(&self, column: usize) -> &Field {
        self.schema.field(column)
    }

    pub(crate) fn all_columns(&self) -> Vec<usize> {
        (0..self.schema.fields().len()).collect()
    }

    /// The names of all columns, for a message.
    pub(crate) fn column_names(&self) -> String {
        self.schema
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        position_of(self.schema.fields(), name)
    }

    /// The positions of `names`, each of which must be a column of a primitive type.
    pub(crate) fn positions(&self, names: &[impl AsRef<str>], role: &str) -> Result<Vec<usize>> {
        let find = |name: &str| match self.position(name) {
            Some(at) if self.field(at).data_type().is_nested() => {
                Err(Error::column(name, format!("has a nested type, so it cannot be {role}")))
            }
            Some(at) => Ok(at),
            None => {
                let columns = self.column_names();
                Err(Error::column(
                    name,
                    format!("is named as {role}, but the table's columns are {columns}"),
                ))
            }
        };
        names.iter().map(|name| find(name.as_ref())).collect()
    }

    pub(crate) fn property(&self, name: &str) -> Option<&str> {
        self.metadata.configuration.get(name).map(String::as_str)
    }

    pub(crate) fn is_enabled(&self, name: &str) -> bool {
        self.property(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The key that the table was created with, if this crate created it.
    pub(crate) fn recorded_key(&self) -> Option<Vec<String>> {
        self.listed_names(properties::PRIMARY_KEY)
    }

    /// The sequence columns that the table was last merged with, if it records any.
    pub(crate) fn recorded_sequence(&self) -> Option<Vec<String>> {
        self.listed_names(properties::SEQUENCE_COLUMNS)
    }

    fn listed_names(&self, property: &str) -> Option<Vec<String>> {
        let names = self.property(property)?.split(',').map(str::trim);
        Some(names.filter(|name| !name.is_empty()).map(str::to_owned).collect())
    }

    /// How long a file is kept after its last use.
    pub(crate) fn file_retention(&self) -> Result<Duration> {
        self.retention(properties::FILE_RETENTION, properties::DELTA_FILE_RETENTION)
    }

    pub(crate) fn log_retention(&self) -> Result<Duration> {
        self.retention(properties::LOG_RETENTION, properties::DELTA_LOG_RETENTION)
    }

    /// How long a deleted row may stay in a live file, if that is limited.
    pub(crate) fn purge_after(&self) -> Option<Duration> {
        parse_interval(self.property(properties::PURGE_AFTER)?)
    }

    /// One that cannot be read is an error, since a guess would delete files.
    fn retention(&self, name: &str, default: Duration) -> Result<Duration> {
        let Some(value) = self.property(name) else { return Ok(default) };
        parse_interval(value).ok_or_else(|| {
            Error::InvalidOption(format!(
                "table property `{name}` is `{value}`; write it like `interval 7 days`"
            ))
        })
    }
}
