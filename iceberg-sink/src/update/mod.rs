//! Keyed changes: each finds its key's old row by an index, deletes that by position and writes the new one.

mod binding;
mod changes;
mod column_record;
mod evolution;
mod found;
mod merge;
mod remembered;

pub(crate) use binding::former_names;
pub(crate) use column_record::ColumnRecord;
pub(crate) use merge::{Merge, Merged};
pub(crate) use remembered::RememberedDeletes;
