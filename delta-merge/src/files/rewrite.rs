//! Copies the live rows of some files into new ones, sorted by key.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use futures::TryStreamExt;
use roaring::RoaringBitmap;

use super::{DataFile, FileReader, FileWriter, Rows, batch_bytes};
use crate::Result;
use crate::index::Keys;
use crate::task::blocking;

/// A file to copy, and the rows to leave behind.
#[derive(Debug, Clone)]
pub(crate) struct Source {
    pub(crate) file: Arc<DataFile>,
    pub(crate) deleted: Arc<RoaringBitmap>,
}

/// The outcome of a rewrite, which can tell where each row went.
#[derive(Debug)]
pub(crate) struct Rewrite {
    pub(crate) sources: Vec<Source>,
    pub(crate) outputs: Vec<Output>,
    /// For each source, how many rows were copied before its first.
    copied_before: Vec<u64>,
}

#[derive(Debug)]
pub(crate) struct Output {
    pub(crate) file: Arc<DataFile>,
    copied_before: u64,
    /// The position of each row, in the order in which they were copied. Empty if that is it.
    positions: Vec<u32>,
}

impl Rewrite {
    pub(crate) fn files(&self) -> impl Iterator<Item = Arc<DataFile>> {
        self.outputs.iter().map(|output| output.file.clone())
    }

    /// The output and position of each of the ascending `rows` that were copied from `source`.
    pub(crate) fn moved(
        &self,
        source: usize,
        rows: impl Iterator<Item = u32>,
    ) -> impl Iterator<Item = (usize, u32)> {
        let mut left_behind = self.sources[source].deleted.iter().peekable();
        let mut skipped = 0;
        rows.map(move |row| {
            while left_behind.next_if(|&deleted| deleted < row).is_some() {
                skipped += 1;
            }
            let copied = self.copied_before[source] + u64::from(row - skipped);
            let at = self.outputs.partition_point(|output| output.copied_before <= copied) - 1;
            let offset = (copied - self.outputs[at].copied_before) as u32;
            (at, self.outputs[at].positions.get(offset as usize).copied().unwrap_or(offset))
        })
    }
}

/// Rewrites `sources`, which are of one partition, a piece at a time.
pub(crate) async fn rewrite(writer: &FileWriter, sources: Vec<Source>) -> Result<Rewrite> {
    rewrite_with(writer, sources, Ok).await
}

/// Like [`rewrite`], with `amend` changing the values, but not the order, of each batch.
pub(crate) async fn rewrite_with(
    writer: &FileWriter,
    sources: Vec<Source>,
    amend: impl Fn(RecordBatch) -> Result<RecordBatch>,
) -> Result<Rewrite> {
    let _permit = writer.memory.piece_permit().await;
    let reader = FileReader::new(&writer.location, &writer.layout, &writer.layout.all_columns());
    let mut rewrite =
        Rewrite { sources: sources.clone(), outputs: Vec::new(), copied_before: Vec::new() };
    let (mut piece, mut piece_bytes, mut piece_start, mut copied) = (Vec::new(), 0, 0, 0);
    for source in sources {
        rewrite.copied_before.push(copied);
        let mut batches = reader.read(source.file, Rows::Except(source.deleted));
        while let Some(batch) = batches.try_next().await? {
            if piece_bytes >= writer.memory.piece_bytes() {
                rewrite.outputs.extend(
                    write_piece(writer, std::mem::take(&mut piece), piece_start, true).await?,
                );
                (piece_bytes, piece_start) = (0, copied);
            }
            copied += batch.num_rows() as u64;
            piece_bytes += batch_bytes(&batch);
            piece.push(amend(batch)?);
        }
    }
    rewrite.outputs.extend(write_piece(writer, piece, piece_start, false).await?);
    Ok(rewrite)
}

async fn write_piece(
    writer: &FileWriter,
    piece: Vec<RecordBatch>,
    copied_before: u64,
    is_full: bool,
) -> Result<Option<Output>> {
    let (schema, key) = (writer.layout.rows_schema.clone(), writer.key.clone());
    let (rows, positions) = blocking(move || {
        let rows = concat_batches(&schema, &piece)?;
        drop(piece);
        let order = if key.is_empty() { None } else { Keys::of(&rows, &key)?.ascending_order() };
        let Some(order) = order else { return Ok((rows, Vec::new())) };
        let mut positions = vec![0; order.len()];
        for (position, &row) in (0..).zip(&order) {
            positions[row as usize] = position;
        }
        Ok((take_record_batch(&rows, &UInt32Array::from(order))?, positions))
    })
    .await?;
    // The rows are of one partition, so there is at most one file.
    let file = writer.write(rows, is_full).await?.pop();
    Ok(file.map(|file| Output { file, copied_before, positions }))
}
