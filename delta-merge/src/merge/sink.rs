//! The sink as a caller holds it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use change_stream::{Batch, SourceColumn};
use tokio::sync::{Mutex, watch};

use super::attempt::Attempts;
use super::dedupe::{Survivor, deduplicate};
use super::options::Options;
use super::pieces::Pieces;
use super::rules::Rules;
use super::stage::{HeadStart, StagedCommit, Stager};
use super::{Commit, MergeReport};
use crate::Result;
use crate::log::{RememberedDeletes, Table};
use crate::protocol::declarations::is_filled_in;
use crate::protocol::{Definition, Layout, properties};
use crate::upkeep::{Background, describe_cost};

/// Merges changes into one Delta table by key.
///
/// Commits apply in the order of the calls, and each is durable when its call returns. A call that
/// fails or is dropped may still have landed. The sink stays usable and finds that out at its next
/// call, so passing the same commit again applies it exactly once if it has offsets.
///
/// Dropping the sink is safe: it only abandons the upkeep in hand.
#[derive(Debug)]
pub struct MergeSink {
    options: Arc<Options>,
    table: Arc<Mutex<Table>>,
    deletes: RememberedDeletes,
    upkeep: Option<Background>,
    last_state: LastState,
    /// For its stagers.
    definition: watch::Sender<Option<Definition>>,
}

/// The table as the last call left it, for the accessors, which cannot wait for upkeep's lock.
#[derive(Debug)]
struct LastState {
    version: u64,
    layout: Arc<Layout>,
    offsets: HashMap<String, i64>,
}

enum Work<'a> {
    Merge(&'a Commit, HeadStart),
    Deduplicate(Survivor),
}

/// The size of a sink's key index.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexSize {
    /// The rows that it covers. A deleted row counts until its file is compacted.
    pub key_count: u64,
    /// The memory that it takes, which leaves out what has gone to temporary files.
    pub memory_bytes: usize,
}

impl LastState {
    fn of(table: &Table) -> Self {
        Self {
            version: table.snapshot.version,
            layout: table.snapshot.layout().clone(),
            offsets: table.known_txns.clone(),
        }
    }
}

fn stored_definition(table: &Table) -> Option<Definition> {
    table.exists().then(|| table.snapshot.definition.clone())
}

impl MergeSink {
    pub(super) fn new(rules: &Rules, table: Table) -> Self {
        let (options, last_state) = (rules.options.clone(), LastState::of(&table));
        let definition = watch::Sender::new(stored_definition(&table));
        let (upkeep, table) = if options.has_upkeep && !options.is_brief {
            let (upkeep, table) = Background::start(table, rules.context.clone());
            (Some(upkeep), table)
        } else {
            (None, Arc::new(Mutex::new(table)))
        };
        Self {
            options,
            table,
            deletes: RememberedDeletes::default(),
            upkeep,
            last_state,
            definition,
        }
    }

    /// Commits one batch of changes, and the offset that it brings each stream to.
    pub fn merge<S: Into<String>>(
        &mut self,
        changes: &RecordBatch,
        offsets: impl IntoIterator<Item = (S, u64)>,
    ) -> impl Future<Output = Result<MergeReport>> + Send {
        let commit = Commit::new().with_batches([changes.clone()]);
        let commit = offsets
            .into_iter()
            .fold(commit, |commit, (stream, offset)| commit.with_offset(stream, offset));
        async move { self.commit(&commit).await }
    }

    /// Applies `commit` as one version of the table, or skips it if the table has its offsets.
    ///
    /// If another writer commits first, the changes are applied again to what it left.
    ///
    /// # Errors
    ///
    /// [`RejectedRows`](crate::Error::RejectedRows), [`Column`](crate::Error::Column) and
    /// [`Fenced`](crate::Error::Fenced) mean that nothing was committed.
    pub async fn commit(&mut self, commit: &Commit) -> Result<MergeReport> {
        self.run(Work::Merge(commit, HeadStart::default())).await
    }

