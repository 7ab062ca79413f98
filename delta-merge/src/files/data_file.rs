//! A data file as the table has it.

use std::sync::{Arc, OnceLock};

use roaring::RoaringBitmap;

use super::caches::{FooterCache, IndexCache};
use super::row_cache::RowCache;
use super::statistics;
use crate::protocol::{Add, VectorDescriptor};

/// Marks a file that was cut for being as large as a piece of work may be. Compaction could not
/// make it larger, however few bytes it was compressed to.
pub(super) const FULL_TAG: &str = "deltaMerge.full";

/// One data file with one deletion vector. It never changes: a new vector makes a new value.
#[derive(Debug)]
pub(crate) struct DataFile {
    pub(crate) add: Add,
    pub(super) deleted: OnceLock<Arc<RoaringBitmap>>,
    pub(super) footer: Arc<FooterCache>,
    pub(crate) indexes: Arc<IndexCache>,
    pub(super) kept_rows: Arc<RowCache>,
}

impl DataFile {
    pub(crate) fn new(add: Add) -> Self {
        let (footer, indexes, kept_rows) = Default::default();
        Self { add, deleted: OnceLock::new(), footer, indexes, kept_rows }
    }

    /// This file as another commit has added it again.
    pub(crate) fn readded(&self, add: Add) -> Self {
        let same_vector = add.deletion_vector == self.add.deletion_vector;
        let deleted = if same_vector { self.deleted.clone() } else { OnceLock::new() };
        self.with_same_caches(add, deleted)
    }

    /// This file with a vector that has just been written.
    pub(super) fn with_vector(&self, descriptor: VectorDescriptor, deleted: RoaringBitmap) -> Self {
        let stats = statistics::loosened(self.add.stats.as_deref(), self.row_count());
        let add = Add { stats: Some(stats), deletion_vector: Some(descriptor), ..self.add.clone() };
        self.with_same_caches(add, OnceLock::from(Arc::new(deleted)))
    }

    fn with_same_caches(&self, add: Add, deleted: OnceLock<Arc<RoaringBitmap>>) -> Self {
        let (footer, indexes, kept_rows) =
            (self.footer.clone(), self.indexes.clone(), self.kept_rows.clone());
        Self { add, deleted, footer, indexes, kept_rows }
    }

    /// The rows in the file, deleted ones too. Unknown if it has no statistics and was never read.
    pub(crate) fn row_count(&self) -> Option<u64> {
        if let Some(&count) = self.footer.row_count.get().or(self.footer.stated_row_count.get()) {
            return Some(count);
        }
        let count = statistics::row_count(self.add.stats.as_deref()?)?;
        Some(*self.footer.stated_row_count.get_or_init(|| count))
    }

    pub(crate) fn deleted_count(&self) -> u64 {
        self.add.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality)
    }

    /// The deleted rows, if [`load_vectors`](super::load_vectors) has been asked for them.
    pub(crate) fn loaded_vector(&self) -> Option<&RoaringBitmap> {
        self.deleted.get().map(Arc::as_ref)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.add.tags.as_ref().is_some_and(|tags| tags.contains_key(FULL_TAG))
    }
}
