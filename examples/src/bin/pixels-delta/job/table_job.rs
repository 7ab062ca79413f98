//! One table's changes, from their poll to their commit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use delta_merge::{
    Commit, IndexSize, MergeReport, MergeSink, MergeSinkBuilder, NewColumns, Rejection,
};
use futures::TryStreamExt;
use pixels_cdc_source::{
    CancellationToken, CdcSource, ChangeBatch, OP_COLUMN, OnBadRecord, Shard, SourceHandle, Trigger,
};
use pixels_examples::change_files::field_named;
use pixels_metadata::TableDefinition;
use tokio_util::task::AbortOnDropHandle;

use super::buckets::keys_of;
use super::{BucketColumn, SinkSettings, Target, metrics};
use pixels_examples::pixels::{Definitions, SourceSettings};

const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(10);

/// What the tables of a job have in common.
#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) database: String,
    pub(crate) definitions: Definitions,
    pub(crate) source: SourceSettings,
    pub(crate) sink: SinkSettings,
    pub(crate) stop: CancellationToken,
}

#[derive(Debug, Default)]
pub(crate) struct Totals {
    pub(crate) changes: u64,
    pub(crate) commits: u64,
    pub(crate) retries: u64,
    pub(crate) index: IndexSize,
    pub(crate) version: Option<u64>,
    pub(crate) dead_letters: u64,
    pub(crate) possible_gaps: u64,
    /// From the first poll to the last commit.
    pub(crate) duration: Duration,
}

struct Writer {
    sink: MergeSink,
    bucket_column: BucketColumn,
}

impl Job {
    /// Runs until the trigger or a signal ends it. With no target, changes are discarded.
    pub(crate) async fn run(&self, name: &str, target: Option<&Target>) -> Result<Totals> {
        metrics::record_failure(name, false);
        let outcome = self.open_and_run(name, target).await;
        metrics::record_failure(name, outcome.is_err());
        outcome
    }

    async fn open_and_run(&self, name: &str, target: Option<&Target>) -> Result<Totals> {
        let table = self.definitions.table(&self.database, name).await?;
        let builder =
            || self.source.builder(table.clone()).catalog(self.definitions.catalog.clone());
        // Also with a target, so that a wrong address does not leave an empty table behind.
        let mut source = builder().open().await.map_err(|error| self.source.explain(error))?;
        let mut writer = None;
        if let Some(target) = target {
            let Writer { sink, .. } = writer
                .insert(self.open_writer(&table, target, self.own_sink(&table, target)?).await?);
            let stored = sink.schema();
            self.sink.warn_if_soft(&stored);
            let is_stored = |name: &str| field_named(&stored, name).is_some();
            source = builder()
                .spool_at(target.spool.clone())
                .target(sink.table_id(), sink.generation().map(str::to_owned))
                .earlier_column_count(
                    table.columns().iter().take_while(|c| is_stored(c.name())).count(),
                )
                .open()
                .await
                .map_err(|error| self.source.explain(error))?;
        }

        let handle = source.handle();
        let follower = tokio::spawn(metrics::follow_source(name.to_owned(), handle.clone()));
        let _follower = AbortOnDropHandle::new(follower);
        let outcome = async {
            let mut totals = Totals::default();
            if let Some((target, writer)) = target.zip(writer.as_mut()) {
                self.drain_earlier(&table, target, &source, &mut totals).await?;
                // Until the spool was ours, another worker may have drained it.
                writer.sink.refresh().await?;
            }
            self.consume(name, source, self.source.trigger, writer.as_mut(), &mut totals)
                .await
                .map(|()| totals)
        };
        let outcome = outcome.await;
        let closed = handle.close().await;
        let mut totals = outcome?;
        closed?;
        if let Some(writer) = writer {
            totals.index = writer.sink.index_size().await;
            totals.version =
                Some(writer.sink.close().await.context("all is committed, but upkeep failed")?);
        }
        let stats = handle.stats();
        if totals.changes
            + stats.change_count()
            + stats.empty_deletes
            + stats.discarded
            + stats.dead_letters
            == 0
        {
            tracing::warn!("{}", self.source.describe_silence(&self.database, name));
        }
        Ok(Totals {
            dead_letters: totals.dead_letters + stats.dead_letters,
            possible_gaps: stats.possible_gaps,
            ..totals
        })
    }

    /// Commits what another number of shards left in their spools, which may be any shard's keys.
    async fn drain_earlier(
        &self,
        table: &Arc<TableDefinition>,
        target: &Target,
        source: &CdcSource,
        totals: &mut Totals,
    ) -> Result<()> {
        let earlier = source.earlier_sources();
        if earlier.is_empty() {
            return Ok(());
        }
        tracing::info!(table = table.name(), "draining the spools of another number of shards");
        let sink = self.sink.builder(target.location.clone()).keep_index(false).upkeep(false);
        let mut writer = self.open_writer(table, target, sink).await?;
        for source in earlier {
            let handle = source.handle();
            self.consume(table.name(), source, Trigger::AvailableNow, Some(&mut writer), totals)
                .await?;
            totals.dead_letters += handle.stats().dead_letters;
        }
        Ok(())
    }

