//! A data file with its deleted rows, and files that are yet to be stored.

use std::sync::Arc;

use roaring::RoaringBitmap;

use crate::format::{ContentFile, FileCache};
use crate::storage::Uploads;

#[derive(Debug, Clone)]
pub(crate) struct LiveFile {
    pub(crate) file: Arc<ContentFile>,
    /// It is handed on when another writer's manifest describes the file anew.
    pub(crate) cache: Arc<FileCache>,
    /// `None` until it is committed.
    pub(crate) sequence: Option<i64>,
    pub(crate) first_row_id: Option<i64>,
    pub(crate) deleted: Arc<RoaringBitmap>,
    /// Those that `deleted` was read from.
    pub(crate) delete_files: Vec<Arc<ContentFile>>,
    pub(crate) has_equality_deletes: bool,
}

impl LiveFile {
    pub(crate) fn new(file: Arc<ContentFile>) -> Self {
        let (sequence, first_row_id, deleted, delete_files, has_equality_deletes) =
            Default::default();
        Self {
            cache: file.cache.clone(),
            file,
            sequence,
            first_row_id,
            deleted,
            delete_files,
            has_equality_deletes,
        }
    }

    pub(crate) fn live_count(&self) -> u64 {
        self.file.record_count.saturating_sub(self.deleted.len())
    }
}

#[derive(Debug, Default)]
pub(crate) struct NewFiles {
    pub(crate) files: Vec<Arc<ContentFile>>,
    pub(crate) uploads: Uploads,
}

impl NewFiles {
    pub(crate) fn push(&mut self, (file, content): (ContentFile, Vec<u8>)) {
        self.uploads.push((file.path.to_string(), content.into()));
        self.files.push(Arc::new(file));
    }
}