    /// Commits the rows of a pipeline's `batches`, of any size, with the offsets of `commit`.
    pub(super) async fn commit_batches(
        &mut self,
        commit: Commit,
        batches: &[Batch],
    ) -> change_stream::Result<MergeReport> {
        let mut pieces = Pieces::read(batches, &self.options).await?;
        if let Some(rows) = pieces.take_if_plain() {
            return Ok(self.commit(&commit.with_batches(rows)).await?);
        }
        let (started, table) = (Instant::now(), self.table.clone());
        let mut table = table.lock().await;
        let outcome = pieces.commit(&self.options, &commit, &mut table, &self.deletes).await;
        self.conclude(&mut table, outcome, started)
    }

    /// A handle by which another task gets the next commit ready during this one.
    pub fn stager(&self) -> Stager {
        Stager { options: self.options.clone(), definition: self.definition.subscribe() }
    }

    /// As [`commit`](Self::commit), but skips the work that the [`Stager`] has already done.
    pub async fn commit_staged(&mut self, mut staged: StagedCommit) -> Result<MergeReport> {
        let head_start = staged.take_head_start(&self.options);
        self.run(Work::Merge(&staged.commit, head_start)).await
    }

    /// Leaves one row of each key that the table has more than once: the one with the greatest
    /// sequence value, or else the last written. It makes one commit, within the memory budget.
    ///
    /// # Errors
    ///
    /// [`OrderLost`](crate::Error::OrderLost) if the log no longer tells which of two different rows
    /// that is.
    pub async fn deduplicate(&mut self) -> Result<MergeReport> {
        self.run(Work::Deduplicate(Survivor::LastWritten)).await
    }

    /// As [`deduplicate`](Self::deduplicate), but without sequence columns it keeps the row in the
    /// newest file, which need not be the newest row.
    pub async fn deduplicate_in_any_order(&mut self) -> Result<MergeReport> {
        self.run(Work::Deduplicate(Survivor::InNewestFile)).await
    }

    async fn run(&mut self, work: Work<'_>) -> Result<MergeReport> {
        let (started, table) = (Instant::now(), self.table.clone());
        let mut table = table.lock().await;
        let (options, deletes) = (&self.options, &mut self.deletes);
        let outcome = match work {
            Work::Merge(commit, head_start) => {
                let merged = Attempts::new(options, commit, deletes, head_start).run(&mut table);
                merged.await.map(|report| match report.is_replay {
                    true => report,
                    false => MergeReport { change_count: commit.change_count(), ..report },
                })
            }
            Work::Deduplicate(survivor) => {
                deduplicate(options, &mut table, deletes, survivor).await
            }
        };
        self.conclude(&mut table, outcome, started)
    }

    fn conclude<E>(
        &mut self,
        table: &mut Table,
        outcome: Result<MergeReport, E>,
        started: Instant,
    ) -> Result<MergeReport, E> {
        self.last_state = LastState::of(table);
        self.definition.send_replace(stored_definition(table));
        let mut report = outcome?;
        report.duration = started.elapsed();
        if let Some(upkeep) = &mut self.upkeep {
            upkeep.after_commit(table, report.change_count);
        }
        Ok(report)
    }

    /// How long to gather changes before the next commit, for the table to bear the stream for good.
    ///
    /// It is zero on a quiet table, up to 1.7 seconds on a busy one, and up to five minutes if the
    /// table's retention is too long for so many commits. A [`Pipeline`](change_stream::Pipeline)
    /// follows it. [`commit`](Self::commit) itself never waits, and without upkeep it is always zero.
    pub fn advised_pause(&self) -> Duration {
        self.upkeep.as_ref().map_or(Duration::ZERO, Background::advised_pause)
    }

    pub(super) async fn describe_cost(&self, interval: Duration) -> String {
        describe_cost(&self.table.lock().await.snapshot, interval)
    }

    /// The offset that the table holds for `stream`, to resume after. Another writer's progress
    /// shows only after a [`refresh`](Self::refresh).
    pub fn committed_offset(&self, stream: &str) -> Option<u64> {
        self.last_state.offsets.get(stream).and_then(|&offset| u64::try_from(offset).ok())
    }

