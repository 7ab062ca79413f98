//! The different keys among those of a commit.

use super::Keys;
use super::sorted_tags::SortedTags;

/// Numbers the different keys of a run, in the order of their tags.
#[derive(Debug)]
pub struct DistinctKeys {
    pub(super) tags: SortedTags,
    /// The least and greatest key, if the tags are hashes and so do not tell.
    pub(super) wide_range: Option<(Vec<u8>, Vec<u8>)>,
    keys: Keys,
    /// For each different key, its last position in the run.
    last_positions: Vec<u32>,
    /// For each position in the run, the number of its key.
    numbers: Vec<u32>,
}

const NULL_KEY: u32 = u32::MAX;

impl DistinctKeys {
    /// Numbers those of `keys`.
    pub fn new(keys: Keys) -> Self {
        let mut order: Vec<_> = keys.valid().collect();
        order.sort_unstable_by_key(|&(tag, _)| tag);
        if !keys.wide.is_empty() {
            for same_tag in order.chunk_by_mut(|a, b| a.0 == b.0).filter(|run| run.len() > 1) {
                same_tag.sort_unstable_by_key(|&(_, position)| keys.wide.get(position));
            }
        }
        let (mut tags, mut last_positions) =
            (Vec::with_capacity(order.len()), Vec::with_capacity(order.len()));
        let mut numbers = vec![NULL_KEY; keys.len()];
        for same_key in
            order.chunk_by(|a, b| a.0 == b.0 && keys.wide.get(a.1) == keys.wide.get(b.1))
        {
            let mut last = 0;
            for &(_, position) in same_key {
                numbers[position as usize] = tags.len() as u32;
                last = last.max(position);
            }
            tags.push(same_key[0].0);
            last_positions.push(last);
        }
        Self {
            tags: SortedTags::new(tags),
            wide_range: keys.wide.range(),
            keys,
            last_positions,
            numbers,
        }
    }

    /// How many different ones there are.
    pub fn len(&self) -> usize {
        self.last_positions.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.last_positions.is_empty()
    }

    /// The number of the key at `position` of the run. `None` if it holds a NULL.
    #[inline]
    pub fn number_at(&self, position: usize) -> Option<u32> {
        Some(self.numbers[position]).filter(|&number| number != NULL_KEY)
    }

    /// For each key, the last position of the run that has it.
    pub fn last_positions(&self) -> &[u32] {
        &self.last_positions
    }

    /// The least and the greatest key, as bytes that sort as the keys do.
    pub fn range(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        let tags = self.tags.tags();
        let of_tags =
            || Some((tags.first()?.to_be_bytes().into(), tags.last()?.to_be_bytes().into()));
        self.wide_range.clone().or_else(of_tags)
    }

    /// What, beyond an equal tag, another key must have to be key `number`.
    pub(super) fn wide_bytes(&self, number: usize) -> &[u8] {
        self.keys.wide.get(self.last_positions[number])
    }
}

/// A row that holds the key with number `key`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hit {
    /// Its position in its file.
    pub row: u32,
    /// The key's number.
    pub key: u32,
}
