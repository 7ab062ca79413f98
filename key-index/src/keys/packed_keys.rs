//! The index of keys that fit in two words, such as UUIDs.

use super::packing::Packing;
use super::{DistinctKeys, Hit, Keys, SortedKeys};

/// A tag and a low word together tell the high word, so they are all that is kept of a key.
#[derive(Debug)]
pub(super) struct PackedKeys {
    sorted: SortedKeys,
    /// By row.
    lows: Vec<u64>,
    /// The bits of `Packing::forms` that all the keys share.
    forms: u8,
}

impl PackedKeys {
    /// `None` unless `keys` are too wide for their tags, and can all be packed in one form.
    pub(super) fn of(keys: &Keys) -> Option<Self> {
        if keys.wide.is_empty() {
            return None;
        }
        let (mut lows, mut forms) = (vec![0; keys.len()], u8::MAX);
        for (_, row) in keys.valid() {
            let packing = Packing::of(keys.wide.get(row))?;
            lows[row as usize] = packing.low;
            forms &= packing.forms;
        }
        let (tags, with_null) = (keys.tags.clone(), keys.with_null.clone());
        (forms != 0).then(|| Self {
            sorted: SortedKeys::new(Keys { tags, with_null, ..Keys::default() }),
            lows,
            forms,
        })
    }

    pub(super) fn find(&self, wanted: &DistinctKeys, first_row: u32, hits: &mut Vec<Hit>) {
        self.sorted.tags.join(&wanted.tags, |at, key| {
            let row = self.sorted.row(at);
            let is_same =
                |it: Packing| it.low == self.lows[row as usize] && it.forms & self.forms != 0;
            if Packing::of(wanted.wide_bytes(key)).is_some_and(is_same) {
                hits.push(Hit { row: first_row + row, key: key as u32 });
            }
        });
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.sorted.heap_bytes() + size_of_val(&self.lows[..])
    }
}
