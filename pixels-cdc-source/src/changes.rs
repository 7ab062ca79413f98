//! The stream of batches.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::Stream;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    CdcSource, ChangeBatch, Error, Groups, Result, SourceHandle, Trigger, settings::Ending,
    spool::Spool, tasks,
};

/// A table's changes, as batches with consecutive offsets.
///
/// A batch is yielded as soon as one record is ready, and holds whatever has gathered since the
/// last one, up to the bounds. The stream ends after [`SourceHandle::stop`] once everything polled
/// has been yielded. An error comes after the batches that precede it, and is the last item.
///
/// Dropping a `next()` future loses nothing. Dropping the stream stops polling.
#[derive(Debug)]
#[must_use = "nothing is polled until the stream is"]
pub struct Changes {
    handle: SourceHandle,
    /// What the tasks start from at the first poll.
    unstarted: Option<Box<(CdcSource, tasks::Output)>>,
    resumed_after: u64,
    ending: Ending,
    /// Decoded as the replies came, so that only joining them is left for the consumer's time.
    pieces: mpsc::UnboundedReceiver<Result<ChangeBatch>>,
    /// The item that did not fit in the last batch.
    held: Option<Result<ChangeBatch>>,
    has_failed: bool,
}

impl CdcSource {
    /// The changes after `committed`, the last offset that the sink has under [`id`](Self::id):
    /// first those in the spool, then new ones. Polling begins when the stream is first polled.
    ///
    /// `None` says that the target has nothing from this spool. If no target was named, it stands
    /// for everything that has not been released.
    ///
    /// # Errors
    ///
    /// If the offset is outside the spool's range, an earlier source still has changes, or the target
    /// was replaced while records were uncommitted and the policy is to refuse. The source is closed
    /// then.
    pub async fn resume_after(self, committed: Option<u64>) -> Result<Changes> {
        self.resume(committed, None).await
    }

    /// As [`resume_after`](Self::resume_after), for a sink that records all of
    /// [`offsets_to_commit`](SourceHandle::offsets_to_commit). `committed` gives its last offset
    /// under an id.
    ///
    /// Replies that the spool cannot take within a second are then yielded all the same, so that the
    /// target can save them. Polling pauses until the spool has them too.
    pub async fn resume_from(self, committed: impl Fn(&str) -> Option<u64>) -> Result<Changes> {
        let (offset, unspooled) = (committed(self.id()), committed(&self.handle.unspooled_id()));
        Self { may_outrun_spool: true, ..self }.resume(offset, unspooled).await
    }

    async fn resume(mut self, committed: Option<u64>, unspooled: Option<u64>) -> Result<Changes> {
        let shared = &self.handle.shared;
        let resumed = match (std::mem::take(&mut self.handover).finish().await, &shared.spool) {
            (Err(error), _) => Err(self.halt.take().map_or(error, |halt| halt.error)),
            (Ok(()), Some(spool)) => self.resume_spool(spool, committed, unspooled).await,
            (Ok(()), None) => Ok(committed.unwrap_or(0)),
        };
        match resumed {
            Ok(offset) => Ok(Changes::new(self, offset)),
            Err(error) => {
                // Frees the lease for the corrected run. The refusal matters more than a failure.
                self.handle.close().await.ok();
                Err(error)
            }
        }
    }

    async fn resume_spool(
        &self,
        spool: &Arc<Spool>,
        committed: Option<u64>,
        unspooled: Option<u64>,
    ) -> Result<u64> {
        let shared = &self.handle.shared;
        if let Some(offset) =
            committed.filter(|&it| committed == unspooled && it > spool.last_offset())
        {
            shared.keep_trying(|| spool.abandon_watches()).await?;
            spool.skip_to(offset);
        }
        let offset =
            shared.keep_trying(|| spool.resume_after(committed, self.on_replaced_target)).await?;
        if let Some(replay) = self.replay.as_ref().filter(|_| self.halt.is_none()) {
            spool.requeue_dead_letters(&self.decoder, replay).await?;
        }
        Ok(offset)
    }
}

