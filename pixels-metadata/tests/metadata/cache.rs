use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use async_trait::async_trait;
use pixels_metadata::{CachedCatalog, Catalog, Error, Result, TableDefinition};

/// Knows only `item`, and counts look-ups.
#[derive(Debug, Default)]
struct Counting(AtomicUsize);

#[async_trait]
impl Catalog for Counting {
    async fn table(&self, database: &str, table: &str) -> Result<Arc<TableDefinition>> {
        self.0.fetch_add(1, SeqCst);
        // Lets other callers miss while this load is under way.
        tokio::task::yield_now().await;
        match table {
            "item" => Ok(crate::table(table)),
            _ => Err(Error::TableNotFound { database: database.into(), table: table.into() }),
        }
    }

    async fn table_names(&self, _: &str) -> Result<Vec<String>> {
        Ok(vec!["item".into()])
    }
}

fn cached(time_to_live: Duration) -> (CachedCatalog, Arc<Counting>) {
    let loads = Arc::new(Counting::default());
    (CachedCatalog::new(loads.clone(), time_to_live), loads)
}

#[tokio::test]
async fn concurrent_misses_share_one_load() {
    let (catalog, loads) = cached(Duration::MAX);
    let lookups = (0..20).map(|_| catalog.table("shop", "item"));
    futures::future::try_join_all(lookups).await.unwrap();
    assert_eq!(loads.0.load(SeqCst), 1);
}

#[tokio::test]
async fn invalidation_forces_a_load() {
    let (catalog, loads) = cached(Duration::MAX);
    catalog.table("shop", "item").await.unwrap();
    catalog.invalidate("shop", "item").await;
    catalog.table("shop", "item").await.unwrap();
    assert_eq!(loads.0.load(SeqCst), 2);
}

#[tokio::test]
async fn a_definition_expires() {
    let time_to_live = Duration::from_millis(5);
    let (catalog, loads) = cached(time_to_live);
    catalog.table("shop", "item").await.unwrap();
    tokio::time::sleep(2 * time_to_live).await;
    catalog.table("shop", "item").await.unwrap();
    assert_eq!(loads.0.load(SeqCst), 2);
}

#[tokio::test]
async fn errors_are_not_cached() {
    let (catalog, loads) = cached(Duration::MAX);
    for _ in 0..2 {
        catalog.table("shop", "other").await.unwrap_err();
    }
    assert_eq!(loads.0.load(SeqCst), 2);
}
