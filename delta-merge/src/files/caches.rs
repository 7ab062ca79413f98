//! What has been learnt from a data file's bytes, which holds whatever its deletion vector is.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use change_stream::Reservation;
use key_index::FileIndex;
use lake_store::LegacyCalendar;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

/// The file's Parquet footer, once it has been read.
#[derive(Debug, Default)]
pub(super) struct FooterCache {
    /// Kept only if the memory budget has room: that of a wide table takes megabytes.
    pub(super) metadata: OnceLock<(ArrowReaderMetadata, Reservation)>,
    pub(super) row_count: OnceLock<u64>,
    pub(super) legacy_calendar: OnceLock<Option<LegacyCalendar>>,
    /// From the log's statistics, so that they are parsed only once.
    pub(super) stated_row_count: OnceLock<u64>,
}

/// Tells a table's key columns from those that it had with other types.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct KeyForm(pub(super) u64);

/// The file's key indexes, once they have been built.
#[derive(Debug, Default)]
pub(crate) struct IndexCache(Mutex<Indexes>);

#[derive(Debug, Default)]
struct Indexes {
    form: KeyForm,
    of_all_keys: Option<Arc<FileIndex>>,
    of_one_shard: Option<Arc<FileIndex>>,
}

impl IndexCache {
    pub(crate) fn get(&self, form: KeyForm, may_be_partial: bool) -> Option<Arc<FileIndex>> {
        let indexes = Some(self.lock()).filter(|indexes| indexes.form == form)?;
        indexes.of_all_keys.clone().or(indexes.of_one_shard.clone().filter(|_| may_be_partial))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = Arc<FileIndex>> + use<> {
        let indexes = self.lock();
        indexes.of_all_keys.clone().into_iter().chain(indexes.of_one_shard.clone())
    }

    pub(crate) fn set(&self, form: KeyForm, index: FileIndex) {
        let mut indexes = self.lock();
        if indexes.form != form {
            *indexes = Indexes { form, ..Indexes::default() };
        }
        let slot =
            if index.is_partial() { &mut indexes.of_one_shard } else { &mut indexes.of_all_keys };
        *slot = Some(Arc::new(index));
    }

    fn lock(&self) -> MutexGuard<'_, Indexes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
