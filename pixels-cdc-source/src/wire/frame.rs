//! The unit that is spooled: the replies of one write, with their offsets.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;

use super::protobuf::{put_field, records};

#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub(crate) first_offset: u64,
    pub(crate) record_count: u64,
    pub(crate) arrived_at: SystemTime,
    /// A well-formed `PollResponse`, though its records may be anything.
    pub(crate) payload: Bytes,
    pub(crate) payload_checksum: u32,
}

impl Frame {
    /// Joins replies that have just arrived. Protobuf messages join by concatenation.
    pub(crate) fn of(first_offset: u64, replies: &[Bytes]) -> Self {
        let mut payload = Vec::with_capacity(replies.iter().map(Bytes::len).sum());
        let mut record_count = 0;
        for reply in replies {
            let mut malformed = None;
            for record in records(reply) {
                record_count += 1;
                malformed = record.err();
            }
            payload.extend_from_slice(&reply[..reply.len() - malformed.map_or(0, <[u8]>::len)]);
            // It becomes one bad record, so that it is kept and cannot swallow the next reply.
            if let Some(rest) = malformed {
                put_field(1, rest, &mut payload);
            }
        }
        Self {
            first_offset,
            record_count,
            // As precise as it is stored, so that a replay tells the same time.
            arrived_at: from_micros(to_micros(SystemTime::now())),
            payload_checksum: crc32fast::hash(&payload),
            payload: payload.into(),
        }
    }

    pub(crate) fn last_offset(&self) -> u64 {
        (self.first_offset - 1).saturating_add(self.record_count)
    }

    /// Each record with its offset.
    pub(crate) fn records(&self) -> impl Iterator<Item = (u64, &[u8])> {
        (self.first_offset..=self.last_offset()).zip(records(&self.payload).flatten())
    }
}

pub(crate) fn to_micros(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_micros().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn from_micros(micros: u64) -> SystemTime {
    UNIX_EPOCH.checked_add(Duration::from_micros(micros)).unwrap_or(UNIX_EPOCH)
}
