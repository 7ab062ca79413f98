//! Work that must not stall the runtime, and work that goes on side by side.

use futures::{StreamExt, TryStreamExt};
use tokio::runtime::Handle;

use crate::{Error, Result};

pub(crate) const STORAGE_CONCURRENCY: usize = 16;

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

pub(crate) fn in_order<T, F: Future<Output = Result<T>>>(
    limit: usize,
    futures: impl IntoIterator<Item = F>,
) -> impl Future<Output = Result<Vec<T>>> {
    futures::stream::iter(Vec::from_iter(futures)).buffered(limit).try_collect()
}
