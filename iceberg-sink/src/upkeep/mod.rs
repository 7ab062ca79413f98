//! Keeps a table's files, metadata and storage from growing without end.

mod compaction;
mod expiry;
mod orphans;
mod pace;
mod reach;
mod rounds;
mod worker;

pub(crate) use expiry::MAX_SNAPSHOT_AGE;
pub(crate) use pace::Pacer;
pub(crate) use rounds::{Effort, Upkeep};
pub(crate) use worker::Worker;
