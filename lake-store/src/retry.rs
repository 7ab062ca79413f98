//! When to try again: after a failure that may pass, and after a lost race.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const MAX_LOST_RACES: u32 = 1000;

/// One run of failures, between which the pauses double from 10 ms to 2 seconds.
#[derive(Debug, Default)]
pub struct Backoff {
    first_failure_at: Option<Instant>,
    last_pause: Duration,
}

impl Backoff {
    /// For failures that began at `first_failure_at`.
    pub fn since(first_failure_at: Instant) -> Self {
        Self { first_failure_at: Some(first_failure_at), ..Self::default() }
    }

    /// The pause before the next attempt, or `None` once the failures have outlasted `patience`.
    pub fn after_failure(&mut self, patience: Option<Duration>) -> Option<Duration> {
        let failing_for = self.first_failure_at.get_or_insert_with(Instant::now).elapsed();
        let time_left = patience.unwrap_or(Duration::MAX).saturating_sub(failing_for);
        self.last_pause = (self.last_pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        (!time_left.is_zero()).then(|| self.last_pause.min(time_left))
    }
}

/// An error that may pass by itself.
pub trait Transient: Display {
    /// Whether this one may.
    fn is_transient(&self) -> bool;
}

/// How long to keep trying. The default is not at all.
#[derive(Debug, Clone, Default)]
pub struct Patience {
    give_up_after: Duration,
    stop: CancellationToken,
}

impl Patience {
    /// Gives up once failures have gone on for this long.
    pub fn new(give_up_after: Duration) -> Self {
        Self { give_up_after, ..Self::default() }
    }

    /// Also gives up when `stop` is cancelled.
    #[must_use]
    pub fn until(self, stop: &CancellationToken) -> Self {
        Self { stop: stop.clone(), ..self }
    }

    /// Starts counting a run of failures.
    pub fn retries(&self) -> Retries {
        Retries { patience: self.clone(), backoff: Backoff::default() }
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

/// One run of failures, for a loop that [`Patience::retry`] does not fit.
#[derive(Debug)]
pub struct Retries {
    patience: Patience,
    backoff: Backoff,
}

impl Retries {
    /// Pauses before the next attempt, or gives the error back if there is to be none.
    pub async fn wait_after<E: Transient>(&mut self, what: &str, error: E) -> Result<(), E> {
        let pause = self.backoff.after_failure(Some(self.patience.give_up_after));
        let Some(pause) = pause.filter(|_| error.is_transient()) else { return Err(error) };
        tracing::warn!(%error, "cannot {what}; trying again");
        self.patience.stop.run_until_cancelled(sleep(pause)).await.ok_or(error)
    }
}

/// The races that one commit has lost to other writers.
#[derive(Debug, Default)]
pub struct Contention {
    lost_count: u32,
}

impl Contention {
    /// How many it has lost.
    pub fn lost_count(&self) -> u32 {
        self.lost_count
    }

    /// Counts a loss, and returns when the next attempt is due. False after 1,000, to give up.
    #[must_use]
    pub async fn try_again(&mut self) -> bool {
        self.lost_count += 1;
        // Waiting gives a busy rival more room, so most retries come at once. An occasional
        // random pause keeps two writers from colliding for ever.
        if self.lost_count.is_multiple_of(4) {
            let millis = rand::random_range(0..=self.lost_count.min(100));
            sleep(Duration::from_millis(millis.into())).await;
        }
        self.lost_count < MAX_LOST_RACES
    }
}
