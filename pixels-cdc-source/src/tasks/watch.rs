//! Looks at the table's definition, which the source database may change at any time.

use std::{sync::Arc, time::Duration};

use lake_store::Backoff;
use pixels_metadata::{Catalog, Error::*, TableDefinition};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{Result, handle::Shared};

const LONGEST_REST: Duration = Duration::from_millis(250);

pub(super) struct Watch {
    catalog: Arc<dyn Catalog>,
    rested_at: Instant,
}

impl Watch {
    pub(super) fn new(catalog: Arc<dyn Catalog>) -> Self {
        Self { catalog, rested_at: Instant::now() }
    }

    /// Waits until the service has had twice as long a rest as the last look-up took.
    pub(super) async fn rest(&self) {
        if Instant::now() < self.rested_at {
            sleep_until(self.rested_at).await;
        }
    }

    /// The table as it is now. While the catalog is away, the records wait in the spool.
    pub(super) async fn look_up(
        &mut self,
        table: &TableDefinition,
        shared: &Shared,
    ) -> Result<Arc<TableDefinition>> {
        let mut backoff = Backoff::default();
        loop {
            let started = Instant::now();
            self.catalog.invalidate(table.database(), table.name()).await;
            let error = match self.catalog.table(table.database(), table.name()).await {
                Ok(current) => {
                    // Timers count whole milliseconds, which a catalog in memory is not worth.
                    let rest = LONGEST_REST.min(started.elapsed() * 2).as_millis() as u64;
                    self.rested_at = Instant::now() + Duration::from_millis(rest);
                    return Ok(current);
                }
                Err(error) => error,
            };
            // The service reports a failure of its own database as "not found".
            let may_pass = error.is_retryable()
                || matches!(
                    error,
                    SchemaNotFound { .. }
                        | TableNotFound { .. }
                        | NoColumns { .. }
                        | NoPrimaryKey { .. }
                );
            if !may_pass || shared.stopping.is_cancelled() {
                return Err(error.into());
            }
            tracing::warn!(table = shared.table_name, %error, "cannot look the table up");
            let pause = backoff.after_failure(shared.settings.give_up_after).ok_or(error)?;
            shared.stopping.run_until_cancelled(sleep(pause)).await;
        }
    }
}
