//! A task that does a chore whenever it is woken, and at least once a second.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{Mutex, Notify};
use tokio_util::task::AbortOnDropHandle;

use crate::Result;

const TICK: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// One kind of work. A long compaction must not hold up checkpoints, so each has its own task.
#[async_trait]
pub(super) trait Chore: std::fmt::Debug + Send {
    /// Makes no storage call if nothing is due.
    async fn do_what_is_due(&mut self) -> Result<()>;
}

#[derive(Debug)]
pub(super) struct Worker {
    name: &'static str,
    chore: Arc<Mutex<dyn Chore>>,
    alarm: Arc<Notify>,
    task: AbortOnDropHandle<()>,
}

impl Worker {
    pub(super) fn start(name: &'static str, chore: Arc<Mutex<dyn Chore>>) -> Self {
        let alarm = Arc::new(Notify::new());
        let task = AbortOnDropHandle::new(tokio::spawn(work(name, chore.clone(), alarm.clone())));
        Self { name, chore, alarm, task }
    }

    pub(super) fn wake(&mut self) {
        // The runtime in which the sink was opened may be gone.
        if self.task.is_finished() {
            *self = Self::start(self.name, self.chore.clone());
        }
        self.alarm.notify_one();
    }

    /// Waits for the work that is running, and does what is left.
    pub(super) async fn tend(&self) -> Result<()> {
        self.chore.lock().await.do_what_is_due().await
    }
}

async fn work(name: &'static str, chore: Arc<Mutex<dyn Chore>>, alarm: Arc<Notify>) {
    loop {
        tokio::time::timeout(TICK, alarm.notified()).await.ok();
        let outcome = chore.lock().await.do_what_is_due().await;
        if let Err(error) = outcome {
            tracing::warn!(%error, "{name} failed and will be tried again");
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
}
