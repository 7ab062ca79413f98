//! A table's metadata, parsed once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use change_stream::{position_of, same_name};
use delta_kernel::table_properties::TableProperties;
use deltalake::kernel::StructType;

use super::declarations::{constraints, is_filled_in};
use super::{ColumnHistory, Metadata, Protocol, parse_interval, properties};
use crate::schema::{Column, LengthLimits, Mapping, file_field, stored_name, to_arrow_field};
use crate::{Error, Result};

/// The columns, partitioning and settings of a table.
#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) metadata: Metadata,
    pub(crate) delta_schema: StructType,
    /// The same as a tree.
    pub(crate) columns: Column,
    pub(crate) mapping: Mapping,
    /// The columns as declared.
    pub(crate) schema: SchemaRef,
    /// The same columns, all nullable, as changes have them.
    pub(crate) rows_schema: SchemaRef,
    /// Those and then, under row tracking, each row's id and commit version.
    pub(crate) copied_schema: SchemaRef,
    /// By column, how data files have it, if they can.
    pub(crate) file_fields: Vec<Option<FieldRef>>,
    pub(crate) partition_columns: Vec<usize>,
    /// Whether data files hold the partition columns too.
    pub(crate) materializes_partitions: bool,
    /// The paths in data files of the clustering columns.
    pub(crate) clustering: Vec<Vec<String>>,
    /// The same for the columns that get statistics, if the table names them.
    pub(crate) statistics_paths: Option<Vec<Vec<String>>>,
    pub(crate) properties: TableProperties,
    /// By column.
    pub(crate) length_limits: Vec<Option<LengthLimits>>,
    history: Option<ColumnHistory>,
    /// As [`ColumnHistory::former_names`], with the renames that this process has seen others make.
    former_names: BTreeMap<String, String>,
}

impl Layout {
    /// `earlier` is the layout that it takes the place of.
    pub(crate) fn new(
        metadata: Metadata,
        protocol: &Protocol,
        clustering: Vec<Vec<String>>,
        earlier: Option<&Self>,
    ) -> Result<Arc<Self>> {
        let schema = match metadata.schema_string.as_str() {
            "" => r#"{"type":"struct","fields":[]}"#,
            schema => schema,
        };
        let (configuration, mapping) =
            (&metadata.configuration, properties::mapping(&metadata.configuration));
        let delta_schema: StructType = serde_json::from_str(schema)
            .map_err(|cause| Error::damaged("the table's schema", cause))?;
        let columns = Column::table(delta_schema.fields().map(Column::of).collect());
        let fields = delta_schema
            .fields()
            .map(|field| to_arrow_field(field, mapping))
            .collect::<Result<Fields>>()?;
        let nullable: Fields =
            fields.iter().map(|field| field.as_ref().clone().with_nullable(true)).collect();
        let copied: Fields = nullable.iter().cloned().chain(row_id_fields(configuration)).collect();
        let in_file = |(field, column): (&FieldRef, _)| file_field(field, column, mapping);
        let parsed = TableProperties::from(&properties::for_kernel(configuration));
        let statistics_paths = parsed.data_skipping_stats_columns.as_ref().map(|names| {
            names.iter().filter_map(|name| stored_path(&columns, name.path(), mapping)).collect()
        });
        let mut layout = Self {
            properties: parsed,
            length_limits: delta_schema.fields().map(LengthLimits::of).collect(),
            file_fields: nullable.iter().zip(&columns.children).map(in_file).collect(),
            schema: Arc::new(Schema::new(fields)),
            rows_schema: Arc::new(Schema::new(nullable)),
            copied_schema: Arc::new(Schema::new(copied)),
            partition_columns: Vec::new(),
            materializes_partitions: protocol.supports("materializePartitionColumns"),
            history: ColumnHistory::parse(configuration.get(properties::COLUMN_HISTORY)),
            former_names: BTreeMap::new(),
            statistics_paths,
            clustering,
            mapping,
            columns,
            delta_schema,
            metadata,
        };
        layout.partition_columns =
            layout.positions(&layout.metadata.partition_columns, "a partition column")?;
        layout.former_names = layout.gather_former_names(earlier);
        Ok(Arc::new(layout))
    }

