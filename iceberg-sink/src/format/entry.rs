//! What a manifest says of one file.

use std::sync::Arc;

use super::ContentFile;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

/// One file of a manifest, with the inherited ids and sequence numbers filled in.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) status: Status,
    pub(crate) snapshot_id: i64,
    /// How old its rows or deletes are.
    pub(crate) sequence: i64,
    pub(crate) file_sequence: Option<i64>,
    pub(crate) first_row_id: Option<i64>,
    pub(crate) file: Arc<ContentFile>,
}
