//! Frames to batches, following the table's definition and dealing with bad records.

use std::{mem, sync::Arc};

use pixels_metadata::{Catalog, TableDefinition};
use tokio::{sync::mpsc, time::sleep};

use super::{
    Context, Output,
    backlog::{Backlog, Checked, Cut},
};
use crate::{
    Decoder, Error, Result, Stats, backoff::Backoff, blocking::off_thread, decode::Fault,
    spool::Frame,
};

pub(super) struct Decoding {
    context: Context,
    decoder: Decoder,
    catalog: Option<Arc<dyn Catalog>>,
    backlog: Backlog,
    checked: Checked,
    output: Output,
}

impl Decoding {
    pub(super) fn new(
        context: Context,
        decoder: Decoder,
        catalog: Option<Arc<dyn Catalog>>,
        resumed_after: u64,
        output: Output,
    ) -> Self {
        let (backlog, checked) = (Backlog::after(resumed_after), Checked::through(0));
        Self { context, decoder, catalog, backlog, checked, output }
    }

    pub(super) async fn run(mut self, mut frames: mpsc::UnboundedReceiver<Frame>) -> Result<()> {
        let shared = Arc::clone(&self.context.shared);
        while !shared.abandoned.is_cancelled() {
            if self.backlog.is_empty() {
                let Some(frame) = frames.recv().await else { break };
                self.backlog.push(frame);
            }
            while let Ok(frame) = frames.try_recv() {
                self.backlog.push(frame);
            }

            let Cut { batch, counts, dead_letters, fault } = self.cut().await?;
            // Before the batch, whose offset may be committed as soon as it is out.
            self.context.keep_trying(|| shared.set_aside(dead_letters.clone())).await?;
            add(&mut shared.stats(), &counts);
            if let Some(batch) = batch {
                self.output.send(Ok(batch)).ok();
            }
            match fault {
                Some((offset, fault)) if self.checked.covers(offset, &fault) => {
                    return Err(self.decoder.bad_record(offset, fault));
                }
                Some((_, fault)) => self.check_definition(&fault).await?,
                None => {}
            }
        }
        Ok(())
    }

    async fn cut(&mut self) -> Result<Cut> {
        let (shared, decoder) = (Arc::clone(&self.context.shared), self.decoder.clone());
        let (mut backlog, checked) = (mem::take(&mut self.backlog), self.checked);
        let work = move || (backlog.cut(&decoder, &shared.settings, checked), backlog);
        let (cut, backlog) = off_thread(work).await?;
        self.backlog = backlog;
        cut
    }

    /// Looks the table up again, which settles the faults of every record that has arrived so far.
    async fn check_definition(&mut self, fault: &Fault) -> Result<()> {
        let Some(catalog) = self.catalog.clone() else {
            self.checked = Checked::through(u64::MAX);
            return Ok(());
        };
        let last_offset = self.backlog.last_offset();
        let current = if fault.is_column_count {
            self.look_up_patiently(catalog.as_ref()).await?
        } else if let Ok(current) = self.look_up(catalog.as_ref()).await {
            current
        } else {
            // A changed type would explain a bad value better, but the value is bad regardless.
            self.checked.values = last_offset;
            return Ok(());
        };
        self.checked = Checked::through(last_offset);

        if let Some(decoder) = self.decoder.follow(current)? {
            let (shared, table) = (&self.context.shared, decoder.table());
            if let Some(spool) = &shared.spool {
                self.context.keep_trying(|| spool.add_schema(table)).await?;
            }
            let added = &table.columns()[self.decoder.table().columns().len()..];
            let added: Vec<_> = added.iter().map(|column| column.name()).collect();
            tracing::info!(table = shared.table_name, ?added, "the table has gained columns");
            self.decoder = decoder;
        }
        Ok(())
    }

    async fn look_up(&self, catalog: &dyn Catalog) -> Result<Arc<TableDefinition>> {
        let table = self.decoder.table();
        catalog.invalidate(table.database(), table.name()).await;
        catalog.table(table.database(), table.name()).await.map_err(Error::from)
    }

    async fn look_up_patiently(&self, catalog: &dyn Catalog) -> Result<Arc<TableDefinition>> {
        let shared = &self.context.shared;
        let mut backoff = Backoff::default();
        loop {
            match self.look_up(catalog).await {
                Err(error) if error.is_retryable() && !shared.stopping.is_cancelled() => {
                    tracing::warn!(table = shared.table_name, %error, "cannot look the table up");
                    let pause =
                        backoff.after_failure(shared.settings.give_up_after).ok_or(error)?;
                    shared.stopping.run_until_cancelled(sleep(pause)).await;
                }
                found => return found,
            }
        }
    }
}

fn add(stats: &mut Stats, counts: &Stats) {
    stats.inserts += counts.inserts;
    stats.updates += counts.updates;
    stats.deletes += counts.deletes;
    stats.snapshots += counts.snapshots;
    stats.empty_deletes += counts.empty_deletes;
}
