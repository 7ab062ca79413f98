//! The change data feed: the rows that each commit inserted, updated and deleted.

mod builder;
mod columns;
mod commit_rows;
mod stream;
mod timeline;

pub use builder::ChangeFeedBuilder;
pub(crate) use columns::{ChangeType, removals_first, with_change_types};
pub use stream::{ChangeFeed, FeedBatch, FeedPosition};
