//! Setting records aside, and watching their keys.

use pixels_metadata::TableDefinition;
use tokio::sync::{MappedMutexGuard, MutexGuard};

use super::{DeadLetter, Spool, key_watch::Watches};
use crate::Result;

impl Spool {
    /// `table` is the definition that its record was read by. Returns whether the letter is new.
    pub(crate) async fn add_dead_letter(
        &self,
        letter: &DeadLetter,
        table: &TableDefinition,
    ) -> Result<bool> {
        self.confirm_lock().await?;
        self.watches().await?.add(&self.storage, letter, table).await?;
        letter.store(&self.storage).await
    }

    /// Call it if records have gone to the target, or will, without passing through this spool.
    pub(crate) async fn abandon_watches(&self) -> Result<()> {
        self.watches().await?.abandon(&self.storage).await
    }

    /// Searches the first `segment_count` segments.
    pub(super) async fn search_for_watched_keys(&self, segment_count: usize) -> Result<()> {
        let mut watches = self.watches().await?;
        let Some(offset) = watches.earliest() else { return Ok(()) };
        for segment in self.log.first_segments_after(segment_count, offset) {
            watches.search(&self.storage, &self.read(segment).await?).await?;
        }
        Ok(())
    }

    async fn watches(&self) -> Result<MappedMutexGuard<'_, Watches>> {
        let mut watches = self.watches.lock().await;
        if watches.is_none() {
            *watches = Some(Watches::load(&self.storage).await?);
        }
        Ok(MutexGuard::map(watches, Option::get_or_insert_default))
    }
}
