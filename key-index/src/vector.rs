//! A deletion vector as Delta and Iceberg both store it: its size, a magic number, a 64-bit Roaring bitmap
//! and a checksum.

use std::io;

use roaring::{RoaringBitmap, RoaringTreemap};

const MAGIC: u32 = 1_681_511_377;
/// The size before a vector and the checksum after it.
pub const FRAME_BYTES: usize = 8;

/// The size of the vector of `deleted`, without its frame.
pub fn size_of(deleted: &RoaringBitmap) -> usize {
    4 + 8 + 4 + deleted.serialized_size()
}

/// Appends the vector of `deleted`, in its frame.
pub fn append(content: &mut Vec<u8>, deleted: &RoaringBitmap) -> io::Result<()> {
    let (offset, size) = (content.len(), size_of(deleted));
    content.extend(i32::try_from(size).map_err(io::Error::other)?.to_be_bytes());
    content.extend(MAGIC.to_le_bytes());
    // A 64-bit bitmap that is one 32-bit bitmap, under the high bits zero.
    content.extend(1_u64.to_le_bytes());
    content.extend(0_u32.to_le_bytes());
    let start = content.len();
    content.resize(offset + 4 + size, 0);
    deleted.serialize_into(&mut content[start..])?;
    content.extend(crc32fast::hash(&content[offset + 4..]).to_be_bytes());
    Ok(())
}

/// Reads a vector in its frame, or says what is wrong with it.
pub fn decode_framed(record: &[u8]) -> Result<RoaringBitmap, String> {
    match record.split_first_chunk::<4>().and_then(|(_, rest)| rest.split_last_chunk::<4>()) {
        Some((vector, checksum)) if crc32fast::hash(vector) == u32::from_be_bytes(*checksum) => {
            decode(vector)
        }
        _ => Err("a deletion vector does not match its checksum".into()),
    }
}

/// Reads a vector without a frame, or says what is wrong with it.
pub fn decode(vector: &[u8]) -> Result<RoaringBitmap, String> {
    let portable = vector
        .strip_prefix(&MAGIC.to_le_bytes())
        .ok_or("a deletion vector is in an unknown format")?;
    let rows = RoaringTreemap::deserialize_from(portable).map_err(|cause| cause.to_string())?;
    if rows.max().is_some_and(|row| row > u32::MAX.into()) {
        return Err("a deletion vector names a row past 2^32".into());
    }
    Ok(rows.bitmaps().next().map(|(_, low)| low.clone()).unwrap_or_default())
}
