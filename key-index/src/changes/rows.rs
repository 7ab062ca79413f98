//! Changes that are ready to be folded.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use change_stream::Rejection;

use super::Operation;
use crate::DistinctKeys;

/// Whether an upsert keeps the value that a column had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// It sets the column.
    No,
    /// The batch lacks the column, so a new row has its default, or NULL.
    Absent,
    /// The column is insert-only, so it has the change's value under a new key.
    UnderSameKey,
    /// The change marks the column as unchanged, so there must be an old row.
    Unchanged,
}

/// A commit's changes, in order.
#[derive(Debug)]
pub struct ChangeRows {
    /// Their values, in the table's columns and types.
    pub rows: RecordBatch,
    /// What each does.
    pub operations: Vec<Operation>,
    /// For each column that some change keeps, what each change does.
    pub keeps: BTreeMap<usize, Vec<Keep>>,
    /// The key of each row, followed by each previous key.
    pub keys: Arc<DistinctKeys>,
    /// The rows that have a previous key, ascending.
    pub rekeyed_rows: Vec<usize>,
    /// The previous keys, by key column, in pieces.
    pub previous_keys: Vec<Vec<ArrayRef>>,
    /// The rows that are wrong whatever the table holds. Their operation is `Skip`.
    pub rejections: Vec<Rejection>,
    /// How many rows at the start are not the caller's.
    pub touched_count: usize,
}

impl ChangeRows {
    /// Whether one of them empties the table.
    pub fn has_truncate(&self) -> bool {
        self.operations.contains(&Operation::Truncate)
    }
}
