//! A bitmap over a range of tags, at which the look-ups of absent tags end.

const SIFT_GROUP: usize = 256;

/// A bit for each of the range's equal slots, set if a tag is in it.
#[derive(Debug)]
pub(super) struct Marks {
    first: u64,
    /// A slot spans `1 << shift` tags.
    shift: u32,
    pub(super) words: Vec<u64>,
}

impl Marks {
    pub(super) fn of(ascending: &[u64], shift: u32) -> Self {
        let first = ascending.first().copied().unwrap_or(0);
        let slot = |tag: &u64| ((tag - first) >> shift) as usize;
        let mut words = vec![0; ascending.last().map_or(0, slot) / 64 + 1];
        ascending.iter().map(slot).for_each(|slot| words[slot / 64] |= 1 << (slot % 64));
        Self { first, shift, words }
    }

    /// Shows `marked` the positions of those `probes` whose slot has a tag, some at a time. All
    /// probes must be within the range.
    pub(super) fn sift(&self, probes: &[u64], mut marked: impl FnMut(&[u32])) {
        let mut positions = [0; SIFT_GROUP];
        for (start, probes) in (0_u32..).step_by(SIFT_GROUP).zip(probes.chunks(SIFT_GROUP)) {
            let mut count = 0;
            // With no branch on what it loads, the processor overlaps this loop's cache misses.
            for (position, probe) in (start..).zip(probes) {
                let slot = ((probe - self.first) >> self.shift) as usize;
                positions[count % SIFT_GROUP] = position;
                count += (self.words[slot / 64] >> (slot % 64) & 1) as usize;
            }
            marked(&positions[..count]);
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }
}
