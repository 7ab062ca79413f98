//! The envelope of the spool's JSON files, which gives them a version and a checksum.

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{Error, Result};

const VERSION: u32 = 1;

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    crc32: u32,
    #[serde(borrow)]
    content: &'a RawValue,
}

pub(super) fn encode(content: &impl Serialize) -> Result<Bytes> {
    let content = serde_json::to_string(content).map_err(Error::internal)?;
    let crc32 = crc32fast::hash(content.as_bytes());
    Ok(format!("{{\"version\":{VERSION},\"crc32\":{crc32},\"content\":{content}}}\n").into())
}

pub(super) fn decode<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<T> {
    let damaged = |reason: String| Error::SpoolDamaged { file: file.to_owned(), reason };
    let unreadable = |error: serde_json::Error| damaged(error.to_string());
    // On its own, because another version may have another envelope.
    let Versioned { version } = serde_json::from_slice(bytes).map_err(unreadable)?;
    if version != VERSION {
        return Err(Error::UnsupportedVersion { file: file.to_owned(), version });
    }
    let Envelope { crc32, content } = serde_json::from_slice(bytes).map_err(unreadable)?;
    if crc32fast::hash(content.get().as_bytes()) != crc32 {
        return Err(damaged("it fails its checksum".to_owned()));
    }
    serde_json::from_str(content.get()).map_err(unreadable)
}

/// For a file that the job can do without. `None` if it is damaged.
pub(super) fn decode_unless_damaged<T: DeserializeOwned>(
    file: &str,
    bytes: &[u8],
) -> Result<Option<T>> {
    match decode(file, bytes) {
        Err(Error::SpoolDamaged { file, reason }) => {
            tracing::warn!(file, reason, "passing over a damaged file");
            Ok(None)
        }
        decoded => decoded.map(Some),
    }
}
