//! The key index: which rows of which files hold a key.
//!
//! Each data file has an index of its own, which is as immutable as the file. Whether a row still
//! counts is left to the file's deletion vector. So no commit, ours or another writer's, can put
//! an index out of date: it only brings files whose indexes are yet to be built.

mod distinct_keys;
mod file_index;
mod keys;
mod locate;
mod sorted_tags;
mod spilled;

pub(crate) use distinct_keys::DistinctKeys;
pub(crate) use file_index::FileIndex;
pub(crate) use keys::Keys;
pub(crate) use locate::{Hit, Located, Locator};
