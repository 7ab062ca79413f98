//! Looks at the table's definition, which the source database may change at any time.

use std::{sync::Arc, time::Duration};

use pixels_metadata::{Catalog, TableDefinition};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::{Error, Result, backoff::Backoff, handle::Shared};

/// A glance that takes longer than this is given up, so that a slow service holds up no change.
const GLANCE_TIMEOUT: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

pub(super) struct Watch {
    catalog: Arc<dyn Catalog>,
    next_glance_at: Instant,
    has_failed: bool,
}

impl Watch {
    pub(super) fn new(catalog: Arc<dyn Catalog>) -> Self {
        Self { catalog, next_glance_at: Instant::now(), has_failed: false }
    }

    /// Waits until the service has had twice as long a rest as the last glance took.
    pub(super) async fn rest(&self) {
        if !self.has_failed && Instant::now() < self.next_glance_at {
            sleep_until(self.next_glance_at).await;
        }
    }

    /// The table as it is now, unless the catalog is failing.
    pub(super) async fn glance(&mut self, table: &TableDefinition) -> Option<Arc<TableDefinition>> {
        let started = Instant::now();
        if self.has_failed && started < self.next_glance_at {
            return None;
        }
        let found = match timeout(GLANCE_TIMEOUT, self.look_up(table)).await {
            Ok(found) => found.map_err(|error| error.to_string()),
            Err(elapsed) => Err(elapsed.to_string()),
        };
        let pause = match &found {
            Ok(_) => LONGEST_PAUSE.min(started.elapsed() * 2),
            Err(error) => {
                let table = table.name();
                tracing::warn!(table, error, "cannot check that the table's columns are unchanged");
                PAUSE_AFTER_FAILURE
            }
        };
        // Timers count whole milliseconds, which a catalog in memory is not worth.
        let pause = Duration::from_millis(pause.as_millis() as u64);
        (self.next_glance_at, self.has_failed) = (Instant::now() + pause, found.is_err());
        found.ok()
    }

    /// The table as it is now, for a record that cannot be read without knowing.
    pub(super) async fn insist(
        &self,
        table: &TableDefinition,
        shared: &Shared,
    ) -> Result<Arc<TableDefinition>> {
        let mut backoff = Backoff::default();
        loop {
            match self.look_up(table).await {
                Err(error) if error.is_retryable() && !shared.stopping.is_cancelled() => {
                    tracing::warn!(table = shared.table_name, %error, "cannot look the table up");
                    let pause =
                        backoff.after_failure(shared.settings.give_up_after).ok_or(error)?;
                    shared.stopping.run_until_cancelled(sleep(pause)).await;
                }
                found => return found,
            }
        }
    }

    async fn look_up(&self, table: &TableDefinition) -> Result<Arc<TableDefinition>> {
        self.catalog.invalidate(table.database(), table.name()).await;
        self.catalog.table(table.database(), table.name()).await.map_err(Error::from)
    }
}
