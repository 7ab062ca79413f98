//! Keeps computation off the async runtime.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use tokio::task::JoinError;

use crate::{Error, Result};

/// How many computations are worth running at once.
pub(crate) static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));

/// How many storage calls are worth having in flight.
pub(crate) const STORAGE_CONCURRENCY: usize = 16;

/// Runs `work` on the blocking pool.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(tokio::task::spawn_blocking(work).await)
}

/// A task's result. A panic, which is how Parquet meets some damaged files, becomes an error.
pub(crate) fn joined<T>(outcome: Result<Result<T>, JoinError>) -> Result<T> {
    outcome.map_err(|error| Error::Data(error.into()))?
}

/// Awaits `futures`, at most `limit` at a time, and returns their results in order.
///
/// The futures are collected first: a lazy closure held across an await would make the
/// caller's future not `Send`.
pub(crate) fn in_order<T, F: Future<Output = Result<T>>>(
    limit: usize,
    futures: impl IntoIterator<Item = F>,
) -> impl Future<Output = Result<Vec<T>>> {
    use futures::{StreamExt, TryStreamExt};
    let futures: Vec<F> = futures.into_iter().collect();
    futures::stream::iter(futures).buffered(limit).try_collect()
}
