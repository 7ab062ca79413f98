//! How a sink is set up.

use std::collections::HashMap;

use arrow::datatypes::SchemaRef;
use iceberg::TableIdent;

use crate::catalog::DELETE_OLD_METADATA;
use crate::data::{WriteOptions, table_schema};
use crate::{CatalogConfig, Error, IcebergSink, OutputMode, Result};

/// Sets up an [`IcebergSink`].
///
/// It is also the [`Sink`](change_stream::Sink) for a [`Pipeline`](change_stream::Pipeline), which writes
/// a log of the source's changes with all their columns.
#[derive(Debug, Clone)]
#[must_use]
pub struct IcebergSinkBuilder {
    catalog: CatalogConfig,
    table: String,
    schema: Option<SchemaRef>,
    properties: HashMap<String, String>,
    mode: OutputMode,
    options: WriteOptions,
}

impl IcebergSink {
    /// Starts setting up a sink for `table`, which is named `catalog.namespace.table`.
    pub fn builder(catalog: CatalogConfig, table: impl Into<String>) -> IcebergSinkBuilder {
        IcebergSinkBuilder::new(catalog, table.into())
    }
}

impl IcebergSinkBuilder {
    fn new(catalog: CatalogConfig, table: String) -> Self {
        Self {
            catalog,
            table,
            schema: None,
            // Each commit writes the whole metadata again, so the old files would soon dwarf the data.
            properties: HashMap::from([(DELETE_OLD_METADATA.to_owned(), "true".to_owned())]),
            mode: OutputMode::default(),
            options: WriteOptions { fanout: None, memory_limit: 256 << 20 },
        }
    }

    /// The source's columns. A missing table is created with them, unpartitioned and in format
    /// version 2. An existing one is checked against them.
    pub fn schema(self, schema: SchemaRef) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// A property for the table, if it has to be created.
    pub fn table_property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(name.into(), value.into());
        self
    }

    /// Whether commits add to the table, as by default, or replace what it holds.
    pub fn output_mode(self, mode: OutputMode) -> Self {
        Self { mode, ..self }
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
        self.options.memory_limit = bytes;
        self
    }

    /// Opens or creates the table, and checks that it fits.
    ///
    /// # Errors
    ///
    /// [`Error::TableNotFound`] if there is neither a table nor a schema, and [`Error::Column`] if
    /// the schema does not fit.
    pub async fn open(self) -> Result<IcebergSink> {
        let (catalog_name, name) = parse_name(&self.table)?;
        let catalog = self.catalog.open(catalog_name).await?;
        let table = match (catalog.load(&name).await?, &self.schema) {
            (Some(table), _) => table,
            (None, Some(schema)) => {
                catalog.create(&name, table_schema(schema)?, self.properties).await?
            }
            (None, None) => return Err(Error::TableNotFound { table: self.table }),
        };
        IcebergSink::new(catalog, table, self.mode, self.options, self.schema)
    }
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
