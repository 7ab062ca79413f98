//! The sink as a caller holds it.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use change_stream::Offsets;
use futures::{Stream, TryStreamExt, stream};
use iceberg::table::Table;
use tokio::runtime::Handle;

use crate::catalog::Catalog;
use crate::commit::Commit;
use crate::data::{FileWriters, WriteLayout, WriteOptions};
use crate::offsets::KnownOffsets;
use crate::{BoxError, Error, OutputMode, Result};

/// Writes batches to one Iceberg table, a snapshot for each call.
///
/// It holds no rows between calls, so it needs no closing.
#[derive(Debug)]
pub struct IcebergSink {
    catalog: Arc<Catalog>,
    table: Table,
    layout: Arc<WriteLayout>,
    mode: OutputMode,
    options: WriteOptions,
    offsets: KnownOffsets,
    /// In complete mode, the last batch and the snapshot that holds it.
    last_result: Option<(RecordBatch, i64)>,
}

/// What a commit did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteReport {
    /// The snapshot that was written. `None` if there was nothing to write.
    pub snapshot_id: Option<i64>,
    /// Whether the table had these offsets already, so that the commit was skipped.
    pub is_replay: bool,
    /// The rows that were written.
    pub row_count: u64,
    /// New data files.
    pub written_files: u64,
    /// Their size.
    pub written_bytes: u64,
    /// How often the commit had to be tried again.
    pub retries: u32,
    /// How long the call took.
    pub duration: Duration,
}

impl IcebergSink {
    pub(crate) fn new(
        catalog: Catalog,
        table: Table,
        mode: OutputMode,
        options: WriteOptions,
        source: Option<SchemaRef>,
    ) -> Result<Self> {
        let layout = Arc::new(WriteLayout::of(&table, options)?);
        if let Some(source) = source {
            layout.conform(&RecordBatch::new_empty(source))?;
        }
        let offsets = KnownOffsets::of(table.metadata())?;
        Ok(Self {
            catalog: Arc::new(catalog),
            table,
            layout,
            mode,
            options,
            offsets,
            last_result: None,
        })
    }

    /// Commits one batch, and the offset that it brings each stream to.
    ///
    /// In complete mode the batch is the whole result. If it equals the last one and there is no
    /// offset to record, the table is left as it is.
    ///
    /// # Errors
    ///
    /// As [`write_all`](Self::write_all).
    pub fn write<S: Into<String>>(
        &mut self,
        rows: &RecordBatch,
        offsets: impl IntoIterator<Item = (S, u64)>,
    ) -> impl Future<Output = Result<WriteReport>> + Send {
        let offsets = Offsets::from_iter(offsets);
        async move {
            self.catch_up().await?;
            let current = self.table.metadata().current_snapshot_id();
            let last = self.last_result.as_ref().filter(|_| offsets.is_empty());
            if last.is_some_and(|(last, snapshot)| Some(*snapshot) == current && last == rows) {
                return Ok(WriteReport::default());
            }
            let report = self.commit(stream::iter([Ok(rows.clone())]), offsets).await?;
            let snapshot = report.snapshot_id.filter(|_| self.mode == OutputMode::Complete);
            self.last_result = snapshot.map(|snapshot| (rows.clone(), snapshot));
            Ok(report)
        }
    }

    /// Commits all of `batches` as one snapshot, holding only the open files in memory. If the
    /// table has the offsets already, they are not read.
    ///
    /// # Errors
    ///
    /// Nothing was committed, unless the error [is retryable](Error::is_retryable): then the next
    /// call finds out.
    pub fn write_all<S: Into<String>, E: Into<BoxError>>(
        &mut self,
        batches: impl Stream<Item = Result<RecordBatch, E>> + Send,
        offsets: impl IntoIterator<Item = (S, u64)>,
    ) -> impl Future<Output = Result<WriteReport>> + Send {
        let offsets = Offsets::from_iter(offsets);
        async move {
            self.catch_up().await?;
            self.commit(batches.map_err(|cause| Error::Input(cause.into())), offsets).await
        }
    }

    async fn commit(
        &mut self,
        batches: impl Stream<Item = Result<RecordBatch>>,
        offsets: Offsets,
    ) -> Result<WriteReport> {
        let started = Instant::now();
        if self.offsets.properties(self.table.metadata(), &offsets)?.is_none() {
            return Ok(WriteReport { is_replay: true, ..WriteReport::default() });
        }
        let (mut writers, mut batches) = (FileWriters::new(self.layout.clone()), pin!(batches));
        while let Some(rows) = batches.try_next().await? {
            writers =
                off_runtime(async move { writers.write(&rows).await.map(|()| writers) }).await?;
        }
        let files = off_runtime(writers.finish()).await?;
        if files.is_empty() && offsets.is_empty() && self.mode == OutputMode::Append {
            return Ok(WriteReport::default());
        }

        let report = WriteReport {
            row_count: files.iter().map(|file| file.record_count()).sum(),
            written_files: files.len() as u64,
            written_bytes: files.iter().map(|file| file.file_size_in_bytes()).sum(),
            ..WriteReport::default()
        };
        let commit =
            Commit::new(self.layout.clone(), self.mode, files, self.offsets.clone(), offsets);
        let landed = off_runtime(commit.land(self.catalog.clone(), self.table.clone())).await?;
        self.follow(landed.table)?;
        let report = if landed.snapshot_id.is_some() {
            report
        } else {
            WriteReport { is_replay: true, ..WriteReport::default() }
        };
        Ok(WriteReport {
            snapshot_id: landed.snapshot_id,
            retries: landed.retries,
            duration: started.elapsed(),
            ..report
        })
    }

    async fn catch_up(&mut self) -> Result<()> {
        let table = self.catalog.refresh(&self.table).await?;
        self.layout = Arc::new(WriteLayout::of(&table, self.options)?);
        self.follow(table)
    }

    fn follow(&mut self, table: Table) -> Result<()> {
        self.table = table;
        self.offsets.follow(self.table.metadata())
    }

    /// The offset that the table holds for `stream`, to resume after. Another writer's progress
    /// shows only after a [`refresh`](Self::refresh).
    pub fn committed_offset(&self, stream: &str) -> Option<u64> {
        self.offsets.get(stream)
    }

    pub(crate) fn offsets(&self) -> Offsets {
        self.offsets.all()
    }

    /// Reads what other writers have committed and takes over their offsets, which ends a fence.
    pub async fn refresh(&mut self) -> Result<()> {
        self.catch_up().await?;
        self.offsets.take_over(self.table.metadata())
    }

    /// The table's columns, as the last call saw them.
    pub fn schema(&self) -> SchemaRef {
        self.layout.schema.clone()
    }

    /// The table's id, which differs if the table is dropped and made again.
    pub fn table_id(&self) -> String {
        self.table.metadata().uuid().to_string()
    }
}

/// The `iceberg` crate encodes Parquet and Avro inside its futures, which would stall the runtime.
async fn off_runtime<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let runtime = Handle::current();
    tokio::task::spawn_blocking(move || runtime.block_on(work)).await.map_err(Error::data)?
}
