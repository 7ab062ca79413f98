//! Reads a table's rows, with its deletion vectors applied.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use key_index::Repeats;

use crate::files::{FileReader, Rows, load_vectors};
use crate::log::{Log, Snapshot};
use crate::lookup::RepeatedRows;
use crate::{Error, MemoryBudget, Result, TableLocation};

const LISTED_KEYS: usize = 10_000;

/// One version of a Delta table. Text and bytes are read as `Utf8View` and `BinaryView`.
#[derive(Debug, Clone)]
pub struct TableReader {
    location: TableLocation,
    snapshot: Arc<Snapshot>,
    memory: MemoryBudget,
}

/// Whether a table's key is unique, as its data files show it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct KeyCheck {
    /// The table's rows.
    pub row_count: u64,
    /// The different keys, not counting those that hold a NULL.
    pub distinct_key_count: u64,
    /// The rows with a NULL in their key.
    pub null_key_count: u64,
    /// The keys that several rows have.
    pub duplicated_key_count: u64,
    /// The key columns of each of those, or of the first 10,000 under a memory budget.
    pub duplicated_keys: RecordBatch,
}

impl TableReader {
    /// Opens the table's latest version.
    pub async fn open(location: TableLocation) -> Result<Self> {
        let snapshot = Snapshot::latest(&Log::new(location.clone())?).await?;
        Ok(Self { location, snapshot: Arc::new(snapshot), memory: MemoryBudget::default() })
    }

    /// The same, or `None` if there is no table.
    pub async fn open_if_exists(location: TableLocation) -> Result<Option<Self>> {
        match Self::open(location).await {
            Err(Error::TableNotFound { .. }) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Opens the table as it was at `version`.
    pub async fn open_version(location: TableLocation, version: u64) -> Result<Self> {
        let log = Log::new(location.clone())?;
        let retained = log.retained_versions(&log.list().await?)?;
        if !retained.contains(&version) {
            let (first, last) = retained.into_inner();
            return Err(Error::InvalidOption(format!(
                "the table has versions {first} to {last}, not {version}"
            )));
        }
        let snapshot = Snapshot::load(&log, Some(version)).await?.ok_or_else(|| log.not_found())?;
        Ok(Self { location, snapshot: Arc::new(snapshot), memory: MemoryBudget::default() })
    }

    /// The version that is read.
    pub fn version(&self) -> u64 {
        self.snapshot.version
    }

    /// When that version was committed, if the log still tells.
    pub fn commit_time(&self) -> Option<SystemTime> {
        let millis = Some(self.snapshot.time_millis).filter(|&millis| millis != 0)?;
        chrono::DateTime::from_timestamp_millis(millis).map(SystemTime::from)
    }

    /// The table's id.
    pub fn table_id(&self) -> &str {
        &self.snapshot.layout().metadata.id
    }

    /// The table's columns.
    pub fn schema(&self) -> SchemaRef {
        self.snapshot.layout().schema.clone()
    }

    /// The columns that the table is partitioned by.
    pub fn partition_columns(&self) -> &[String] {
        &self.snapshot.layout().metadata.partition_columns
    }

    /// The table's properties.
    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.snapshot.layout().metadata.configuration
    }

    /// The table's key, if this crate created the table.
    pub fn primary_key(&self) -> Option<Vec<String>> {
        self.snapshot.layout().recorded_key()
    }

    /// The offset that the table holds for `stream`.
    pub fn committed_offset(&self, stream: &str) -> Option<u64> {
        self.snapshot.txns.get(stream).and_then(|&offset| u64::try_from(offset).ok())
    }

    /// The ids of the streams for which it holds one.
    pub fn streams(&self) -> impl Iterator<Item = &str> {
        self.snapshot.txns.keys().map(String::as_str)
    }

    /// How many data files the table has.
    pub fn file_count(&self) -> usize {
        self.snapshot.files.len()
    }

    /// The size of the table's data files.
    pub fn file_bytes(&self) -> u64 {
        self.snapshot.file_bytes()
    }

    /// How many rows the data files hold that deletion vectors hide.
    pub fn hidden_row_count(&self) -> u64 {
        self.snapshot.files.values().map(|file| file.deleted_count()).sum()
    }

    /// How many rows the table has, from the log's statistics where there are any.
    pub async fn row_count(&self) -> Result<u64> {
        count_rows(&self.location, &self.snapshot).await
    }

    /// Every row, in no particular order. The fields of the batches are all nullable.
    pub fn scan(&self) -> impl Stream<Item = Result<RecordBatch>> + Send + Unpin + use<> {
        live_rows(&self.location, &self.snapshot, &self.snapshot.layout().all_columns())
    }

    /// Bounds the memory that [`check_key`](Self::check_key) takes.
    #[must_use]
    pub fn with_memory_budget(self, memory: MemoryBudget) -> Self {
        Self { memory, ..self }
    }

    /// Reads the `key` columns of every row and looks for repeats.
    pub fn check_key<S: AsRef<str>>(
        &self,
        key: &[S],
    ) -> impl Future<Output = Result<KeyCheck>> + Send + use<'_, S> {
        let columns = self.snapshot.layout().positions(key, "a key column");
        async move { self.check_columns(&columns?).await }
    }

    async fn check_columns(&self, key: &[usize]) -> Result<KeyCheck> {
        if key.is_empty() {
            return Err(Error::InvalidOption("a key needs at least one column".into()));
        }
        let reader = FileReader::new(&self.location, self.snapshot.layout(), key);
        let repeated =
            RepeatedRows::find(&reader, self.snapshot.live_files(), &self.memory).await?;
        let is_bounded = self.memory.limit() < usize::MAX;
        let mut slices = repeated.last_rows(if is_bounded { LISTED_KEYS } else { usize::MAX });
        let Repeats { key_count, null_count, earlier, last } = &repeated.places;
        Ok(KeyCheck {
            row_count: *key_count,
            distinct_key_count: key_count - null_count - earlier.len(),
            null_key_count: *null_count,
            duplicated_key_count: last.len(),
            duplicated_keys: reader.read_positions(slices.next().unwrap_or_default()).await?,
        })
    }
}

pub(crate) fn live_rows(
    location: &TableLocation,
    snapshot: &Snapshot,
    columns: &[usize],
) -> BoxStream<'static, Result<RecordBatch>> {
    let reader = FileReader::new(location, snapshot.layout(), columns);
    let (location, files) = (location.clone(), snapshot.live_files());
    let read_files = async move {
        let vectors = load_vectors(&location, &files).await?;
        let files = stream::iter(files.into_iter().zip(vectors));
        Ok::<_, Error>(
            files.flat_map(move |(file, deleted)| reader.read(file, Rows::Except(deleted))).boxed(),
        )
    };
    stream::once(read_files).try_flatten().boxed()
}

pub(crate) async fn count_rows(location: &TableLocation, snapshot: &Snapshot) -> Result<u64> {
    let counted = snapshot
        .files
        .values()
        .map(|file| Some(file.row_count()?.saturating_sub(file.deleted_count())));
    if let Some(count) = counted.sum() {
        return Ok(count);
    }
    let (mut batches, mut count) = (live_rows(location, snapshot, &[]), 0);
    while let Some(batch) = batches.try_next().await? {
        count += batch.num_rows() as u64;
    }
    Ok(count)
}
