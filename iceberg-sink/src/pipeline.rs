//! The Iceberg sink as the end of a [`Pipeline`](change_stream::Pipeline).

use std::time::Duration;

use async_trait::async_trait;
use change_stream::{
    Commit, CommitReport, DeadLetter, DeadLetterFile, Description, OffsetConflict, Outcome, Result,
    Run, Sink, TableSummary, Target, Writer,
};

use crate::change_log::ChangeLog;
use crate::update::{ColumnRecord, former_names};
use crate::upkeep::Pacer;
use crate::{Error, IcebergSink, IcebergSinkBuilder, OutputMode};

struct IcebergWriter {
    sink: IcebergSink,
    /// `None` in update mode.
    log: Option<ChangeLog>,
    pacer: Pacer,
}

#[async_trait]
impl Sink for IcebergSinkBuilder {
    async fn open(&self, changes: &Description, run: &Run) -> Result<Box<dyn Writer>> {
        let builder = self.clone().completed(changes, run);
        let log =
            (builder.options.mode != OutputMode::Update).then(|| ChangeLog::new(changes, run));
        let schema = changes
            .schema
            .clone()
            .map(|it| log.as_ref().map_or(it.clone(), |log| log.table_schema(&it)));
        let sink = builder.open_or_create(schema.clone()).await.map_err(|error| {
            match change_stream::Error::from(error) {
                error if self.catalog.is_rest() => error,
                // A file that cannot be used is a mistake, not an outage.
                error => error.after_retries(),
            }
        })?;
        log.iter()
            .zip(schema)
            .try_for_each(|(log, schema)| log.check_fits(schema, &sink.layout))?;
        Ok(Box::new(IcebergWriter { sink, log, pacer: Pacer::default() }))
    }
}

#[async_trait]
impl Writer for IcebergWriter {
    fn target(&self) -> Target {
        let (sink, table) = (&self.sink, &self.sink.version.metadata);
        let mut target = Target::new(Some(sink.table_id()), sink.schema(), sink.offsets());
        let name_of =
            |id: &i32| table.definition.current_schema().name_by_field_id(*id).map(str::to_owned);
        if let Some(log) = &self.log {
            target.own_columns.extend(log.offset_column.clone());
        } else {
            target.sequence_columns = sink.options.sequence.iter().filter_map(name_of).collect();
            target.renames = former_names(&table.definition)
                .iter()
                .filter_map(|(old, id)| Some(((*old).to_owned(), name_of(id)?)))
                .collect();
            target.source_columns = ColumnRecord::of(table).unwrap_or_default().source_columns();
        }
        target
    }

    async fn refresh(&mut self) -> Result<()> {
        Ok(self.sink.refresh().await?)
    }

    async fn commit(&mut self, commit: &Commit) -> Result<Outcome> {
        let outcome = match &self.log {
            Some(log) => log.write(&mut self.sink, commit).await,
            None => self.sink.merge(&commit.batches, &commit.skipped_rows, &commit.offsets).await,
        };
        let report = match outcome {
            Ok(report) => report,
            Err(Error::Fenced { stream, committed }) => {
                return Ok(Outcome::Conflict(OffsetConflict::Fenced { stream, committed }));
            }
            Err(Error::RejectedRows(rejections)) => return Ok(Outcome::Rejected(rejections)),
            Err(error) => return Err(error.into()),
        };
        tracing::info!(
            snapshot = report.snapshot_id,
            rows = report.row_count,
            removed = report.removed_rows,
            files = report.written_files,
            millis = report.duration.as_millis() as u64,
            "committed"
        );
        if report.snapshot_id.is_some() {
            self.pacer.charge(
                self.sink.version.metadata_bytes,
                report.delete_bytes,
                self.sink.options.clock.now_millis(),
            );
        }
        let mut committed = CommitReport::new(report.snapshot_id.is_some(), report.change_count);
        (committed.retries, committed.late_changes) = (report.retries, report.late_change_count);
        Ok(Outcome::Committed(committed))
    }

    async fn keep_dead_letters(&mut self, file: &DeadLetterFile) -> Result<()> {
        let table = &self.sink.version;
        Ok(table
            .storage
            .put(&table.metadata.folder(&[], &file.path), file.content.clone().into())
            .await?)
    }

    async fn count_dead_letters(&mut self) -> Result<u64> {
        let (table, mut count) = (&self.sink.version, 0);
        let folder = table.metadata.folder(&[], DeadLetter::FOLDER);
        for file in table.storage.list_older(&folder, i64::MAX).await? {
            count += DeadLetterFile::count_in(&table.storage.read(&file.location).await?);
        }
        Ok(count)
    }

    fn advised_pause(&self) -> Duration {
        self.pacer.pause(self.sink.options.clock.now_millis())
    }

    async fn close(self: Box<Self>) -> Result<TableSummary> {
        let mut summary = TableSummary::default();
        summary.index_bytes = self.sink.options.memory.index_bytes();
        self.sink.close().await?;
        Ok(summary)
    }
}
