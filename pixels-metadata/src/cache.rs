//! Caching for any catalog.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use moka::future::Cache;

use crate::{Catalog, Result, TableDefinition};

const MAX_CACHED_TABLES: u64 = 100_000;

/// moka panics on a time to live of more than 1,000 years.
const MAX_TIME_TO_LIVE: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// Remembers the definitions that another catalog returns.
///
/// Concurrent misses for one table share one load. Errors are never cached, because a failure
/// inside the service looks like "not found". Table names are always listed afresh. Clones share
/// one cache.
#[derive(Clone, Debug)]
pub struct CachedCatalog {
    inner: Arc<dyn Catalog>,
    tables: Cache<(String, String), Arc<TableDefinition>>,
}

impl CachedCatalog {
    /// Wraps `inner`. A definition is loaded again once it is `time_to_live` old.
    pub fn new(inner: Arc<dyn Catalog>, time_to_live: Duration) -> Self {
        let tables = Cache::builder()
            .max_capacity(MAX_CACHED_TABLES)
            .time_to_live(time_to_live.min(MAX_TIME_TO_LIVE))
            .build();
        Self { inner, tables }
    }
}

#[async_trait]
impl Catalog for CachedCatalog {
    async fn table(&self, database: &str, table: &str) -> Result<Arc<TableDefinition>> {
        let key = (database.to_owned(), table.to_owned());
        let load = async { self.inner.table(database, table).await };
        self.tables.try_get_with(key, load).await.map_err(Arc::unwrap_or_clone)
    }

    async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        self.inner.table_names(database).await
    }

    async fn invalidate(&self, database: &str, table: &str) {
        // Inner first, or a look-up in between would cache its stale answer again.
        self.inner.invalidate(database, table).await;
        let key = (database.to_owned(), table.to_owned());
        self.tables.invalidate(&key).await;
    }
}
