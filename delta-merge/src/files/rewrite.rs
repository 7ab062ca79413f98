//! Copies the live rows of some files into new ones, sorted by key.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take, take_record_batch};
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use key_index::Keys;
use roaring::RoaringBitmap;

use super::read::without;
use super::row_ids::with_implied;
use super::write::is_small;
use super::{
    DataFile, FileReader, FileWriter, Label, Rows, TableContext, batch_bytes, load_vectors,
    partition,
};
use crate::Result;
use crate::protocol::{Layout, PartitionValues};
use crate::schema::conform;
use crate::task::{blocking, in_order};

/// A file to copy, and the rows to leave behind.
#[derive(Debug, Clone)]
pub(crate) struct RewriteInput {
    pub(crate) file: Arc<DataFile>,
    pub(crate) deleted: Arc<RoaringBitmap>,
}

/// The outcome of a rewrite, which can tell where each row went.
#[derive(Debug)]
pub(crate) struct Rewrite {
    pub(crate) sources: Vec<RewriteInput>,
    outputs: Vec<Output>,
    /// For each source, how many rows were copied before its first.
    copied_before: Vec<u64>,
}

/// What one piece was written to.
#[derive(Debug)]
struct Output {
    /// Each file, with the position in the piece at which it starts.
    files: Vec<(u32, Arc<DataFile>)>,
    copied_before: u64,
    /// The position of each row, in the order in which they were copied. Empty if that is it.
    positions: Vec<u32>,
}

impl Rewrite {
    pub(crate) fn files(&self) -> impl Iterator<Item = Arc<DataFile>> {
        self.outputs.iter().flat_map(|output| &output.files).map(|(_, file)| file.clone())
    }

    /// The number of the file, and the position in it, of each of the ascending `rows` that were copied from `source`.
    pub(crate) fn moved(
        &self,
        source: usize,
        rows: impl Iterator<Item = u32>,
    ) -> impl Iterator<Item = (usize, u32)> {
        let mut left_behind = self.sources[source].deleted.iter().peekable();
        let mut skipped = 0;
        let count_files = |count: &mut usize, output: &Output| {
            Some(std::mem::replace(count, *count + output.files.len()))
        };
        let files_before: Vec<_> = self.outputs.iter().scan(0, count_files).collect();
        rows.map(move |row| {
            while left_behind.next_if(|&deleted| deleted < row).is_some() {
                skipped += 1;
            }
            let copied = self.copied_before[source] + u64::from(row - skipped);
            let at = self.outputs.partition_point(|output| output.copied_before <= copied) - 1;
            let offset = (copied - self.outputs[at].copied_before) as u32;
            let Output { files, positions, .. } = &self.outputs[at];
            let position = positions.get(offset as usize).copied().unwrap_or(offset);
            let file = files.partition_point(|&(start, _)| start <= position) - 1;
            (files_before[at] + file, position - files[file].0)
        })
    }
}

/// Rewrites `sources`, which are of one partition, a piece at a time.
pub(crate) async fn rewrite(context: &TableContext, sources: Vec<RewriteInput>) -> Result<Rewrite> {
    rewrite_from(&context.layout, context, sources, Ok).await
}

/// Like [`rewrite`], with `amend` changing the values, but not the order, of each batch. The sources
/// are read by `layout`, which has the context's columns but may store them under other names.
pub(crate) async fn rewrite_from(
    layout: &Layout,
    context: &TableContext,
    sources: Vec<RewriteInput>,
    amend: impl Fn(RecordBatch) -> Result<RecordBatch>,
) -> Result<Rewrite> {
    let _permit = context.memory.piece_permit().await;
    let columns = Vec::from_iter(0..layout.copied_schema.fields().len());
    let reader =
        FileReader::new(&context.location, layout, &columns).keeping_footers(&context.memory);
    // Copied as they are spelt, since engines read some spellings differently.
    let partition = sources.first().map(|it| it.file.add.partition_values.clone());
    let partition = partition::renamed(partition.unwrap_or_default(), layout, &context.layout);
    let mut rewrite =
        Rewrite { sources: sources.clone(), outputs: Vec::new(), copied_before: Vec::new() };
    let (mut piece, mut piece_bytes, mut piece_start, mut copied) = (Vec::new(), 0, 0, 0);
    for source in sources {
        rewrite.copied_before.push(copied);
        let kept = reader.kept_rows(&source.file, context.clock.now_millis());
        let mut batches = match kept.filter(is_small) {
            Some(all) => stream::iter([without(all, &source.deleted, 0)]).boxed(),
            None => reader.read(source.file.clone(), Rows::Except(source.deleted.clone())),
        };
        let mut deleted = source.deleted.iter().peekable();
        let mut positions = (0..u32::MAX).filter(|row| deleted.next_if_eq(row).is_none());
        while let Some(mut batch) = batches.try_next().await? {
            if context.layout.keeps_row_ids() {
                batch = with_implied(batch, &source.file, &mut positions)?;
            }
            if piece_bytes >= context.memory.piece_bytes() {
                rewrite.outputs.push(
                    write_piece(context, &partition, std::mem::take(&mut piece), piece_start, true)
                        .await?,
                );
                (piece_bytes, piece_start) = (0, copied);
            }
            copied += batch.num_rows() as u64;
            piece_bytes += batch_bytes(&batch);
            piece.push(amend(in_schema(batch, &context.layout.copied_schema)?)?);
        }
    }
    rewrite.outputs.push(write_piece(context, &partition, piece, piece_start, false).await?);
    Ok(rewrite)
}

