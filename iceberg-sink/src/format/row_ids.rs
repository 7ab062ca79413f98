//! The ids that a data file stores for its rows, which each update must look up.

use change_stream::{MemoryBudget, Priority, Reservation};

/// Neighbours have like ids, so within a block an id takes a byte or two.
const BLOCK_ROWS: usize = 128;

#[derive(Debug)]
pub(crate) enum RowIds {
    /// Every row inherits its id.
    None,
    Kept {
        ids: PackedIds,
        _room: Reservation,
    },
    /// There was no room for them, so they are read from the file.
    NotKept,
}

#[derive(Debug, Default)]
pub(crate) struct PackedIds {
    blocks: Vec<Block>,
    /// For each row, one more than its id's distance from the least of its block, or 0 if it has no id.
    steps: Vec<u8>,
    /// The rows after the last whole block.
    rest: Vec<Option<i64>>,
}

#[derive(Debug)]
struct Block {
    least: i64,
    start: usize,
    width: usize,
}

impl RowIds {
    pub(crate) fn keeping(mut ids: PackedIds, memory: &MemoryBudget) -> Self {
        ids.steps.shrink_to_fit();
        let bytes = ids.steps.len()
            + ids.blocks.capacity() * size_of::<Block>()
            + size_of_val(&ids.rest[..]);
        memory
            .try_reserve(bytes, Priority::Hot)
            .map_or(Self::NotKept, |_room| Self::Kept { ids, _room })
    }
}

impl PackedIds {
    pub(crate) fn extend(&mut self, ids: impl IntoIterator<Item = Option<i64>>) {
        for id in ids {
            self.rest.push(id);
            if self.rest.len() == BLOCK_ROWS {
                self.pack_rest();
            }
        }
    }

    fn pack_rest(&mut self) {
        let least = self.rest.iter().flatten().min().copied().unwrap_or(0);
        let step = |id: &Option<i64>| id.map_or(0, |it| it.abs_diff(least).saturating_add(1));
        let widest = self.rest.iter().map(step).max().unwrap_or(0);
        let width = (u64::BITS - widest.leading_zeros()).div_ceil(8) as usize;
        self.blocks.push(Block { least, start: self.steps.len(), width });
        for id in self.rest.drain(..) {
            self.steps.extend_from_slice(&step(&id).to_le_bytes()[..width]);
        }
    }

    pub(crate) fn get(&self, row: u32) -> Option<i64> {
        let (block, at) = (row as usize / BLOCK_ROWS, row as usize % BLOCK_ROWS);
        let Some(Block { least, start, width }) = self.blocks.get(block) else {
            return self.rest[at];
        };
        let bytes = &self.steps[start + at * width..][..*width];
        let step = bytes.iter().rev().fold(0, |step, byte| step << 8 | u64::from(*byte));
        Some(least.wrapping_add_unsigned(step.checked_sub(1)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_comes_back_and_near_ones_take_a_byte() {
        let near = (0..1280).map(|it| Some(5_000_000_000 + it));
        let mut packed = PackedIds::default();
        packed.extend(near.clone());
        assert_eq!(packed.steps.len(), 1280);

        let far = (0..700).map(|it| (it % 7 > 0).then_some(i64::MAX >> (it % 64)));
        let others = Vec::from_iter([None; 256].into_iter().chain(far));
        packed.extend(others.clone());
        assert!((0..).zip(near.chain(others)).all(|(row, id)| packed.get(row) == id));
    }
}