impl Changes {
    fn new(source: CdcSource, resumed_after: u64) -> Self {
        let handle = source.handle();
        handle.shared.progress.start_after(resumed_after);
        let (output, pieces) = mpsc::unbounded_channel();
        let ending =
            if handle.shared.settings.end_when_idle { Ending::WhenIdle } else { Ending::OnRequest };
        Self {
            handle,
            unstarted: Some(Box::new((source, output))),
            resumed_after,
            ending,
            pieces,
            held: None,
            has_failed: false,
        }
    }

    /// See [`CdcSource::id`].
    pub fn id(&self) -> &str {
        self.handle.id()
    }

    /// A handle to release offsets, stop, close and read statistics.
    pub fn handle(&self) -> SourceHandle {
        self.handle.clone()
    }

    /// Groups the batches into commits. Call it before the stream is first polled.
    ///
    /// Unlike [`Trigger::groups`], this tells the source when to stop polling and then drains it,
    /// so that the groups hold everything that was polled, also when `stop` is cancelled.
    /// [`Trigger::Once`] polls until a batch is full or `max_wait` has passed, and
    /// [`Trigger::AvailableNow`] until the source is idle.
    pub fn groups(
        mut self,
        trigger: Trigger,
        stop: CancellationToken,
    ) -> Groups<ChangeBatch, Error> {
        let shared = &self.handle.shared;
        // A batch already holds all that has gathered, so only a pause calls for more than one.
        let max_items = match trigger {
            Trigger::Once => usize::MAX,
            Trigger::ProcessingTime(interval) if !interval.is_zero() => {
                shared.settings.max_pending_batches.saturating_add(1)
            }
            _ => 1,
        };
        match trigger {
            Trigger::Once => self.ending = Ending::AfterOneBatch,
            Trigger::AvailableNow => self.ending = Ending::WhenIdle,
            _ => {}
        }

        let stopping = shared.stopping.clone();
        if stop.is_cancelled() {
            stopping.cancel();
        }
        // A task, so that polling stops even while the consumer is busy with a commit.
        let link = stopping.clone();
        tokio::spawn(async move {
            link.run_until_cancelled(stop.cancelled()).await;
            link.cancel();
        });
        trigger.drain(self, stopping, max_items)
    }

    /// Joins `first` with the pieces that are ready and fit.
    fn fill(&mut self, first: ChangeBatch) -> Result<ChangeBatch> {
        let settings = &self.handle.shared.settings;
        let (mut record_count, mut bytes) = (first.record_count(), first.wire_bytes);
        let mut later = Vec::new();
        while let Ok(item) = self.pieces.try_recv() {
            match item {
                Ok(piece)
                    if Arc::ptr_eq(&piece.table, &first.table)
                        && record_count + piece.record_count() <= settings.max_batch_rows()
                        && bytes + piece.wire_bytes <= settings.max_batch_bytes =>
                {
                    record_count += piece.record_count();
                    bytes += piece.wire_bytes;
                    later.push(piece);
                }
                other => {
                    self.held = Some(other);
                    break;
                }
            }
        }
        let batch = first.join(later)?;
        self.handle.shared.progress.yielded(batch.last_offset);
        Ok(batch)
    }

    fn abandon(&self) {
        self.handle.stop();
        self.handle.shared.abandoned.cancel();
    }
}

impl Stream for Changes {
    type Item = Result<ChangeBatch>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        if this.has_failed {
            return Poll::Ready(None);
        }
        if let Some(unstarted) = this.unstarted.take() {
            let (source, output) = *unstarted;
            tasks::start(source, this.resumed_after, this.ending, output);
        }
        let first = match this.held.take() {
            Some(item) => Some(item),
            None => ready!(this.pieces.poll_recv(context)),
        };
        let item = first.map(|first| this.fill(first?));
        if let Some(Err(_)) = item {
            this.has_failed = true;
            this.abandon();
        }
        Poll::Ready(item)
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        self.abandon();
    }
}
