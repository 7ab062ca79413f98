//! Deletes the log entries that no retained version needs.

use std::time::Duration;

use lake_store::Clock;

use super::vacuum::delete_files;
use crate::Result;
use crate::log::{Log, LogFile, LogFileKind};
use crate::protocol::{Layout, properties};

const DEFAULT_RETENTION: Duration = Duration::from_hours(30 * 24);

/// Returns how many files it deleted.
pub(super) async fn clean_log(log: &Log, layout: &Layout, clock: &Clock) -> Result<u64> {
    // A value that is neither `true` nor `false` deletes nothing either.
    if layout.property(properties::LOG_CLEAN_UP).is_some()
        && !layout.is_enabled(properties::LOG_CLEAN_UP)
    {
        return Ok(0);
    }
    let cutoff =
        clock.millis_before_now(layout.retention(properties::LOG_RETENTION, DEFAULT_RETENTION)?);
    let mut files = log.list().await?;
    // The version that was current at the cut-off must still open, so its checkpoint stays.
    let commits = files.iter().filter(|file| file.kind == LogFileKind::Commit);
    let current_at_cutoff = commits.take_while(|file| file.modified_millis <= cutoff).last();
    let old_count =
        files.partition_point(|file| Some(file.version) <= current_at_cutoff.map(|it| it.version));
    let checkpoint = log.last_sound_checkpoint(&files[..old_count], &["protocol"]).await?;
    let first_kept = checkpoint.map_or(0, |(parts, _)| parts[0].version);
    // Other readers stumble over an empty checkpoint. One after the last may still be being written.
    let last_checkpoint =
        files.iter().rfind(|file| file.is_checkpoint() && file.size > 0).map(|it| it.version);
    let is_empty = |file: &LogFile| {
        file.is_checkpoint() && file.size == 0 && Some(file.version) < last_checkpoint
    };
    files.retain(|file| file.version < first_kept || is_empty(file));
    let count = files.len() as u64;
    delete_files(log.location.folder(), files.into_iter().map(|file| file.path).collect()).await?;
    Ok(count)
}
