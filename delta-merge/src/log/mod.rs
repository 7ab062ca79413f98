//! The Delta log: its actions, the state that they add up to, and commits.

mod actions;
mod backoff;
mod checkpoint;
mod definition;
mod interval;
pub(crate) mod properties;
mod protocol;
mod snapshot;
mod store;
mod table;

pub(crate) use actions::{
    Action, Add, Cdc, Metadata, PartitionValues, Protocol, Remove, VectorDescriptor,
};
pub(crate) use backoff::Backoff;
pub(crate) use definition::Definition;
pub(crate) use interval::parse_interval;
pub(crate) use snapshot::Snapshot;
pub use store::CatalogCommits;
pub(crate) use store::{Entry, LOG_FOLDER, Log, LogFile, LogFileKind};
pub(crate) use table::{Table, Transaction};
