//! Where tables are registered.
//!
//! The `iceberg` crate loads and creates tables. It can commit only plain appends, so the commit
//! itself is made here, for each kind of catalog.

mod change;
mod config;
mod rest;
mod sqlite;

use std::collections::HashMap;

use iceberg::spec::{Schema, TableMetadata};
use iceberg::table::Table;
use iceberg::{ErrorKind, Runtime, TableCreation, TableIdent};

pub(crate) use change::Change;
pub use config::CatalogConfig;
use rest::Rest;
pub(crate) use sqlite::DELETE_OLD_METADATA;
use sqlite::Sqlite;

use crate::{Error, Result};

#[derive(Debug)]
pub(crate) enum Catalog {
    Sqlite(Sqlite),
    Rest(Rest),
}

impl Catalog {
    fn tables(&self) -> &dyn iceberg::Catalog {
        match self {
            Self::Sqlite(sqlite) => &sqlite.tables,
            Self::Rest(rest) => &rest.tables,
        }
    }

    pub(crate) async fn load(&self, name: &TableIdent) -> Result<Option<Table>> {
        match self.tables().load_table(name).await {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::TableNotFound | ErrorKind::NamespaceNotFound
                ) =>
            {
                Ok(None)
            }
            loaded => Ok(Some(loaded?)),
        }
    }

    /// Creates the table and its namespace, unless another writer just has.
    pub(crate) async fn create(
        &self,
        name: &TableIdent,
        schema: Schema,
        properties: HashMap<String, String>,
    ) -> Result<Table> {
        let (tables, namespace) = (self.tables(), name.namespace());
        if !tables.namespace_exists(namespace).await?
            && let Err(error) = tables.create_namespace(namespace, HashMap::new()).await
            && !tables.namespace_exists(namespace).await?
        {
            return Err(error.into());
        }
        let creation = TableCreation::builder().name(name.name().to_owned()).schema(schema);
        match tables.create_table(namespace, creation.properties(properties).build()).await {
            Ok(table) => Ok(table),
            Err(error) => self.load(name).await?.ok_or(error.into()),
        }
    }

    /// The table as it is now.
    pub(crate) async fn refresh(&self, table: &Table) -> Result<Table> {
        if let Self::Sqlite(sqlite) = self
            && sqlite.is_current(table).await?
        {
            return Ok(table.clone());
        }
        let fresh = self.load(table.identifier()).await?;
        fresh
            .filter(|fresh| fresh.metadata().uuid() == table.metadata().uuid())
            .ok_or_else(|| Error::TableReplaced { table: table.identifier().to_string() })
    }

    /// The table after the change. `None` if another writer got in first. After an error, the
    /// change may or may not have been made.
    pub(crate) async fn commit(&self, table: &Table, change: Change) -> Result<Option<Table>> {
        let committed = match self {
            Self::Sqlite(sqlite) => sqlite.commit(table, change).await?,
            Self::Rest(rest) => rest.commit(table, change).await?,
        };
        committed.map(|(location, metadata)| with_metadata(table, location, metadata)).transpose()
    }
}

fn with_metadata(table: &Table, location: String, metadata: TableMetadata) -> Result<Table> {
    let builder = Table::builder()
        .identifier(table.identifier().clone())
        .file_io(table.file_io().clone())
        .runtime(Runtime::try_current()?)
        .disable_cache();
    Ok(builder.metadata_location(location).metadata(metadata).build()?)
}
