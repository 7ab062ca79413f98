//! Fetches scattered rows by position, from memory where a file is fetched from often.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, interleave_record_batch};
use futures::TryStreamExt;

use super::encode::PAGE_ROWS;
use super::read::detached;
use super::{DataFile, FileReader, Rows, TableContext};
use crate::Result;
use crate::task::{CORES, blocking, in_order};

/// Batches, each with the rows that are wanted of it.
type Parts = Vec<(RecordBatch, Vec<u32>)>;

/// The given ascending rows of each file, as one batch in that order.
pub(crate) async fn fetch(
    context: &TableContext,
    columns: &[usize],
    positions: Vec<(Arc<DataFile>, Vec<u32>)>,
) -> Result<RecordBatch> {
    let reader = context.reader(columns);
    if positions.is_empty() {
        return Ok(RecordBatch::new_empty(reader.schema().clone()));
    }
    let reads = positions.into_iter().map(|(file, rows)| parts(context, &reader, file, rows));
    let parts: Parts = in_order(*CORES * 2, reads).await?.into_iter().flatten().collect();
    blocking(move || {
        let mut places = Vec::new();
        for (at, (_, rows)) in parts.iter().enumerate() {
            places.extend(rows.iter().map(|&row| (at, row as usize)));
        }
        let batches: Vec<_> = parts.iter().map(|(batch, _)| batch).collect();
        Ok(interleave_record_batch(&batches, &places)?)
    })
    .await
}

async fn parts(
    context: &TableContext,
    reader: &FileReader,
    file: Arc<DataFile>,
    rows: Vec<u32>,
) -> Result<Parts> {
    let kept = || reader.kept_rows(&file, context.clock.now_millis());
    let mut all = kept();
    // Each row costs its whole page.
    let is_worth = |count| file.kept_rows.is_worth_filling((rows.len() * PAGE_ROWS) as u64, count);
    if all.is_none() && context.keeps_index && file.row_count().is_some_and(is_worth) {
        // What is wrong with rows that nobody asked for must not fail the fetch.
        all = keep_all(context, reader, &file).await.ok().and_then(|()| kept());
    }
    if let Some(all) =
        all.filter(|all| rows.last().is_some_and(|&it| (it as usize) < all.num_rows()))
    {
        return Ok(vec![(all, rows)]);
    }
    let batches = reader.read(file.clone(), Rows::Only(Arc::new(rows.into_iter().collect())));
    let whole = |batch: RecordBatch| (batch.clone(), (0..batch.num_rows() as u32).collect());
    batches.map_ok(whole).try_collect().await
}

/// Reads all rows of `file` and keeps them, unless there is no room.
async fn keep_all(context: &TableContext, reader: &FileReader, file: &Arc<DataFile>) -> Result<()> {
    // The rows are held twice while their batches are joined.
    let bytes = reader.memory_for_all_rows(file).await?.saturating_mul(2);
    let Some(room) = context.memory.try_reserve_spare(bytes) else { return Ok(()) };
    let batches: Vec<_> = reader.read(file.clone(), Rows::All).try_collect().await?;
    let schema = reader.schema().clone();
    let all = blocking(move || detached(&concat_batches(&schema, &batches)?)).await?;
    drop(room);
    reader.keep_rows(file, &all, context.clock.now_millis());
    Ok(())
}
