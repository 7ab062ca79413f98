//! The sink's settings.

use std::time::Duration;

use anyhow::Result;
use arrow::datatypes::Schema;
use change_stream::Sink;
use delta_merge::{DeleteMode, MemoryBudget, MergeSink, MergeSinkBuilder, TableLocation};
use pixels_cdc_source::{
    BucketColumn, OP_COLUMN, PREVIOUS_KEY_COLUMN, TRANSACTION_COLUMNS, UNCHANGED_COLUMN,
};
use pixels_metadata::{BUCKET_COLUMN, BucketCounts};

use super::Catalog;
use crate::pixels::bucket_counts;
use crate::settings::{Settings, known};

const DELETED_FLAG_COLUMN: &str = "_pixels_is_deleted";
const DELETED_AT_COLUMN: &str = "_pixels_deleted_at";
/// The columns that the job fills in, which a source need not have.
pub const OWN_COLUMNS: [&str; 3] = [DELETED_FLAG_COLUMN, DELETED_AT_COLUMN, BUCKET_COLUMN];

#[derive(Debug, Clone)]
pub struct SinkSettings {
    pub partition_columns: Option<Vec<String>>,
    pub buckets: BucketCounts,
    pub memory: MemoryBudget,
    pub catalog: Catalog,
    delete_mode: Option<DeleteMode>,
    deletion_vectors: Option<bool>,
    retention: Option<Duration>,
    purge_after: Option<Duration>,
    properties: Vec<(String, String)>,
    auto_create: bool,
    pub sequence_columns: Vec<String>,
    delete_retention: Duration,
}

impl SinkSettings {
    pub fn read(settings: &Settings) -> Result<Self> {
        Ok(Self {
            partition_columns: settings.get(&known::PARTITION_BY)?,
            buckets: bucket_counts(settings)?,
            memory: super::memory_budget(settings.get(&known::MEMORY_LIMIT)?),
            catalog: Catalog::read(settings)?,
            delete_mode: settings.explicit(&known::DELETE_MODE)?,
            deletion_vectors: settings.explicit(&known::DELETION_VECTORS)?,
            retention: settings.get(&known::RETENTION)?,
            purge_after: settings.get(&known::PURGE_AFTER)?,
            properties: settings.all(&known::TABLE_PROPERTY)?,
            auto_create: settings.require(&known::AUTO_CREATE)?,
            sequence_columns: settings.get(&known::SEQUENCE_COLUMN)?.unwrap_or_default(),
            delete_retention: settings.require(&known::DELETE_RETENTION)?,
        })
    }

    /// Adds `_pixels_bucket_id` to the rows for a table that has it.
    pub fn bucket_column(&self, table: &Schema, key: &[String]) -> BucketColumn {
        BucketColumn::new(table, key, self.buckets.hashed_and_stored())
    }

    /// The end of a pipeline for `table` of the source's `database`.
    pub fn sink(&self, location: &TableLocation, database: &str, table: &str) -> Box<dyn Sink> {
        self.catalog.around(self.builder(location.clone()), location, database, table)
    }

    /// A sink that knows the `_pixels_*` columns, and is yet to be given a schema and a key.
    pub fn builder(&self, location: TableLocation) -> MergeSinkBuilder {
        let mut builder = MergeSink::builder(location)
            .previous_key_column(PREVIOUS_KEY_COLUMN)
            .unchanged_column(UNCHANGED_COLUMN)
            .ignore_columns(TRANSACTION_COLUMNS.into_iter().chain([OP_COLUMN]))
            .insert_only_columns([BUCKET_COLUMN])
            .soft_delete_columns(DELETED_FLAG_COLUMN, DELETED_AT_COLUMN)
            .sequence_columns(&self.sequence_columns)
            .delete_retention(self.delete_retention)
            .auto_create(self.auto_create)
            .map_columns_if_needed(true)
            .memory_budget(self.memory.clone());
        if let Some(mode) = self.delete_mode {
            builder = builder.delete_mode(mode);
        }
        if let Some(enabled) = self.deletion_vectors {
            builder = builder.deletion_vectors(enabled);
        }
        if let Some(columns) = &self.partition_columns {
            builder = builder.partition_by(columns);
        }
        builder = self.retention.into_iter().fold(builder, MergeSinkBuilder::retention);
        builder = self.purge_after.into_iter().fold(builder, MergeSinkBuilder::purge_after);
        self.properties
            .iter()
            .fold(builder, |builder, (name, value)| builder.table_property(name, value))
    }
}
