//! How a sink is set up.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use change_stream::{Description, MemoryBudget, OnSchemaChange, Run};
use iceberg::TableIdent;
use lake_store::Clock;

use crate::creation::{Creation, column_ids, key_ids};
use crate::format::Metadata;
use crate::options::Options;
use crate::table::Head;
use crate::update::ColumnRecord;
use crate::{CatalogConfig, Error, IcebergSink, OutputMode, Result};

/// Sets up an [`IcebergSink`].
///
/// It is also the [`Sink`](change_stream::Sink) for a [`Pipeline`](change_stream::Pipeline), whose source
/// fills in what is left open here. Unless the mode is [update](OutputMode::Update), a pipeline writes a log
/// of the source's changes with all their columns.
#[derive(Debug, Clone)]
#[must_use]
pub struct IcebergSinkBuilder {
    pub(crate) catalog: CatalogConfig,
    pub(crate) options: Options,
    table: String,
    schema: Option<SchemaRef>,
    creation: Creation,
    key: Vec<String>,
    source_key: Vec<String>,
    sequence: Vec<String>,
    upkeep: Option<bool>,
    on_schema_change: Option<OnSchemaChange>,
}

impl IcebergSink {
    /// Starts setting up a sink for `table`, which is named `catalog.namespace.table`.
    pub fn builder(catalog: CatalogConfig, table: impl Into<String>) -> IcebergSinkBuilder {
        IcebergSinkBuilder::new(catalog, table.into())
    }
}

impl IcebergSinkBuilder {
    fn new(catalog: CatalogConfig, table: String) -> Self {
        let (options, schema, creation, key, source_key, sequence, upkeep, on_schema_change) =
            Default::default();
        Self {
            catalog,
            options,
            table,
            schema,
            creation,
            key,
            source_key,
            sequence,
            upkeep,
            on_schema_change,
        }
    }

    /// The source's columns. A missing table is created with them. Unless the mode is update, an existing
    /// one is checked against them.
    pub fn schema(self, schema: SchemaRef) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// The partition fields of the table, if it has to be created. Each is a column, or `year(c)`,
    /// `month(c)`, `day(c)`, `hour(c)`, `bucket(N, c)` or `truncate(N, c)`.
    pub fn partition_by(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.creation.partition_fields = names(fields);
        self
    }

