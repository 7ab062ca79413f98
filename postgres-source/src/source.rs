//! One table as a [`Source`].

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use change_stream::{
    Batch, BatchGroups, ChangeBuilder, Description, Result, Run, Source, TableName, Target,
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::catalog::{Table, live_columns};
use crate::error::{invalid, unavailable};
use crate::feed::{Feed, FeedContext};
use crate::rows::Shape;
use crate::server::Server;
use crate::wire::{Lsn, literal};

const STREAM_PREFIX: &str = "postgres/";

/// The changes to one table of a [`Replication`](crate::Replication).
///
/// **The slot does not advance until each source that was handed out has run.**
pub struct PostgresSource {
    server: Arc<Server>,
    table: Table,
    stream_id: String,
    must_copy: bool,
    is_copy_broken: Arc<AtomicBool>,
}

impl PostgresSource {
    pub(crate) fn new(server: Arc<Server>, table: Table, must_copy: bool) -> Self {
        let membership = table.membership.unwrap_or_default();
        let stream_id = format!("{STREAM_PREFIX}{}/{}/{membership}", server.system_id, table.oid);
        server.board.hold_slot_at(table.oid, Lsn::default());
        Self { server, table, stream_id, must_copy, is_copy_broken: Arc::default() }
    }

    /// The table's name in its database.
    pub fn table(&self) -> &TableName {
        &self.table.name
    }

    /// Where the stream goes on for `target`. `None` if it needs a copy first.
    async fn resume(&self, target: &Target, wal_end: Lsn) -> Result<Option<Lsn>> {
        let stored = target.offsets.get(&self.stream_id).map(Lsn);
        let (slot, advice) =
            (&self.server.slot, format!("start with `--resnapshot {}`", self.table.name));
        if stored.is_some_and(|it| it > wal_end) {
            return Err(invalid(
                "the target is ahead of the server, which may be restored from a backup; mirror it into a new folder",
            ));
        }
        let has_other_past = target.offsets.iter().any(|(id, _)| id.starts_with(STREAM_PREFIX));
        let position = match stored {
            _ if self.must_copy => return Ok(None),
            Some(position) => position,
            None if !has_other_past => return Ok(None),
            None => {
                return Err(invalid(format!(
                    "the target is from another server, or the table was made again or left the publication; {advice}. If only the lake has moved, give its old --slot"
                )));
            }
        };
        match self.server.slot().await? {
            Some(slot) if slot.confirmed <= position => Ok(Some(position)),
            Some(_) => Err(invalid(format!(
                "the slot `{slot}` has moved on without this table, so changes are missing; {advice}"
            ))),
            None => Err(invalid(format!(
                "the slot `{slot}` is gone, and its changes with it; start with `--resnapshot all`, which \
                 runs: SELECT pg_create_logical_replication_slot({}, 'pgoutput');",
                literal(slot)
            ))),
        }
    }
}

#[async_trait]
impl Source for PostgresSource {
    fn name(&self) -> String {
        self.table.name.to_string()
    }

    async fn describe(&mut self, _: &Run) -> Result<Description> {
        Ok(ChangeBuilder::description(&self.table.key_names))
    }

    async fn infer_schema(&mut self, _: &Run) -> Result<Option<SchemaRef>> {
        let (session, table) = (&self.server.session, &self.table);
        let columns = live_columns(&session.attributes(table.oid).await?);
        let kinds = session.kinds(&columns).await?;
        Ok(Some(
            Shape::new(table.oid, columns, kinds, &table.key_numbers, None)?
                .builder()
                .table_schema(),
        ))
    }

    async fn start(&mut self, target: &Target, run: &Run) -> Result<BatchGroups> {
        if !target.sequence_columns.is_empty() {
            return Err(invalid(
                "Postgres sends its changes in order, so the target must have no sequence columns",
            ));
        }
        let wal_end = self.server.wal_end().await?;
        let position = self.resume(target, wal_end).await?;
        match position {
            Some(position) => self.server.board.hold_slot_at(self.table.oid, position),
            None => run
                .stop
                .run_until_cancelled(self.server.make_slot_if_missing())
                .await
                .unwrap_or(Ok(()))?,
        }
        self.is_copy_broken = Arc::default();
        let context = FeedContext {
            server: self.server.clone(),
            table: self.table.clone(),
            stream_id: self.stream_id.clone(),
            target: target.clone(),
            run: run.clone(),
            goal: (!run.is_continuous()).then_some(wal_end),

            is_copy_broken: self.is_copy_broken.clone(),
        };
        let commits = stream::try_unfold(Feed::new(context, position), async |mut feed| {
            Ok(feed.next().await?.map(|batches| (batches, feed)))
        });
        let commits = commits.take_until(run.stop.clone().cancelled_owned());
        Ok(run.trigger.drain(commits, run.stop.clone(), 1).map_ok(|it| it.concat()).boxed())
    }

    async fn confirm(&mut self) -> Result<()> {
        match self.is_copy_broken.load(Ordering::Relaxed) {
            true => Err(unavailable("the copy broke off, and must start again")),
            false => Ok(()),
        }
    }

    async fn acknowledge(&mut self, group: &[Batch]) -> Result<()> {
        if let Some(position) =
            group.iter().filter_map(|it| it.offsets().get(&self.stream_id)).max()
        {
            self.server.board.hold_slot_at(self.table.oid, Lsn(position));
            self.must_copy = false;
        }
        Ok(())
    }
}

impl fmt::Debug for PostgresSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresSource").field("table", &self.table.name).finish_non_exhaustive()
    }
}
