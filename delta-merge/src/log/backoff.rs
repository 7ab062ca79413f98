//! What a writer does between its attempts at one commit.

use std::time::{Duration, Instant};

use super::Table;
use crate::{Error, Result};

const MAX_ATTEMPTS: u32 = 1000;
/// A writer that has lost this many races, and for this long, asks the others for a turn.
const STARVED_AFTER: (u32, Duration) = (4, Duration::from_secs(1));

/// Paces the attempts at one commit, and gives up in the end.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    failures: u32,
    /// The count of failures, and the time, at the first loss since a turn was last asked for.
    losing_since: Option<(u32, Instant)>,
}

impl Backoff {
    pub(crate) fn failures(&self) -> u32 {
        self.failures
    }

    pub(crate) async fn pause(&mut self) -> Result<()> {
        self.failures += 1;
        if self.failures == MAX_ATTEMPTS {
            return Err(Error::Contended { attempts: self.failures });
        }
        // Waiting gives a busy rival more room, so most retries come at once. The odd pause
        // takes two writers out of step.
        if self.failures.is_multiple_of(4) {
            let longest = self.failures.min(100);
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..=longest).into())).await;
        }
        Ok(())
    }

    /// As [`pause`](Self::pause), for a writer that has work to do again before its next attempt.
    /// A rival that commits more often than that work takes would win every time.
    pub(crate) async fn pause_or_ask_for_turn(&mut self, table: &mut Table) -> Result<()> {
        self.pause().await?;
        let (failures, since) = *self.losing_since.get_or_insert((self.failures, Instant::now()));
        if self.failures - failures >= STARVED_AFTER.0 && since.elapsed() >= STARVED_AFTER.1 {
            self.losing_since = None;
            table.ask_for_turn().await?;
        }
        Ok(())
    }
}
