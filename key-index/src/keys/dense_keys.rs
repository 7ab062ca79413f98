//! The index of rows whose keys ascend with few gaps, as serial ids do.

use super::marks::Marks;
use super::{DistinctKeys, Hit, Keys};

/// With larger gaps on average, a bit for each possible key would be little smaller than the keys.
const LARGEST_MEAN_STEP: u64 = 32;

/// A bit for each possible key. The row of a key is the count of the bits before its own.
#[derive(Debug)]
pub(super) struct DenseKeys {
    first: u64,
    last: u64,
    present: Marks,
    /// For each word of `present`.
    rows_before: Vec<u32>,
}

impl DenseKeys {
    /// `None` unless `keys` fit their tags, ascend strictly and are close together.
    pub(super) fn of(keys: &Keys) -> Option<Self> {
        let (&first, &last) = keys.tags.first().zip(keys.tags.last())?;
        let is_dense = keys.wide.is_empty()
            && keys.with_null.is_empty()
            && last.checked_sub(first)? / LARGEST_MEAN_STEP < keys.len() as u64
            && keys.tags.is_sorted_by(|a, b| a < b);
        if !is_dense {
            return None;
        }
        let present = Marks::of(&keys.tags, 0);
        let count =
            |rows: &mut u32, word: &u64| Some(std::mem::replace(rows, *rows + word.count_ones()));
        let rows_before = present.words.iter().scan(0, count).collect();
        Some(Self { first, last, present, rows_before })
    }

    pub(super) fn find(&self, wanted: &DistinctKeys, first_row: u32, hits: &mut Vec<Hit>) {
        let keys = wanted.tags.between(self.first, self.last);
        let (first_key, tags) = (keys.start as u32, &wanted.tags.tags()[keys]);
        let hit = |&position: &u32| {
            let offset = (tags[position as usize] - self.first) as usize;
            let before = self.present.words[offset / 64] & ((1 << (offset % 64)) - 1);
            let row = first_row + self.rows_before[offset / 64] + before.count_ones();
            Hit { row, key: first_key + position }
        };
        self.present.sift(tags, |positions| hits.extend(positions.iter().map(hit)));
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.present.heap_bytes() + size_of_val(&self.rows_before[..])
    }
}
