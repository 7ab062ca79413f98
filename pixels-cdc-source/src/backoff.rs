//! Pauses between attempts.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// One run of failures, between which the pauses double.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    first_failure_at: Option<Instant>,
    last_pause: Duration,
}

impl Backoff {
    /// For failures that began at `first_failure_at`.
    pub(crate) fn since(first_failure_at: Instant) -> Self {
        Self { first_failure_at: Some(first_failure_at), ..Self::default() }
    }

    /// The pause before the next attempt, or `None` once the failures have outlasted `patience`.
    pub(crate) fn after_failure(&mut self, patience: Option<Duration>) -> Option<Duration> {
        let failing_for = self.first_failure_at.get_or_insert_with(Instant::now).elapsed();
        let time_left = patience.unwrap_or(Duration::MAX).saturating_sub(failing_for);
        self.last_pause = (self.last_pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        (!time_left.is_zero()).then(|| self.last_pause.min(time_left))
    }
}
