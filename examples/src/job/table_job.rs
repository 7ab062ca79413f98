//! One table's changes, from their poll to their commit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use delta_merge::{IndexSize, MergeSink, MergeSinkBuilder, NewColumns};
use futures::TryStreamExt;
use pixels_cdc_source::{
    CancellationToken, CdcSource, CdcSourceBuilder, OP_COLUMN, Shard, Trigger,
};
use pixels_metadata::TableDefinition;
use tokio_util::task::AbortOnDropHandle;

use super::buckets::keys_of;
use super::columns::earlier_column_count;
use super::writer::{Overtaken, Writer};
use super::{BucketColumn, SinkSettings, Target, metrics};
use crate::patience::Patience;
use crate::pixels::{Definitions, SourceSettings};

/// What the tables of a job have in common.
#[derive(Debug)]
pub struct Job {
    pub database: String,
    pub definitions: Definitions,
    pub source: SourceSettings,
    pub sink: SinkSettings,
    pub stop: CancellationToken,
}

#[derive(Debug, Default)]
pub struct Totals {
    pub changes: u64,
    pub late_changes: u64,
    pub commits: u64,
    pub retries: u64,
    pub index: IndexSize,
    pub version: Option<u64>,
    pub dead_letters: u64,
    pub possible_gaps: u64,
    /// From the first poll to the last commit.
    pub duration: Duration,
    has_seen_records: bool,
}

impl Job {
    /// Runs until the trigger or a signal ends it. With no target, changes are discarded.
    pub async fn run(&self, name: &str, target: Option<&Target>) -> Result<Totals> {
        metrics::record_failure(name, false);
        let outcome = self.open_and_run(name, target).await;
        metrics::record_failure(name, outcome.is_err());
        outcome
    }

    async fn open_and_run(&self, name: &str, target: Option<&Target>) -> Result<Totals> {
        let table = self.definitions.table(&self.database, name).await?;
        // Also with a target, so that a wrong address does not leave an empty table behind.
        let source = self.source.open(self.source_builder(&table), &self.stop).await?;
        let mut totals = Totals::default();
        match target {
            Some(target) => self.merge(table, target, &mut totals).await?,
            None => self.run_source(&table, source, None, &mut totals).await?,
        }
        if !totals.has_seen_records && totals.changes == 0 {
            tracing::warn!("{}", self.source.describe_silence(&self.database, name));
        }
        Ok(totals)
    }

    async fn merge(
        &self,
        mut table: Arc<TableDefinition>,
        target: &Target,
        totals: &mut Totals,
    ) -> Result<()> {
        let mut writer = self.open_writer(&table, target, self.own_sink(&table, target)?).await?;
        self.sink.warn_if_soft(&writer.sink.schema());
        loop {
            let source = self.open_spooled_source(&table, target, &mut writer).await?;
            match self.run_source(&table, source, Some((target, &mut writer)), totals).await {
                // Opening the spool again sorts out which of its changes are still to apply.
                Err(error) if error.is::<Overtaken>() => {
                    tracing::info!(table = table.name(), "{error}");
                    self.definitions.catalog.invalidate(&self.database, table.name()).await;
                    table = self.definitions.table(&self.database, table.name()).await?;
                }
                outcome => break outcome?,
            }
        }
        totals.index = writer.sink.index_size().await;
        let version = writer.sink.close().await.context("all is committed, but upkeep failed")?;
        totals.version = Some(version);
        Ok(())
    }

    fn source_builder(&self, table: &Arc<TableDefinition>) -> CdcSourceBuilder {
        self.source.builder(table.clone()).catalog(self.definitions.catalog.clone())
    }

    async fn open_spooled_source(
        &self,
        table: &Arc<TableDefinition>,
        target: &Target,
        writer: &mut Writer,
    ) -> Result<CdcSource> {
        let sink = &writer.sink;
        writer.generation = sink.generation().map(str::to_owned);
        let earlier_count = earlier_column_count(table, sink, &target.spool).await;
        let builder = self
            .source_builder(table)
            .spool_at(target.spool.clone())
            .target(sink.table_id(), writer.generation.clone())
            .target_replaced_at(sink.replaced_at())
            .sequence_columns(sink.sequence_columns())
            .earlier_column_count(earlier_count.map_err(|error| self.source.explain(error))?);
        self.source.open(builder, &self.stop).await
    }

