//! What a keyed sink needs whatever its table's format. It does no I/O but to spill an index.
//!
//! A commit goes through three steps:
//!
//! 1. An [`Intake`] reads its batches as [`ChangeRows`], by the [`Roles`] of the table's columns.
//! 2. The [`FileIndex`] of each data file tells which of its rows hold those keys.
//! 3. [`fold`] plays the changes over the rows that were found, and says what becomes of each key.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow::array::{ArrayRef, Int64Array};
//! use key_index::{DistinctKeys, FileIndex, Keys, MemoryBudget};
//!
//! let keys = |ids: Vec<i64>| Keys::of_columns(&[Arc::new(Int64Array::from(ids)) as ArrayRef]);
//! let index = FileIndex::of(keys(vec![30, 10, 20])?, &MemoryBudget::unlimited())?;
//! let hits = index.find(&DistinctKeys::new(keys(vec![20, 40])?))?;
//! assert_eq!(Vec::from_iter(hits.iter().map(|hit| hit.row)), [2]);
//! # Ok::<(), key_index::Error>(())
//! ```
//!
//! The sink then writes the new rows, and marks the old ones in [deletion vectors](vector). [`compaction`]
//! chooses the files to rewrite as they pile up.

mod changes;
pub mod compaction;
mod error;
mod fold;
mod keys;
mod sequences;
mod sources;
mod text_sequences;
pub mod vector;

pub use change_stream::MemoryBudget;

pub use changes::{
    ChangeRows, Intake, Keep, LACKS_NOT_NULL, NULL_IN_NOT_NULL, Operation, Roles, SoftColumns,
    TableColumns,
};
pub use error::{Error, Result};
pub use fold::{Folded, Outcome, StoredState, ValueSource, fold};
pub use keys::{
    DistinctKeys, FileIndex, Hit, Keys, RepeatFinder, Repeats, SortedKeys, is_mostly_distinct,
};
pub use sequences::{SequenceValues, Sequences};
pub use sources::{ColumnSources, deletes_to_remember, places_of, replaced_rows};
