//! The merge sink as the end of a [`Pipeline`](change_stream::Pipeline).

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use change_stream::{
    CommitReport, DeadLetterFile, Description, JobState, OffsetConflict, Outcome, Result, Run,
    Sink, TableSummary, Target, Trigger, Writer, field_named, same_name,
};

use super::options::Options;
use super::{Commit, MergeReport, MergeSink, MergeSinkBuilder, NewColumns};
use crate::files::ShardScope;
use crate::upkeep::USUAL_PAUSE;
use crate::{Error, JobFiles};

struct MergeWriter {
    sink: MergeSink,
    /// For the log.
    name: String,
}

#[async_trait]
impl Sink for MergeSinkBuilder {
    async fn open(&self, changes: &Description, run: &Run) -> Result<Box<dyn Writer>> {
        let location = &self.0.location;
        let opened = Self(completed(self.0.clone(), changes.clone(), run)).open().await;
        let sink = opened.map_err(|error| {
            let error =
                change_stream::Error::from(error).context(format!("cannot merge into {location}"));
            // A local path that cannot be used is a mistake, not an outage.
            if location.local_path().is_some() { error.after_retries() } else { error }
        })?;
        if let Trigger::ProcessingTime(interval) = run.trigger
            && !interval.is_zero()
            && interval < USUAL_PAUSE
        {
            tracing::warn!(table = run.name, "{}", sink.describe_cost(interval).await);
        }
        Ok(Box::new(MergeWriter { sink, name: run.name.clone() }))
    }

    async fn keep_job_state(&self, state: &JobState) -> Result<()> {
        Ok(JobFiles::of(self.0.location.clone()).keep_state(state).await?)
    }
}

/// `options`, with what they leave open taken from the source.
fn completed(mut options: Options, changes: Description, run: &Run) -> Options {
    let is_partition =
        |name: &str| options.partition_columns.iter().flatten().any(|it| same_name(it, name));
    let with_derived = |schema: SchemaRef| {
        let derived = changes.derived_columns.iter();
        let wanted = derived
            .filter(|it| is_partition(it.name()) && field_named(&schema, it.name()).is_none());
        Arc::new(Schema::new(schema.fields().iter().chain(wanted).cloned().collect::<Vec<_>>()))
    };
    options.schema = options.schema.take().or(changes.schema.map(with_derived));
    if options.primary_key.is_empty() {
        options.primary_key = changes.key;
    }
    options.op_column = options.op_column.or(changes.op_column);
    options.previous_key_column = options.previous_key_column.or(changes.previous_key_column);
    options.unchanged_column = options.unchanged_column.or(changes.unchanged_column);
    options.ignored_columns.extend(changes.context_columns);
    options.insert_only_columns.extend(changes.derived_columns.iter().map(|it| it.name().clone()));
    options.new_columns.get_or_insert(NewColumns::Add);
    options.on_schema_change.get_or_insert(run.on_schema_change);
    options.scope = options.scope.or(changes.shard.map(|shard| Arc::new(ShardScope::new(shard))));
    options.memory = run.memory.clone().unwrap_or(options.memory);
    if changes.is_brief {
        (options.keeps_index, options.is_brief, options.scope) = (false, true, None);
    }
    options
}

#[async_trait]
impl Writer for MergeWriter {
    fn target(&self) -> Target {
        let (sink, options) = (&self.sink, self.sink.options());
        let mut target =
            Target::new(Some(sink.table_id().to_owned()), sink.schema(), sink.offsets());
        target.own_columns =
            vec![options.deleted_flag_column.clone(), options.deleted_at_column.clone()];
        target.own_columns.extend(sink.filled_in_columns());
        target.sequence_columns = sink.sequence_columns();
        target.renames = sink.renames();
        target.source_columns = sink.source_columns();
        target.generation = sink.generation().map(str::to_owned);
        target.replaced_at = sink.replaced_at();
        target
    }

    async fn refresh(&mut self) -> Result<()> {
        Ok(self.sink.refresh().await?)
    }

    async fn commit(&mut self, changes: &change_stream::Commit) -> Result<Outcome> {
        let mut commit = Commit::new()
            .with_generation(changes.generation.as_deref())
            .without_rows(changes.skipped_rows.iter().copied());
        commit.offsets = changes.offsets.clone();
        let error = match self.sink.commit_batches(commit, &changes.batches).await {
            Ok(merged) => {
                self.log(changes, &merged);
                let mut report = CommitReport::new(merged.version.is_some(), merged.change_count);
                (report.late_changes, report.retries) = (merged.late_change_count, merged.retries);
                return Ok(Outcome::Committed(report));
            }
            Err(error) => error,
        };
        Ok(match error.find_cause() {
            Some(Error::RejectedRows(rejections)) => Outcome::Rejected(rejections.clone()),
            Some(Error::GenerationChanged { .. }) => Outcome::Replaced,
            Some(Error::Fenced { stream, committed }) => {
                let (stream, committed) = (stream.clone(), *committed);
                Outcome::Conflict(OffsetConflict::Fenced { stream, committed })
            }
            _ => return Err(error),
        })
    }

    async fn keep_dead_letters(&mut self, file: &DeadLetterFile) -> Result<()> {
        let (path, content) = (file.path.as_str().into(), file.content.clone().into());
        Ok(self.sink.options().location.put(&path, content).await?)
    }

    async fn count_dead_letters(&mut self) -> Result<u64> {
        Ok(JobFiles::of(self.sink.options().location.clone()).dead_letter_count().await?)
    }

    fn advised_pause(&self) -> Duration {
        self.sink.advised_pause()
    }

    async fn close(self: Box<Self>) -> Result<TableSummary> {
        let (index, mut summary) = (self.sink.index_size().await, TableSummary::default());
        (summary.index_keys, summary.index_bytes) = (index.key_count, index.memory_bytes);
        summary.version = Some(self.sink.close().await?);
        Ok(summary)
    }
}

impl MergeWriter {
    fn log(&self, commit: &change_stream::Commit, report: &MergeReport) {
        let table = &self.name;
        tracing::info!(
            table,
            version = report.version,
            offset = commit.offsets.iter().map(|(_, offset)| offset).max(),
            changes = report.change_count,
            inserted = report.inserted_rows,
            updated = report.updated_rows,
            deleted = report.deleted_rows,
            millis = report.duration.as_millis() as u64,
            "committed"
        );
        for column in &report.added_columns {
            tracing::info!(table, column, "added a column");
        }
        for change in &report.schema_changes {
            tracing::warn!(table, "{change}");
        }
    }
}
