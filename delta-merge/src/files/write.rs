//! Writes rows as data files and change files.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use key_index::{FileIndex, Keys};
use lake_store::disk::Caching;
use object_store::path::Path;

use super::data_file::FULL_TAG;
use super::encode::{encode, stored_columns};
use super::read::detached;
use super::shard::SHARD_TAG;
use super::{DataFile, TableContext, batch_bytes, partition, statistics};
use crate::protocol::{Add, Cdc, PartitionValues};
use crate::task::{blocking, in_order};
use crate::{Error, Result};

pub(crate) const CHANGE_FOLDER: &str = "_change_data";
const SMALL_BYTES: usize = 8 << 20;
/// Fewer rows would take several times their size in memory, for the arrays that hold them.
const LEAST_KEPT_ROWS: usize = 16;
/// This many files are encoded by one task, and then stored together.
const FILES_PER_ROUND: usize = 32;

/// Writes the files of one table. Nothing that it writes counts until a commit names it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FileWriter<'a>(pub(crate) &'a TableContext);

/// What is known of the rows that go into a file.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Label {
    /// Whether they were cut from a longer run for their size.
    pub(crate) is_full: bool,
    /// The shard that all their keys belong to.
    pub(crate) shard: Option<u32>,
    /// Whether they are loaded in bulk, so that nothing will soon read them.
    pub(crate) is_bulk: bool,
}

/// Rows of one partition, and its values as the log is to spell them.
type Partition = (PartitionValues, RecordBatch);
/// A file's place in the table's folder, and its content.
type Object = (Path, Bytes);

impl FileWriter<'_> {
    /// Writes a data file for each partition that `rows` fall in.
    pub(crate) async fn write(self, rows: RecordBatch, label: Label) -> Result<Vec<Arc<DataFile>>> {
        let partitions = self.split(rows).await?;
        let label = Label { is_full: label.is_full && partitions.len() == 1, ..label };
        self.write_partitions(partitions, label).await
    }

    pub(super) async fn write_partitions(
        self,
        partitions: Vec<Partition>,
        label: Label,
    ) -> Result<Vec<Arc<DataFile>>> {
        let is_kept = partitions.iter().all(|(_, rows)| is_worth_keeping(self.0, rows));
        let caching = match (label.is_bulk, is_kept) {
            (true, _) => Caching::Bypass,
            (_, true) => Caching::Release,
            _ => Caching::Keep,
        };
        self.store(partitions, caching, move |context, partition| {
            data_file(context, partition, label)
        })
        .await
    }

    /// Writes change-feed files for `rows`, which end with the kind of change. They are split by
    /// partition, unless `partition` spells the one that they are all in.
    pub(crate) async fn write_changes(
        self,
        rows: RecordBatch,
        partition: Option<PartitionValues>,
    ) -> Result<Vec<Cdc>> {
        let partitions = match partition {
            Some(values) => vec![(values, rows)],
            None => self.split(rows).await?,
        };
        self.store(partitions, Caching::Keep, change_file).await
    }

    async fn split(self, rows: RecordBatch) -> Result<Vec<Partition>> {
        let layout = self.0.layout.clone();
        match rows.num_rows() {
            0 => Ok(Vec::new()),
            _ if layout.partition_columns.is_empty() => partition::split(&layout, rows),
            _ => blocking(move || partition::split(&layout, rows)).await,
        }
    }

    async fn store<T: Send + 'static>(
        self,
        mut partitions: Vec<Partition>,
        caching: Caching,
        make_file: impl Fn(&TableContext, Partition) -> Result<(T, Object)> + Copy + Send + 'static,
    ) -> Result<Vec<T>> {
        let mut rounds = Vec::new();
        while !partitions.is_empty() {
            let round = partitions.split_off(partitions.len().saturating_sub(FILES_PER_ROUND));
            let context = self.0.clone();
            rounds.push(async move {
                let make_all =
                    move || round.into_iter().map(|it| make_file(&context, it)).collect();
                let (files, objects): (Vec<_>, Vec<_>) = blocking(make_all).await?;
                self.0.location.put_new(objects, caching).await?;
                Ok::<_, Error>(files)
            });
        }
        // Some rounds wait for the store while others encode.
        Ok(in_order(self.0.memory.workers() * 2, rounds).await?.into_iter().flatten().collect())
    }
}

fn data_file(
    context: &TableContext,
    (partition_values, rows): Partition,
    label: Label,
) -> Result<(Arc<DataFile>, Object)> {
    let (layout, now_millis) = (&context.layout, context.clock.now_millis());
    let stored = stored_columns(layout, &rows)?;
    let (content, footer) = encode(&stored)?;
    let tags = [
        label.is_full.then(|| (FULL_TAG.to_owned(), Some("true".to_owned()))),
        context.scope.as_ref().map(|scope| (SHARD_TAG.to_owned(), Some(scope.tag(label.shard)))),
    ];
    let tags: BTreeMap<_, _> = tags.into_iter().flatten().collect();
    let (path, place) = new_name(&partition::folder(layout, &partition_values), "part")?;
    let file = DataFile::new(Add {
        path,
        partition_values,
        size: content.len() as u64,
        modification_time: now_millis,
        stats: Some(statistics::collect(layout, &context.key, stored.schema_ref(), &footer)?),
        tags: Some(tags).filter(|tags| !tags.is_empty()),
        ..Add::default()
    });
    let shards = context.strict_scope().zip(label.shard);
    if context.keeps_index && shards.is_none_or(|(scope, shard)| shard == scope.index()) {
        file.indexes.set(
            context.key_form(),
            FileIndex::of(Keys::of(&rows, &context.key)?, &context.memory)?,
        );
        if is_worth_keeping(context, &rows) {
            context.reader(&[]).keep_rows(&file, &detached(&rows)?, now_millis);
        }
    }
    Ok((Arc::new(file), (place, content.into())))
}

fn change_file(
    context: &TableContext,
    (partition_values, rows): Partition,
) -> Result<(Cdc, Object)> {
    let (content, _) = encode(&stored_columns(&context.layout, &rows)?)?;
    let folder = partition::folder(&context.layout, &partition_values);
    let (path, place) = new_name(&format!("{CHANGE_FOLDER}/{folder}"), "cdc")?;
    let file = Cdc { path, partition_values, size: content.len() as u64, data_change: false };
    Ok((file, (place, content.into())))
}

/// A path for a new file, as the log spells it and as the store does.
fn new_name(folder: &str, kind: &str) -> Result<(String, Path)> {
    let path = format!("{folder}{kind}-{}.snappy.parquet", uuid::Uuid::new_v4());
    let place = Path::parse(&path).map_err(|cause| Error::Data(cause.into()))?;
    // Folder names are escaped already, so `%` is all that a URI cannot hold as it is.
    Ok((path.replace('%', "%25"), place))
}

/// A small file is soon merged with others, which is faster from memory.
fn is_worth_keeping(context: &TableContext, rows: &RecordBatch) -> bool {
    context.keeps_index
        && rows.num_rows() >= LEAST_KEPT_ROWS
        && is_small(rows)
        && !context.memory.needs_spare_back()
}

pub(super) fn is_small(rows: &RecordBatch) -> bool {
    batch_bytes(rows) <= SMALL_BYTES
}
