//! A table as a catalog has it, and as it is asked to make one.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use flate2::read::GzDecoder;
use iceberg::spec::{FormatVersion, Schema, UnboundPartitionSpec};

use crate::format::Metadata;
use crate::storage::Storage;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(crate) struct Version {
    /// Of its metadata file.
    pub(crate) location: String,
    pub(crate) metadata: Arc<Metadata>,
    pub(crate) metadata_bytes: usize,
    pub(crate) storage: Storage,
}

#[derive(Debug)]
pub(crate) struct NewTable {
    pub(crate) schema: Schema,
    pub(crate) spec: UnboundPartitionSpec,
    pub(crate) format_version: FormatVersion,
    pub(crate) properties: HashMap<String, String>,
}

/// The JSON of a metadata file. Its name tells whether it is compressed.
pub(crate) async fn read_metadata(storage: &Storage, location: &str) -> Result<Bytes> {
    let (content, mut json) = (storage.read(location).await?, Vec::new());
    if !location.ends_with(".gz.metadata.json") && !location.ends_with(".gz") {
        return Ok(content);
    }
    GzDecoder::new(&content[..]).read_to_end(&mut json).map_err(Error::data)?;
    Ok(json.into())
}
