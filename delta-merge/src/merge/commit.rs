//! What goes into a commit, and what comes of it.

use std::collections::BTreeSet;
use std::time::Duration;

use arrow::array::RecordBatch;
use change_stream::{Offsets, StoredOffset};

use crate::log::{DELETES_TXN, Table};
use crate::protocol::properties;
use crate::{Error, Result};

/// Changes and the offsets that they bring their streams to, which land together or not at all.
/// It may hold rows and no offsets, or offsets and no rows.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Commit {
    pub(super) batches: Vec<RecordBatch>,
    pub(super) offsets: Offsets,
    pub(super) skipped_rows: BTreeSet<usize>,
    /// The generation that the table must have, if that matters.
    generation: Option<Option<String>>,
}

impl Commit {
    /// A commit of nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds changes, which arrived after those added before. Batches may differ in their columns.
    pub fn with_batches(mut self, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        self.batches.extend(batches);
        self
    }

    /// Adds the rows of one whole commit of a [`ChangeFeed`](crate::ChangeFeed). A feed lists a
    /// commit's rows in no particular order, so those that leave are put before those that come.
    pub fn with_feed_rows(self, batches: &[RecordBatch]) -> Result<Self> {
        Ok(self.with_batches(crate::feed::removals_first(batches)?))
    }

    /// Records that `stream` has been applied up to and including `offset`.
    pub fn with_offset(mut self, stream: impl Into<String>, offset: u64) -> Self {
        self.offsets.extend([(stream, offset)]);
        self
    }

    /// Fails with [`Error::GenerationChanged`] unless the table still has this
    /// [`generation`](crate::MergeSink::generation), so that changes which were read before its rows
    /// were replaced do not land on the new ones.
    pub fn with_generation(mut self, generation: Option<&str>) -> Self {
        self.generation = Some(generation.map(str::to_owned));
        self
    }

    pub(super) fn check_generation(&self, table: &Table) -> Result<()> {
        let current = table.snapshot.layout().property(properties::GENERATION);
        match &self.generation {
            Some(expected) if expected.as_deref() != current => {
                Err(Error::GenerationChanged { location: table.log.location.to_string() })
            }
            _ => Ok(()),
        }
    }

    /// Leaves out rows by the numbers that [`Error::RejectedRows`] gave. The others keep theirs.
    pub fn without_rows(mut self, rows: impl IntoIterator<Item = usize>) -> Self {
        self.skipped_rows.extend(rows);
        self
    }

    pub(super) fn change_count(&self) -> u64 {
        let row_count: usize = self.batches.iter().map(RecordBatch::num_rows).sum();
        (row_count - self.skipped_rows.range(..row_count).count()) as u64
    }

    /// The `txn` actions that this commit adds to `table`. `None` if it is a replay.
    pub(super) fn txns(&self, table: &Table) -> Result<Option<Vec<(String, i64)>>> {
        let is_unstorable = |&(stream, offset): &(&str, u64)| {
            stream == DELETES_TXN || i64::try_from(offset).is_err()
        };
        if let Some((stream, offset)) = self.offsets.iter().find(is_unstorable) {
            return Err(Error::InvalidOption(format!(
                "offset {offset} of stream `{stream}` cannot be recorded: offsets are below 2^63, \
                 and the id `{DELETES_TXN}` is taken"
            )));
        }
        let stored = |stream: &str| match table.snapshot.txns.get(stream)? {
            txn if table.known_txns.get(stream) == Some(txn) => {
                u64::try_from(*txn).ok().map(StoredOffset::Known)
            }
            txn => Some(StoredOffset::Foreign(u64::try_from(*txn).unwrap_or(0))),
        };
        let txn = |(stream, offset): (&str, u64)| (stream.to_owned(), offset.cast_signed());
        Ok(self.offsets.ahead_of(stored)?.map(|ahead| ahead.iter().map(txn).collect()))
    }
}

/// What a commit did. Rows are counted by their net effect: a key that is inserted and then
/// updated in one commit is one inserted row.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergeReport {
    /// The version that was written. `None` if there was nothing to write.
    pub version: Option<u64>,
    /// Whether the table had these offsets already, so that the commit was skipped.
    pub is_replay: bool,
    /// The changes that were taken in.
    pub change_count: u64,
    /// The changes that were dropped for being older than their key's row or delete.
    pub late_change_count: u64,
    /// Rows with a key that the table did not have.
    pub inserted_rows: u64,
    /// Rows that were replaced. A soft delete is one.
    pub updated_rows: u64,
    /// Rows that left the table.
    pub deleted_rows: u64,
    /// The columns that the table gained.
    pub added_columns: Vec<String>,
    /// A sentence for each other change to the columns that was followed.
    pub schema_changes: Vec<String>,
    /// New data files.
    pub written_files: u64,
    /// The size of the new data files, deletion vectors and change files.
    pub written_bytes: u64,
    /// How often another writer got in first.
    pub retries: u32,
    /// How long the commit took.
    pub duration: Duration,
}

impl MergeReport {
    /// Counts in what a later step of the same commit did.
    pub(super) fn add(&mut self, step: Self) {
        self.change_count += step.change_count;
        self.late_change_count += step.late_change_count;
        self.inserted_rows += step.inserted_rows;
        self.updated_rows += step.updated_rows;
        self.deleted_rows += step.deleted_rows;
        self.added_columns.extend(step.added_columns);
        self.schema_changes.extend(step.schema_changes);
        self.written_files += step.written_files;
        self.written_bytes += step.written_bytes;
    }
}
