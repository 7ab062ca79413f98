//! The Pixels stream as the start of a [`Pipeline`](change_stream::Pipeline).

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use change_stream::{
    Batch, BatchGroups, Description, IntoSource, OnSchemaChange, Rejection, Result, Run, Source,
    SourceReport, Target, Trigger, Worker, mark_whole,
};
use futures::StreamExt;
use pixels_metadata::TableDefinition;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    BucketColumn, CdcSource, CdcSourceBuilder, ChangeBatch, Error, OP_COLUMN, OnBadRecord,
    PREVIOUS_KEY_COLUMN, Shard, SourceHandle, TRANSACTION_COLUMNS, UNCHANGED_COLUMN,
    buckets::{bucket_field, keys_of},
    change_schema,
    evolution::Evolution,
    join_key_changes, metrics,
    target_columns::{earlier_column_count, sent_name},
};

const OFFSET_COLUMN: &str = "_pixels_offset";
/// A waiting change is held as it came and as decoded, and again in the commit that takes it.
const MEMORY_PER_WIRE_BYTE: usize = 4;
const LEAST_BATCH_BYTES: usize = 64 << 10;
/// Polling a steady stream without pause takes most of a core, and a sync for every few records.
const UNHURRIED_POLL_INTERVAL: Duration = Duration::from_millis(25);
/// With a shorter interval than this, the user wants every millisecond.
const UNHURRIED_TRIGGER: Duration = Duration::from_millis(500);

struct PixelsSource {
    builder: CdcSourceBuilder,
    /// Whether it only drains a spool that another number of shards left.
    is_leftover: bool,
    claimed: Option<Claimed>,
}

/// A source whose spool is locked.
struct Claimed {
    /// Until it starts.
    source: Option<CdcSource>,
    batches: BatchMaker,
    /// How far the spool's last holder had polled.
    inherited_offset: u64,
    rejected_count: u64,
    metrics: Option<AbortOnDropHandle<()>>,
}

/// Makes the pipeline's batches of the source's.
#[derive(Clone)]
struct BatchMaker {
    handle: SourceHandle,
    bucket_column: BucketColumn,
}

impl IntoSource for CdcSourceBuilder {
    fn into_source(self) -> Box<dyn Source> {
        Box::new(PixelsSource { builder: self, is_leftover: false, claimed: None })
    }
}

#[async_trait]
impl Source for PixelsSource {
    fn name(&self) -> String {
        self.builder.table_name.clone()
    }

    fn worker(&self) -> Option<Worker> {
        let shard = self.builder.shard.map_or(Shard::WHOLE, |(shard, _)| shard);
        self.builder.replay.is_none().then(|| Worker { index: shard.index(), count: shard.count() })
    }

    async fn describe(&mut self, _: &Run) -> Result<Description> {
        let decoder = match self.claimed.as_ref().and_then(|it| it.source.as_ref()) {
            Some(leftover) => leftover.decoder.clone(),
            None => CdcSourceBuilder { spool: None, ..self.builder.clone() }.open().await?.decoder,
        };
        let table = decoder.table();
        let mut changes = Description::new(decoder.schema())
            .with_key(table.primary_key())
            .with_op_column(OP_COLUMN);
        changes.previous_key_column = Some(PREVIOUS_KEY_COLUMN.into());
        changes.unchanged_column = Some(UNCHANGED_COLUMN.into());
        changes.context_columns = TRANSACTION_COLUMNS.map(String::from).into();
        changes.offset_column = Some(OFFSET_COLUMN.into());
        changes.derived_columns = vec![bucket_field()];
        changes.is_brief = self.is_leftover;
        if let Some((shard, count)) = self.builder.shard.filter(|(it, _)| *it != Shard::WHOLE) {
            changes.shard = keys_of(shard, table, count)?.filter(|_| !self.is_leftover);
        }
        self.builder.table = Some(Arc::clone(table));
        Ok(changes)
    }

