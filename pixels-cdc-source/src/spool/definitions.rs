//! The definitions that a spool's records have.

use std::sync::{Arc, MutexGuard, PoisonError, atomic::Ordering::SeqCst};

use pixels_metadata::TableDefinition;
use tokio::time::Instant;

use super::{Spool, manifest::Manifest};
use crate::{Decoder, Result, evolution::PolledUnder};

impl Spool {
    /// `decoder`, which is of the present definition, made to read the records of earlier ones too.
    pub(crate) async fn fit(&self, decoder: Decoder) -> Result<Decoder> {
        let (manifest, table) = (self.manifest.lock().await, Arc::clone(decoder.table()));
        let earlier = definitions(&manifest, manifest.earlier_schemas(&table), &table)?;
        let counts = manifest.schemas.iter().filter_map(|schema| schema.shortest_record_in(&table));
        let decoder = counts.fold(decoder, Decoder::with_earlier_column_count);
        if earlier.is_empty() { Ok(decoder) } else { decoder.with_earlier(&earlier) }
    }

    /// The definition that the records were polled under, if a run has recorded one.
    pub(crate) async fn polled_under(
        &self,
        current: &TableDefinition,
    ) -> Result<Option<PolledUnder>> {
        let manifest = self.manifest.lock().await;
        let Some(schema) = manifest.schema_for(current) else { return Ok(None) };
        let unspent = manifest.unspent_schemas(current, self.released_offset.load(SeqCst));
        Ok(Some(PolledUnder {
            table: Arc::new(schema.to_definition(current)?),
            earlier: definitions(&manifest, unspent, current)?,
            last_offset: manifest.changed_after.unwrap_or(self.last_offset()),
            has_target: manifest.target.is_some(),
        }))
    }

    /// Makes `table` the definition that the records are read by.
    pub(crate) async fn read_under(&self, table: &TableDefinition) -> Result<()> {
        let (mut manifest, released) =
            (self.manifest.lock().await, self.released_offset.load(SeqCst));
        self.update(&mut manifest, |manifest| manifest.read_under(table, released)).await?;
        let is_open =
            manifest.earlier_until.is_none() && !manifest.earlier_schemas(table).is_empty();
        *self.earlier_since() = is_open.then(Instant::now);
        Ok(())
    }

    /// Notes that the records after `offset` may have been sent under another definition.
    pub(crate) async fn note_change_after(&self, offset: u64) -> Result<()> {
        let note = |manifest: &mut Manifest| manifest.changed_after = Some(offset);
        self.update(&mut *self.manifest.lock().await, note).await
    }

    /// Notes that the record at `offset` has an earlier definition, so that more may follow.
    pub(crate) async fn note_earlier_record(&self, offset: u64) -> Result<()> {
        let mut manifest = self.manifest.lock().await;
        if manifest.earlier_until.is_some_and(|until| until < offset) {
            self.update(&mut manifest, |manifest| manifest.earlier_until = None).await?;
            *self.earlier_since() = Some(Instant::now());
        }
        Ok(())
    }

    /// Whether it wants to be told when the server is [drained](Self::note_drained).
    pub(crate) fn awaits_drain(&self) -> bool {
        self.earlier_since().is_some()
    }

    /// Notes that all the records which the server held at `time` are spooled.
    pub(crate) async fn note_drained(&self, time: Instant) -> Result<()> {
        let mut manifest = self.manifest.lock().await;
        if self.earlier_since().is_some_and(|since| since <= time) {
            let until = self.last_offset().max(self.outrun_offset.load(SeqCst));
            self.update(&mut manifest, |manifest| manifest.earlier_until = Some(until)).await?;
            *self.earlier_since() = None;
        }
        Ok(())
    }

    fn earlier_since(&self) -> MutexGuard<'_, Option<Instant>> {
        self.earlier_since.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn definitions(
    manifest: &Manifest,
    chosen: Vec<usize>,
    table: &TableDefinition,
) -> Result<Vec<Arc<TableDefinition>>> {
    chosen.into_iter().map(|at| manifest.schemas[at].to_definition(table).map(Arc::new)).collect()
}