fn in_schema(rows: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns =
        rows.columns().iter().zip(schema.fields()).map(|(column, field)| conform(column, field));
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}

/// Writes a file, or for a sharded sink one for each shard that has rows in the piece.
async fn write_piece(
    context: &TableContext,
    partition: &PartitionValues,
    piece: Vec<RecordBatch>,
    copied_before: u64,
    is_full: bool,
) -> Result<Output> {
    let context_copy = context.clone();
    let (runs, positions) = blocking(move || {
        let rows = concat_batches(&context_copy.layout.copied_schema, &piece)?;
        drop(piece);
        arrange(&context_copy, rows)
    })
    .await?;
    let (is_full, mut files, mut start) = (is_full && runs.len() == 1, Vec::new(), 0);
    for (shard, rows) in runs.into_iter().filter(|(_, rows)| rows.num_rows() > 0) {
        let len = rows.num_rows() as u32;
        let (rows, label) =
            (vec![(partition.clone(), rows)], Label { is_full, shard, is_bulk: false });
        let written = FileWriter(context).write_partitions(rows, label).await?;
        files.extend(written.into_iter().map(|file| (start, file)));
        start += len;
    }
    Ok(Output { files, copied_before, positions })
}

/// The rows of each shard, if that is known.
type Runs = Vec<(Option<u32>, RecordBatch)>;

/// Sorts `rows` by shard and then by key, and tells where each went.
fn arrange(context: &TableContext, rows: RecordBatch) -> Result<(Runs, Vec<u32>)> {
    let key_columns = rows.project(&context.key)?;
    let shards =
        context.strict_scope().map(|scope| scope.assign(key_columns.columns())).transpose()?;
    let mut order = if context.key.is_empty() {
        None
    } else {
        Keys::of(&rows, &context.key)?.ascending_order()
    };
    if let Some(shards) =
        shards.as_ref().filter(|shards| shards.iter().any(|shard| *shard != shards[0]))
    {
        order
            .get_or_insert_with(|| (0..shards.len() as u32).collect())
            .sort_by_key(|&row| shards[row as usize]);
    }
    let (mut positions, mut rows) = (Vec::new(), rows);
    if let Some(order) = order {
        positions.resize(order.len(), 0);
        (0..).zip(&order).for_each(|(position, &row)| positions[row as usize] = position);
        rows = take_record_batch(&rows, &UInt32Array::from(order))?;
    }
    let Some(mut shards) = shards else { return Ok((vec![(None, rows)], positions)) };
    shards.sort_unstable();
    let mut start = 0;
    let runs = shards.chunk_by(|a, b| a == b).map(|run| {
        start += run.len();
        (Some(run[0]), rows.slice(start - run.len(), run.len()))
    });
    Ok((runs.collect(), positions))
}

/// Copies each file without the given rows.
pub(crate) async fn rewrite_without(
    context: &TableContext,
    rows: Vec<(Arc<DataFile>, Vec<u32>)>,
) -> Result<Vec<Arc<DataFile>>> {
    let files: Vec<_> = rows.iter().map(|(file, _)| file.clone()).collect();
    let vectors = load_vectors(&context.location, &files).await?;
    let rewrites = rows.into_iter().zip(vectors).map(|((file, rows), earlier)| {
        let deleted = Arc::new(earlier.as_ref() | RoaringBitmap::from_iter(rows));
        rewrite(context, vec![RewriteInput { file, deleted }])
    });
    let rewrites = in_order(context.memory.workers(), rewrites).await?;
    Ok(rewrites.iter().flat_map(|rewrite| rewrite.files()).collect())
}

/// Copies `files` with the one `value` in all rows of `column`, since Delta has no value for old rows.
pub(crate) async fn rewrite_with_value(
    context: &TableContext,
    files: &[Arc<DataFile>],
    column: usize,
    value: &ArrayRef,
) -> Result<Vec<Arc<DataFile>>> {
    let value = conform(value, context.layout.field(column))?;
    let set_value = |rows: RecordBatch| {
        let (schema, mut columns, len) = rows.into_parts();
        columns[column] = take(&value, &UInt32Array::from_value(0, len), None)?;
        Ok(RecordBatch::try_new(schema, columns)?)
    };
    let vectors = load_vectors(&context.location, files).await?;
    let rewrites = files.iter().cloned().zip(vectors).map(|(file, deleted)| {
        rewrite_from(&context.layout, context, vec![RewriteInput { file, deleted }], set_value)
    });
    let rewrites = in_order(context.memory.workers(), rewrites).await?;
    Ok(rewrites.iter().flat_map(|rewrite| rewrite.files()).collect())
}
