//! Work that must not stall the runtime, and work that goes on side by side.

pub(crate) use lake_store::{STORAGE_CONCURRENCY, in_order};
use tokio::runtime::Handle;

use crate::{Error, Result};

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::data)?
}

/// For a future that decodes or encodes Parquet between its reads and writes.
pub(crate) async fn off_runtime<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let runtime = Handle::current();
    blocking(move || runtime.block_on(work)).await
}
