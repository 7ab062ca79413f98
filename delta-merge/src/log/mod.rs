//! The Delta log: the state that its entries add up to, and commits.

mod checkpoint;
pub(crate) mod deletes;
mod journal;
mod own_checkpoint;
mod races;
mod row_groups;
mod row_numbers;
mod snapshot;
mod stamp;
mod store;
mod table;
mod transaction;

pub(crate) use checkpoint::LastCheckpoint;
pub(crate) use deletes::{DELETES_FOLDER, DELETES_TXN, RememberedDeletes};
pub(crate) use journal::{Journal, JournalEntry};
pub(crate) use races::Races;
pub(crate) use snapshot::Snapshot;
pub use store::CatalogCommits;
pub(crate) use store::{Entry, LOG_FOLDER, Log, LogFile, LogFileKind};
pub(crate) use table::{Anchor, Table};
pub(crate) use transaction::Transaction;
