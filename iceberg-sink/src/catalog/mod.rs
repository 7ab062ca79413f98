//! Where tables are registered.

mod config;
mod rest;
mod rest_client;
mod sqlite;
mod version;

pub use config::CatalogConfig;
use rest::Rest;
use sqlite::Sqlite;
pub(crate) use version::{NewTable, Version, read_metadata};

use crate::Result;
use crate::format::MetadataUpdate;

/// The catalog's entry for one table.
#[derive(Debug)]
pub(crate) enum Catalog {
    Sqlite(Sqlite),
    Rest(Rest),
}

impl Catalog {
    /// The table as it is now, which may be the `known` version.
    pub(crate) async fn load(&self, known: Option<&Version>) -> Result<Option<Version>> {
        match self {
            Self::Sqlite(sqlite) => sqlite.load(known).await,
            Self::Rest(rest) => rest.load().await,
        }
    }

    /// Creates the table and its namespace, unless another writer just has.
    pub(crate) async fn create(&self, table: NewTable) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.create(table).await,
            Self::Rest(rest) => rest.create(table).await,
        }
    }

    /// Makes `change` once `storing` has stored its files. `None` if another writer got in first. After an
    /// error, the change may or may not have been made.
    pub(crate) async fn commit(
        &self,
        base: &Version,
        change: &MetadataUpdate,
        now_millis: i64,
        storing: impl Future<Output = Result<()>>,
    ) -> Result<Option<Version>> {
        match self {
            Self::Sqlite(sqlite) => sqlite.commit(base, change, now_millis, storing).await,
            Self::Rest(rest) => {
                storing.await?;
                rest.commit(base, change).await
            }
        }
    }
}
