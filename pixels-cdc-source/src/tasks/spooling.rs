//! Writes frames to the spool, in a task that outlives the stream while it has one in hand.

use std::{
    future::pending,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use crate::{Error, Result, handle::Shared, spool::Spool, wire::Frame};

/// How long a frame waits for the spool before it is offered to the target too.
const STALL_TIME: Duration = Duration::from_secs(1);

type Write = (Frame, oneshot::Sender<()>);

pub(super) struct Spooling {
    spool: Arc<Spool>,
    may_outrun: bool,
    writes: mpsc::UnboundedSender<Write>,
    failure: Arc<OnceLock<Error>>,
}

impl Spooling {
    /// A write that fails for good cancels `polling`. With `may_outrun`, the consumer can commit
    /// frames that the spool lacks.
    pub(super) fn start(
        shared: &Arc<Shared>,
        spool: &Arc<Spool>,
        may_outrun: bool,
        polling: CancellationToken,
    ) -> Self {
        let (writes, mut queued) = mpsc::unbounded_channel();
        let this = Self { spool: Arc::clone(spool), may_outrun, writes, failure: Arc::default() };
        let (shared, spool, failure) = (shared.clone(), spool.clone(), this.failure.clone());
        shared.tasks.clone().spawn(async move {
            if let Err(error) = write_all(&shared, &spool, &mut queued).await {
                tracing::warn!(table = shared.table_name, %error, "cannot spool a reply");
                failure.get_or_init(|| error);
                polling.cancel();
            }
        });
        this
    }

    /// Returns once the frame is in the spool, or should be committed without.
    pub(super) async fn store(&self, frame: &Frame) -> Result<()> {
        let (stored, is_stored) = oneshot::channel();
        self.writes.send((frame.clone(), stored)).ok();
        if !self.may_outrun {
            return is_stored.await.or_else(|_| self.outcome());
        }
        if !matches!(timeout(STALL_TIME, is_stored).await, Ok(Ok(()))) {
            self.spool.note_outrun(frame.last_offset());
        }
        Ok(())
    }

    /// The failure that ended the writing, if one has.
    pub(super) fn outcome(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

async fn write_all(
    shared: &Shared,
    spool: &Spool,
    queued: &mut mpsc::UnboundedReceiver<Write>,
) -> Result<()> {
    // Room on a disk can be made at any time, and a reply cannot be had again.
    let patience = shared.settings.give_up_after.filter(|_| !spool.is_local());
    while let Some((frame, stored)) = queued.recv().await {
        let is_needless = async {
            shared.abandoned.cancelled().await;
            if !spool.is_released(frame.last_offset()) || spool.lacks_uncommitted() {
                pending().await
            }
        };
        tokio::select! {
            written = shared.keep_trying_for(patience, || spool.append(&frame)) => written?,
            () = is_needless => break,
        }
        // Lanes wait while a write is failing.
        shared.progress.wake();
        stored.send(()).ok();
    }
    Ok(())
}