    async fn claim(&mut self, target: &Target, run: &Run) -> Result<Vec<Box<dyn Source>>> {
        let table = self.builder.definition().await?;
        let source = self.builder_for(&table, target, run).await?.open().await?;
        let bucket_column =
            BucketColumn::new(&target.schema, table.primary_key(), self.builder.bucket_id_counts);
        let leftover = |source| -> Box<dyn Source> {
            tracing::info!(table = table.name(), "draining a spool of another number of shards");
            let builder =
                CdcSourceBuilder { table: Some(Arc::clone(&table)), ..self.builder.clone() };
            let claimed = Some(Claimed::new(source, bucket_column.clone()));
            Box::new(Self { builder, is_leftover: true, claimed })
        };
        let leftovers = source.earlier_sources().into_iter().map(leftover).collect();
        let earlier = metrics::Earlier::of(&source.handle).await;
        let metrics = tokio::spawn(metrics::follow_source(self.name(), source.handle(), earlier));
        let metrics = Some(AbortOnDropHandle::new(metrics));
        self.claimed = Some(Claimed { metrics, ..Claimed::new(source, bucket_column) });
        // The table may have gained columns by the next claim.
        self.builder.table.take_if(|_| self.builder.catalog.is_some());
        Ok(leftovers)
    }

    async fn start(&mut self, target: &Target, run: &Run) -> Result<BatchGroups> {
        let claimed = self.claimed.as_mut().ok_or(Error::Closed)?;
        let (source, maker) =
            (claimed.source.take().ok_or(Error::Closed)?, claimed.batches.clone());
        let changes = source.resume_from(|id| target.offsets.get(id)).await.map_err(retried)?;
        let groups = changes.groups(run.trigger, run.stop.clone());
        Ok(groups
            .map(move |group| {
                group.map_err(retried)?.into_iter().map(|it| maker.batch_of(it)).collect()
            })
            .boxed())
    }

    async fn confirm(&mut self) -> Result<()> {
        self.claimed()?.batches.handle.confirm().await.map_err(retried)
    }

    async fn acknowledge(&mut self, group: &[Batch]) -> Result<()> {
        let Some(last) = group.last().and_then(Batch::attachment::<ChangeBatch>) else {
            return Ok(());
        };
        self.claimed()?.batches.handle.release(last.last_offset).await.map_err(retried)
    }

    fn has_inherited(&self, _stream: &str, offset: u64) -> bool {
        self.claimed.as_ref().is_some_and(|claimed| offset <= claimed.inherited_offset)
    }

    fn amend(&mut self, group: &[Batch], rejections: &[Rejection]) -> Result<Option<Vec<Batch>>> {
        let group: Vec<ChangeBatch> = group.iter().filter_map(Batch::attachment).cloned().collect();
        let rows: Vec<_> = rejections.iter().map(|rejection| rejection.row).collect();
        let Some(joined) = join_key_changes(&group, &rows)? else { return Ok(None) };
        Ok(Some(vec![self.claimed()?.batches.batch_of(joined)?]))
    }

    async fn reject(
        &mut self,
        batch: &Batch,
        rejections: &[Rejection],
        policy: OnBadRecord,
    ) -> Result<Vec<change_stream::DeadLetter>> {
        let batch =
            batch.attachment::<ChangeBatch>().ok_or(Error::internal("a batch is not ours"))?;
        if let (OnBadRecord::Fail, Some(first)) = (policy, rejections.first()) {
            let offset = batch.offset_of(first.row).unwrap_or(batch.first_offset);
            let table = batch.table.name().to_owned();
            return Err(Error::BadRecord {
                table,
                offset,
                column: None,
                reason: cause_of(first, batch),
            }
            .into());
        }
        let causes: Vec<_> = rejections.iter().map(|it| (it.row, cause_of(it, batch))).collect();
        let claimed = self.claimed()?;
        claimed.rejected_count += causes.len() as u64;
        claimed.batches.handle.dead_letter(batch, causes).await.map_err(retried)?;
        Ok(Vec::new())
    }

    async fn close(&mut self) -> Result<SourceReport> {
        let mut report = SourceReport::default();
        let Some(mut claimed) = self.claimed.take() else { return Ok(report) };
        // It records gaps, as closing does.
        drop(claimed.metrics.take());
        let handle = &claimed.batches.handle;
        // The source that handed over a leftover spool closes it, and has counted its gap.
        if !self.is_leftover {
            let closed = handle.close().await;
            if let Some(unstarted) = claimed.source {
                // It fails for the spools that are not drained, but unlocks them all the same.
                unstarted.handover.finish().await.ok();
            }
            closed.map_err(retried)?;
            report.possible_gaps = handle.stats().possible_gaps;
        }
        let stats = handle.stats();
        // The pipeline counts the rows that the sink rejected.
        report.dead_letters = stats.dead_letters.saturating_sub(claimed.rejected_count);
        report.skipped_records = stats.empty_deletes + stats.discarded;
        Ok(report)
    }
}

