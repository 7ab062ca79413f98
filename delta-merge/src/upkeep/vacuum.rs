//! Deletes the files that no version within the retention period needs.

use std::time::Duration;

use lake_store::Clock;

use super::listing::{delete_files, relative};
use super::survey::Survey;
use crate::Result;
use crate::log::Log;
use crate::protocol::millis;

/// How to [`vacuum`](crate::TableUpkeep::vacuum).
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct VacuumOptions {
    retention: Option<Duration>,
    is_dry_run: bool,
}

impl VacuumOptions {
    /// Deletes what has been unused for `delta.deletedFileRetentionDuration`, 7 days unless set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Overrides the table's retention. Older versions, their change feed and any query that is
    /// still reading them stop working.
    pub fn with_retention(self, retention: Duration) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// Whether only to report what would be deleted.
    pub fn with_dry_run(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }
}

/// What a vacuum deleted or, in a dry run, would delete.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct VacuumReport {
    /// The files, relative to the table.
    pub files: Vec<String>,
    /// Their size.
    pub bytes: u64,
}

pub(super) async fn vacuum(
    log: &Log,
    clock: &Clock,
    options: &VacuumOptions,
) -> Result<VacuumReport> {
    let location = &log.location;
    let started = clock.now_millis();
    let survey = Survey::take(log, clock, options.retention, &mut |_, _| {}).await?;
    survey.snapshot.definition.check_writable()?;
    let cutoff = started.saturating_sub(millis(survey.retention));
    let expired = survey.retired.into_iter().filter(|it| it.last_use.millis <= cutoff);
    let files: Vec<_> = expired.map(|it| it.file).collect();
    let names = files.iter().filter_map(|file| relative(location, &file.location));
    let mut report = VacuumReport {
        files: names.map(String::from).collect(),
        bytes: files.iter().map(|file| file.size).sum(),
    };
    report.files.sort();
    if !options.is_dry_run {
        delete_files(location.store(), files.into_iter().map(|file| file.location).collect())
            .await?;
    }
    Ok(report)
}
