//! The metastore that a command registers its tables in, if it was given one.

use anyhow::Result;
use change_stream::Sink;
use delta_merge::{TableLocation, TableReader};
use hive_catalog::{Entry, Metastore};

use crate::settings::{Settings, known};

const DEFAULT_DATABASE: &str = "default";

#[derive(Debug, Clone, Default)]
pub struct Catalog {
    metastore: Option<Metastore>,
    database: Option<String>,
}

impl Catalog {
    pub fn read(settings: &Settings) -> Result<Self> {
        let (metastore, database) =
            (settings.get(&known::METASTORE)?, settings.get(&known::METASTORE_DATABASE)?);
        if metastore.is_none() && database.is_some() {
            crate::bail_usage!("--catalog-database needs --catalog");
        }
        Ok(Self { metastore, database })
    }

    /// `sink`, keeping the entry of its table current. `database` is the source's.
    pub fn around(
        &self,
        sink: impl Sink + 'static,
        location: &TableLocation,
        database: &str,
        table: &str,
    ) -> Box<dyn Sink> {
        match self.entry(location, database, table) {
            Some(entry) => Box::new(entry.kept_by(sink)),
            None => Box::new(sink),
        }
    }

    /// Registers a table under the name of its folder. A failure is only logged.
    pub async fn register_folder(&self, location: &TableLocation) {
        let name = location.prefix().filename().unwrap_or_default();
        let Some(entry) = self.entry(location, DEFAULT_DATABASE, name) else { return };
        match TableReader::open(location.clone()).await {
            Ok(table) => entry.register_or_warn(&table.schema()).await,
            Err(error) => tracing::warn!(%entry, "the table's entry is not current: {error}"),
        }
    }

    fn entry(&self, location: &TableLocation, database: &str, table: &str) -> Option<Entry> {
        let database = self.database.as_deref().unwrap_or(database);
        Some(self.metastore.as_ref()?.entry(database, table, location.as_ref().hadoop_url()?))
    }
}
