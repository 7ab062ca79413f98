//! The chore that rewrites files: those that are due at any time, and all untidy ones once the table
//! is quiet.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Compactor;
use super::books::{Books, SharedBooks};
use super::policy::{self, Group};
use super::worker::Chore;
use crate::Result;
use crate::files::DataFile;
use crate::log::Snapshot;
use crate::protocol::millis;

/// A table is quiet once its rows have not changed for this long.
const QUIET_AFTER: Duration = Duration::from_secs(20);
/// Changes that come at shorter intervals than this are a stream, which is not quiet between them.
const SLOWEST_STREAM: Duration = Duration::from_mins(10);
/// Fewer changes than this are never worth tidying up after.
const LEAST_CHANGES: u64 = 1000;
/// Tidying copies at most this many rows for each change, so a trickle cannot keep it going.
const ROWS_PER_CHANGE: u64 = 50;
/// For this long after it, the table is only tidied again at [`ROWS_PER_CHANGE_SOON_AFTER`].
const REST: Duration = Duration::from_mins(15);
const ROWS_PER_CHANGE_SOON_AFTER: u64 = 5;

#[derive(Debug)]
pub(super) struct Tidying {
    compactor: Compactor,
    books: SharedBooks,
    tidied_at: Option<i64>,
}

#[async_trait]
impl Chore for Tidying {
    async fn do_what_is_due(&mut self) -> Result<()> {
        let (is_due, untidy) = {
            let mut table = self.compactor.table.lock().await;
            self.compactor.context.trim_kept_rows(table.snapshot.files.values());
            let books = self.books.updated(&mut table);
            (!self.due(&table.snapshot).is_empty(), self.worth_tidying(&table.snapshot, &books))
        };
        if let Some(untidy) = untidy {
            self.tidy(&untidy).await?;
        }
        if is_due {
            self.compactor.run(|snapshot| self.due(snapshot)).await?;
        }
        Ok(())
    }
}

impl Tidying {
    pub(super) fn new(compactor: Compactor, books: SharedBooks) -> Self {
        Self { compactor, books, tidied_at: None }
    }

    fn now(&self) -> i64 {
        self.compactor.context.clock.now_millis()
    }

    fn due(&self, snapshot: &Snapshot) -> Vec<Group> {
        policy::due(snapshot, self.compactor.context.scope.as_deref(), self.now())
    }

    fn is_quiet(&self, books: &Books) -> bool {
        let gap = books.change_gaps.into_iter().min().filter(|&gap| gap < millis(SLOWEST_STREAM));
        let needed = millis(QUIET_AFTER).max(gap.unwrap_or(0) * 2);
        !books.is_closing && self.now() - books.last_change_at >= needed
    }

    /// The paths of the files to rewrite, if the table is quiet and enough has changed.
    fn worth_tidying(&self, snapshot: &Snapshot, books: &Books) -> Option<HashSet<String>> {
        if !self.is_quiet(books) {
            return None;
        }
        let own = policy::tended(snapshot, self.compactor.context.scope.as_deref());
        let files: Vec<Arc<DataFile>> = policy::untidy(own).concat();
        let hidden: u64 = files.iter().map(|file| file.deleted_count()).sum();
        let rows = files.iter().filter_map(|file| file.row_count()).sum::<u64>();
        let is_rested = self.tidied_at.is_none_or(|at| self.now() - at >= millis(REST));
        let rows_per_change = if is_rested { ROWS_PER_CHANGE } else { ROWS_PER_CHANGE_SOON_AFTER };
        let needed = LEAST_CHANGES.max(rows.saturating_sub(hidden) / rows_per_change);
        (!files.is_empty() && hidden.max(books.change_count) >= needed)
            .then(|| files.iter().map(|file| file.add.path.clone()).collect())
    }

    /// Stops early if changes come again.
    async fn tidy(&mut self, paths: &HashSet<String>) -> Result<()> {
        let next = |snapshot: &Snapshot| {
            let left = snapshot.files.values().filter(|file| paths.contains(&file.add.path));
            if self.is_quiet(&self.books.lock()) { policy::thorough(left) } else { Vec::new() }
        };
        self.compactor.run(next).await?;
        let mut books = self.books.lock();
        books.change_count = 0;
        if self.is_quiet(&books) {
            self.tidied_at = Some(self.now());
        }
        Ok(())
    }
}
