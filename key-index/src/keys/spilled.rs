//! A part of an index that the memory budget had no room for, in a temporary file.

use std::io;

use change_stream::{Priority, Reservation};

use super::spill_file::Extent;
use super::{DistinctKeys, Hit, SortedKeys};
use crate::MemoryBudget;

const BLOCK_ENTRIES: usize = 128;
const WRITE_BYTES: usize = 256 << 10;
const FILTER_BITS_PER_KEY: usize = 10;

/// Blocks of entries in the order of their tags. An entry is a tag, a row and, for wide keys, the
/// key's length and bytes.
#[derive(Debug)]
pub(super) struct SpilledPart {
    extent: Extent,
    /// The first tag of each block, then the last tag of all.
    fences: Vec<u64>,
    /// Where each block starts, then where the last ends.
    offsets: Vec<u64>,
    is_wide: bool,
    filter: Option<(Filter, Reservation)>,
    reservation: Reservation,
}

impl SpilledPart {
    pub(super) fn write(sorted: &SortedKeys, memory: &MemoryBudget) -> io::Result<Self> {
        let (tags, is_wide) = (sorted.tags.tags(), !sorted.wide.is_empty());
        let wide_len = |at| if is_wide { 4 + sorted.wide.get(sorted.row(at)).len() } else { 0 };
        let extent = Extent::new((0..tags.len()).map(|at| 12 + wide_len(at)).sum())?;
        let (mut fences, mut offsets, mut pending) = (Vec::new(), vec![0], Vec::new());
        let mut written = 0;
        for (number, tags) in tags.chunks(BLOCK_ENTRIES).enumerate() {
            for (at, tag) in (number * BLOCK_ENTRIES..).zip(tags) {
                let row = sorted.row(at);
                pending.extend(tag.to_le_bytes());
                pending.extend(row.to_le_bytes());
                if is_wide {
                    pending.extend((sorted.wide.get(row).len() as u32).to_le_bytes());
                    pending.extend_from_slice(sorted.wide.get(row));
                }
            }
            fences.push(tags[0]);
            offsets.push(written + pending.len() as u64);
            if pending.len() >= WRITE_BYTES {
                extent.write(written, &pending)?;
                written += pending.len() as u64;
                pending.clear();
            }
        }
        extent.write(written, &pending)?;
        fences.extend(tags.last());

        // A filter saves the reads for keys that are in range but absent. Where most of the range
        // is filled, as with serial ids, there are few of those.
        let is_dense = tags
            .first()
            .zip(tags.last())
            .is_none_or(|(first, last)| (last - first) / 2 < tags.len() as u64);
        let filter_bytes = tags.len() * FILTER_BITS_PER_KEY / 8;
        let room = if is_dense { None } else { memory.try_reserve(filter_bytes, Priority::Hot) };
        Ok(Self {
            extent,
            reservation: memory.reserve(size_of_val(&fences[..]) + size_of_val(&offsets[..])),
            filter: room.map(|reservation| (Filter::of(tags), reservation)),
            fences,
            offsets,
            is_wide,
        })
    }

    pub(super) fn find(
        &self,
        wanted: &DistinctKeys,
        first_row: u32,
        hits: &mut Vec<Hit>,
    ) -> io::Result<()> {
        let [first, .., last] = self.fences[..] else { return Ok(()) };
        let (mut entries, mut loaded) = (Vec::new(), 0..0);
        for key in wanted.tags.between(first, last) {
            let tag = wanted.tags.tags()[key];
            if self.filter.as_ref().is_some_and(|(filter, _)| !filter.may_hold(tag)) {
                continue;
            }
            // Equal tags may run on from the block before the first that starts with one.
            let starts = &self.fences[..self.fences.len() - 1];
            let start = starts.partition_point(|&fence| fence < tag);
            let blocks = start.saturating_sub(1)
                ..start + starts[start..].iter().take_while(|&&fence| fence == tag).count();
            if blocks != loaded {
                entries.resize((self.offsets[blocks.end] - self.offsets[blocks.start]) as usize, 0);
                self.extent.read(self.offsets[blocks.start], &mut entries)?;
                loaded = blocks;
            }
            let mut rest = &entries[..];
            while let Some((entry_tag, row, bytes)) =
                self.next_entry(&mut rest).filter(|entry| entry.0 <= tag)
            {
                if entry_tag == tag && bytes == wanted.wide_bytes(key) {
                    hits.push(Hit { row: first_row + row, key: key as u32 });
                }
            }
        }
        Ok(())
    }

    fn next_entry<'a>(&self, entries: &mut &'a [u8]) -> Option<(u64, u32, &'a [u8])> {
        fn next<const N: usize>(entries: &mut &[u8]) -> Option<[u8; N]> {
            entries.split_off(..N)?.try_into().ok()
        }
        let (tag, row) = (u64::from_le_bytes(next(entries)?), u32::from_le_bytes(next(entries)?));
        let len = if self.is_wide { u32::from_le_bytes(next(entries)?) } else { 0 };
        Some((tag, row, entries.split_off(..len as usize)?))
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.reservation.bytes()
            + self.filter.as_ref().map_or(0, |(_, reservation)| reservation.bytes())
    }
}

/// A Bloom filter that sets all the bits of a tag in one word, so a test is one cache miss.
#[derive(Debug)]
struct Filter(Vec<u64>);

impl Filter {
    fn of(tags: &[u64]) -> Self {
        let mut filter = Self(vec![0; tags.len() * FILTER_BITS_PER_KEY / 64 + 1]);
        for &tag in tags {
            let (word, bits) = filter.place(tag);
            filter.0[word] |= bits;
        }
        filter
    }

    fn may_hold(&self, tag: u64) -> bool {
        let (word, bits) = self.place(tag);
        self.0[word] & bits == bits
    }

    fn place(&self, tag: u64) -> (usize, u64) {
        let hash = std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), tag);
        let word = ((hash >> 32) * self.0.len() as u64) >> 32;
        (word as usize, (0..5).fold(0, |bits, part| bits | 1 << (hash >> (6 * part) & 63)))
    }
}
