//! The Delta protocol: actions, table properties and features, and a table's definition.

mod actions;
mod definition;
mod features;
mod generation;
mod interval;
mod layout;
pub(crate) mod properties;

pub(crate) use actions::{
    Action, Add, Cdc, Metadata, PartitionValues, Protocol, Remove, Txn, VectorDescriptor,
    parse_lines, write_line,
};
pub(crate) use definition::Definition;
pub use definition::{CHANGE_TYPE_COLUMN, COMMIT_TIMESTAMP_COLUMN, COMMIT_VERSION_COLUMN};
pub(crate) use generation::{generation_time, new_generation};
pub(crate) use interval::{format_interval, millis, parse_interval};
pub(crate) use layout::Layout;
