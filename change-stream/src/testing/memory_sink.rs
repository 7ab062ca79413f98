//! A table in memory.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use lake_store::ErrorKind;

use crate::{
    Commit, CommitReport, Description, Error, Offsets, Outcome, Rejection, Result, Run, Sink,
    StoredOffset, Target, Writer,
};

/// A table that appends every change, and rejects a row with a NULL in its key. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct MemorySink(Arc<Mutex<Table>>);

/// How a commit fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// It does not land.
    Before(ErrorKind),
    /// It lands, but the reply is lost.
    After(ErrorKind),
}

#[derive(Debug, Default)]
struct Table {
    schema: Option<SchemaRef>,
    batches: Vec<RecordBatch>,
    offsets: Offsets,
    failures: VecDeque<Failure>,
}

struct MemoryWriter {
    sink: MemorySink,
    schema: SchemaRef,
    key: Vec<String>,
    known_offsets: Offsets,
}

impl MemorySink {
    /// The changes that have been committed, in order.
    pub fn batches(&self) -> Vec<RecordBatch> {
        self.table().batches.clone()
    }

    /// Makes the next commits fail, one for each of `failures`.
    pub fn fail(&self, failures: impl IntoIterator<Item = Failure>) {
        self.table().failures.extend(failures);
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Sink for MemorySink {
    async fn open(&self, changes: &Description, _: &Run) -> Result<Box<dyn Writer>> {
        let mut table = self.table();
        table.schema = table.schema.take().or(changes.schema.clone());
        let schema =
            table.schema.clone().ok_or(Error::new(ErrorKind::NotFound, "there is no table"))?;
        let (key, known_offsets) = (changes.key.clone(), table.offsets.clone());
        Ok(Box::new(MemoryWriter { sink: self.clone(), schema, key, known_offsets }))
    }
}

#[async_trait]
impl Writer for MemoryWriter {
    fn target(&self) -> Target {
        Target::new(Some("memory".into()), self.schema.clone(), self.known_offsets.clone())
    }

    async fn refresh(&mut self) -> Result<()> {
        self.known_offsets = self.sink.table().offsets.clone();
        Ok(())
    }

    async fn commit(&mut self, commit: &Commit) -> Result<Outcome> {
        let (mut batches, mut rejections, mut first_row) = (Vec::new(), Vec::new(), 0);
        for rows in commit.rows().await? {
            let is_kept = |row| !commit.skipped_rows.contains(&(first_row + row));
            for name in &self.key {
                let bad_rows =
                    (0..rows.num_rows()).filter(|&row| is_kept(row) && rows[name].is_null(row));
                rejections
                    .extend(bad_rows.map(|row| Rejection::new(first_row + row, name, "is NULL")));
            }
            let kept: BooleanArray = (0..rows.num_rows()).map(|row| Some(is_kept(row))).collect();
            batches.push(filter_record_batch(&rows, &kept)?);
            first_row += rows.num_rows();
        }

        let mut table = self.sink.table();
        let stored = |stream: &str| match table.offsets.get(stream)? {
            offset if self.known_offsets.get(stream) == Some(offset) => {
                Some(StoredOffset::Known(offset))
            }
            offset => Some(StoredOffset::Foreign(offset)),
        };
        let offsets = match commit.offsets.ahead_of(stored) {
            Err(conflict) => return Ok(Outcome::Conflict(conflict)),
            Ok(None) => return Ok(Outcome::Committed(CommitReport::default())),
            Ok(Some(_)) if !rejections.is_empty() => return Ok(Outcome::Rejected(rejections)),
            Ok(Some(offsets)) => offsets,
        };
        let failure = table.failures.pop_front();
        let change_count = batches.iter().map(|rows| rows.num_rows() as u64).sum();
        if !matches!(failure, Some(Failure::Before(_))) {
            table.batches.extend(batches);
            table.offsets.extend(offsets.iter());
            self.known_offsets.extend(offsets.iter());
        }
        match failure {
            Some(Failure::Before(kind) | Failure::After(kind)) => {
                Err(Error::new(kind, "the test made this commit fail"))
            }
            None => Ok(Outcome::Committed(CommitReport::new(true, change_count))),
        }
    }
}
