//! The index of one data file.

use change_stream::{Priority, Reservation};
use roaring::RoaringBitmap;

use super::dense_keys::DenseKeys;
use super::packed_keys::PackedKeys;
use super::spilled::SpilledPart;
use super::{DistinctKeys, Hit, Keys, SortedKeys};
use crate::{Error, MemoryBudget, Result};

/// Up to this size a part takes little more than what the table knows of its file anyway.
const TINY_PART_BYTES: usize = 2 << 10;
/// Parts up to this size are those of recent commits, which every look-up visits.
const HOT_PART_BYTES: usize = 2 << 20;

/// Finds the rows of a file that hold given keys. A large file is indexed in parts, so that
/// building its index takes bounded memory.
#[derive(Debug, Default)]
pub struct FileIndex {
    parts: Vec<Part>,
    row_count: u32,
    key_count: u32,
}

#[derive(Debug)]
struct Part {
    first_row: u32,
    /// If only some rows are indexed, which: `entries` knows them by their position here.
    selected: Option<(RoaringBitmap, Reservation)>,
    wide_range: Option<(Vec<u8>, Vec<u8>)>,
    entries: Entries,
}

#[derive(Debug)]
enum Entries {
    Dense(DenseKeys, Reservation),
    Packed(PackedKeys, Reservation),
    Sorted(SortedKeys, Reservation),
    OnDisk(SpilledPart),
}

impl Entries {
    fn of(keys: Keys, memory: &MemoryBudget) -> Result<Self> {
        let reserve = |bytes| {
            if bytes <= TINY_PART_BYTES {
                return Some(memory.reserve(bytes));
            }
            let priority = if bytes <= HOT_PART_BYTES { Priority::Hot } else { Priority::Bulk };
            memory.try_reserve(bytes, priority)
        };
        if let Some(dense) = DenseKeys::of(&keys)
            && let Some(reservation) = reserve(dense.heap_bytes())
        {
            return Ok(Self::Dense(dense, reservation));
        }
        if let Some(packed) = PackedKeys::of(&keys)
            && let Some(reservation) = reserve(packed.heap_bytes())
        {
            return Ok(Self::Packed(packed, reservation));
        }
        let sorted = SortedKeys::new(keys);
        Ok(match reserve(sorted.heap_bytes()) {
            Some(reservation) => Self::Sorted(sorted, reservation),
            None => Self::OnDisk(SpilledPart::write(&sorted, memory).map_err(Error::Spill)?),
        })
    }
}

impl FileIndex {
    /// The index of a file whose rows hold `keys`.
    pub fn of(keys: Keys, memory: &MemoryBudget) -> Result<Self> {
        let mut index = Self::default();
        index.append(keys, None, memory)?;
        Ok(index)
    }

    /// Indexes the file's next rows: all, or at least those that are `wanted`.
    pub fn append(
        &mut self,
        mut keys: Keys,
        wanted: Option<&[bool]>,
        memory: &MemoryBudget,
    ) -> Result<()> {
        let (first_row, mut selected) = (self.row_count, None);
        self.row_count += keys.len() as u32;
        // Close keys take less room all together than some of them would apart.
        if let Some(wanted) = wanted.filter(|_| DenseKeys::of(&keys).is_none()) {
            let rows: Vec<_> =
                keys.valid().map(|(_, row)| row).filter(|&row| wanted[row as usize]).collect();

            keys = keys.select(&rows);
            let rows = RoaringBitmap::from_iter(rows);
            let reservation = memory.reserve(rows.serialized_size());
            selected = Some((rows, reservation));
        }
        self.key_count += keys.len() as u32;
        let wide_range = keys.wide.range();
        self.parts.push(Part {
            first_row,
            selected,
            wide_range,
            entries: Entries::of(keys, memory)?,
        });
        Ok(())
    }

    /// Whether some rows were left out.
    pub fn is_partial(&self) -> bool {
        self.key_count < self.row_count
    }

    /// Every row, deleted or not, that holds one of the `wanted` keys.
    pub fn find(&self, wanted: &DistinctKeys) -> Result<Vec<Hit>> {
        let mut hits = Vec::new();
        for part in &self.parts {
            let ranges = part.wide_range.as_ref().zip(wanted.wide_range.as_ref());
            if ranges.is_some_and(|(own, wanted)| own.1 < wanted.0 || wanted.1 < own.0) {
                continue;
            }
            let start = hits.len();
            match &part.entries {
                Entries::Dense(dense, _) => dense.find(wanted, part.first_row, &mut hits),
                Entries::Packed(packed, _) => packed.find(wanted, part.first_row, &mut hits),
                Entries::Sorted(sorted, _) => sorted.find(wanted, part.first_row, &mut hits),
                Entries::OnDisk(spilled) => {
                    spilled.find(wanted, part.first_row, &mut hits).map_err(Error::Spill)?
                }
            }
            if let Some((rows, _)) = &part.selected {
                for hit in &mut hits[start..] {
                    hit.row =
                        part.first_row + rows.select(hit.row - part.first_row).unwrap_or_default();
                }
            }
        }
        Ok(hits)
    }

    /// How many rows are indexed.
    pub fn key_count(&self) -> u64 {
        self.key_count.into()
    }

    /// What it takes of its memory budget.
    pub fn memory_bytes(&self) -> usize {
        let bytes = |part: &Part| match &part.entries {
            Entries::Dense(_, room) | Entries::Packed(_, room) | Entries::Sorted(_, room) => {
                room.bytes()
            }
            Entries::OnDisk(spilled) => spilled.memory_bytes(),
        };
        let selected = self.parts.iter().flat_map(|part| &part.selected).map(|(_, it)| it.bytes());
        self.parts.iter().map(bytes).chain(selected).sum()
    }
}
