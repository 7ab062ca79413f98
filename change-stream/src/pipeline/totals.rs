//! What a run has done.

use std::time::Duration;

use crate::{CommitReport, SourceReport, TableSummary};

/// What a pipeline did from its start to its end.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// The changes that the sink took in.
    pub changes: u64,
    /// Those that it dropped for being older than their key's row.
    pub late_changes: u64,
    /// The versions that it wrote.
    pub commits: u64,
    /// How often another writer got in first.
    pub retries: u64,
    /// The records that were set aside.
    pub dead_letters: u64,
    /// The records that the source passed over on purpose.
    pub skipped_records: u64,
    /// Times that changes may have been lost before they reached the source.
    pub possible_gaps: u64,
    /// From the source's start to the last commit.
    pub duration: Duration,
    /// The table at the end.
    pub table: TableSummary,
}

impl Totals {
    pub(super) fn add_commit(&mut self, report: &CommitReport) {
        self.changes += report.changes;
        self.late_changes += report.late_changes;
        self.commits += u64::from(report.has_written);
        self.retries += u64::from(report.retries);
    }

    pub(super) fn add_source(&mut self, report: &SourceReport) {
        self.dead_letters += report.dead_letters;
        self.skipped_records += report.skipped_records;
        self.possible_gaps += report.possible_gaps;
    }
}
