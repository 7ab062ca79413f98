//! Where changes go.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    Batch, DeadLetterFile, Description, JobState, OffsetConflict, Offsets, Rejection, Result, Run,
    SourceColumn,
};

/// A table to write to, and the settings for doing so.
#[async_trait]
pub trait Sink: Send + Sync {
    /// Opens the table for changes of this form, and creates it if it is missing.
    ///
    /// # Errors
    ///
    /// If the changes do not fit the table. The kind is [`NotFound`](crate::ErrorKind::NotFound) if
    /// there is neither a table nor a schema.
    async fn open(&self, changes: &Description, run: &Run) -> Result<Box<dyn Writer>>;

    /// Stores `state` in the table's folder, if it [replaces](JobState::replaces) the one there. The
    /// table may never have been opened. By default nothing is stored.
    async fn keep_job_state(&self, _state: &JobState) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl<S: Sink + ?Sized> Sink for Box<S> {
    async fn open(&self, changes: &Description, run: &Run) -> Result<Box<dyn Writer>> {
        self.as_ref().open(changes, run).await
    }

    async fn keep_job_state(&self, state: &JobState) -> Result<()> {
        self.as_ref().keep_job_state(state).await
    }
}

/// An open table.
///
/// - **Order.** Commits apply in the order of the calls, and rows in their order within a commit.
/// - **Durability.** A commit lands whole, with its offsets, or not at all. It is durable when it is
///   reported.
/// - **Replay.** A commit whose offsets the table has is skipped. One whose stream another writer has
///   moved is refused. [`Offsets::ahead_of`] has both rules.
/// - **Schema changes.** A column that the table lacks is added in the same commit, or the commit
///   fails and names it. No value is dropped unasked.
/// - **Cancellation.** A commit that fails or is dropped may still have landed. The writer stays
///   usable, and passing the same commit again applies it exactly once.
#[async_trait]
pub trait Writer: Send {
    /// The table as the last call saw it.
    fn target(&self) -> Target;

    /// Reads what other writers have committed and takes over their offsets, which ends a fence.
    async fn refresh(&mut self) -> Result<()>;

    /// Applies `commit` as one version of the table.
    async fn commit(&mut self, commit: &Commit) -> Result<Outcome>;

    /// Stores `file` in the table's folder. By default, only the log tells of dead letters.
    async fn keep_dead_letters(&mut self, _file: &DeadLetterFile) -> Result<()> {
        Ok(())
    }

    /// How many dead letters the table's folder has, which is where their metric starts.
    async fn count_dead_letters(&mut self) -> Result<u64> {
        Ok(0)
    }

    /// How long after the last commit began the next should, for the table to bear them for good. A
    /// pipeline follows it if its trigger's interval is zero.
    fn advised_pause(&self) -> Duration {
        Duration::ZERO
    }

    /// Finishes the upkeep that is due. Dropping the writer instead is safe.
    async fn close(self: Box<Self>) -> Result<TableSummary> {
        Ok(TableSummary::default())
    }
}

/// What a source may need to know about the table that it feeds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Target {
    /// An id that differs if the table is dropped and made again. `None` if changes are discarded.
    pub table_id: Option<String>,
    /// The table's columns.
    pub schema: SchemaRef,
    /// How far each stream has been committed.
    pub offsets: Offsets,
    /// The columns that the sink fills in by itself.
    pub own_columns: Vec<String>,
    /// The columns that order a key's changes, which a delete should then carry too.
    pub sequence_columns: Vec<String>,
    /// Each name that a column has given up, with the one that it has now.
    pub renames: Vec<(String, String)>,
    /// The source's columns, if the table has recorded them.
    pub source_columns: Vec<SourceColumn>,
    /// An id that changes whenever all the table's rows are replaced.
    pub generation: Option<String>,
    /// When that last happened, if the table tells.
    pub replaced_at: Option<SystemTime>,
}

impl Target {
    /// A table of which nothing more is to be said.
    pub fn new(table_id: Option<String>, schema: SchemaRef, offsets: Offsets) -> Self {
        let (own_columns, sequence_columns) = (Vec::new(), Vec::new());
        Self {
            table_id,
            schema,
            offsets,
            own_columns,
            sequence_columns,
            renames: Vec::new(),
            source_columns: Vec::new(),
            generation: None,
            replaced_at: None,
        }
    }
}

/// Batches that land together or not at all.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Commit {
    /// The changes, in order.
    pub batches: Vec<Batch>,
    /// The greatest offset of each stream among them.
    pub offsets: Offsets,
    /// Rows that the sink has rejected before, and must now leave out. The others keep their numbers.
    pub skipped_rows: BTreeSet<usize>,
    /// The [generation](Target::generation) that the changes were read for.
    pub generation: Option<String>,
}

impl Commit {
    /// A commit of all of `batches`, for a table that has no generation.
    pub fn new(batches: Vec<Batch>) -> Self {
        let offsets = batches.iter().flat_map(|batch| batch.offsets().iter()).collect();
        Self { batches, offsets, skipped_rows: BTreeSet::new(), generation: None }
    }

    /// Reads all the rows into memory, the skipped ones too.
    pub async fn rows(&self) -> Result<Vec<RecordBatch>> {
        let streams: Vec<_> = self.batches.iter().map(Batch::rows).collect();
        stream::iter(streams).flatten().try_collect().await
    }
}

/// What came of a commit. Unless it is `Committed`, nothing has landed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    /// The table has the changes.
    Committed(CommitReport),
    /// These rows cannot be applied.
    Rejected(Vec<Rejection>),
    /// The offsets do not follow the table's.
    Conflict(OffsetConflict),
    /// The table has another generation than the commit is for.
    Replaced,
}

/// What a commit did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommitReport {
    /// Whether a version was written. None is for a replay, or if there was nothing to write.
    pub has_written: bool,
    /// The changes that were taken in.
    pub changes: u64,
    /// Those that were dropped for being older than their key's row.
    pub late_changes: u64,
    /// How often another writer got in first.
    pub retries: u32,
}

impl CommitReport {
    /// A commit that met no late change and no rival.
    pub fn new(has_written: bool, changes: u64) -> Self {
        Self { has_written, changes, ..Self::default() }
    }
}

/// A table as its writer left it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableSummary {
    /// Its version, if its format numbers them.
    pub version: Option<u64>,
    /// The keys in the writer's index.
    pub index_keys: u64,
    /// The memory that the index took.
    pub index_bytes: usize,
}
