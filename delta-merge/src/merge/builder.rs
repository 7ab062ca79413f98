//! How a sink is set up.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{Stream, StreamExt, TryStreamExt};
use lake_store::Clock;

use super::options::Options;
use super::{DeleteMode, MergeSink, NewColumns, ReplaceReport, open, replace};
use crate::files::ShardScope;
use crate::protocol::{format_interval, properties};
use crate::{BoxError, Error, MemoryBudget, OnSchemaChange, Result, Shard, TableLocation};

/// Sets up a [`MergeSink`]. Column names are matched regardless of letter case throughout.
///
/// It is also the [`Sink`](change_stream::Sink) for a [`Pipeline`](change_stream::Pipeline), where the
/// source supplies the schema, the key and the columns that describe a change, unless they are set here.
#[derive(Debug, Clone)]
#[must_use]
pub struct MergeSinkBuilder(pub(super) Options);

fn names(columns: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    columns.into_iter().map(|name| name.as_ref().to_owned()).collect()
}

impl MergeSink {
    /// Starts setting up a sink for the table at `location`.
    pub fn builder(location: TableLocation) -> MergeSinkBuilder {
        MergeSinkBuilder::new(location)
    }
}

impl MergeSinkBuilder {
    fn new(location: TableLocation) -> Self {
        Self(Options::new(location))
    }

    /// The source's columns. A missing table is created with them, and an existing one is checked
    /// against them. Those that describe a change, such as the operation, are left out.
    pub fn schema(mut self, schema: SchemaRef) -> Self {
        self.0.schema = Some(schema);
        self
    }

    /// The columns that identify a row. A table that this crate created remembers its key, so
    /// this can be left out for it, and another key is refused.
    pub fn primary_key(mut self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.0.primary_key = names(columns);
        self
    }

    /// The text column that holds each change's [operation](crate#the-form-of-a-change). Without
    /// one, every row is an upsert.
    pub fn op_column(mut self, name: impl Into<String>) -> Self {
        self.0.op_column = Some(name.into());
        self
    }

    /// The struct column that holds a row's former key where an update changes it, else NULL.
    pub fn previous_key_column(mut self, name: impl Into<String>) -> Self {
        self.0.previous_key_column = Some(name.into());
        self
    }

    /// The list column that names the columns whose old value an update keeps.
    pub fn unchanged_column(mut self, name: impl Into<String>) -> Self {
        self.0.unchanged_column = Some(name.into());
        self
    }

    /// Columns of the source that do not go into the table.
    pub fn ignore_columns(mut self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.0.ignored_columns = names(columns);
        self
    }

    /// Columns that are set when a key is inserted and kept when it is updated.
    pub fn insert_only_columns(
        mut self,
        columns: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        self.0.insert_only_columns = names(columns);
        self
    }

    /// What to do with a column that the table lacks. The default is to refuse it, but to add it in a
    /// [`Pipeline`](change_stream::Pipeline) or when [following](Self::on_schema_change).
    pub fn new_columns(mut self, policy: NewColumns) -> Self {
        self.0.new_columns = Some(policy);
        self
    }

    /// Whether the table follows other changes to the source's columns than new ones. By default it
    /// does not, unless its [`Pipeline`](change_stream::Pipeline) says so.
    ///
    /// Following adds columns and nested fields where the source has them, widens types, and lifts
    /// NOT NULL for a row that needs it. For batches that are [whole](change_stream::mark_whole) it also
    /// reorders and, given their [ids](change_stream::COLUMN_ID), renames. A column that the source
    /// drops stays in the table with its values. A new column beside a missing one is
    /// [refused](crate::Error::MaybeRenamed).
    ///
    /// It may switch column mapping on, and widens as [`alter`](crate::TableUpkeep::alter) does.
    pub fn on_schema_change(mut self, policy: OnSchemaChange) -> Self {
        self.0.on_schema_change = Some(policy);
        self
    }

    /// Whether a new table gets column mapping if a name has a space, a comma or another sign that
    /// needs it. By default such a name is refused, unless the table property
    /// `delta.columnMapping.mode` is set or the table follows its source.
    pub fn map_columns_if_needed(mut self, enabled: bool) -> Self {
        self.0.maps_if_needed = enabled;
        self
    }

    /// What a delete does. Opening an existing table in [`DeleteMode::Soft`] for the first time
    /// rewrites its files, so that old rows read `false` rather than NULL.
    pub fn delete_mode(mut self, mode: DeleteMode) -> Self {
        (self.0.delete_mode, self.0.has_delete_mode) = (mode, true);
        self
    }

    /// The names of the flag and the time of a soft delete: `_is_deleted` and `_deleted_at` unless set.
    pub fn soft_delete_columns(mut self, flag: impl Into<String>, time: impl Into<String>) -> Self {
        (self.0.deleted_flag_column, self.0.deleted_at_column) = (flag.into(), time.into());
        self
    }

