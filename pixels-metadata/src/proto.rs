//! The messages and codes of the metadata service.

#[allow(unreachable_pub, clippy::all)]
mod generated {
    tonic::include_proto!("metadata.proto");
}

pub(crate) use generated::*;

pub(crate) const NO_SCHEMA: i32 = 10001;
pub(crate) const NO_TABLE: i32 = 10002;
pub(crate) const NO_COLUMNS: i32 = 10004;
pub(crate) const NO_PRIMARY_INDEX: i32 = 10050;

/// The JSON in `SinglePointIndex::key_columns`.
#[derive(Debug, serde::Deserialize, serde::Serialize)]
pub(crate) struct KeyColumns {
    /// Column ids, not positions, in key order.
    #[serde(rename = "keyColumnIds")]
    pub(crate) ids: Vec<u64>,
}
