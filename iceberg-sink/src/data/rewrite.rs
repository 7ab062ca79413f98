//! Copies the live rows of some files into new ones, a piece at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{cast, concat_batches, take, take_record_batch};
use arrow::datatypes::FieldRef;
use key_index::Keys;
use roaring::RoaringBitmap;

use super::{FileWriters, Layout, LiveFile, Reader, Rows};
use crate::Result;
use crate::format::{ContentFile, field_id, with_id};

/// What the old rows are to have in a new column.
#[derive(Debug, Clone)]
pub(crate) enum Fill {
    /// An array of one.
    Value(ArrayRef),
    /// The values of the column with this id, which it replaces.
    Column(i32),
}

#[derive(Debug)]
pub(crate) struct Rewritten {
    pub(crate) sources: Vec<LiveFile>,
    /// They are stored.
    pub(crate) files: Vec<Arc<ContentFile>>,
    /// For each live row of the sources, its place among the rows of all the new files.
    places: Vec<u32>,
}

/// `sources` are of one partition, which they keep. `fills` go by field id. It belongs off the runtime.
pub(crate) async fn rewrite(
    layout: Arc<Layout>,
    sources: Vec<LiveFile>,
    fills: Vec<(i32, Fill)>,
) -> Result<Rewritten> {
    let fill_of =
        |field: &FieldRef| fills.iter().find(|it| Some(it.0) == field_id(field)).map(|it| &it.1);
    let as_stored = |field: &FieldRef| match fill_of(field) {
        Some(Fill::Column(id)) => with_id(field.as_ref().clone(), *id),
        _ => field.clone(),
    };
    let (schema, _turn) = (&layout.stored_schema, layout.memory.piece_permit().await);
    let reader = Reader::new(layout.clone(), schema.fields().iter().map(as_stored));
    let (mut writers, mut places) = (FileWriters::new(layout.clone()), Vec::new());
    let mut write = |piece: Vec<RecordBatch>| {
        let mut columns = concat_batches(&reader.schema, &piece)?.into_parts().1;
        drop(piece);
        for (field, column) in schema.fields().iter().zip(&mut columns) {
            if let Some(Fill::Value(value)) = fill_of(field) {
                *column = take(
                    &cast(value, field.data_type())?,
                    &UInt32Array::from_value(0, column.len()),
                    None,
                )?;
            }
        }
        let rows =
            sorted(RecordBatch::try_new(schema.clone(), columns)?, &layout.key, &mut places)?;
        writers.write_to(&sources[0].file.partition, &rows)?;
        Result::<_>::Ok(std::mem::take(&mut writers.closed.uploads))
    };
    let (mut piece, mut bytes) = (Vec::new(), 0);
    for source in sources.iter().filter(|it| it.live_count() > 0) {
        let mut batches = reader.open(source, Rows::Live).await?;
        while let Some(batch) = batches.next().await? {
            bytes += batch.get_array_memory_size();
            piece.push(batch);
            if bytes >= layout.memory.piece_bytes() {
                bytes = 0;
                layout.storage.put_new(write(std::mem::take(&mut piece))?).await?;
            }
        }
    }
    let uploads = write(piece)?;
    let last = writers.finish()?;
    layout.storage.put_new([uploads, last.uploads].concat()).await?;
    Ok(Rewritten { sources, files: last.files, places })
}

/// Rows in the order of their keys index in less room, and let readers skip. Adds each one's new place to `places`.
fn sorted(rows: RecordBatch, key: &[usize], places: &mut Vec<u32>) -> Result<RecordBatch> {
    let start = places.len();
    places.extend(start as u32..(start + rows.num_rows()) as u32);
    let Some(order) = Keys::of(&rows, key)?.ascending_order() else { return Ok(rows) };
    (start as u32..).zip(&order).for_each(|(place, row)| places[start + *row as usize] = place);
    Ok(take_record_batch(&rows, &UInt32Array::from(order))?)
}

impl Rewritten {
    /// For each new file, the rows that the sources have lost by `now`. `None` if one has got rows back.
    pub(crate) fn deleted_since(&self, now: &[&LiveFile]) -> Option<Vec<RoaringBitmap>> {
        let (mut places, mut first) = (Vec::new(), 0);
        for (then, now) in self.sources.iter().zip(now) {
            if !then.deleted.is_subset(&now.deleted) {
                return None;
            }
            let lost = &*now.deleted - &*then.deleted;
            let lost = lost.range(..then.file.record_count as u32);
            places.extend(
                lost.map(|row| self.places[first + row as usize - then.deleted.rank(row) as usize]),
            );
            first += (then.file.record_count
                - then.deleted.range_cardinality(..then.file.record_count as u32))
                as usize;
        }
        places.sort_unstable();
        let of_file = |start: &mut u32, file: &Arc<ContentFile>| {
            let (first, end) = (*start, *start + file.record_count as u32);
            *start = end;
            Some(
                places.iter().filter(|it| (first..end).contains(it)).map(|it| it - first).collect(),
            )
        };
        Some(self.files.iter().scan(0, of_file).collect())
    }
}
