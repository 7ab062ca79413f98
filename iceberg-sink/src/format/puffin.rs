//! The Puffin file that holds a commit's deletion vectors.

use std::ops::Range;

use key_index::vector;
use roaring::RoaringBitmap;
use serde_json::json;

use crate::{Error, Result};

const MAGIC: &[u8] = b"PFA1";
/// The id of the column `_pos`.
const POSITION_ID: i32 = 2_147_483_645;

/// The file, and where each vector is in it. Each of `vectors` is a data file's path and its deleted rows.
pub(crate) fn write_vectors(
    vectors: &[(&str, &RoaringBitmap)],
) -> Result<(Vec<u8>, Vec<Range<u64>>)> {
    let size: usize =
        vectors.iter().map(|(path, rows)| vector::size_of(rows) + path.len() + 256).sum();
    let (mut content, mut ranges, mut blobs) =
        (Vec::with_capacity(size + 64), vec![0..0; vectors.len()], Vec::new());
    // DuckDB 1.5 extends a read over a gap that is no longer than the read, and then takes any vector in
    // that gap for the first. Rising sizes, with a byte between them, leave no such gap.
    let mut by_size = Vec::from_iter(vectors.iter().enumerate());
    by_size.sort_by_cached_key(|(_, (_, rows))| vector::size_of(rows));
    content.extend_from_slice(MAGIC);
    for (at, (path, rows)) in by_size {
        content.extend((!blobs.is_empty()).then_some(0));
        let start = content.len();
        vector::append(&mut content, rows).map_err(Error::data)?;
        ranges[at] = start as u64..content.len() as u64;
        blobs.push(json!({
            "type": "deletion-vector-v1",
            "fields": [POSITION_ID],
            "snapshot-id": -1,
            "sequence-number": -1,
            "offset": start,
            "length": content.len() - start,
            "properties": {"referenced-data-file": path, "cardinality": rows.len().to_string()},
        }));
    }
    let (footer, no_flags) = (json!({"blobs": blobs}).to_string(), [0; 4]);
    content.extend(
        [MAGIC, footer.as_bytes(), &(footer.len() as u32).to_le_bytes(), &no_flags, MAGIC].concat(),
    );
    Ok((content, ranges))
}
