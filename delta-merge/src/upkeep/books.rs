//! What a sink and its chores know in common about the table's recent past.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::ledger::Ledger;
use super::pace::Pacer;
use crate::log::{Journal, Table};

#[derive(Debug, Default)]
pub(super) struct Books {
    pub(super) ledger: Ledger,
    pub(super) pacer: Pacer,
    /// When the sink last saw any commit, by any writer.
    pub(super) last_commit_at: i64,
    /// When it last saw one that changed rows.
    pub(super) last_change_at: i64,
    /// The times between the last three of those.
    pub(super) change_gaps: [i64; 2],
    /// The changes that it has applied since the table was last tidied.
    pub(super) change_count: u64,
    pub(super) is_closing: bool,
}

#[derive(Debug, Clone)]
pub(super) struct SharedBooks(Arc<Mutex<Books>>);

impl SharedBooks {
    pub(super) fn new(now_millis: i64) -> Self {
        let (last_commit_at, last_change_at) = (now_millis, now_millis);
        Self(Arc::new(Mutex::new(Books { last_commit_at, last_change_at, ..Books::default() })))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The books, once they have taken in all that `table` has seen.
    pub(super) fn updated(&self, table: &mut Table) -> MutexGuard<'_, Books> {
        let journal = table.journal.replace(Journal::default()).unwrap_or_default();
        let now = table.clock.now_millis();
        let (location, mut books) = (&table.log.location, self.lock());
        books.ledger.follow(location, &journal);
        if !journal.commits.is_empty() {
            books.pacer.charge(location, &table.snapshot, &journal.commits, now);
            books.last_commit_at = now;
        }
        if journal.commits.iter().any(|commit| commit.changes_data) {
            books.change_gaps = [books.change_gaps[1], now - books.last_change_at];
            books.last_change_at = now;
        }
        books
    }
}
