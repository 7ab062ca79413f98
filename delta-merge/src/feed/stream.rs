//! The feed as a stream, commit by commit.

use std::fmt;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, SchemaRef};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::columns::{feed_schema, with_commit};
use super::commit_rows::{ChangedRows, changed_rows};
use crate::log::{Entry, Log};
use crate::protocol::{Definition, Layout, properties};
use crate::schema::fits;
use crate::{Error, Result};

/// The changes to a Delta table, in the order of its commits. Dropping a `next()` future loses
/// nothing. The stream ends at its first error.
pub struct ChangeFeed {
    table_id: String,
    schema: SchemaRef,
    batches: BoxStream<'static, Result<FeedBatch>>,
}

/// Some of the changes of one commit.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FeedBatch {
    /// The table's columns, then the change type and the commit's version and timestamp.
    pub rows: RecordBatch,
    /// The commit's version.
    pub version: u64,
    /// Whether this is the commit's last batch.
    pub ends_commit: bool,
    /// Where to [resume](crate::ChangeFeedBuilder::resume_after) once this batch is dealt with.
    pub position: FeedPosition,
}

/// A place in a table's feed: all before it has been read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FeedPosition {
    /// The first version that has not been read to its end.
    pub version: u64,
    /// How many of its changes have been read.
    pub row: u64,
}

impl FeedPosition {
    /// The place after the first `row` changes of `version`.
    pub fn new(version: u64, row: u64) -> Self {
        Self { version, row }
    }
}

impl ChangeFeed {
    pub(super) fn new(cursor: Cursor) -> Self {
        let (table_id, schema) = (cursor.layout.metadata.id.clone(), feed_schema(&cursor.layout));
        let commits = stream::try_unfold(cursor, |mut cursor| async move {
            Ok::<_, Error>(cursor.next_commit().await?.map(|batches| (batches, cursor)))
        });
        Self { table_id, schema, batches: commits.try_flatten().boxed() }
    }

    /// The table's id. A position means nothing in a table with another.
    pub fn table_id(&self) -> &str {
        &self.table_id
    }

    /// The columns of the batches, as the table has them at the end of the range. When following,
    /// a later commit may add more.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Stream for ChangeFeed {
    type Item = Result<FeedBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let next = std::task::ready!(self.batches.poll_next_unpin(context));
        if !matches!(next, Some(Ok(_))) {
            // Going on after an error would skip the rest of a commit.
            self.batches = stream::empty().boxed();
        }
        Poll::Ready(next)
    }
}

impl fmt::Debug for ChangeFeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChangeFeed").field("table_id", &self.table_id).finish_non_exhaustive()
    }
}

pub(super) struct Cursor {
    pub(super) log: Log,
    pub(super) position: FeedPosition,
    pub(super) last_version: Option<u64>,
    /// The range's times, which decide for commits that were not there to be looked up.
    pub(super) future_times: RangeInclusive<i64>,
    pub(super) poll_interval: Option<Duration>,
    /// The table as of `position`.
    pub(super) definition: Definition,
    /// The columns that the commits up to `layout_version` are read with.
    pub(super) layout: Arc<Layout>,
    pub(super) layout_version: u64,
    /// The newest commit that is known, and its fingerprint.
    pub(super) last_seen: Option<(u64, u32)>,
}

impl Cursor {
    async fn next_commit(&mut self) -> Result<Option<BoxStream<'static, Result<FeedBatch>>>> {
        let FeedPosition { version, row } = self.position;
        if self.last_version.is_some_and(|last| version > last) {
            return Ok(None);
        }
        let entry = self.await_entry(version).await?;
        let before = self.definition.layout.clone();
        self.definition.follow(&self.log, &entry)?;
        self.position = FeedPosition { version: version + 1, row: 0 };
        if version > self.layout_version {
            (self.layout, self.last_seen) =
                (self.definition.layout.clone(), Some((version, entry.fingerprint)));
            if entry.time_millis > *self.future_times.end() {
                return Ok(None);
            }
            if entry.time_millis < *self.future_times.start() {
                return Ok(Some(stream::empty().boxed()));
            }
        }
        check_enabled(&self.definition, version)?;
        if entry
            .actions
            .iter()
            .any(|action| action.remove.as_ref().is_some_and(|remove| remove.data_change))
        {
            check_readable_as(&before, &self.layout, version)?;
        }
        check_readable_as(&self.definition.layout, &self.layout, version)?;

