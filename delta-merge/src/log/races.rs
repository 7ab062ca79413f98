//! The races for the next version that one commit has lost.

use std::time::{Duration, Instant};

use lake_store::Contention;

use crate::{Error, Result};

/// A writer that has lost this many races, and for this long, asks the others for a turn.
const STARVED_AFTER: (u32, Duration) = (4, Duration::from_secs(1));

#[derive(Debug, Default)]
pub(crate) struct Races {
    contention: Contention,
    /// The count of losses, and the time, at the first loss since a turn was last asked for.
    losing_since: Option<(u32, Instant)>,
}

impl Races {
    pub(crate) fn lost_count(&self) -> u32 {
        self.contention.lost_count()
    }

    /// Counts a loss, and returns when the next attempt is due. It gives up in the end.
    pub(crate) async fn pause(&mut self) -> Result<()> {
        match self.contention.try_again().await {
            true => Ok(()),
            false => Err(Error::Contended { attempts: self.lost_count() }),
        }
    }

    /// Whether it is time to ask for a turn. If so, the counting starts again.
    pub(super) fn is_starved(&mut self) -> bool {
        let lost_count = self.lost_count();
        let (earlier_count, since) = *self.losing_since.get_or_insert((lost_count, Instant::now()));
        let is_starved =
            lost_count - earlier_count >= STARVED_AFTER.0 && since.elapsed() >= STARVED_AFTER.1;
        self.losing_since.take_if(|_| is_starved).is_some()
    }
}
