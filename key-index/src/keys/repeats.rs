//! Finds the keys that come more than once, among more keys than fit in memory.
//!
//! Keys are added in runs. Each run is stored grouped into buckets by a hash, so equal keys meet when
//! the same bucket of every run is read back.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::ops::Range;

use change_stream::{Priority, Reservation};
use foldhash::quality::FixedState;
use roaring::RoaringTreemap;

use super::spill_file::Extent;
use super::{DistinctKeys, Keys};
use crate::{Error, MemoryBudget, Result};

const BUCKETS: usize = 4096;

/// Each key is known by a place that its caller gives it. Places ascend.
#[derive(Debug, Default)]
pub struct Repeats {
    /// How many keys were added.
    pub key_count: u64,
    /// How many of them hold a NULL.
    pub null_count: u64,
    /// The places whose key comes again later.
    pub earlier: RoaringTreemap,
    /// The last place of each key that has several.
    pub last: RoaringTreemap,
}

/// Finds the keys that come more than once.
#[derive(Debug)]
pub struct RepeatFinder {
    memory: MemoryBudget,
    runs: Vec<Run>,
    found: Repeats,
}

/// An entry is a place, the length of a key, and the key.
#[derive(Debug)]
struct Run {
    entries: Entries,
    /// Where each bucket starts, then where the last ends.
    offsets: Vec<usize>,
}

#[derive(Debug)]
enum Entries {
    InMemory { bytes: Vec<u8>, _reservation: Reservation },
    OnDisk(Extent),
}

impl RepeatFinder {
    /// One that spills past `memory`.
    pub fn new(memory: MemoryBudget) -> Self {
        Self { memory, runs: Vec::new(), found: Repeats::default() }
    }

    /// Adds a run of keys, with the place of each.
    pub fn add(&mut self, keys: Keys, places: &[u64]) -> Result<()> {
        let keys = DistinctKeys::new(keys);
        self.found.key_count += places.len() as u64;
        for (at, &place) in places.iter().enumerate() {
            match keys.number_at(at).map(|number| keys.last_positions()[number as usize] as usize) {
                None => self.found.null_count += 1,
                Some(last) if last != at => self.found.note(place, places[last]),
                Some(_) => {}
            }
        }
        let tags = keys.tags.tags();
        let bucket =
            |number: usize| FixedState::default().hash_one(tags[number]) as usize % BUCKETS;
        let mut order: Vec<_> = (0..keys.len()).map(|it| (bucket(it) as u32, it as u32)).collect();
        order.sort_unstable_by_key(|&(bucket, _)| bucket);
        let (mut bytes, mut offsets) = (Vec::new(), Vec::new());
        for (bucket, number) in order.into_iter().map(|(a, b)| (a as usize, b as usize)) {
            offsets.resize(bucket + 1, bytes.len());
            let (tag, wide) = (tags[number].to_le_bytes(), keys.wide_bytes(number));
            let key = if keys.wide_range.is_some() { wide } else { &tag[..] };
            bytes.extend(places[keys.last_positions()[number] as usize].to_le_bytes());
            bytes.extend((key.len() as u32).to_le_bytes());
            bytes.extend_from_slice(key);
        }
        offsets.resize(BUCKETS + 1, bytes.len());
        let entries = Entries::of(bytes, &self.memory).map_err(Error::Spill)?;
        self.runs.push(Run { entries, offsets });
        Ok(())
    }

    /// Compares the runs.
    pub fn finish(mut self) -> Result<Repeats> {
        let total: usize = self.runs.iter().map(|run| run.offsets[BUCKETS]).sum();
        let step = (BUCKETS / total.div_ceil(self.memory.piece_bytes()).max(1)).max(1);
        for first in (0..BUCKETS).step_by(step) {
            let buckets = first..BUCKETS.min(first + step);
            let loaded = self.runs.iter().map(|run| run.load(&buckets));
            let loaded = loaded.collect::<Result<Vec<_>, _>>().map_err(Error::Spill)?;
            let mut last_places = HashMap::with_hasher(foldhash::fast::RandomState::default());
            for bucket in buckets {
                last_places.clear();
                for (run, bytes) in self.runs.iter().zip(&loaded) {
                    let offset = |bucket: usize| run.offsets[bucket] - run.offsets[first];
                    let mut entries = &bytes[offset(bucket)..offset(bucket + 1)];
                    while let Some((place, key)) = next_entry(&mut entries) {
                        if let Some(earlier) = last_places.insert(key, place) {
                            self.found.note(earlier, place);
                        }
                    }
                }
            }
        }
        self.found.last -= &self.found.earlier;
        Ok(self.found)
    }
}

impl Repeats {
    fn note(&mut self, earlier: u64, later: u64) {
        self.earlier.insert(earlier);
        self.last.insert(later);
    }
}

impl Entries {
    fn of(mut bytes: Vec<u8>, memory: &MemoryBudget) -> std::io::Result<Self> {
        if let Some(_reservation) = memory.try_reserve(bytes.len(), Priority::Bulk) {
            bytes.shrink_to_fit();
            return Ok(Self::InMemory { bytes, _reservation });
        }
        let extent = Extent::new(bytes.len())?;
        extent.write(0, &bytes)?;
        Ok(Self::OnDisk(extent))
    }
}

impl Run {
    fn load(&self, buckets: &Range<usize>) -> std::io::Result<Cow<'_, [u8]>> {
        let range = self.offsets[buckets.start]..self.offsets[buckets.end];
        match &self.entries {
            Entries::InMemory { bytes, .. } => Ok(bytes[range].into()),
            Entries::OnDisk(extent) => {
                let mut bytes = vec![0; range.len()];
                extent.read(range.start as u64, &mut bytes)?;
                Ok(bytes.into())
            }
        }
    }
}

fn next_entry<'a>(entries: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    let (place, rest) = entries.split_first_chunk()?;
    let (len, rest) = rest.split_first_chunk()?;
    let (key, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
    *entries = rest;
    Some((u64::from_le_bytes(*place), key))
}
