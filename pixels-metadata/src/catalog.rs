//! The interface to anything that knows table definitions.

use std::{fmt::Debug, sync::Arc};

use async_trait::async_trait;

use crate::{Result, TableDefinition};

/// A source of table definitions.
#[async_trait]
pub trait Catalog: Debug + Send + Sync {
    /// The columns and primary key of a table.
    async fn table(&self, database: &str, table: &str) -> Result<Arc<TableDefinition>>;

    /// The names of a database's tables.
    async fn table_names(&self, database: &str) -> Result<Vec<String>>;

    /// Forgets what is remembered about a table, so that the next look-up is fresh.
    ///
    /// The default does nothing, which suits a catalog that remembers nothing.
    async fn invalidate(&self, _database: &str, _table: &str) {}
}
