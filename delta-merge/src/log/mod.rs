//! The Delta log: the state that its entries add up to, and commits.

mod checkpoint;
pub(crate) mod deletes;
mod races;
mod snapshot;
mod store;
mod table;

pub(crate) use deletes::{DELETES_FOLDER, DELETES_TXN, RememberedDeletes};
pub(crate) use races::Races;
pub(crate) use snapshot::Snapshot;
pub use store::CatalogCommits;
pub(crate) use store::{Entry, LOG_FOLDER, Log, LogFile, LogFileKind};
pub(crate) use table::{Anchor, Table, Transaction};
