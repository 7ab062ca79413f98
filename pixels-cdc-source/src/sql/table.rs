//! A `PIXELS` table, and the sources that its scans have open.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::common::DataFusionError;
use pixels_metadata::{Catalog, TableDefinition};
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

use super::options::Options;
use crate::{DecodeOptions, SourceHandle, SpoolLocation};

#[derive(Clone, Debug)]
pub(super) struct PixelsTable {
    /// The factory's, unless the table names its own.
    pub(super) spool: SpoolLocation,
    pub(super) decode: DecodeOptions,
    /// The factory's sources that are closing.
    pub(super) closing: TaskTracker,
    pub(super) endpoint: String,
    pub(super) definition: Arc<TableDefinition>,
    pub(super) catalog: Arc<dyn Catalog>,
    pub(super) options: Options,
    pub(super) watch: Watch,
}

/// A source that a scan has opened. It closes once both the scan and its query let go of it.
#[derive(Debug)]
pub(super) struct Reading {
    pub(super) source: SourceHandle,
    /// How far the rows that were handed on reach.
    pub(super) offset: AtomicU64,
    /// Whether the scan has reached its end or its limit.
    pub(super) has_ended: AtomicBool,
    pub(super) closing: TaskTracker,
    pub(super) runtime: Handle,
}

impl Drop for Reading {
    fn drop(&mut self) {
        let handle = self.source.clone();
        let close = async move {
            if let Err(error) = handle.close().await {
                tracing::warn!(%error, "cannot close the spool; the next query may read rows again");
            }
        };
        self.closing.spawn_on(close, &self.runtime);
    }
}

/// Where a table's scan leaves its source for the query that watches it, if one does.
#[derive(Clone, Debug, Default)]
pub(super) struct Watch(Arc<Mutex<Option<Vec<Arc<Reading>>>>>);

impl Watch {
    pub(super) fn readings(&self) -> MutexGuard<'_, Option<Vec<Arc<Reading>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn offer(&self, reading: &Arc<Reading>) {
        self.readings().iter_mut().for_each(|readings| readings.push(Arc::clone(reading)));
    }
}

pub(super) fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
