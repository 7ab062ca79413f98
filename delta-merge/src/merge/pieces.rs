//! A commit that is larger than memory, or that gives old rows a value in a new column.
//!
//! It is merged step by step into a rehearsal of the table, and their net effect lands as one version.

use std::sync::Arc;

use arrow::array::RecordBatch;
use change_stream::{Batch, ErrorKind, Result, initial_value};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::attempt::Attempts;
use super::land::check_still_stored;
use super::options::Options;
use super::rules::Rules;
use super::stage::HeadStart;
use super::{Commit, MergeReport};
use crate::Error;
use crate::files::{batch_bytes, rewrite_with_value};
use crate::log::{Races, RememberedDeletes, Table, Transaction};

/// The rows of some batches, as much at a time as may be held.
pub(super) struct Pieces<'a> {
    batches: &'a [Batch],
    rows: stream::Fuse<BoxStream<'static, Result<RecordBatch>>>,
    piece_bytes: usize,
    next: Vec<RecordBatch>,
}

impl<'a> Pieces<'a> {
    /// Reads the first piece.
    pub(super) async fn read(batches: &'a [Batch], options: &Options) -> Result<Self> {
        let is_in_memory = batches.iter().all(|batch| batch.rows_in_memory().is_some());
        // The next piece is read while one is merged.
        let piece_bytes = if is_in_memory { usize::MAX } else { options.memory.piece_bytes() / 2 };
        let rows = stream::iter(batches.to_vec()).flat_map(|batch| batch.rows()).boxed().fuse();
        let mut pieces = Self { batches, rows, piece_bytes, next: Vec::new() };
        pieces.fill().await?;
        Ok(pieces)
    }

    async fn fill(&mut self) -> Result<()> {
        let mut bytes = 0;
        while let Some(rows) = self.rows.try_next().await? {
            // One batch alone gains nothing from being merged as a piece.
            let is_full = bytes >= self.piece_bytes;
            bytes += batch_bytes(&rows);
            self.next.push(rows);
            if is_full {
                break;
            }
        }
        Ok(())
    }

    /// All the rows, if an ordinary commit will do for them.
    pub(super) fn take_if_plain(&mut self) -> Option<Vec<RecordBatch>> {
        let is_plain = self.rows.is_done() && !self.next.iter().any(has_initial_values);
        is_plain.then(|| std::mem::take(&mut self.next))
    }

    /// Commits the rows with the offsets of `commit`, which has no rows itself.
    pub(super) async fn commit(
        mut self,
        options: &Arc<Options>,
        commit: &Commit,
        table: &mut Table,
        deletes: &RememberedDeletes,
    ) -> Result<MergeReport> {
        let mut races = Races::default();
        table.catch_up_if_stale().await?;
        loop {
            let Some(txns) = commit.txns(table)? else {
                return Ok(MergeReport { is_replay: true, ..MergeReport::default() });
            };
            commit.check_generation(table)?;
            let mut steps = Steps {
                options,
                commit,
                table: table.rehearsal(),
                deletes: deletes.clone(),
                row_count: 0,
                report: MergeReport::default(),
            };
            let merged = self.merge_all(&mut steps).await;
            let mut transaction = table.net_effect_of(steps.table, "MERGE");
            match merged {
                Ok(()) => {
                    transaction.txns.extend(txns);
                    check_still_stored(table, &transaction.added).await?;
                    if table.try_commit(&transaction).await? {
                        let (version, retries) = (Some(table.snapshot.version), races.lost_count());
                        return Ok(MergeReport { version, retries, ..steps.report });
                    }
                }
                // A rehearsal cannot see that another writer has added a key, or vacuumed a file.
                Err(error)
                    if matches!(error.kind(), ErrorKind::BadData | ErrorKind::NotFound)
                        && table.exists()
                        && table.catch_up().await? => {}
                Err(error) => return Err(error),
            }
            table.pause_or_ask_for_turn(&mut races).await?;
            self = Self::read(self.batches, options).await?;
        }
    }

    async fn merge_all(&mut self, steps: &mut Steps<'_>) -> Result<()> {
        while !self.next.is_empty() {
            let piece = std::mem::take(&mut self.next);
            futures::try_join!(async { Ok(steps.take(piece).await?) }, self.fill())?;
        }
        Ok(())
    }
}

fn has_initial_values(rows: &RecordBatch) -> bool {
    rows.schema_ref().fields().iter().any(|field| initial_value(field).is_some())
}

struct Steps<'a> {
    options: &'a Arc<Options>,
    commit: &'a Commit,
    table: Table,
    deletes: RememberedDeletes,
    /// Of the steps so far.
    row_count: usize,
    report: MergeReport,
}

impl Steps<'_> {
    async fn take(&mut self, piece: Vec<RecordBatch>) -> crate::Result<()> {
        for run in piece.chunk_by(|a, b| a.schema() == b.schema() || !has_initial_values(b)) {
            if has_initial_values(&run[0]) {
                self.add_columns(run[0].slice(0, 0)).await?;
            }
            self.merge(run.to_vec()).await?;
        }
        Ok(())
    }

    /// Adds the new columns of `empty`, with their initial values in the rows that the table has.
    async fn add_columns(&mut self, empty: RecordBatch) -> crate::Result<()> {
        let (schema, earlier_count) = (empty.schema(), self.report.added_columns.len());
        self.merge(vec![empty]).await?;
        let rules = Rules::new(self.options, &self.table.snapshot.definition, [schema.as_ref()])?;
        for (column, at) in rules.bindings[0].iter().enumerate() {
            let Some(field) = at.map(|at| schema.field(at)) else { continue };
            let is_new = self.report.added_columns[earlier_count..].contains(field.name());
            let removed = self.table.snapshot.live_files();
            if let Some(value) = initial_value(field).filter(|_| is_new && !removed.is_empty()) {
                rules.definition.check_allows_removal()?;
                let added = rewrite_with_value(&rules.context, &removed, column, &value).await?;
                self.table
                    .try_commit(&Transaction { removed, added, ..Default::default() })
                    .await?;
            }
        }
        Ok(())
    }

    async fn merge(&mut self, batches: Vec<RecordBatch>) -> crate::Result<()> {
        let first_row = self.row_count;
        self.row_count += batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        let skipped = self.commit.skipped_rows.range(first_row..self.row_count);
        let step =
            Commit::new().with_batches(batches).without_rows(skipped.map(|it| it - first_row));
        let attempts = Attempts::new(self.options, &step, &mut self.deletes, HeadStart::default());
        let mut merged = attempts.run(&mut self.table).await;
        if let Err(Error::RejectedRows(rejections)) = &mut merged {
            rejections.iter_mut().for_each(|rejection| rejection.row += first_row);
        }
        self.report.add(MergeReport { change_count: step.change_count(), ..merged? });
        Ok(())
    }
}