    /// A property for the table, if it has to be created. `format-version` is 2 unless set.
    pub fn table_property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.creation.properties.insert(name.into(), value.into());
        self
    }

    /// Whether commits add to the table, as by default, replace what it holds, or change it by key.
    pub fn output_mode(mut self, mode: OutputMode) -> Self {
        self.options.mode = mode;
        self
    }

    /// In update mode, the columns that identify a row. Unless set, they are the table's identifier fields,
    /// or else the key of a pipeline's source.
    pub fn primary_key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: names(columns), ..self }
    }

    /// In update mode, the column that [says what a change does](Description::op_column).
    pub fn op_column(mut self, name: impl Into<String>) -> Self {
        self.options.op_column = Some(name.into());
        self
    }

    /// In update mode, the column with [the key that a row moves from](Description::previous_key_column).
    pub fn previous_key_column(mut self, name: impl Into<String>) -> Self {
        self.options.previous_key_column = Some(name.into());
        self
    }

    /// In update mode, the column that [lists the unchanged ones](Description::unchanged_column).
    pub fn unchanged_column(mut self, name: impl Into<String>) -> Self {
        self.options.unchanged_column = Some(name.into());
        self
    }

    /// In update mode, the columns that order a key's changes. One that is older than the key's row or its
    /// delete is dropped. The table records them for later sinks.
    pub fn sequence_columns(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { sequence: names(columns), ..self }
    }

    /// With sequence columns, how long a delete is remembered at least. Seven days unless set.
    pub fn delete_retention(mut self, retention: Duration) -> Self {
        self.options.delete_retention = retention;
        self
    }

    /// In update mode, whether columns are also widened, renamed and dropped as the source's are. A new
    /// column is always added.
    pub fn on_schema_change(self, policy: OnSchemaChange) -> Self {
        Self { on_schema_change: Some(policy), ..self }
    }

    /// Whether the sink compacts files, expires snapshots and deletes orphans in the background. Unless
    /// set, it does in update mode and in a pipeline.
    ///
    /// **A table that such a sink creates keeps its snapshots for one hour,** unless the property
    /// `history.expire.max-snapshot-age-ms` is given.
    pub fn upkeep(self, is_enabled: bool) -> Self {
        Self { upkeep: Some(is_enabled), ..self }
    }

    /// How old a file that nothing refers to must be for upkeep to delete it. Three days unless set. **It
    /// must be longer than any writer takes from writing a file to committing it.**
    pub fn orphan_age(mut self, age: Duration) -> Self {
        self.options.orphan_age = age;
        self
    }

    /// Bounds the memory of the key index and of compaction. Sinks may share a budget.
    pub fn memory_budget(mut self, budget: MemoryBudget) -> Self {
        self.options.memory = budget;
        self
    }

    /// Replaces the system's time, for tests.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.options.clock = clock;
        self
    }

    /// Overrides the table's `write.spark.fanout.enabled`, which is false unless set.
    ///
    /// With fanout, a file stays open for each partition until the commit. Without, one file is
    /// open at a time, so each batch writes a file for each of its partitions.
    pub fn fanout(mut self, enabled: bool) -> Self {
        self.options.fanout = Some(enabled);
        self
    }

    /// Bounds the open files, which are held in memory: past it, the largest is closed. 256 MiB
    /// unless set.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.options.open_file_bytes = bytes;
        self
    }

    /// Opens or creates the table, and checks that it fits.
    ///
    /// # Errors
    ///
    /// [`Error::TableNotFound`] if there is neither a table nor a schema, and [`Error::Column`] if
    /// the schema does not fit.
    pub async fn open(self) -> Result<IcebergSink> {
        let checked = self.schema.clone().filter(|_| self.options.mode != OutputMode::Update);
        let sink = self.open_or_create(None).await?;
        checked.map(|schema| sink.layout.conform(&RecordBatch::new_empty(schema))).transpose()?;
        Ok(sink)
    }

    /// With what it leaves open taken from a pipeline.
    pub(crate) fn completed(mut self, changes: &Description, run: &Run) -> Self {
        let options = &mut self.options;
        options.op_column = options.op_column.take().or(changes.op_column.clone());
        options.previous_key_column =
            options.previous_key_column.take().or(changes.previous_key_column.clone());
        options.unchanged_column =
            options.unchanged_column.take().or(changes.unchanged_column.clone());
        options.is_shared = changes.shard.is_some() || changes.is_brief;
        options.ignored_columns = changes.context_columns.clone();
        options.insert_only_columns = names(changes.derived_columns.iter().map(|it| it.name()));
        options.memory = run.memory.clone().unwrap_or(options.memory.clone());
        Self {
            source_key: changes.key.clone(),
            upkeep: self.upkeep.or(Some(!changes.is_brief)),
            on_schema_change: self.on_schema_change.or(Some(run.on_schema_change)),
            ..self
        }
    }

    /// A missing table is created with the builder's schema, or else with `source`.
    pub(crate) async fn open_or_create(mut self, source: Option<SchemaRef>) -> Result<IcebergSink> {
        self.options.has_upkeep = self.upkeep.unwrap_or(self.options.mode == OutputMode::Update);
        self.options.on_schema_change = self.on_schema_change.unwrap_or_default();
        let (catalog_name, name) = parse_name(&self.table)?;
        let catalog = self.catalog.clone().open(catalog_name, name).await?;
        let mut version = catalog.load(None).await?;
        if let (None, Some(schema)) = (&version, self.schema.as_ref().or(source.as_ref())) {
            let key = if self.key.is_empty() { &self.source_key } else { &self.key };
            let table = self.creation.new_table(schema, key, &self.options)?;
            column_ids(&table.schema, &self.sequence, "as a sequence column")?;
            catalog.create(table).await?;
            version = catalog.load(None).await?;
        }
        let version = version.ok_or_else(|| Error::TableNotFound { table: self.table.clone() })?;
        self.find_key_and_sequence(&version.metadata)?;
        IcebergSink::new(Head::new(self.table, Arc::new(self.options), catalog, version))
    }

    fn find_key_and_sequence(&mut self, table: &Metadata) -> Result<()> {
        let schema = table.definition.current_schema();
        let mut identifiers = Vec::from_iter(schema.identifier_field_ids());
        identifiers.sort_unstable();
        if self.options.mode != OutputMode::Update {
            self.options.key = identifiers;
            return Ok(());
        } else if table.format_version() < 2 {
            return Err(Error::invalid(format!(
                "`{}` has format version 1; set its `format-version` to 2 or 3 for update mode",
                self.table
            )));
        }
        let identifiers =
            names(identifiers.into_iter().filter_map(|id| schema.name_by_field_id(id)));
        let key = [&self.key, &identifiers]
            .into_iter()
            .find(|it| !it.is_empty())
            .unwrap_or(&self.source_key);
        self.options.key = key_ids(schema, key)?;
        // A name that the table lacks may be a new one for a column of its key.
        let is_outside_key = |name: &&String| {
            schema
                .field_by_name_case_insensitive(name)
                .is_some_and(|it| !self.options.key.contains(&it.id))
        };
        if self.key.is_empty()
            && let Some(name) = self.source_key.iter().find(is_outside_key)
        {
            let problem = format!(
                "is in the source's key, but the table is identified by {identifiers:?}; change its identifier fields, or name the key"
            );
            return Err(Error::column(name, problem));
        } else if let Some(name) = identifiers.iter().find(is_outside_key) {
            tracing::warn!(
                column = name,
                "the key lacks one of the table's identifier fields, so rows that differ in it replace each other"
            );
        }
        self.options.sequence = ColumnRecord::of(table)?.sequence_fields;
        if !self.sequence.is_empty() {
            self.options.sequence = column_ids(schema, &self.sequence, "as a sequence column")?;
        }
        match self
            .options
            .sequence
            .iter()
            .find(|id| self.options.key.contains(id))
            .and_then(|id| schema.name_by_field_id(*id))
        {
            Some(name) => {
                Err(Error::column(name, "is in the key, so it cannot be a sequence column"))
            }
            None => Ok(()),
        }
    }
}

fn names(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

/// The parts become folders and parts of URLs, so they must not be able to leave their place.
fn parse_name(table: &str) -> Result<(&str, TableIdent)> {
    let parts: Vec<_> = table.split('.').collect();
    let is_plain = |part: &&str| {
        !part.trim().is_empty() && !part.contains(|c: char| c.is_control() || "/\\?#%".contains(c))
    };
    match &parts[..] {
        [catalog, name @ ..] if name.len() >= 2 && parts.iter().all(is_plain) => {
            Ok((catalog, TableIdent::from_strs(name)?))
        }
        _ => Err(Error::InvalidOption(format!(
            "`{table}` is not a table name; write `catalog.namespace.table`, with none of / \\ ? # %"
        ))),
    }
}
