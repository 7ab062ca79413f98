//! The change data feed: the rows that each commit inserted, updated and deleted.

mod builder;
mod columns;
mod commit_rows;
mod stream;
mod timeline;

pub use builder::ChangeFeedBuilder;
pub use columns::{CHANGE_TYPE_COLUMN, COMMIT_TIMESTAMP_COLUMN, COMMIT_VERSION_COLUMN};
pub(crate) use columns::{ChangeType, FEED_COLUMNS, removals_first, with_change_types};
pub use stream::{ChangeFeed, FeedBatch, FeedPosition};

fn unavailable(reason: impl Into<String>) -> crate::Error {
    crate::Error::FeedUnavailable(reason.into())
}
