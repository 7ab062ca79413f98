//! What a table takes up on storage, and where that is heading.

use std::time::{Duration, SystemTime};

use lake_store::Clock;

use super::survey::{RetiredFile, Survey};
use crate::Result;
use crate::log::{Log, LogFile, LogFileKind};
use crate::protocol::millis;

/// The pace is taken from the commits of this last stretch, or of the retention period if shorter.
const RECENT: Duration = Duration::from_hours(1);
/// It is stretched to this many commits. Fewer in a retention period make no pace.
const LEAST_COMMITS: usize = 10;

/// What a table takes up on storage.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StorageReport {
    /// The files of the table and its log.
    pub stored_files: u64,
    /// Their size: the sum of the next three.
    pub stored_bytes: u64,
    /// The data files, deletion vectors and remembered deletes of the latest version.
    pub live_bytes: u64,
    /// The files that only earlier versions and the change feed need, or that nothing does.
    pub history_bytes: u64,
    /// The log, with its checkpoints.
    pub log_bytes: u64,
    /// Where `stored_bytes` levels off, if commits go on as in the last hour and the live data stays
    /// as large as it is.
    pub expected_bytes: u64,
    /// How far back time travel and the change feed are kept working: the shorter of the retentions
    /// of files and log.
    pub retention: Duration,
    /// The time of the earliest commit that the log has, or the start of the retention period if that
    /// is later.
    pub history_since: Option<SystemTime>,
}

pub(super) async fn measure(log: &Log, clock: &Clock) -> Result<StorageReport> {
    let survey = Survey::take(log, clock, None, &mut |_, _| {}).await?;
    let (log_files, log_retention) = (log.list().await?, survey.snapshot.layout().log_retention()?);
    let retention = survey.retention.min(log_retention);
    let live_bytes = survey.live_sizes.iter().sum();
    let history_bytes = survey.retired.iter().map(|it| it.file.size).sum();
    let log_bytes = log_files.iter().map(|file| file.size).sum();

    let commits = log_files.iter().filter(|file| file.kind == LogFileKind::Commit);
    let commit_times: Vec<_> = commits.map(|file| file.modified_millis).collect();
    let recent_from = clock.millis_before_now(RECENT.min(retention));
    let first_since = |from| commit_times.partition_point(|&time| time < from);
    let first = first_since(recent_from).min(commit_times.len().saturating_sub(LEAST_COMMITS));
    let recent = &commit_times[first.max(first_since(clock.millis_before_now(retention)))..];
    let expected_past = match recent {
        // The first commits may be an import, long before the job began.
        [_, _, since, ..] if recent.len() >= LEAST_COMMITS => {
            let span = (clock.now_millis() - since).max(1) as f64;
            let kept =
                |bytes: u64, retention| (bytes as f64 * millis(retention) as f64 / span) as u64;
            kept(retired_since(&survey.retired, *since), survey.retention)
                .saturating_add(kept(logged_since(&log_files, *since), log_retention))
        }
        _ => log_files.iter().rfind(|file| file.is_checkpoint()).map_or(log_bytes, |it| it.size),
    };
    let history_since = commit_times.first().map(|&it| it.max(clock.millis_before_now(retention)));
    Ok(StorageReport {
        stored_files: (survey.live_sizes.len() + survey.retired.len() + log_files.len()) as u64,
        stored_bytes: live_bytes + history_bytes + log_bytes,
        live_bytes,
        history_bytes,
        log_bytes,
        expected_bytes: expected_past.saturating_add(live_bytes),
        retention,
        history_since: history_since
            .and_then(chrono::DateTime::from_timestamp_millis)
            .map(Into::into),
    })
}

fn retired_since(files: &[RetiredFile], since: i64) -> u64 {
    let time = |it: &RetiredFile| match it.last_use.is_estimate {
        true => it.file.last_modified.timestamp_millis(),
        false => it.last_use.millis,
    };
    files.iter().filter(|it| time(it) >= since).map(|it| it.file.size).sum()
}

fn logged_since(files: &[LogFile], since: i64) -> u64 {
    files.iter().filter(|file| file.modified_millis >= since).map(|file| file.size).sum()
}
