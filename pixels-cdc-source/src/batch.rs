//! Batches of changes.

use std::{sync::Arc, time::SystemTime};

use arrow::{array::RecordBatch, compute::concat_batches};
use pixels_metadata::TableDefinition;

use crate::{Result, wire::Frame};

/// The changes at a contiguous range of offsets, in order.
///
/// Dead letters and deletes that name no row have an offset but no row, so `rows` may be shorter
/// than the range, or empty. Commit `last_offset` all the same.
#[derive(Clone, Debug)]
pub struct ChangeBatch {
    /// The changes, in the form of [`change_schema`](crate::change_schema).
    pub rows: RecordBatch,
    /// The offset of the first record.
    pub first_offset: u64,
    /// The offset of the last record.
    pub last_offset: u64,
    /// When the oldest record arrived from the server, which may be in an earlier run.
    pub arrived_at: SystemTime,
    /// The definition that the records were decoded with.
    pub table: Arc<TableDefinition>,
    /// Whether the table has another definition by now.
    pub(crate) is_outdated: bool,
    pub(crate) row_offsets: Vec<u64>,
    /// The frames that hold the records, kept for the rows that become dead letters.
    pub(crate) frames: Vec<Frame>,
    pub(crate) wire_bytes: usize,
}

impl ChangeBatch {
    /// A batch for a test, with one row for each record from `first_offset` on. It has no records to
    /// make dead letters of.
    pub fn new(table: Arc<TableDefinition>, rows: RecordBatch, first_offset: u64) -> Self {
        let row_offsets: Vec<_> = (first_offset..).take(rows.num_rows()).collect();
        let last_offset = row_offsets.last().copied().unwrap_or(first_offset);
        let (arrived_at, frames) = (SystemTime::now(), Vec::new());
        Self {
            rows,
            first_offset,
            last_offset,
            arrived_at,
            table,
            is_outdated: false,
            row_offsets,
            frames,
            wire_bytes: 0,
        }
    }

    /// The offset of the record that became row number `row`, if there is such a row.
    pub fn offset_of(&self, row: usize) -> Option<u64> {
        self.row_offsets.get(row).copied()
    }

    pub(crate) fn record_count(&self) -> usize {
        (self.last_offset - self.first_offset + 1) as usize
    }

    /// Appends the batches that follow this one, which have its schema.
    pub(crate) fn join(mut self, later: Vec<Self>) -> Result<Self> {
        if later.is_empty() {
            return Ok(self);
        }
        let parts = std::iter::once(&self).chain(&later).map(|batch| &batch.rows);
        self.rows = concat_batches(self.rows.schema_ref(), parts)?;
        for batch in later {
            self.last_offset = batch.last_offset;
            self.row_offsets.extend(batch.row_offsets);
            self.frames.extend(batch.frames);
            self.wire_bytes += batch.wire_bytes;
        }
        self.frames.dedup_by_key(|frame| frame.first_offset);
        Ok(self)
    }
}