    /// Columns of the table that order the changes to a key. A change that is older than the
    /// key's row or its last delete is dropped, and arrival breaks ties.
    ///
    /// The table remembers them for sinks that name none. To make it forget, set the table property
    /// `deltaMerge.sequenceColumns` to the empty string.
    pub fn sequence_columns(mut self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.0.sequence_columns = Some(names(columns)).filter(|names| !names.is_empty());
        self
    }

    /// With sequence columns, the least time for which a delete is remembered: 7 days unless set.
    /// After it, a late change can bring the row back.
    pub fn delete_retention(mut self, retention: Duration) -> Self {
        self.0.delete_retention = retention;
        self
    }

    /// Switches deletion vectors on or off, for an existing table too. Unless this is called, a
    /// new table has them and an existing one stays as it is. Without them a commit rewrites each
    /// file that holds a changed key.
    pub fn deletion_vectors(self, enabled: bool) -> Self {
        self.table_property(properties::DELETION_VECTORS, enabled.to_string())
    }

    /// How far back time travel and the change feed reach, on an existing table too. It sets
    /// `delta.deletedFileRetentionDuration` and `delta.logRetentionDuration`.
    ///
    /// Unless this is called, a new table keeps one hour and an existing one stays as it is. The
    /// longer it is, the [fewer commits](MergeSink::advised_pause) a busy table can bear.
    pub fn retention(self, retention: Duration) -> Self {
        self.table_property(properties::FILE_RETENTION, format_interval(retention))
            .table_property(properties::LOG_RETENTION, format_interval(retention))
    }

    /// Has upkeep rewrite a file without its deleted and replaced rows within `delay`. Their bytes
    /// leave storage when the [`retention`](Self::retention) has passed after that. A file is rewritten
    /// for this at most once in each `delay`.
    ///
    /// The table remembers it as `deltaMerge.purgeAfter`. Without it a few deleted rows can stay in a
    /// large file for good.
    pub fn purge_after(self, delay: Duration) -> Self {
        self.table_property(properties::PURGE_AFTER, format_interval(delay))
    }

    /// Sets a table property, on an existing table too, and raises its protocol if need be.
    pub fn table_property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.properties.insert(name.into(), value.into());
        self
    }

    /// The partition columns of a new table. An existing table with others is refused.
    pub fn partition_by(mut self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.0.partition_columns = Some(names(columns));
        self
    }

    /// Whether a missing table is created, as it is by default.
    pub fn auto_create(mut self, enabled: bool) -> Self {
        self.0.auto_create = enabled;
        self
    }

    /// Whether a missing table is created only once the first commit has passed its checks, so that
    /// input which is refused leaves nothing behind. By default it is created by `open`.
    pub fn create_lazily(mut self, enabled: bool) -> Self {
        self.0.creates_lazily = enabled;
        self
    }

    /// Bounds the sink's memory, together with every other sink that has a clone of `budget`.
    pub fn memory_budget(mut self, budget: MemoryBudget) -> Self {
        self.0.memory = budget;
        self
    }

    /// Makes this sink one of several that keep the table, each for its own keys.
    pub fn shard(mut self, shard: Shard) -> Self {
        self.0.scope = Some(Arc::new(ShardScope::new(shard.0)));
        self
    }

    /// Whether to build the key index, as by default. Without it each commit scans the table's key
    /// columns, which is cheaper if there is only one commit to make.
    pub fn keep_index(mut self, enabled: bool) -> Self {
        self.0.keeps_index = enabled;
        self
    }

    /// Whether compaction, checkpoints, log clean-up and vacuum run in the background, as by
    /// default. Without them the table gets slower to read with every commit, and a new table is left
    /// with Delta's own retentions, for whoever tends it instead.
    pub fn upkeep(mut self, enabled: bool) -> Self {
        self.0.has_upkeep = enabled;
        self
    }

    /// Replaces the system clock, which dates commits and soft deletes and decides what has expired.
    pub fn clock(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.0.clock = Clock::new(now);
        self
    }

    /// Opens or creates the table, checks that it fits, and builds the key index.
    ///
    /// # Errors
    ///
    /// If the key, a type or a table feature does not fit. Nothing has been written then.
    pub async fn open(self) -> Result<MergeSink> {
        open::open(self.0).await
    }

    /// Replaces all that the table holds with `rows`, in one commit, so a failure leaves the table
    /// as it was. Of rows with one key the last is kept.
    ///
    /// The table takes on the [`schema`](Self::schema) and key given here. It keeps its
    /// properties, its offsets, the comments and constraints of the columns that stay, the columns that
    /// it fills in by itself and, unless others are named, its partition columns. It gets a new
    /// [`generation`](MergeSink::generation).
    pub async fn replace<E: Into<BoxError>>(
        self,
        rows: impl Stream<Item = Result<RecordBatch, E>> + Send,
    ) -> Result<ReplaceReport> {
        // A replace writes the keys of all shards, so it runs without one.
        replace::replace(
            Options { scope: None, ..self.0 },
            rows.map_err(|cause| Error::Input(cause.into())).boxed(),
        )
        .await
    }
}
