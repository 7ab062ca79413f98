//! From a caller's batches to data files.

mod bridge;
mod conform;
mod layout;
mod partitions;
mod types;
mod writers;

pub(crate) use layout::{WriteLayout, WriteOptions};
pub(crate) use types::table_schema;
pub(crate) use writers::FileWriters;
