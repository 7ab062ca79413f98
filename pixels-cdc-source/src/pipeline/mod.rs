//! The tasks behind a stream: the intake spools frames, and the decoding turns them into batches.

mod backlog;
mod decoding;
mod intake;

use std::{sync::Arc, time::Duration};

use tokio::{sync::mpsc, time::sleep};

use crate::{
    CdcSource, ChangeBatch, Error, Result, backoff::Backoff, handle::Shared, poll::Ending,
};
use decoding::Decoding;
use intake::Intake;

/// How long a stream that should end still waits for its spool to take a write.
const PATIENCE_WHEN_ENDING: Duration = Duration::from_secs(10);

/// Unbounded, because [`Progress`](crate::progress::Progress) bounds what is admitted.
pub(crate) type Output = mpsc::UnboundedSender<Result<ChangeBatch>>;

/// Sends the records after `resumed_after` to `output`, and an error last if there is one.
pub(crate) fn start(source: CdcSource, resumed_after: u64, ending: Ending, output: Output) {
    let CdcSource { handle, client, decoder, catalog, .. } = source;
    let shared = handle.shared;
    if shared.abandoned.is_cancelled() {
        output.send(Err(Error::Closed)).ok();
        return;
    }
    let (frames, admitted) = mpsc::unbounded_channel();
    let context = Context { shared: Arc::clone(&shared), ending };
    let intake = Intake::new(context.clone(), resumed_after, frames);
    let intake = shared.tasks.spawn(intake.run(client));
    let decoding = Decoding::new(context, decoder, catalog, resumed_after, output.clone());
    let decoding = shared.tasks.spawn(decoding.run(admitted));

    shared.tasks.clone().spawn(async move {
        for task in [decoding, intake] {
            if let Err(error) = task.await.unwrap_or_else(|error| Err(Error::internal(error))) {
                shared.stopping.cancel();
                output.send(Err(error)).ok();
                return;
            }
        }
    });
}

#[derive(Clone)]
struct Context {
    shared: Arc<Shared>,
    ending: Ending,
}

impl Context {
    /// Repeats a write to the spool while its failure may pass. A full disk is waited out for as
    /// long as the stream is meant to run.
    async fn keep_trying<F: Future<Output = Result<()>>>(
        &self,
        write: impl Fn() -> F,
    ) -> Result<()> {
        let shared = &self.shared;
        let (mut while_running, mut while_ending) = (Backoff::default(), Backoff::default());
        loop {
            let error = match write().await {
                Err(error) if error.is_retryable() => error,
                done => return done,
            };
            let give_up_after = shared.settings.give_up_after;
            let pause = if shared.stopping.is_cancelled() || self.ending == Ending::AfterOneBatch {
                let patience = give_up_after.unwrap_or(Duration::MAX).min(PATIENCE_WHEN_ENDING);
                while_ending.after_failure(Some(patience))
            } else {
                let is_local = shared.spool.as_ref().is_some_and(|spool| spool.is_local());
                while_running.after_failure(give_up_after.filter(|_| !is_local))
            };
            let Some(pause) = pause else {
                return Err(error);
            };
            tracing::warn!(table = shared.table_name, %error, "waiting for the spool's storage");
            self.make_room().await;
            sleep(pause).await;
        }
    }

    /// Deletes what an earlier release could not. With polling paused, no other release may come.
    async fn make_room(&self) {
        if let Some(spool) = &self.shared.spool {
            spool.release(0).await.ok();
            self.shared.progress.wake();
        }
    }
}
