//! What a table's commits did.

use std::time::SystemTime;

use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::log::{Entry, Log, LogFileKind};
use crate::{Result, TableLocation};

const READ_AHEAD: usize = 8;

/// One commit, whoever made it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommitSummary {
    /// The version that it made.
    pub version: u64,
    /// Its in-commit timestamp if it has one, else the time of its file.
    pub time: Option<SystemTime>,
    /// Such as `MERGE`, if its writer has said.
    pub operation: Option<String>,
    /// The program that wrote it, if that has said.
    pub engine: Option<String>,
    /// The data files that it added. One that gets a new deletion vector is both removed and added.
    pub added_files: u64,
    /// The data files that it removed.
    pub removed_files: u64,
    /// Whether it changed any row, which compaction does not.
    pub changes_rows: bool,
    /// The ids of the streams whose offsets it recorded.
    pub streams: Vec<String>,
}

/// The commits that the table's log still has, newest first.
pub async fn history(
    location: TableLocation,
) -> Result<impl Stream<Item = Result<CommitSummary>> + Send + Unpin> {
    let log = Log::new(location)?;
    let mut files = log.list().await?;
    log.retained_versions(&files)?;
    files.retain(|it| it.kind == LogFileKind::Commit);
    let read = move |version| {
        let log = log.clone();
        // Upkeep may have deleted it since.
        async move { log.read(version).await.map(|entry| entry.as_ref().map(summary)) }
    };
    let versions = Vec::from_iter(files.iter().rev().map(|it| it.version));
    Ok(stream::iter(versions)
        .map(read)
        .buffered(READ_AHEAD)
        .try_filter_map(|it| std::future::ready(Ok(it)))
        .boxed())
}

fn summary(entry: &Entry) -> CommitSummary {
    let info = entry.actions.iter().find_map(|it| it.commit_info.as_ref());
    CommitSummary {
        version: entry.version,
        time: chrono::DateTime::from_timestamp_millis(entry.time_millis).map(SystemTime::from),
        operation: info.and_then(|it| it.operation.as_str()).map(str::to_owned),
        engine: info.and_then(|it| it.engine_info.as_str()).map(str::to_owned),
        added_files: entry.actions.iter().filter(|it| it.add.is_some()).count() as u64,
        removed_files: entry.actions.iter().filter(|it| it.remove.is_some()).count() as u64,
        changes_rows: entry.actions.iter().any(|it| {
            it.add.iter().any(|it| it.data_change) || it.remove.iter().any(|it| it.data_change)
        }),
        streams: entry
            .actions
            .iter()
            .filter_map(|it| Some(it.txn.as_ref()?.app_id.clone()))
            .collect(),
    }
}
