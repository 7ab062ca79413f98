//! Trying again while a service or a store is away.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// An error that may pass by itself.
pub trait Transient: Display {
    fn is_transient(&self) -> bool;
}

impl Transient for delta_merge::Error {
    fn is_transient(&self) -> bool {
        self.is_retryable()
    }
}

impl Transient for pixels_metadata::Error {
    fn is_transient(&self) -> bool {
        self.is_retryable()
    }
}

impl Transient for pixels_cdc_source::Error {
    /// A second job is a mistake to report, not an outage to wait out.
    fn is_transient(&self) -> bool {
        self.is_retryable()
            && !matches!(self, Self::SpoolLocked { .. } | Self::ShardsOverlap { .. })
    }
}

/// How long to keep trying. The default is not at all.
#[derive(Debug, Clone, Default)]
pub struct Patience {
    pub give_up_after: Duration,
    /// Ends the waiting early.
    pub stop: CancellationToken,
}

/// One run of failures.
#[derive(Debug)]
pub struct Retries {
    patience: Patience,
    first_failure_at: Option<Instant>,
    pause: Duration,
}

impl Patience {
    pub fn retries(&self) -> Retries {
        Retries { patience: self.clone(), first_failure_at: None, pause: FIRST_PAUSE }
    }

    /// Repeats `call` until it succeeds, fails for good, or patience runs out. `what` is logged.
    pub async fn retry<T, E: Transient, F: Future<Output = Result<T, E>>>(
        &self,
        what: &str,
        call: impl Fn() -> F,
    ) -> Result<T, E> {
        let mut retries = self.retries();
        loop {
            match call().await {
                Ok(value) => return Ok(value),
                Err(error) => retries.wait_after(what, error).await?,
            }
        }
    }
}

impl Retries {
    /// Pauses before the next attempt, or gives the error back if there is to be none.
    pub async fn wait_after<E: Transient>(&mut self, what: &str, error: E) -> Result<(), E> {
        let Patience { give_up_after, stop } = &self.patience;
        let failing_for = self.first_failure_at.get_or_insert_with(Instant::now).elapsed();
        let time_left = give_up_after.saturating_sub(failing_for);
        if !error.is_transient() || time_left.is_zero() {
            return Err(error);
        }
        tracing::warn!(%error, "cannot {what}; trying again until --give-up-after has passed");
        stop.run_until_cancelled(sleep(self.pause.min(time_left))).await.ok_or(error)?;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        Ok(())
    }
}