        let rows = changed_rows(&self.log.location, &self.layout, &entry.actions)
            .await
            .map_err(|error| explain(error, version))?;
        let batches = CommitBatches {
            rows,
            schema: feed_schema(&self.layout),
            version,
            time_millis: entry.time_millis,
            skipped: row,
            read: 0,
        };
        Ok(Some(batches.into_stream()))
    }

    async fn await_entry(&self, version: u64) -> Result<Entry> {
        loop {
            if let Some(entry) = self.log.read(version).await? {
                return Ok(entry);
            }
            let Some(pause) = self.poll_interval.filter(|_| version > self.layout_version) else {
                return Err(Error::feed_unavailable(format!(
                    "version {version} is no longer in the log"
                )));
            };
            tokio::time::sleep(pause).await;
            // Otherwise a table that is dropped, or a log that is cleaned up, would look idle.
            if let Some((seen, fingerprint)) = self.last_seen
                && self.log.read(seen).await?.is_none_or(|entry| entry.fingerprint != fingerprint)
            {
                return Err(Error::feed_unavailable(format!(
                    "version {seen} has left the log: the table was dropped, or its log cleaned up"
                )));
            }
        }
    }
}

/// Numbers the rows of one commit, less those that were read before a resume.
struct CommitBatches {
    rows: ChangedRows,
    schema: SchemaRef,
    version: u64,
    time_millis: i64,
    skipped: u64,
    read: u64,
}

impl CommitBatches {
    fn into_stream(self) -> BoxStream<'static, Result<FeedBatch>> {
        // Only a look at the next batch tells whether one is the last.
        let batches = stream::try_unfold((self, None), |(mut commit, ahead)| async move {
            let batch = match ahead {
                Some(batch) => batch,
                None => commit.next().await?,
            };
            let Some(mut batch) = batch else { return Ok(None) };
            let ahead = commit.next().await?;
            if ahead.is_none() {
                (batch.ends_commit, batch.position) =
                    (true, FeedPosition { version: commit.version + 1, row: 0 });
            }
            Ok(Some((batch, (commit, Some(ahead)))))
        });
        batches.boxed()
    }

    async fn next(&mut self) -> Result<Option<FeedBatch>> {
        let version = self.version;
        while let Some(rows) =
            self.rows.try_next().await.map_err(|error| explain(error, version))?
        {
            let len = rows.num_rows();
            let seen = self.skipped.saturating_sub(self.read).min(len as u64) as usize;
            self.read += len as u64;
            if seen < len {
                let rows = with_commit(
                    &self.schema,
                    &rows.slice(seen, len - seen),
                    version,
                    self.time_millis,
                )?;
                return Ok(Some(FeedBatch {
                    rows,
                    version,
                    ends_commit: false,
                    position: FeedPosition { version, row: self.read },
                }));
            }
        }
        Ok(None)
    }
}

pub(super) fn check_enabled(definition: &Definition, version: u64) -> Result<()> {
    if definition.records_changes() {
        return Ok(());
    }
    let property = properties::CHANGE_FEED;
    Err(Error::feed_unavailable(format!(
        "it was not enabled at version {version}; start from a version that has `{property}=true`"
    )))
}

/// Refuses to read files that were `written` with columns that `read` would drop or distort.
fn check_readable_as(written: &Arc<Layout>, read: &Arc<Layout>, version: u64) -> Result<()> {
    if Arc::ptr_eq(written, read) {
        return Ok(());
    }
    let is_kept = |stored: &FieldRef| {
        let same = read.stored_position(stored.name()).and_then(|at| read.file_fields[at].as_ref());
        same.is_some_and(|other| fits(stored.data_type(), other.data_type()))
    };
    let mut columns = written.schema.fields().iter().zip(&written.file_fields);
    match columns.find(|(_, stored)| !stored.iter().all(is_kept)).map(|(field, _)| field) {
        Some(field) => Err(Error::feed_unavailable(format!(
            "version {version} has rows with column `{}`, which the table then loses or retypes; read the versions before and after that change apart",
            field.name()
        ))),
        None => Ok(()),
    }
}

fn explain(error: Error, version: u64) -> Error {
    match error {
        Error::Storage(object_store::Error::NotFound { path, .. }) => {
            Error::feed_unavailable(format!(
                "version {version} needs {path}, which has been vacuumed; start from a later version"
            ))
        }
        other => other,
    }
}