    fn gather_former_names(&self, earlier: Option<&Self>) -> BTreeMap<String, String> {
        if self.mapping == Mapping::None {
            return self.history.iter().flat_map(|it| it.former_names.clone()).collect();
        }
        let entry =
            |name: &str, field: &Field| (name.to_lowercase(), stored_name(field).to_owned());
        // A column that was there when mapping began is stored under the name that it had then.
        let mut names: BTreeMap<_, _> =
            self.schema.fields().iter().map(|it| entry(stored_name(it), it)).collect();
        names.extend(earlier.iter().flat_map(|it| it.former_names.clone()));
        names.extend(self.history.iter().flat_map(|it| it.former_names.clone()));
        for field in earlier.iter().flat_map(|it| it.schema.fields()) {
            if self.position(field.name()).is_none() {
                names.extend([entry(field.name(), field)]);
            }
        }
        names
    }

    pub(crate) fn history(&self) -> Result<&ColumnHistory> {
        self.history.as_ref().ok_or_else(ColumnHistory::unreadable)
    }

    /// DuckDB reads NULL from the partition columns of a table with column mapping, so such a table is
    /// not given that unless a name needs it.
    pub(crate) fn shuns_mapping(&self) -> bool {
        self.mapping == Mapping::None && !self.partition_columns.is_empty()
    }

    /// Whether rows keep their ids when they are updated or copied.
    pub(crate) fn keeps_row_ids(&self) -> bool {
        self.copied_schema.fields().len() > self.schema.fields().len()
    }

    /// Whether a file that was written for `other` is as one written for this would be.
    pub(crate) fn stores_like(&self, other: &Self) -> bool {
        let hidden = |it: &Self| it.copied_schema.fields()[it.file_fields.len()..].to_vec();
        self.file_fields == other.file_fields
            && self.partition_columns == other.partition_columns
            && self.materializes_partitions == other.materializes_partitions
            && self.clustering == other.clustering
            && hidden(self) == hidden(other)
    }

    /// Whether rows that were checked and filled in for `other` are right for this too.
    pub(crate) fn declares_like(&self, other: &Self) -> bool {
        let constraints = |it: &Self| constraints(&it.metadata.configuration, &it.columns).ok();
        let filled_in = |it: &Self| {
            Vec::from_iter(it.columns.children.iter().filter(|it| is_filled_in(it)).cloned())
        };
        self.schema == other.schema
            && filled_in(self) == filled_in(other)
            && constraints(self) == constraints(other)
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

    pub(crate) fn stored_position(&self, name: &str) -> Option<usize> {
        self.schema.fields().iter().position(|field| same_name(stored_name(field), name))
    }

    /// The column that was called `name` before it was renamed.
    pub(crate) fn former_position(&self, name: &str) -> Option<usize> {
        self.stored_position(self.former_names.get(&name.to_lowercase())?)
    }

    /// The column that is or was called `name`.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.position(name).or_else(|| self.former_position(name))
    }

    /// Each name that a column has given up, with the one that it has now.
    pub(crate) fn renames(&self) -> Vec<(String, String)> {
        let former = self.former_names.keys().filter(|name| self.position(name).is_none());
        let rename =
            |name: &String| Some((name.clone(), self.field(self.find(name)?).name().clone()));
        former.filter_map(rename).collect()
    }

    /// The positions of `names`, each of which must be a column of a primitive type.
    pub(crate) fn positions(&self, names: &[impl AsRef<str>], role: &str) -> Result<Vec<usize>> {
        let find = |name: &str| match self.find(name) {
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
        properties::is_enabled(&self.metadata.configuration, name)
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
        let present = |name| match self.stored_position(name) {
            Some(at) if self.mapping != Mapping::None => self.field(at).name().clone(),
            _ => name.to_owned(),
        };
        Some(names.filter(|name| !name.is_empty()).map(present).collect())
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

fn row_id_fields(configuration: &BTreeMap<String, String>) -> Vec<FieldRef> {
    let field = |(property, _): (&str, &str)| {
        let name = configuration.get(property);
        let name =
            name.filter(|_| properties::is_enabled(configuration, properties::ROW_TRACKING))?;
        Some(Arc::new(Field::new(name, DataType::Int64, true)))
    };
    properties::ROW_ID_COLUMNS.into_iter().map(field).collect::<Option<_>>().unwrap_or_default()
}

fn stored_path(mut column: &Column, names: &[String], mapping: Mapping) -> Option<Vec<String>> {
    let descend = |name: &String| {
        column = &column.children[column.child(name)?];
        Some(column.stored_name(mapping != Mapping::None).to_owned())
    };
    names.iter().map(descend).collect()
}