    /// Takes all that `source` yields, and closes it whatever happens.
    async fn run_source(
        &self,
        table: &Arc<TableDefinition>,
        source: CdcSource,
        mut output: Option<(&Target, &mut Writer)>,
        totals: &mut Totals,
    ) -> Result<()> {
        let handle = source.handle();
        let follower =
            tokio::spawn(metrics::follow_source(table.name().to_owned(), handle.clone()));
        let _follower = AbortOnDropHandle::new(follower);
        let outcome = async {
            if let Some((target, writer)) = &mut output {
                self.drain_earlier(table, target, &source, writer.generation.clone(), totals)
                    .await?;
                // Until the spool was ours, another worker may have drained it.
                let mut retries = self.patience_at_start(target).retries();
                while let Err(error) = writer.sink.refresh().await {
                    retries.wait_after("read the table", error).await?;
                }
            }
            self.consume(source, self.source.trigger, output.map(|(_, writer)| writer), totals)
                .await
        };
        let outcome = outcome.await;
        let closed = handle.close().await;
        let stats = handle.stats();
        totals.dead_letters += stats.dead_letters;
        totals.possible_gaps += stats.possible_gaps;
        totals.has_seen_records |=
            stats.change_count() + stats.empty_deletes + stats.discarded + stats.dead_letters > 0;
        outcome.and(closed.map_err(Into::into))
    }

    /// Commits what another number of shards left in their spools, which may be any shard's keys.
    async fn drain_earlier(
        &self,
        table: &Arc<TableDefinition>,
        target: &Target,
        source: &CdcSource,
        generation: Option<String>,
        totals: &mut Totals,
    ) -> Result<()> {
        let earlier = source.earlier_sources();
        if earlier.is_empty() {
            return Ok(());
        }
        tracing::info!(table = table.name(), "draining the spools of another number of shards");
        let sink = self.sink.builder(target.location.clone()).keep_index(false).upkeep(false);
        let mut writer = Writer { generation, ..self.open_writer(table, target, sink).await? };
        for source in earlier {
            let handle = source.handle();
            self.consume(source, Trigger::AvailableNow, Some(&mut writer), totals).await?;
            totals.dead_letters += handle.stats().dead_letters;
        }
        Ok(())
    }

    fn own_sink(&self, table: &TableDefinition, target: &Target) -> Result<MergeSinkBuilder> {
        let sink = self.sink.builder(target.location.clone());
        Ok(match self.source.shard {
            Shard::WHOLE => sink,
            shard => sink.shard(keys_of(shard, table, self.sink.buckets.polled())?),
        })
    }

    /// A local path that cannot be used is a mistake, not an outage.
    fn patience_at_start(&self, target: &Target) -> Patience {
        match target.location.local_path() {
            Some(_) => Patience::default(),
            None => self.source.patience(&self.stop),
        }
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
            .new_columns(NewColumns::Add);
        let sink: MergeSink = (self.patience_at_start(target))
            .retry("open the table", || sink.clone().open())
            .await
            .with_context(|| {
                format!("cannot merge into {} (from {})", target.location, target.origin)
            })?;
        Ok(Writer {
            table: table.name().to_owned(),
            bucket_column: BucketColumn::new(
                &sink.schema(),
                table.primary_key(),
                self.sink.buckets,
            ),
            on_bad_record: self.source.on_bad_record,
            // A signal does not end the retries, as the spool may lack what is being committed.
            patience: self.source.patience(&CancellationToken::new()),
            generation: None,
            sink,
        })
    }

    async fn consume(
        &self,
        source: CdcSource,
        trigger: Trigger,
        mut writer: Option<&mut Writer>,
        totals: &mut Totals,
    ) -> Result<()> {
        let explain = |error| self.source.explain(error);
        let handle = source.handle();
        let inherited_offset = handle.spooled_offset();
        let committed = |id: &str| writer.as_ref()?.sink.committed_offset(id);
        let changes = source.resume_from(committed).await.map_err(explain)?;
        let mut groups = changes.groups(trigger, self.stop.clone());
        let (started, earlier_duration) = (Instant::now(), totals.duration);
        while let Some(group) = groups.try_next().await.map_err(explain)? {
            let Some(offset) = group.last().map(|batch| batch.last_offset) else { continue };
            match &mut writer {
                Some(writer) => {
                    let report = writer.commit(&handle, group, offset, inherited_offset).await?;
                    totals.changes += report.change_count;
                    totals.late_changes += report.late_change_count;
                    totals.retries += u64::from(report.retries);
                    totals.commits += u64::from(report.version.is_some());
                }
                None => {
                    totals.changes += group.iter().map(|b| b.rows.num_rows() as u64).sum::<u64>()
                }
            }
            handle.release(offset).await?;
            totals.duration = earlier_duration + started.elapsed();
        }
        Ok(())
    }
}
