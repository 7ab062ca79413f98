//! How often a commit is tried.

use std::time::Duration;

use lake_store::{Contention, Patience, Retries};

use crate::{Error, Result};

/// How long a catalog or a store may keep failing within one call.
const GIVE_UP_AFTER: Duration = Duration::from_secs(25);

pub(crate) struct Attempts {
    /// The same in every attempt, so that one whose reply was lost is recognised.
    pub(crate) snapshot_id: i64,
    pub(crate) retries: u32,
    races: Contention,
    failures: Retries,
}

impl Attempts {
    pub(crate) fn new() -> Self {
        let (races, failures) = (Contention::default(), Patience::new(GIVE_UP_AFTER).retries());
        Self { snapshot_id: rand::random_range(1..i64::MAX), retries: 0, races, failures }
    }

    /// Passes on a commit that landed. After a lost race (`Ok(None)`) or a passing failure, waits and
    /// returns `None` for another attempt.
    pub(crate) async fn landed_or_wait<T>(
        &mut self,
        outcome: Result<Option<T>>,
    ) -> Result<Option<T>> {
        match outcome {
            Ok(Some(landed)) => return Ok(Some(landed)),
            Ok(None) if self.races.try_again().await => {}
            Ok(None) => return Err(Error::unavailable("other writers kept committing first")),
            Err(error) => self.failures.wait_after("commit", error).await?,
        }
        self.retries += 1;
        Ok(None)
    }
}
