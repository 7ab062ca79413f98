//! Ascending tags, and the join of two such runs.

use std::hint::black_box;
use std::ops::Range;

const TAGS_PER_SLOT: usize = 8;
/// How many look-ups have their cache misses overlap.
const PROBE_GROUP: usize = 32;

/// Tags in ascending order, with a directory that cuts their range in equal slots, so that a
/// look-up goes straight to the few tags near it. It costs half a byte a tag.
#[derive(Debug)]
pub(super) struct SortedTags {
    tags: Vec<u64>,
    slot_shift: u32,
    slot_starts: Vec<u32>,
}

impl SortedTags {
    pub(super) fn new(mut tags: Vec<u64>) -> Self {
        tags.shrink_to_fit();
        let (first, last) = (tags.first().copied().unwrap_or(0), tags.last().copied().unwrap_or(0));
        let slot_bits = (tags.len() / TAGS_PER_SLOT).max(2).next_power_of_two().ilog2();
        let slot_shift = (u64::BITS - (last - first).leading_zeros()).saturating_sub(slot_bits);
        let mut slot_starts = vec![0; ((last - first) >> slot_shift) as usize + 2];
        for (end, tag) in (1..).zip(&tags) {
            slot_starts[((tag - first) >> slot_shift) as usize + 1] = end;
        }
        let mut start = 0;
        for slot_start in &mut slot_starts {
            start = start.max(*slot_start);
            *slot_start = start;
        }
        Self { tags, slot_shift, slot_starts }
    }

    pub(super) fn tags(&self) -> &[u64] {
        &self.tags
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&self.tags[..]) + size_of_val(&self.slot_starts[..])
    }

    /// The positions of the tags from `first` to `last`.
    pub(super) fn between(&self, first: u64, last: u64) -> Range<usize> {
        self.tags.partition_point(|&tag| tag < first)..self.tags.partition_point(|&tag| tag <= last)
    }

    /// Calls `matched(position here, position in other)` for every pair of equal tags. The cost
    /// follows whichever has fewer tags in the range of the other.
    pub(super) fn join(&self, other: &Self, mut matched: impl FnMut(usize, usize)) {
        let span = |run: &Self| run.tags.first().copied().zip(run.tags.last().copied());
        let Some((own_span, other_span)) = span(self).zip(span(other)) else { return };
        let (own, others) =
            (self.between(other_span.0, other_span.1), other.between(own_span.0, own_span.1));
        if others.len() <= own.len() {
            self.probe(&other.tags[others.clone()], |at, probe| matched(at, others.start + probe));
        } else {
            other.probe(&self.tags[own.clone()], |at, probe| matched(own.start + probe, at));
        }
    }

    /// Looks up `probes`, which are all within the range of the tags.
    fn probe(&self, probes: &[u64], mut matched: impl FnMut(usize, usize)) {
        let first = self.tags[0];
        let mut slots = [(0, 0); PROBE_GROUP];
        for (group, probes) in probes.chunks(PROBE_GROUP).enumerate() {
            // These two loops do not branch on what they load, so the processor runs them ahead.
            for (bounds, probe) in slots.iter_mut().zip(probes) {
                let slot = ((probe - first) >> self.slot_shift) as usize;
                *bounds = (self.slot_starts[slot] as usize, self.slot_starts[slot + 1] as usize);
            }
            let slots = &slots[..probes.len()];
            black_box(
                slots
                    .iter()
                    .fold(0, |sum, &(start, end)| sum ^ self.tags[start] ^ self.tags[end - 1]),
            );

            for (offset, (&probe, &(start, end))) in probes.iter().zip(slots).enumerate() {
                let mut at = start + self.tags[start..end].partition_point(|&tag| tag < probe);
                while self.tags.get(at) == Some(&probe) {
                    matched(at, group * PROBE_GROUP + offset);
                    at += 1;
                }
            }
        }
    }
}
