//! Frames to batches, following the table's definition and dealing with bad records.

use std::{collections::HashSet, mem, sync::Arc};

use pixels_metadata::{Catalog, TableDefinition};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use super::{
    backlog::{Backlog, Decoded, DefinitionChecked},
    watch::Watch,
};
use crate::{
    Decoder, Result, Stats,
    blocking::off_thread,
    decode::{Fault, FaultKind},
    evolution::{Evolution, Halt, is_start_of},
    handle::Shared,
    wire::Frame,
};

/// Unbounded, because [`Progress`](crate::progress::Progress) bounds what is admitted.
pub(crate) type Output = mpsc::UnboundedSender<Result<crate::ChangeBatch>>;

type Frames = mpsc::UnboundedReceiver<Frame>;

pub(super) struct Decoding {
    shared: Arc<Shared>,
    /// That of the table as it is now.
    decoder: Decoder,
    /// The one that the last record needed, if that had an earlier definition.
    earlier: Option<Decoder>,
    watch: Option<Watch>,
    backlog: Backlog,
    checked: DefinitionChecked,
    /// The records up to here were polled before the definition was last seen unchanged.
    vouched_offset: u64,
    halt: Option<Halt>,
    /// The record whose form is in doubt, and until when other values may settle it.
    doubt: Option<(u64, Instant)>,
    failed_poll_count: u64,
    columns_with_lost_digits: HashSet<usize>,
    output: Output,
}

impl Decoding {
    pub(super) fn new(
        shared: Arc<Shared>,
        decoder: Decoder,
        catalog: Option<Arc<dyn Catalog>>,
        halt: Option<Halt>,
        resumed_after: u64,
        output: Output,
    ) -> Self {
        Self {
            vouched_offset: shared.spool.as_ref().map_or(resumed_after, |it| it.last_offset()),
            shared,
            decoder,
            earlier: None,
            watch: catalog.map(Watch::new),
            backlog: Backlog::after(resumed_after),
            checked: DefinitionChecked::through(0),
            halt,
            doubt: None,
            failed_poll_count: 0,
            columns_with_lost_digits: HashSet::new(),
            output,
        }
    }

    pub(super) async fn run(mut self, mut frames: Frames) -> Result<()> {
        let shared = Arc::clone(&self.shared);
        while !shared.abandoned.is_cancelled() && self.gather(&mut frames).await? {
            let Decoded { batch, counts, dead_letters, fault } = self.cut().await?;
            // Before the batch, whose offset may be committed as soon as it is out.
            if !dead_letters.is_empty() {
                shared.set_aside(dead_letters, self.active_decoder().table()).await?;
            }
            add(&mut shared.stats(), &counts);
            self.warn_of_lost_digits();
            if let Some(batch) = batch {
                self.output.send(Ok(batch)).ok();
            }
            match fault {
                Some((_, Fault { kind: FaultKind::OtherDefinition(count), .. })) => {
                    self.switch_for(count).await?
                }
                Some(_) if self.halt.is_some() => break,
                Some((offset, fault)) => self.settle(offset, fault, &mut frames).await?,
                None => {}
            }
        }
        self.halt.map_or(Ok(()), |halt| Err(halt.error))
    }

    /// Takes in the frames that have come, and returns whether there is any to decode.
    async fn gather(&mut self, frames: &mut Frames) -> Result<bool> {
        if self.is_past_halt() {
            return Ok(false);
        }
        if self.backlog.is_empty() {
            let Some(frame) = frames.recv().await else { return Ok(false) };
            self.backlog.push(frame);
        }
        if let Some(watch) = &self.watch {
            watch.rest().await;
        }
        while let Ok(frame) = frames.try_recv() {
            self.backlog.push(frame);
        }
        // A record does not say which columns it has, so a swap or a rename shows only here.
        let last_offset = self.backlog.last_offset();
        if let Some(watch) = self.watch.as_mut().filter(|_| self.halt.is_none())
            && self.checked.values < last_offset
        {
            let current = watch.look_up(self.decoder.table(), &self.shared).await?;
            self.checked.values = last_offset;
            self.compare_with(&current).await?;
        }
        Ok(!self.is_past_halt())
    }

    fn is_past_halt(&self) -> bool {
        self.halt.as_ref().is_some_and(|halt| self.backlog.done_offset() >= halt.last_offset)
    }

    /// Takes up the decoder for records of `count` values.
    async fn switch_for(&mut self, count: usize) -> Result<()> {
        self.earlier = self.decoder.earlier_for(count).cloned();
        self.backlog.forget_evidence();
        match self.shared.spool.as_ref().filter(|_| self.earlier.is_some()) {
            Some(spool) => {
                let offset = self.backlog.done_offset() + 1;
                self.shared.keep_trying(|| spool.note_earlier_record(offset)).await
            }
            None => Ok(()),
        }
    }

    fn active_decoder(&self) -> &Decoder {
        self.earlier.as_ref().unwrap_or(&self.decoder)
    }

