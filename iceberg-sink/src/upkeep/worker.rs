//! Upkeep in the background.

use std::sync::Arc;
use std::time::Duration;

use change_stream::CancellationToken;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::{Effort, Upkeep};
use crate::{Error, Result, UpkeepReport};

/// How often all that is due is done, also for an idle table.
const INTERVAL: Duration = Duration::from_secs(60);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Dropping it ends the work in hand, which leaves orphans at most.
#[derive(Debug)]
pub(crate) struct Worker {
    news: Arc<Notify>,
    closing: CancellationToken,
    task: AbortOnDropHandle<Result<UpkeepReport>>,
}

impl Worker {
    pub(crate) fn start(upkeep: Upkeep) -> Self {
        let (news, closing) = (Arc::new(Notify::new()), CancellationToken::new());
        Self {
            task: AbortOnDropHandle::new(tokio::spawn(work(upkeep, news.clone(), closing.clone()))),
            news,
            closing,
        }
    }

    pub(crate) fn note_commit(&self) {
        self.news.notify_one();
    }

    /// Finishes what is due.
    pub(crate) async fn close(self) -> Result<UpkeepReport> {
        self.closing.cancel();
        self.task.await.map_err(Error::data)?
    }
}

async fn work(
    mut upkeep: Upkeep,
    news: Arc<Notify>,
    closing: CancellationToken,
) -> Result<UpkeepReport> {
    let mut due_at = Instant::now() + INTERVAL;
    loop {
        let effort = tokio::select! {
            biased;
            () = closing.cancelled() => break,
            () = sleep_until(due_at) => Effort::Usual,
            () = news.notified() => Effort::Light,
        };
        match upkeep.round(effort).await {
            Ok(true) => news.notify_one(),
            Ok(false) => {}
            Err(error) => {
                tracing::warn!(%error, "upkeep has failed, and will be tried again");
                closing.run_until_cancelled(sleep(PAUSE_AFTER_FAILURE)).await;
            }
        }
        if effort == Effort::Usual {
            due_at = Instant::now() + INTERVAL;
        }
    }
    while upkeep.round(Effort::Usual).await? {}
    Ok(upkeep.report)
}
