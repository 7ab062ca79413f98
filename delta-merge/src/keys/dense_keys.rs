//! The index of rows whose keys ascend with few gaps, as serial ids do.

use super::{DistinctKeys, Hit, Keys};

const SPAN_TAGS: u64 = 32;
/// With larger gaps on average, a bit for each possible key would be no smaller than the keys.
const LARGEST_MEAN_STEP: u64 = 16;

/// A bit for each possible key. The row of a key is the count of the bits before its own.
#[derive(Debug)]
pub(super) struct DenseKeys {
    first: u64,
    last: u64,
    spans: Vec<Span>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Span {
    present: u32,
    rows_before: u32,
}

impl DenseKeys {
    /// `None` unless `keys` fit their tags, ascend strictly and are close together.
    pub(super) fn of(keys: &Keys) -> Option<Self> {
        let (&first, &last) = keys.tags.first().zip(keys.tags.last())?;
        let is_dense = keys.wide.is_empty()
            && keys.with_null.is_empty()
            && last.checked_sub(first)? / LARGEST_MEAN_STEP < keys.len() as u64
            && keys.tags.is_sorted_by(|a, b| a < b);
        if !is_dense {
            return None;
        }
        let mut spans = vec![Span::default(); ((last - first) / SPAN_TAGS) as usize + 1];
        for tag in &keys.tags {
            spans[((tag - first) / SPAN_TAGS) as usize].present |= 1 << ((tag - first) % SPAN_TAGS);
        }
        let mut rows = 0;
        for span in &mut spans {
            span.rows_before = rows;
            rows += span.present.count_ones();
        }
        Some(Self { first, last, spans })
    }

    pub(super) fn find(&self, wanted: &DistinctKeys, first_row: u32, hits: &mut Vec<Hit>) {
        for key in wanted.tags.between(self.first, self.last) {
            let offset = wanted.tags.tags()[key] - self.first;
            let (span, bit) =
                (self.spans[(offset / SPAN_TAGS) as usize], 1 << (offset % SPAN_TAGS));
            if span.present & bit != 0 {
                let row = first_row + span.rows_before + (span.present & (bit - 1)).count_ones();
                hits.push(Hit { row, key: key as u32 });
            }
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&self.spans[..])
    }
}
