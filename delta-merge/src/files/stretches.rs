//! Cuts a Parquet file into stretches that are fetched one at a time.

use std::ops::Range;

use parquet::arrow::ProjectionMask;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

/// Other writers make row groups of 128 MiB and more, which no memory limit would survive.
const STRETCH_BYTES: usize = 8 << 20;

/// Consecutive rows of one row group. Rows are counted from the start of the file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Stretch {
    pub(super) group: usize,
    pub(super) group_rows: Range<u32>,
    pub(super) rows: Range<u32>,
}

/// The stretches of a file, in order. `None` if its rows cannot be counted in 32 bits.
///
/// Without an offset index pages cannot be fetched apart, so each row group is one stretch.
pub(super) fn stretches(
    footer: &ParquetMetaData,
    projection: &ProjectionMask,
) -> Option<Vec<Stretch>> {
    let (mut stretches, mut start) = (Vec::new(), 0u32);
    for (group, metadata) in footer.row_groups().iter().enumerate() {
        let len = u32::try_from(metadata.num_rows()).ok()?;
        let end = start.checked_add(len)?;
        let count = match footer.offset_index() {
            Some(_) => stored_bytes(metadata, projection).div_ceil(STRETCH_BYTES),
            None => 1,
        };
        let step = (len as usize).div_ceil(count.max(1)).max(1);
        stretches.extend((start..end).step_by(step).map(|first| Stretch {
            group,
            group_rows: start..end,
            rows: first..end.min(first.saturating_add(step as u32)),
        }));
        start = end;
    }
    Some(stretches)
}

fn stored_bytes(group: &RowGroupMetaData, projection: &ProjectionMask) -> usize {
    let read = group.columns().iter().enumerate().filter(|(at, _)| projection.leaf_included(*at));
    read.map(|(_, column)| usize::try_from(column.compressed_size()).unwrap_or(0))
        .fold(0, usize::saturating_add)
}
