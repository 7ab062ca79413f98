//! Keys in an order that can be searched.

use super::encoded::WideKeys;
use super::sorted_tags::SortedTags;
use super::{DistinctKeys, Hit, Keys};

/// The keys of consecutive rows, ordered by tag.
#[derive(Debug)]
pub struct SortedKeys {
    pub(super) tags: SortedTags,
    /// The row of each tag. Empty if the rows were in that order already.
    rows: Vec<u32>,
    /// By row, not by tag.
    pub(super) wide: WideKeys,
}

impl SortedKeys {
    /// Sorts `keys`, outside any memory budget.
    pub fn new(mut keys: Keys) -> Self {
        keys.wide.shrink_to_fit();
        if keys.with_null.is_empty() && keys.tags.is_sorted() {
            return Self { tags: SortedTags::new(keys.tags), rows: Vec::new(), wide: keys.wide };
        }
        let mut order = Vec::with_capacity(keys.len());
        order.extend(keys.valid());
        order.sort_unstable_by_key(|&(tag, _)| tag);
        keys.tags.clear();
        keys.tags.extend(order.iter().map(|&(tag, _)| tag));
        Self {
            tags: SortedTags::new(keys.tags),
            rows: order.iter().map(|&(_, row)| row).collect(),
            wide: keys.wide,
        }
    }

    pub(super) fn row(&self, at: usize) -> u32 {
        self.rows.get(at).copied().unwrap_or(at as u32)
    }

    /// Adds the rows that hold `wanted` keys to `hits`, counting from `first_row`.
    pub fn find(&self, wanted: &DistinctKeys, first_row: u32, hits: &mut Vec<Hit>) {
        self.tags.join(&wanted.tags, |at, key| {
            let row = self.row(at);
            if self.wide.is_empty() || self.wide.get(row) == wanted.wide_bytes(key) {
                hits.push(Hit { row: first_row + row, key: key as u32 });
            }
        });
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.tags.heap_bytes() + size_of_val(&self.rows[..]) + self.wide.heap_bytes()
    }
}
