//! What has been learnt from a data file's bytes, which holds whatever its deletion vector is.

use std::sync::OnceLock;

use change_stream::Reservation;
use lake_store::LegacyCalendar;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use crate::keys::FileIndex;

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

/// The file's key indexes, once they have been built.
#[derive(Debug, Default)]
pub(crate) struct IndexCache {
    of_all_keys: OnceLock<FileIndex>,
    of_one_shard: OnceLock<FileIndex>,
}

impl IndexCache {
    pub(crate) fn get(&self, may_be_partial: bool) -> Option<&FileIndex> {
        self.of_all_keys.get().or(self.of_one_shard.get().filter(|_| may_be_partial))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &FileIndex> {
        self.of_all_keys.get().into_iter().chain(self.of_one_shard.get())
    }

    pub(crate) fn set(&self, index: FileIndex) {
        let slot = if index.is_partial() { &self.of_one_shard } else { &self.of_all_keys };
        // Two builds of one file's index are the same, so the second can go.
        slot.set(index).ok();
    }
}
