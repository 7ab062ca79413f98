//! The Delta protocol: actions, table properties and features, and a table's definition.

mod actions;
mod column_changes;
mod column_history;
pub(crate) mod declarations;
mod definition;
mod draft;
mod features;
mod generation;
mod interval;
mod layout;
pub(crate) mod properties;

pub(crate) use actions::{
    Action, Add, Cdc, Domain, Metadata, PartitionValues, Protocol, Remove, Txn, VectorDescriptor,
    parse_lines, write_line,
};
pub(crate) use column_history::{ColumnHistory, SourceColumn};
pub(crate) use definition::Definition;
pub use definition::{CHANGE_TYPE_COLUMN, COMMIT_TIMESTAMP_COLUMN, COMMIT_VERSION_COLUMN};
pub(crate) use draft::Draft;
pub(crate) use generation::{generation_time, new_generation};
pub(crate) use interval::{format_interval, millis, parse_interval};
pub(crate) use layout::Layout;
