//! Calls that go on side by side.

use futures::{StreamExt, TryStreamExt, stream};

/// How many storage calls are worth having in flight.
pub const STORAGE_CONCURRENCY: usize = 16;

/// Awaits `futures`, at most `limit` at a time, and returns their results in order.
pub fn in_order<T, E, F: Future<Output = Result<T, E>>>(
    limit: usize,
    futures: impl IntoIterator<Item = F>,
) -> impl Future<Output = Result<Vec<T>, E>> {
    // Collected first, since a lazy closure held across an await would make the caller's future not `Send`.
    stream::iter(Vec::from_iter(futures)).buffered(limit).try_collect()
}
