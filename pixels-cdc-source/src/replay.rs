//! A run that applies dead letters in place of polling.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

/// Applies the dead letters that can now be read, unless their key has changed since. Give it to
/// [`CdcSourceBuilder::replay`](crate::CdcSourceBuilder::replay), and keep a clone for its counts.
///
/// A change is known only if it came through the same spool. Tell it
/// [when other writers changed the table](Replay::written_by_others_at).
#[derive(Clone, Debug, Default)]
pub struct Replay {
    pub(crate) is_forced: bool,
    pub(crate) others_wrote_at: Option<SystemTime>,
    counts: Arc<Mutex<ReplayReport>>,
}

/// What a replay has made of the dead letters. The log says why any other one stays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplayReport {
    /// Those that went back into the spool. One that the table rejects becomes a dead letter again.
    pub requeued: u64,
    /// Those that a later change has made needless. They are moved out of the list, and kept.
    pub superseded: u64,
    /// Those that stay only because the replay was not [forced](Replay::forced).
    pub doubtful: u64,
}

impl Replay {
    /// One that applies no letter in doubt.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to apply a letter even if it cannot be told that it is its key's last change, or that
    /// its values are for the present columns. That can undo a newer change.
    #[must_use]
    pub fn forced(self, is_forced: bool) -> Self {
        Self { is_forced, ..self }
    }

    /// Says when another writer last changed rows of the table, which puts all older letters in doubt.
    #[must_use]
    pub fn written_by_others_at(self, time: Option<SystemTime>) -> Self {
        Self { others_wrote_at: time, ..self }
    }

    /// The counts of all the sources that have had it so far.
    pub fn report(&self) -> ReplayReport {
        *self.counts()
    }

    pub(crate) fn counts(&self) -> MutexGuard<'_, ReplayReport> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
