//! Deletes the log entries that no retained version needs.

use std::time::Duration;

use super::vacuum::delete_files;
use crate::Result;
use crate::clock::Clock;
use crate::log::{Log, LogFileKind, properties};
use crate::schema::Layout;

const DEFAULT_RETENTION: Duration = Duration::from_hours(30 * 24);

/// Returns how many files it deleted.
pub(super) async fn clean_log(log: &Log, layout: &Layout, clock: &Clock) -> Result<u64> {
    if layout.properties.enable_expired_log_cleanup == Some(false) {
        return Ok(0);
    }
    let cutoff =
        clock.millis_before_now(layout.retention(properties::LOG_RETENTION, DEFAULT_RETENTION)?);
    let mut files = log.list().await?;
    // The version that was current at the cut-off must still open, so its checkpoint stays.
    let commits = files.iter().filter(|file| file.kind == LogFileKind::Commit);
    let Some(current_at_cutoff) = commits.take_while(|file| file.modified_millis <= cutoff).last()
    else {
        return Ok(0);
    };
    let checkpoint = files.iter().rfind(|file| {
        file.kind == LogFileKind::Checkpoint && file.version <= current_at_cutoff.version
    });
    let first_kept = checkpoint.map_or(0, |file| file.version);
    files.retain(|file| file.version < first_kept);
    let count = files.len() as u64;
    delete_files(log.location.folder(), files.into_iter().map(|file| file.path).collect()).await?;
    Ok(count)
}
