//! Finds the rows of a table that share their key with another, within a memory budget.

use std::sync::Arc;

use futures::TryStreamExt;
use key_index::{Keys, RepeatFinder, Repeats};
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::files::{DataFile, FileReader, Rows, load_vectors};
use crate::task::blocking;
use crate::{MemoryBudget, Result};

/// Longer runs of keys only take longer to sort.
const LONGEST_RUN_BYTES: usize = 8 << 20;

/// Files, each with some of its rows.
pub(crate) type Positions = Vec<(Arc<DataFile>, RoaringBitmap)>;

/// A row's place is the number of its file, then its position there.
#[derive(Debug)]
pub(crate) struct RepeatedRows {
    files: Vec<Arc<DataFile>>,
    pub(crate) places: Repeats,
}

impl RepeatedRows {
    /// Compares the columns that `key_reader` reads, in the live rows of `files`.
    pub(crate) async fn find(
        key_reader: &FileReader,
        files: Vec<Arc<DataFile>>,
        memory: &MemoryBudget,
    ) -> Result<Self> {
        let run_bytes = LONGEST_RUN_BYTES.min(memory.piece_bytes() / 4);
        let vectors = load_vectors(key_reader.location(), &files).await?;
        let (mut finder, mut keys, mut places) =
            (RepeatFinder::new(memory.clone()), Keys::default(), Vec::new());
        for (number, (file, deleted)) in (0_u64..).zip(files.iter().zip(vectors)) {
            let mut batches = key_reader.read(file.clone(), Rows::Except(deleted.clone()));
            let mut live_rows = (0..=u32::MAX).filter(|&row| !deleted.contains(row));
            while let Some(batch) = batches.try_next().await? {
                let rows = live_rows.by_ref().take(batch.num_rows());
                places.extend(rows.map(|row| number << 32 | u64::from(row)));
                (finder, keys, places) = blocking(move || {
                    keys.append(batch.columns())?;
                    if keys.heap_bytes() >= run_bytes {
                        finder.add(std::mem::take(&mut keys), &places)?;
                        places.clear();
                    }
                    Ok((finder, keys, places))
                })
                .await?;
            }
        }
        let places =
            blocking(move || Ok(finder.add(keys, &places).and_then(|()| finder.finish())?));
        Ok(Self { places: places.await?, files })
    }

    /// The rows whose key comes again in a later row or file.
    pub(crate) fn earlier_rows(&self) -> Positions {
        self.positions(&self.places.earlier)
    }

    /// One row for each repeated key, `len` at a time.
    pub(crate) fn last_rows(&self, len: usize) -> impl Iterator<Item = Positions> + Send {
        let mut places = self.places.last.iter();
        let next = move || Some(places.by_ref().take(len.max(1)).collect::<RoaringTreemap>());
        std::iter::from_fn(next).take_while(|it| !it.is_empty()).map(|it| self.positions(&it))
    }

    fn positions(&self, places: &RoaringTreemap) -> Positions {
        let of_file = |(number, rows): (u32, &RoaringBitmap)| {
            (self.files[number as usize].clone(), rows.clone())
        };
        places.bitmaps().map(of_file).collect()
    }
}
