//! Keeps computation off the async runtime.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

pub(crate) use lake_store::{STORAGE_CONCURRENCY, in_order};
use tokio::task::JoinError;

use crate::{Error, Result};

/// How many computations are worth running at once.
pub(crate) static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));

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