    fn own_sink(&self, table: &TableDefinition, target: &Target) -> Result<MergeSinkBuilder> {
        let sink = self.sink.builder(target.location.clone());
        Ok(match self.source.shard {
            Shard::WHOLE => sink,
            shard => sink.shard(keys_of(shard, table, self.sink.bucket_count)?),
        })
    }

    async fn open_writer(
        &self,
        table: &Arc<TableDefinition>,
        target: &Target,
        sink: MergeSinkBuilder,
    ) -> Result<Writer> {
        let partition_columns = self.sink.partition_columns.as_deref().unwrap_or_default();
        let sink = sink
            .schema(BucketColumn::widen(table.schema(), partition_columns))
            .primary_key(table.primary_key())
            .op_column(OP_COLUMN)
            .new_columns(NewColumns::Add)
            .open()
            .await
            .with_context(|| {
                format!("cannot merge into {} (from {})", target.location, target.origin)
            })?;
        let bucket_column =
            BucketColumn::new(&sink.schema(), table.primary_key(), self.sink.bucket_count);
        Ok(Writer { sink, bucket_column })
    }

    async fn consume(
        &self,
        table: &str,
        source: CdcSource,
        trigger: Trigger,
        mut writer: Option<&mut Writer>,
        totals: &mut Totals,
    ) -> Result<()> {
        let explain = |error| self.source.explain(error);
        let handle = source.handle();
        let committed =
            writer.as_ref().and_then(|writer| writer.sink.committed_offset(source.id()));
        let changes = source.resume_after(committed).await.map_err(explain)?;
        let mut groups = changes.groups(trigger, self.stop.clone());
        let started = Instant::now();
        while let Some(group) = groups.try_next().await.map_err(explain)? {
            let Some(offset) = group.last().map(|batch| batch.last_offset) else { continue };
            match &mut writer {
                Some(writer) => {
                    let report = self.commit(table, writer, &handle, &group, offset).await?;
                    log_commit(table, offset, &report);
                    totals.changes += report.change_count;
                    totals.retries += u64::from(report.retries);
                    totals.commits += u64::from(report.version.is_some());
                }
                None => {
                    totals.changes += group.iter().map(|b| b.rows.num_rows() as u64).sum::<u64>()
                }
            }
            handle.release(offset).await?;
            totals.duration = started.elapsed();
        }
        Ok(())
    }

    async fn commit(
        &self,
        table: &str,
        writer: &mut Writer,
        source: &SourceHandle,
        group: &[ChangeBatch],
        offset: u64,
    ) -> Result<MergeReport> {
        let rows = group.iter().map(|batch| writer.bucket_column.add_to(batch.rows.clone()));
        let rows = rows.collect::<Result<Vec<_>>>()?;
        let mut commit = Commit::new().with_batches(rows).with_offset(source.id(), offset);
        let (started, mut pause) = (Instant::now(), FIRST_RETRY_PAUSE);
        loop {
            match writer.sink.commit(&commit).await {
                Err(delta_merge::Error::RejectedRows(rejections)) => {
                    self.set_aside(table, source, group, &rejections).await?;
                    commit = commit.without_rows(rejections.iter().map(|rejection| rejection.row));
                }
                Err(error)
                    if error.is_retryable()
                        && started.elapsed() < self.source.give_up_after
                        && !self.stop.is_cancelled() =>
                {
                    tracing::warn!(table, %error, "a commit failed and will be tried again");
                    metrics::record_commit_retries(table, 1);
                    self.stop.run_until_cancelled(tokio::time::sleep(pause)).await;
                    pause = LONGEST_RETRY_PAUSE.min(pause * 2);
                }
                outcome => {
                    let context =
                        || format!("cannot commit to `{table}`; its changes stay in the spool");
                    return outcome.with_context(context);
                }
            }
        }
    }

    /// Makes dead letters of rejected rows, which are numbered through the group, or fails.
    async fn set_aside(
        &self,
        table: &str,
        source: &SourceHandle,
        group: &[ChangeBatch],
        rejections: &[Rejection],
    ) -> Result<()> {
        let mut first_row = 0;
        for batch in group {
            let rows = first_row..first_row + batch.rows.num_rows();
            let own = rejections.iter().filter(|rejection| rows.contains(&rejection.row));
            let causes: Vec<_> = own
                .map(|r| (r.row - first_row, format!("column `{}` {}", r.column, r.problem)))
                .collect();
            if let Some((row, cause)) = causes.first()
                && self.source.on_bad_record == OnBadRecord::Fail
            {
                let offset = batch.offset_of(*row).unwrap_or(batch.first_offset);
                bail!(
                    "bad record at offset {offset} of `{table}`: {cause}; it stays in the spool, \
                     and --on-bad-record dead-letter sets it aside"
                );
            }
            source.dead_letter(batch, causes).await?;
            first_row = rows.end;
        }
        Ok(())
    }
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
