//! Deletes the log entries that no retained version needs.

use lake_store::Clock;

use super::listing::delete_files;
use crate::Result;
use crate::log::{Log, LogFile, LogFileKind};
use crate::protocol::{Layout, properties};

#[derive(Debug, Default)]
pub(super) struct Cleaned {
    pub(super) file_count: u64,
    /// No earlier version is left.
    pub(super) first_kept: u64,
}

pub(super) async fn clean_log(log: &Log, layout: &Layout, clock: &Clock) -> Result<Cleaned> {
    // A value that is neither `true` nor `false` deletes nothing either.
    if layout.property(properties::LOG_CLEAN_UP).is_some()
        && !layout.is_enabled(properties::LOG_CLEAN_UP)
    {
        return Ok(Cleaned::default());
    }
    let cutoff = clock.millis_before_now(layout.log_retention()?);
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
    let file_count = files.len() as u64;
    delete_files(log.location.folder(), files.into_iter().map(|file| file.path).collect()).await?;
    Ok(Cleaned { file_count, first_kept })
}
