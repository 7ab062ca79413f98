//! Commits a group of batches, through outages and rejected rows.

use anyhow::{Context, Result, bail};
use delta_merge::{Commit, Error, MergeReport, MergeSink, Rejection};
use pixels_cdc_source::{
    ChangeBatch, OnBadRecord, SourceHandle, UNCHANGED_COLUMN, join_key_changes,
};

use super::{BucketColumn, metrics};
use crate::patience::Patience;

/// The table has moved on in a way that the spool can account for, once it is opened again.
#[derive(Debug, thiserror::Error)]
#[error("{0}; opening the spool again")]
pub(super) struct Overtaken(&'static str);

pub(super) struct Writer {
    pub(super) table: String,
    pub(super) sink: MergeSink,
    pub(super) bucket_column: BucketColumn,
    pub(super) on_bad_record: OnBadRecord,
    pub(super) patience: Patience,
    /// The table's generation when the spool was opened.
    pub(super) generation: Option<String>,
}

impl Writer {
    /// Commits `group`, which ends at `offset`. The spool's last holder had polled up to
    /// `inherited_offset`.
    pub(super) async fn commit(
        &mut self,
        source: &SourceHandle,
        mut group: Vec<ChangeBatch>,
        offset: u64,
        inherited_offset: u64,
    ) -> Result<MergeReport> {
        let mut commit = self.commit_of(source, &group, offset)?;
        let (mut retries, mut may_have_landed) = (self.patience.retries(), false);
        let mut has_set_aside = false;
        let report = loop {
            source.confirm().await?;
            match self.sink.commit(&commit).await {
                Ok(report) => break report,
                Err(Error::RejectedRows(rejections)) => {
                    let rows: Vec<_> = rejections.iter().map(|rejection| rejection.row).collect();
                    if !has_set_aside && let Some(joined) = join_key_changes(&group, &rows)? {
                        group = vec![joined];
                        commit = self.commit_of(source, &group, offset)?;
                    } else {
                        self.set_aside(source, &group, &rejections).await?;
                        (commit, has_set_aside) = (commit.without_rows(rows), true);
                    }
                }
                Err(Error::GenerationChanged { .. }) => {
                    bail!(Overtaken("the table was imported again"))
                }
                Err(Error::Fenced { committed, .. })
                    if committed <= inherited_offset
                        || (may_have_landed && committed == offset) =>
                {
                    bail!(Overtaken("an earlier commit of these changes has landed late"))
                }
                Err(error) => {
                    let context = || {
                        format!("cannot commit to `{}`; its changes stay in the spool", self.table)
                    };
                    retries.wait_after("commit", error).await.with_context(context)?;
                    metrics::record_commit_retries(&self.table, 1);
                    may_have_landed = true;
                }
            }
        };
        log_commit(&self.table, offset, &report);
        Ok(report)
    }

    fn commit_of(
        &self,
        source: &SourceHandle,
        group: &[ChangeBatch],
        offset: u64,
    ) -> Result<Commit> {
        let rows = group.iter().map(|batch| self.bucket_column.add_to(batch.rows.clone()));
        let commit = Commit::new()
            .with_batches(rows.collect::<Result<Vec<_>>>()?)
            .with_generation(self.generation.as_deref());
        let offsets = source.offsets_to_commit(offset).into_iter();
        Ok(offsets.fold(commit, |commit, (id, offset)| commit.with_offset(id, offset)))
    }

    /// Makes dead letters of rejected rows, which are numbered through the group, or fails.
    async fn set_aside(
        &self,
        source: &SourceHandle,
        group: &[ChangeBatch],
        rejections: &[Rejection],
    ) -> Result<()> {
        let mut first_row = 0;
        for batch in group {
            let rows = first_row..first_row + batch.rows.num_rows();
            let own = rejections.iter().filter(|rejection| rows.contains(&rejection.row));
            let with_cause =
                |it: &Rejection| (it.row - first_row, cause(it, batch, it.row - first_row));
            let causes: Vec<_> = own.map(with_cause).collect();
            if let Some((row, cause)) = causes.first()
                && self.on_bad_record == OnBadRecord::Fail
            {
                let offset = batch.offset_of(*row).unwrap_or(batch.first_offset);
                bail!(
                    "bad record at offset {offset} of `{}`: {cause}; it stays in the spool, and \
                     --on-bad-record dead-letter sets it aside",
                    self.table
                );
            }
            source.dead_letter(batch, causes).await?;
            first_row = rows.end;
        }
        Ok(())
    }
}

fn cause(rejection: &Rejection, batch: &ChangeBatch, row: usize) -> String {
    let advice = match batch.rows[UNCHANGED_COLUMN].is_valid(row) {
        true => " (Postgres sends every value once the table has `REPLICA IDENTITY FULL`)",
        false => "",
    };
    format!("column `{}` {}{advice}", rejection.column, rejection.problem)
}

fn log_commit(table: &str, offset: u64, report: &MergeReport) {
    metrics::record_commit(table, report);
    tracing::info!(
        table,
        version = report.version,
        offset,
        changes = report.change_count,
        inserted = report.inserted_rows,
        updated = report.updated_rows,
        deleted = report.deleted_rows,
        millis = report.duration.as_millis(),
        "committed"
    );
    for column in &report.added_columns {
        tracing::info!(table, column, "added a column");
    }
}
