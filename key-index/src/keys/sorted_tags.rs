//! Ascending tags, and the join of two such runs.

use std::hint::black_box;
use std::ops::Range;

use super::marks::Marks;

const TAGS_PER_SLOT: usize = 8;
/// At least half as many are used, so at most one absent tag in eight passes for present.
const MARKS_PER_TAG: u64 = 16;
/// How many look-ups have their cache misses overlap.
const PROBE_GROUP: usize = 32;

/// Tags in ascending order, with two maps of their range that cost two to three bytes a tag.
#[derive(Debug)]
pub(super) struct SortedTags {
    tags: Vec<u64>,
    /// Where each of the range's equal slots starts, so that a look-up goes straight to a few tags.
    slot_starts: Vec<u32>,
    slot_shift: u32,
    /// Over much finer slots.
    marks: Marks,
}

impl SortedTags {
    pub(super) fn new(mut tags: Vec<u64>) -> Self {
        tags.shrink_to_fit();
        let (first, last) = (tags.first().copied().unwrap_or(0), tags.last().copied().unwrap_or(0));
        let shift_for = |slot_count: u64| u64::BITS - ((last - first) / slot_count).leading_zeros();
        let slot_shift = shift_for((tags.len() * 2 / TAGS_PER_SLOT).max(2) as u64);
        let marks = Marks::of(&tags, shift_for((tags.len() as u64 * MARKS_PER_TAG).max(64)));
        let mut slot_starts = vec![0; ((last - first) >> slot_shift) as usize + 2];
        for (end, tag) in (1..).zip(&tags) {
            slot_starts[((tag - first) >> slot_shift) as usize + 1] = end;
        }
        let mut start = 0;
        for slot_start in &mut slot_starts {
            start = start.max(*slot_start);
            *slot_start = start;
        }
        Self { tags, slot_starts, slot_shift, marks }
    }

    pub(super) fn tags(&self) -> &[u64] {
        &self.tags
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&self.tags[..]) + size_of_val(&self.slot_starts[..]) + self.marks.heap_bytes()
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
        let mut slots = [(0, 0); PROBE_GROUP];
        self.marks.sift(probes, |positions| {
            for positions in positions.chunks(PROBE_GROUP) {
                // These two loops do not branch on what they load, so the processor runs them ahead.
                for (bounds, &position) in slots.iter_mut().zip(positions) {
                    let slot =
                        ((probes[position as usize] - self.tags[0]) >> self.slot_shift) as usize;
                    *bounds =
                        (self.slot_starts[slot] as usize, self.slot_starts[slot + 1] as usize);
                }
                let slots = &slots[..positions.len()];
                let load =
                    |sum, &(from, to): &(usize, usize)| sum ^ self.tags[from] ^ self.tags[to - 1];
                black_box(slots.iter().fold(0, load));

                for (&position, &(from, to)) in positions.iter().zip(slots) {
                    let probe = probes[position as usize];
                    let mut at = from + self.tags[from..to].partition_point(|&tag| tag < probe);
                    while self.tags.get(at) == Some(&probe) {
                        matched(at, position as usize);
                        at += 1;
                    }
                }
            }
        });
    }
}