impl PixelsSource {
    fn claimed(&mut self) -> Result<&mut Claimed, Error> {
        self.claimed.as_mut().ok_or(Error::Closed)
    }

    async fn builder_for(
        &self,
        table: &Arc<TableDefinition>,
        target: &Target,
        run: &Run,
    ) -> Result<CdcSourceBuilder, Error> {
        let builder = CdcSourceBuilder { table: Some(Arc::clone(table)), ..self.builder.clone() };
        let mut builder = builder.give_up_after(run.give_up_after).on_bad_record(run.on_bad_record);
        let follows = run.on_schema_change == OnSchemaChange::Follow;
        builder.settings.evolution = Evolution { follows, renames: target.renames.clone() };
        if let Trigger::ProcessingTime(interval) = run.trigger
            && (interval.is_zero() || interval >= UNHURRIED_TRIGGER)
        {
            builder.settings.poll_interval = UNHURRIED_POLL_INTERVAL;
        }
        if let Some(bytes) = run.buffer_bytes {
            let settings = &mut builder.settings;
            let each =
                bytes / MEMORY_PER_WIRE_BYTE / settings.max_pending_batches.saturating_add(1);
            settings.max_batch_bytes = settings.max_batch_bytes.min(each.max(LEAST_BATCH_BYTES));
            settings.max_bytes_in_flight = Some(bytes / MEMORY_PER_WIRE_BYTE);
        }
        let Some(table_id) = &target.table_id else { return Ok(builder) };
        let Some(spool) = &builder.spool else {
            return Err(Error::invalid(
                "source",
                "a poll cannot be repeated, so a pipeline needs a spool",
            ));
        };
        let earlier_count = earlier_column_count(table, target, spool).await?;
        Ok(builder
            .target(table_id, target.generation.clone())
            .target_replaced_at(target.replaced_at)
            .sequence_columns(target.sequence_columns.iter().map(|it| sent_name(it, table, target)))
            .earlier_column_count(earlier_count))
    }
}

impl Claimed {
    fn new(source: CdcSource, bucket_column: BucketColumn) -> Self {
        let handle = source.handle();
        Self {
            source: Some(source),
            inherited_offset: handle.spooled_offset(),
            batches: BatchMaker { handle, bucket_column },
            rejected_count: 0,
            metrics: None,
        }
    }
}

impl BatchMaker {
    fn batch_of(&self, changes: ChangeBatch) -> Result<Batch> {
        let rows = self.bucket_column.add_to(changes.rows.clone())?;
        let has_all_columns =
            changes.rows.num_columns() == change_schema(&changes.table).fields().len();
        let is_whole = self.handle.shared.settings.evolution.follows
            && !changes.is_outdated
            && has_all_columns;
        let batch = Batch::new(if is_whole { mark_whole(rows) } else { rows })
            .with_row_offsets(&changes.row_offsets[..]);
        let offsets = self.handle.offsets_to_commit(changes.last_offset);
        // A second offset means that the spool could not store these changes. A commit at once saves
        // them, and frees a full spool.
        let is_full = self.handle.shared.spool.as_ref().is_some_and(|spool| !spool.has_room());
        let batch = batch.with_urgency(offsets.len() > 1 || is_full);
        Ok(offsets
            .into_iter()
            .fold(batch, |batch, (id, offset)| batch.with_offset(id, offset))
            .with_attachment(changes))
    }
}

/// A running source waits out a failure by itself, for as long as the pipeline would.
fn retried(error: Error) -> change_stream::Error {
    change_stream::Error::from(error).after_retries()
}

fn cause_of(rejection: &Rejection, batch: &ChangeBatch) -> String {
    let advice = match batch.rows[UNCHANGED_COLUMN].is_valid(rejection.row) {
        true => " (Postgres sends every value once the table has `REPLICA IDENTITY FULL`)",
        false => "",
    };
    format!("column `{}` {}{advice}", rejection.column, rejection.problem)
}