    /// Makes `current` the definition that records are read by.
    async fn adopt(&mut self, current: &Arc<TableDefinition>) -> Result<()> {
        let has_only_grown = is_start_of(self.decoder.table(), current, |_, _| false);
        let mut decoder = self.decoder.for_table(Arc::clone(current))?;
        if let Some(spool) = &self.shared.spool {
            self.shared.keep_trying(|| spool.read_under(current)).await?;
            decoder = spool.fit(decoder).await?;
        }
        if self.earlier.take().is_some() || !has_only_grown {
            self.backlog.forget_evidence();
        }
        let columns: Vec<_> = current.columns().iter().map(|it| it.name()).collect();
        tracing::info!(
            table = self.shared.table_name,
            ?columns,
            "the table's columns have changed"
        );
        self.decoder = decoder;
        Ok(())
    }

    /// Halts unless the change to `current` can be followed, and returns whether it can. Columns that
    /// were only added wait for a record that has them.
    async fn compare_with(&mut self, current: &Arc<TableDefinition>) -> Result<bool> {
        let (known, evolution) = (self.decoder.table(), &self.shared.settings.evolution);
        let grown = Evolution::default().check_grows_into(known, current, |_, _| false);
        let is_settled = grown.is_ok()
            && (known.columns().len() == current.columns().len() || !self.decoder.has_earlier());
        let polled = match self.shared.spool.as_ref().filter(|_| !is_settled) {
            Some(spool) => spool.polled_under(current).await?,
            None => None,
        };
        let Err(error) = polled.map_or(grown, |polled| evolution.check(&polled, current, true))
        else {
            self.vouched_offset = self.vouched_offset.max(self.backlog.last_offset());
            if !is_settled {
                self.adopt(current).await?;
            }
            return Ok(true);
        };
        let (shared, last_offset) = (&self.shared, self.vouched_offset);
        shared.stopping.cancel();
        if let Some(spool) = &shared.spool {
            shared.keep_trying(|| spool.note_change_after(last_offset)).await?;
        }
        self.halt = Some(Halt { last_offset, error });
        Ok(false)
    }

    async fn cut(&mut self) -> Result<Decoded> {
        let (shared, decoder) = (Arc::clone(&self.shared), self.active_decoder().clone());
        // A server that was away may be back with other settings.
        let failed_poll_count = shared.stats().poll_retries;
        if mem::replace(&mut self.failed_poll_count, failed_poll_count) < failed_poll_count {
            self.backlog.forget_evidence();
        }
        let until = self.halt.as_ref().map_or(u64::MAX, |halt| halt.last_offset);
        let (mut backlog, checked) = (mem::take(&mut self.backlog), self.checked);
        let work = move || (backlog.cut(&decoder, &shared.settings, checked, until), backlog);
        let (cut, backlog) = off_thread(work).await?;
        self.backlog = backlog;
        cut
    }

    /// Does what may make the record at `offset` readable, or fails if all has been tried.
    async fn settle(&mut self, offset: u64, fault: Fault, frames: &mut Frames) -> Result<()> {
        if let FaultKind::UnknownForm(forms) = fault.kind {
            let earlier = self.doubt.filter(|&(doubted, _)| doubted == offset);
            let deadline = earlier.map_or(after(self.shared.settings.max_wait), |(_, it)| it);
            self.doubt = Some((offset, deadline));
            return match timeout_at(deadline, frames.recv()).await {
                Ok(Some(frame)) if Instant::now() < deadline => {
                    self.backlog.push(frame);
                    Ok(())
                }
                _ => Err(self.decoder.unknown_form(offset, fault, forms)),
            };
        }
        if self.checked.covers(offset, &fault) {
            return Err(self.decoder.bad_record(offset, fault));
        }
        let Some(watch) = &mut self.watch else {
            self.checked = DefinitionChecked::through(u64::MAX);
            return Ok(());
        };
        let current = watch.look_up(self.decoder.table(), &self.shared).await?;
        self.checked = DefinitionChecked::through(self.backlog.last_offset());
        if self.compare_with(&current).await?
            && current.columns().len() > self.decoder.table().columns().len()
        {
            self.adopt(&current).await?;
        }
        Ok(())
    }

    fn warn_of_lost_digits(&mut self) {
        let table = Arc::clone(self.active_decoder().table());
        let columns = table.columns().iter().zip(self.backlog.evidence());
        for (position, (column, evidence)) in columns.enumerate() {
            if evidence.has_lost_digits() && self.columns_with_lost_digits.insert(position) {
                tracing::warn!(
                    table = self.shared.table_name,
                    column = column.name(),
                    "Pixels sends this decimal as a float, so its last digits may be wrong; set \
                     `decimal.handling.mode=string` in Debezium"
                );
            }
        }
    }
}

fn after(wait: std::time::Duration) -> Instant {
    Instant::now() + wait.min(std::time::Duration::from_secs(60))
}

fn add(stats: &mut Stats, counts: &Stats) {
    stats.inserts += counts.inserts;
    stats.updates += counts.updates;
    stats.deletes += counts.deletes;
    stats.snapshots += counts.snapshots;
    stats.empty_deletes += counts.empty_deletes;
}
