//! The bytes of a segment: a header, then frames. `docs/formats.md` lays them out.

use bytes::{Buf, BufMut, Bytes};

use crate::{
    Error, RawRecord, Result,
    wire::records,
    wire::{Frame, from_micros, to_micros},
};

const SEGMENT_MAGIC: &[u8] = b"PXSPOOL\n";
const FRAME_MAGIC: &[u8] = b"PXFR";
const VERSION: u32 = 1;
const SEGMENT_HEADER_BYTES: usize = 16;
const FRAME_HEADER_BYTES: usize = 44;

/// Delta records an offset as a signed 64-bit number.
pub(super) const MAX_OFFSET: u64 = i64::MAX as u64;

#[derive(Debug)]
pub(super) struct Contents {
    pub(super) frames: Vec<Frame>,
    /// The offset after the last whole frame.
    pub(super) next_offset: u64,
    /// Where the last whole frame ends, or 0 if there is none.
    pub(super) valid_bytes: u64,
    pub(super) tail: Tail,
}

/// What follows the last whole frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tail {
    Nothing,
    /// The start of a frame, as a kill or a full disk leaves it.
    Short,
    /// One frame's worth of bytes that fail their checksum, as a power cut may leave them.
    Garbled,
}

/// The bytes that add `frame` to a segment, in two parts so that the payload is not copied.
pub(super) fn encode(frame: &Frame, starts_segment: bool) -> [Bytes; 2] {
    let mut headers = Vec::with_capacity(SEGMENT_HEADER_BYTES + FRAME_HEADER_BYTES);
    if starts_segment {
        headers.put_slice(SEGMENT_MAGIC);
        headers.put_u32_le(VERSION);
        headers.put_u32_le(crc32fast::hash(&headers));
    }
    let start = headers.len();
    headers.put_slice(FRAME_MAGIC);
    headers.put_u64_le(frame.first_offset);
    headers.put_u64_le(frame.record_count);
    headers.put_u64_le(to_micros(frame.arrived_at));
    headers.put_u64_le(frame.payload.len() as u64);
    headers.put_u32_le(frame.payload_checksum);
    headers.put_u32_le(crc32fast::hash(&headers[start..]));
    [headers.into(), frame.payload.clone()]
}

/// The fields of the header at the start of `bytes`, if it has `magic` and passes its checksum.
fn header_fields<'a>(bytes: &'a [u8], magic: &[u8], length: usize) -> Option<&'a [u8]> {
    let (header, checksum) = bytes.get(..length)?.split_last_chunk()?;
    header.strip_prefix(magic).filter(|_| crc32fast::hash(header) == u32::from_le_bytes(*checksum))
}

fn has_frame_header(bytes: &[u8]) -> bool {
    (0..bytes.len())
        .any(|at| header_fields(&bytes[at..], FRAME_MAGIC, FRAME_HEADER_BYTES).is_some())
}

/// Reads the whole frames. Only the last write can have been torn, so a fault that has a frame
/// after it is damage.
pub(super) fn read_segment(file: &str, first_offset: u64, bytes: &Bytes) -> Result<Contents> {
    let damaged = |reason: String| Error::SpoolDamaged { file: file.to_owned(), reason };
    if !(1..=MAX_OFFSET).contains(&first_offset) {
        return Err(damaged("its name is not an offset".to_owned()));
    }
    let mut contents = Contents {
        frames: Vec::new(),
        next_offset: first_offset,
        valid_bytes: 0,
        tail: Tail::Short,
    };
    if bytes.len() < SEGMENT_HEADER_BYTES {
        return Ok(contents);
    }
    match header_fields(bytes, SEGMENT_MAGIC, SEGMENT_HEADER_BYTES).map(|mut at| at.get_u32_le()) {
        Some(VERSION) => {}
        Some(version) => return Err(Error::UnsupportedVersion { file: file.to_owned(), version }),
        None if has_frame_header(bytes) => return Err(damaged("its header is wrong".to_owned())),
        None => return Ok(Contents { tail: Tail::Garbled, ..contents }),
    }

    let mut rest = &bytes[SEGMENT_HEADER_BYTES..];
    contents.tail = loop {
        let position = bytes.len() - rest.len();
        let damaged = |fault: &str| damaged(format!("the frame at byte {position} {fault}"));
        if rest.len() < FRAME_HEADER_BYTES {
            break if rest.is_empty() { Tail::Nothing } else { Tail::Short };
        }
        let Some(mut fields) = header_fields(rest, FRAME_MAGIC, FRAME_HEADER_BYTES) else {
            if has_frame_header(rest) {
                return Err(damaged("has a wrong header"));
            }
            break Tail::Garbled;
        };
        let [first_offset, record_count, micros, length] = [(); 4].map(|()| fields.get_u64_le());
        let payload_checksum = fields.get_u32_le();
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        let Some((payload, after)) = rest[FRAME_HEADER_BYTES..].split_at_checked(length) else {
            break Tail::Short;
        };
        if crc32fast::hash(payload) != payload_checksum {
            if !after.is_empty() {
                return Err(damaged("fails its checksum"));
            }
            break Tail::Garbled;
        }
        if first_offset != contents.next_offset {
            let expected = contents.next_offset;
            return Err(damaged(&format!("starts at offset {first_offset} instead of {expected}")));
        }
        let found = records(payload).try_fold(0, |count, record| record.map(|_| count + 1));
        if record_count == 0 || found != Ok(record_count) {
            return Err(damaged("does not hold the records that it counts"));
        }

        contents.frames.push(Frame {
            first_offset,
            record_count,
            arrived_at: from_micros(micros),
            payload: bytes.slice_ref(payload),
            payload_checksum,
        });
        contents.next_offset += record_count;
        contents.valid_bytes = (bytes.len() - after.len()) as u64;
        rest = after;
    };
    Ok(contents)
}

/// The records in the whole frames of a segment that starts at `first_offset`, for fuzzing.
///
/// # Errors
///
/// If the segment is damaged before its tail, or is of a later format.
pub fn scan_segment(first_offset: u64, bytes: &[u8]) -> Result<Vec<RawRecord>> {
    let contents = read_segment("segment", first_offset, &Bytes::copy_from_slice(bytes))?;
    let records = contents.frames.iter().flat_map(|frame| {
        frame.records().map(|(_, record)| RawRecord(frame.payload.slice_ref(record)))
    });
    Ok(records.collect())
}