    pub(super) fn offsets(&self) -> change_stream::Offsets {
        let streams = self.last_state.offsets.keys();
        streams.filter_map(|stream| Some((stream, self.committed_offset(stream)?))).collect()
    }

    /// Each name that a column has given up, in lower case, with the one that it has now.
    pub fn renames(&self) -> Vec<(String, String)> {
        self.last_state.layout.renames()
    }

    pub(super) fn source_columns(&self) -> Vec<SourceColumn> {
        let history = self.last_state.layout.history();
        let recorded = history.iter().flat_map(|history| &history.source).cloned();
        recorded
            .map(|it| {
                let mut column = SourceColumn::default();
                (column.name, column.id) = (it.name, it.id);
                (column.source_type, column.is_dropped) = (it.source_type, it.is_dropped);
                column
            })
            .collect()
    }

    pub(super) fn options(&self) -> &Options {
        &self.options
    }

    /// Reads what other writers have committed and takes over their offsets, which ends a fence.
    pub async fn refresh(&mut self) -> Result<()> {
        let mut table = self.table.lock().await;
        table.catch_up().await?;
        table.known_txns = table.snapshot.txns.clone();
        self.last_state = LastState::of(&table);
        self.definition.send_replace(stored_definition(&table));
        Ok(())
    }

    /// The table's version when the last call ended.
    pub fn version(&self) -> u64 {
        self.last_state.version
    }

    /// The table's columns.
    pub fn schema(&self) -> SchemaRef {
        self.last_state.layout.schema.clone()
    }

    /// The columns that the table has a value for where a batch lacks them: generated ones, identities
    /// and those with a default.
    pub fn filled_in_columns(&self) -> Vec<String> {
        let columns = self.last_state.layout.columns.children.iter();
        columns.filter(|column| is_filled_in(column)).map(|column| column.name.clone()).collect()
    }

    /// The key columns, as they were named or as the table records them.
    pub fn primary_key(&self) -> &[String] {
        &self.options.primary_key
    }

    /// The sequence columns, as they were named or as the table records them.
    pub fn sequence_columns(&self) -> Vec<String> {
        self.options.sequence_columns_for(&self.last_state.layout)
    }

    /// The table's id, which differs if the table is dropped and made again.
    pub fn table_id(&self) -> &str {
        &self.last_state.layout.metadata.id
    }

    /// An id that changes with each [`replace`](crate::MergeSinkBuilder::replace). `None` before the first.
    pub fn generation(&self) -> Option<&str> {
        self.last_state.layout.property(properties::GENERATION)
    }

    /// When the table got that generation, by the clock of the writer that replaced it.
    pub fn replaced_at(&self) -> Option<SystemTime> {
        crate::protocol::generation_time(self.generation()?)
    }

    /// The size of the key index.
    pub async fn index_size(&self) -> IndexSize {
        let table = self.table.lock().await;
        let indexes = || table.snapshot.files.values().flat_map(|file| file.indexes.all());
        IndexSize {
            key_count: indexes().map(|index| index.key_count()).sum(),
            memory_bytes: indexes().map(|index| index.memory_bytes()).sum(),
        }
    }

    /// Does the upkeep that is due by the sink's [clock](crate::MergeSinkBuilder::clock) and waits for
    /// it, instead of leaving it to the background.
    pub async fn tend(&self) -> Result<()> {
        match &self.upkeep {
            Some(upkeep) => upkeep.tend().await,
            None => Ok(()),
        }
    }

    /// Finishes the upkeep that is due, and returns the table's version after it.
    ///
    /// # Errors
    ///
    /// If upkeep fails. The commits that were made stand regardless.
    pub async fn close(self) -> Result<u64> {
        if let Some(upkeep) = self.upkeep {
            upkeep.finish().await?;
        }
        Ok(self.table.lock().await.snapshot.version)
    }
}
