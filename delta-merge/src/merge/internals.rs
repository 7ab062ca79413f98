//! Single steps of a merge, for benchmarks. Not a stable API.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use key_index::{DistinctKeys, FileIndex, Keys, StoredState, fold};

use super::MergeSinkBuilder;
use super::changes::read_changes;
use super::open::table_fields;
use super::rules::Rules;
use crate::protocol::Definition;
use crate::{MemoryBudget, Result};

/// Folds changes as for an empty table.
#[derive(Debug)]
pub struct Folder(Arc<Rules>);

impl Folder {
    /// For the table that `builder` would create.
    pub fn new(builder: MergeSinkBuilder) -> Result<Self> {
        let options = Arc::new(builder.0);
        let definition = Definition::plain(&table_fields(&options)?)?;
        Rules::new(&options, &definition, options.schema.as_deref()).map(Self)
    }

    /// How many rows are left of `changes`, which have the builder's schema.
    pub fn fold(&self, changes: &RecordBatch) -> Result<usize> {
        let changes = read_changes(&self.0, &[], std::slice::from_ref(changes), &BTreeSet::new())?;
        let folded = fold(&self.0.roles, &changes, &[], &StoredState::default());
        Ok(folded.outcomes.iter().filter(|outcome| outcome.after.is_some()).count())
    }
}

/// The index of one file.
#[derive(Debug)]
pub struct Index(FileIndex);

impl Index {
    /// Indexes key columns that have a table's types.
    pub fn build(keys: &[ArrayRef], memory: &MemoryBudget) -> Result<Self> {
        Ok(Self(FileIndex::of(Keys::of_columns(keys)?, memory)?))
    }

    /// How many rows hold one of `keys`.
    pub fn count(&self, keys: &[ArrayRef]) -> Result<usize> {
        Ok(self.0.find(&DistinctKeys::new(Keys::of_columns(keys)?))?.len())
    }
}
