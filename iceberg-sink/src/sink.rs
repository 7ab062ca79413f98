//! The sink as a caller holds it.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use change_stream::{Batch, Offsets};
use futures::{Stream, TryStreamExt, stream};
use tokio::sync::Mutex;

use crate::catalog::Version;
use crate::data::{FileWriters, Layout};
use crate::format::ContentFile;
use crate::landing::{Landing, Work};
use crate::offsets::KnownOffsets;
use crate::options::Options;
use crate::table::Head;
use crate::task::blocking;
use crate::update::RememberedDeletes;
use crate::upkeep::{Effort, Upkeep, Worker};
use crate::{BoxError, Error, OutputMode, Result, UpkeepReport, WriteReport};

/// Writes batches to one Iceberg table, a snapshot for each call.
///
/// It holds no rows between calls. [Closing](Self::close) it only finishes its upkeep.
#[derive(Debug)]
pub struct IcebergSink {
    head: Arc<Mutex<Head>>,
    pub(crate) options: Arc<Options>,
    /// The table as the last call saw it.
    pub(crate) version: Version,
    pub(crate) layout: Arc<Layout>,
    offsets: KnownOffsets,
    remembered: RememberedDeletes,
    /// In complete mode, the last batch and the snapshot that holds it.
    last_result: Option<(RecordBatch, i64)>,
    worker: Option<Worker>,
}

impl IcebergSink {
    pub(crate) fn new(head: Head) -> Result<Self> {
        let (options, version, layout) =
            (head.options.clone(), head.version.clone(), head.layout()?);
        let (offsets, head) = (KnownOffsets::of(&version.metadata)?, Arc::new(Mutex::new(head)));
        let worker =
            options.has_upkeep.then(|| Worker::start(Upkeep::new(head.clone(), options.clone())));
        Ok(Self {
            head,
            options,
            version,
            layout,
            offsets,
            remembered: RememberedDeletes::default(),
            last_result: None,
            worker,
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
            let current = self.version.metadata.current_snapshot().map(|it| it.snapshot_id);
            let last = self.last_result.as_ref().filter(|_| offsets.is_empty());
            if last.is_some_and(|(last, snapshot)| Some(*snapshot) == current && last == rows) {
                return Ok(WriteReport::default());
            }
            let report = self.commit(stream::iter([Ok(rows.clone())]), &offsets).await?;
            let snapshot = report.snapshot_id.filter(|_| self.options.mode == OutputMode::Complete);
            self.last_result = snapshot.map(|snapshot| (rows.clone(), snapshot));
            Ok(report)
        }
    }

    /// Commits all of `batches` as one snapshot. If the table has the offsets already, they are not read.
    ///
    /// Only the open files are held in memory. In update mode the batches are too, since they are applied
    /// again if another writer gets in first; a [pipeline](change_stream::Pipeline) can do without that.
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
            self.commit(batches.map_err(|cause| Error::Input(cause.into())), &offsets).await
        }
    }

    /// In update mode, commits `batches` less the `skipped_rows`.
    pub(crate) async fn merge(
        &mut self,
        batches: &[Batch],
        skipped_rows: &BTreeSet<usize>,
        offsets: &Offsets,
    ) -> Result<WriteReport> {
        self.catch_up().await?;
        self.land(Work::Merge { batches, skipped_rows }, offsets, Instant::now()).await
    }

    async fn commit(
        &mut self,
        batches: impl Stream<Item = Result<RecordBatch>>,
        offsets: &Offsets,
    ) -> Result<WriteReport> {
        let started = Instant::now();
        if self.offsets.properties(&self.version.metadata, offsets)?.is_none() {
            return Ok(WriteReport { is_replay: true, ..WriteReport::default() });
        } else if self.options.mode == OutputMode::Update {
            let batches: Vec<_> = batches.map_ok(Batch::new).try_collect().await?;
            return self
                .land(
                    Work::Merge { batches: &batches, skipped_rows: &BTreeSet::new() },
                    offsets,
                    started,
                )
                .await;
        }
        let files = write_files(self.layout.clone(), batches).await?;
        self.land(Work::Add(files), offsets, started).await
    }

    async fn land(
        &mut self,
        work: Work<'_>,
        offsets: &Offsets,
        started: Instant,
    ) -> Result<WriteReport> {
        let landing = Landing::new(work, offsets, &self.offsets, &mut self.remembered);
        let (report, version) = landing.run(&self.head).await?;
        self.follow(version)?;
        self.worker.iter().for_each(Worker::note_commit);
        Ok(WriteReport { duration: started.elapsed(), ..report })
    }

    async fn catch_up(&mut self) -> Result<()> {
        let mut head = self.head.lock().await;
        head.catch_up().await?;
        let version = head.version.clone();
        drop(head);
        self.follow(version)
    }

    fn follow(&mut self, version: Version) -> Result<()> {
        self.layout = Layout::of(&version.metadata, &version.storage, &self.options)?;
        self.version = version;
        self.offsets.follow(&self.version.metadata)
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
        self.offsets.take_over(&self.version.metadata)
    }

    /// The table's columns, as the last call saw them.
    pub fn schema(&self) -> SchemaRef {
        self.layout.schema.clone()
    }

    /// The table's id, which differs if the table is dropped and made again.
    pub fn table_id(&self) -> String {
        self.version.metadata.definition.uuid().to_string()
    }

    /// Does all upkeep now, whether or not it is due: it merges all small files and manifests, purges every
    /// deleted row, expires snapshots and deletes orphans. Other writers may commit meanwhile.
    pub async fn tend(&mut self) -> Result<UpkeepReport> {
        let mut upkeep = Upkeep::new(self.head.clone(), self.options.clone());
        upkeep.round(Effort::Thorough).await.map(|_| upkeep.report)
    }

    /// Finishes the [upkeep](crate::IcebergSinkBuilder::upkeep) that is due, and says what it has done since
    /// the sink was opened. Dropping the sink instead is safe.
    pub async fn close(self) -> Result<UpkeepReport> {
        match self.worker {
            Some(worker) => worker.close().await,
            None => Ok(UpkeepReport::default()),
        }
    }
}

async fn write_files(
    layout: Arc<Layout>,
    batches: impl Stream<Item = Result<RecordBatch>>,
) -> Result<Vec<Arc<ContentFile>>> {
    let (mut writers, mut batches) = (FileWriters::new(layout.clone()), pin!(batches));
    while let Some(rows) = batches.try_next().await? {
        // A batch with no columns brings only offsets.
        if rows.num_columns() == 0 && rows.num_rows() == 0 {
            continue;
        }
        let own_layout = layout.clone();
        writers =
            blocking(move || writers.write(&own_layout.conform(&rows)?).map(|()| writers)).await?;
        layout.storage.put_new(std::mem::take(&mut writers.closed.uploads)).await?;
    }
    let last = blocking(move || writers.finish()).await?;
    layout.storage.put_new(last.uploads).await.map(|()| last.files)
}
