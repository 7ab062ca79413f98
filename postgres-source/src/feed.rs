//! One table's commits: a copy where it needs one, and otherwise its share of the stream.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::Poll;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use change_stream::{
    Batch, COLUMN_ID, ChangeBuilder, OnSchemaChange, Result, Run, Target, mark_whole,
    with_initial_value,
};
use futures::stream;
use tokio::time::{Instant, timeout};

use crate::catalog::{Attribute, Table, live_columns};
use crate::copy::Snapshot;
use crate::error::{invalid, malformed, unavailable};
use crate::evolution::{check_only_adds, numbers_of};
use crate::partitions::{PartitionWatch, partitions_query, read_partitions};
use crate::rows::{Column, Decoder, Shape, items_of, recorded_columns};
use crate::server::Server;
use crate::stream::{Chunk, Delivery, Item, Relation, Subscription};
use crate::wire::{Lsn, Purpose, identifier};

const INBOX_MEMORY_BYTES: usize = 8 << 20;
/// The pause before an idle table commits its position doubles from the first of these to the second.
const IDLE_PAUSES: (Duration, Duration) = (Duration::from_secs(5), Duration::from_mins(5));
/// Less WAL than this is the server's own noise, unless it has changes to another of our tables.
const NOISE_BYTES: u64 = 64 << 10;
/// So much WAL is worth a commit after the shortest pause.
const BACKLOG_BYTES: u64 = 64 << 20;

/// What stays the same through one run of a table.
pub(crate) struct FeedContext {
    pub(crate) server: Arc<Server>,
    pub(crate) table: Table,
    pub(crate) stream_id: String,
    pub(crate) target: Target,
    pub(crate) run: Run,
    /// Where the run ends, if it does.
    pub(crate) goal: Option<Lsn>,
    pub(crate) is_copy_broken: Arc<AtomicBool>,
}

pub(crate) struct Feed {
    context: FeedContext,
    /// Of the last batch. `None` if the table needs a copy.
    position: Option<Lsn>,
    subscription: Option<Subscription>,
    known: Vec<Column>,
    highest_attnum: i16,
    shape: Option<Arc<Shape>>,
    partitions: PartitionWatch,
    last_batch_at: Instant,
    idle_pause: Duration,
}

impl Feed {
    pub(crate) fn new(context: FeedContext, position: Option<Lsn>) -> Self {
        let (known, highest_attnum) = recorded_columns(&context.target, context.table.oid);
        let (last_batch_at, idle_pause) = (Instant::now(), IDLE_PAUSES.0);
        Self {
            partitions: PartitionWatch::new(&context.stream_id, &context.target.offsets),
            context,
            position,
            subscription: None,
            known,
            highest_attnum,
            shape: None,
            last_batch_at,
            idle_pause,
        }
    }

    /// The batches of the next commit, which end with a whole transaction. `None` at the goal.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Batch>>> {
        let (mut batches, position) = loop {
            self.check_partitions().await?;
            let Some(position) = self.position else { break self.copy().await? };
            if self.context.goal.is_some_and(|goal| position >= goal) {
                return Ok(None);
            }
            let delivery = match self.next_delivery(position).await? {
                Poll::Ready(Some(delivery)) => delivery,
                Poll::Ready(None) => return Ok(None),
                Poll::Pending => continue,
            };
            match self.decode(delivery.items).await? {
                Some(batches) => break (batches, delivery.position),
                None => (self.position, self.subscription) = (None, None),
            }
        };
        let nothing = Batch::new(RecordBatch::new_empty(Arc::new(Schema::empty())));
        let last =
            batches.pop().unwrap_or(nothing).with_offset(&self.context.stream_id, position.0);
        batches.push(
            self.partitions.offsets().fold(last, |it, (id, offset)| it.with_offset(id, offset)),
        );
        (self.position, self.last_batch_at) = (Some(position), Instant::now());
        Ok(Some(batches))
    }

    async fn check_partitions(&mut self) -> Result<()> {
        let FeedContext { server, table, run, .. } = &self.context;
        if table.is_partitioned && self.position.is_some() && self.partitions.is_due() {
            let partitions =
                read_partitions(&server.session.query(partitions_query(table.oid)).await?)?;
            if self.partitions.explains(&partitions) {
                self.partitions.adopt(&partitions);
            } else {
                tracing::warn!(
                    table = run.name,
                    "its partitions have changed, so the table is copied again"
                );
                (self.position, self.subscription) = (None, None);
            }
        }
        Ok(())
    }

    /// Changes, or a position that is worth a commit alone. `None` if the goal comes first. It waits for
    /// a second at most.
    async fn next_delivery(&mut self, position: Lsn) -> Result<Poll<Option<Delivery>>> {
        let FeedContext { server, table, run, goal, .. } = &self.context;
        let memory = run.buffer_bytes.map_or(usize::MAX, |it| it / 4).min(INBOX_MEMORY_BYTES);
        let subscription = self
            .subscription
            .get_or_insert_with(|| server.board.subscribe(table.oid, position, *goal, memory));
        if let Some(delivery) = subscription.take()? {
            let (lag, waited) = (delivery.position.0 - position.0, self.last_batch_at.elapsed());
            let holds_wal = lag >= NOISE_BYTES || lag > 0 && delivery.last_commit > position;
            let pause = if lag >= BACKLOG_BYTES { IDLE_PAUSES.0 } else { self.idle_pause };
            if !delivery.items.is_empty() {
                self.idle_pause = IDLE_PAUSES.0;
                return Ok(Poll::Ready(Some(delivery)));
            } else if goal.is_some() {
                return Ok(Poll::Ready(holds_wal.then_some(delivery)));
            } else if holds_wal && waited >= pause {
                self.idle_pause = (self.idle_pause * 2).min(IDLE_PAUSES.1);
                return Ok(Poll::Ready(Some(delivery)));
            }
        }
        timeout(Duration::from_secs(1), subscription.news.notified()).await.ok();
        Ok(Poll::Pending)
    }

    /// `None` if the columns have changed in a way that only a new copy follows exactly.
    async fn decode(&mut self, items: Vec<Item>) -> Result<Option<Vec<Batch>>> {
        let mut batches = Vec::new();
        for item in items {
            match item {
                Item::Relation(relation) => {
                    if let Err(why) = self.follow(&relation).await? {
                        tracing::warn!(
                            table = self.context.run.name,
                            "{why}, so the table is copied again"
                        );
                        return Ok(None);
                    }
                }
                Item::Changes(Chunk::Memory(bytes)) => {
                    batches.push(Batch::new(self.decoder()?.changes(&bytes)?))
                }
                Item::Changes(chunk) => {
                    let decoder = self.decoder()?;
                    batches.push(Batch::on_demand(move || {
                        let bytes = chunk.clone().into_bytes().map_err(unavailable);
                        stream::iter([bytes.and_then(|bytes| decoder.changes(&bytes))])
                    }));
                }
            }
        }
        Ok(Some(batches))
    }

    fn decoder(&self) -> Result<Decoder> {
        let shape = self.shape.clone().ok_or_else(|| malformed("transaction"))?;
        Ok(Decoder { shape, run: self.context.run.clone() })
    }

    async fn shape_of(&self, columns: Vec<Column>) -> Result<Shape> {
        let FeedContext { server, table, target, run, .. } = &self.context;
        if run.on_schema_change == OnSchemaChange::Stop {
            check_only_adds(&self.known, &columns)?;
        }
        let kinds = server.session.kinds(&columns).await?;
        Shape::new(table.oid, columns, kinds, &table.key_numbers, Some(target))
    }

    fn adopt(&mut self, shape: Shape) {
        self.highest_attnum =
            shape.columns.iter().map(|it| it.number).fold(self.highest_attnum, i16::max);
        (self.known, self.shape) = (shape.columns.clone(), Some(Arc::new(shape)));
    }

    /// Takes on the columns of `relation`, or says why the stream alone cannot.
    async fn follow(&mut self, relation: &Relation) -> Result<Result<(), String>> {
        let FeedContext { server, table, .. } = &self.context;
        let catalog = server.session.attributes(table.oid).await?;
        let Some(numbers) =
            numbers_of(relation.columns.len(), &self.known, self.highest_attnum, &catalog)
        else {
            return Ok(Err("the catalog no longer tells which columns the stream has".into()));
        };
        let columns = relation.columns.iter().cloned().zip(numbers);
        let columns = columns.map(|((name, sql_type), number)| Column { name, number, sql_type });
        let mut shape = self.shape_of(columns.collect()).await?;
        let is_key = |identity: &Vec<usize>| {
            identity.len() == shape.key.len() && identity.iter().all(|it| shape.key.contains(it))
        };
        if !relation.identity.as_ref().is_none_or(is_key) {
            return Err(invalid(
                "the table's key or replica identity has changed; mirror it into a new folder",
            ));
        }
        for at in 0..shape.columns.len() {
            let Column { name, number, sql_type } = &shape.columns[at];
            let attribute = catalog.iter().find(|it| it.column.number == *number && !it.is_dropped);
            match (self.known.iter().find(|it| it.number == *number), attribute) {
                (Some(old), _) if old.sql_type == *sql_type => {}
                (Some(old), _)
                    if attribute.is_some_and(|it| it.may_be_rewritten)
                        || !old.sql_type.keeps_values_as(*sql_type) =>
                {
                    return Ok(Err(format!(
                        "the new type of `{name}` may have changed its values"
                    )));
                }
                (None, Some(attribute)) => match self.added_field(&shape, at, attribute).await? {
                    Some(field) => shape.fields[at] = field,
                    None => {
                        return Ok(Err(format!(
                            "the catalog does not tell what old rows have in `{name}`"
                        )));
                    }
                },
                _ => {}
            }
        }
        self.adopt(shape);
        Ok(Ok(()))
    }

    /// The field of a new column, with the value that old rows have in it. `None` if that is not known.
    async fn added_field(
        &self,
        shape: &Shape,
        at: usize,
        attribute: &Attribute,
    ) -> Result<Option<Field>> {
        let (FeedContext { server, table, .. }, field) = (&self.context, shape.fields[at].clone());
        if let Some(array) = &attribute.missing_value {
            let text = items_of(array)
                .filter(|items| items.len() == 1)
                .and_then(|mut items| items.pop()?);
            let value = text.and_then(|text| shape.kinds[at].read_either(text));
            let has_same_type = attribute.column.sql_type == shape.columns[at].sql_type;
            return Ok(value
                .filter(|_| has_same_type)
                .and_then(|value| with_initial_value(field, &value)));
        } else if attribute.may_be_filled {
            return Ok(None);
        }
        // A default or expression that has since been dropped leaves no trace in the catalog, so look
        // for rows no newer than the column that have a value in it.
        let (oid, Column { name, number, .. }) = (table.oid, &attribute.column);
        let sql = format!(
            "SELECT FROM {} t WHERE num_nonnulls(t.{}) = 1 AND age(t.xmin) NOT BETWEEN 0 AND
                    (SELECT age(xmin) - 1 FROM pg_attribute WHERE attrelid = {oid} AND attnum = {number})
            LIMIT 1",
            table.own_rows(),
            identifier(name)
        );
        let filled = server.session.address.connect(Purpose::Queries).await?.query(&sql).await;
        Ok(filled.is_ok_and(|rows| rows.is_empty()).then_some(field))
    }

    /// A truncate, and then all the rows of a new snapshot.
    async fn copy(&mut self) -> Result<(Vec<Batch>, Lsn)> {
        let FeedContext { server, table, run, is_copy_broken, .. } = &self.context;
        let snapshot = Arc::new(Snapshot::take(server, table, run, is_copy_broken.clone()).await?);
        let (position, attributes, run) =
            (snapshot.position, snapshot.attributes().await?, run.clone());
        if table.is_partitioned {
            self.partitions.adopt(&snapshot.partitions().await?);
        }
        tracing::info!(table = run.name, %position, "copying");
        let shape = self.shape_of(live_columns(&attributes)).await?;
        let mut fields = shape.fields.clone();
        if self.known.is_empty() {
            // Any ids that the target remembers are another table's, so its columns must go by name.
            fields.iter_mut().for_each(|field| drop(field.metadata_mut().remove(COLUMN_ID)));
        }
        let mut builder = ChangeBuilder::new(fields.into(), &shape.key);
        builder.truncate();
        self.adopt(shape);
        self.highest_attnum = attributes.last().map_or(0, |it| it.column.number);
        let decoder = self.decoder()?;
        let rows = Batch::on_demand(move || snapshot.clone().rows(decoder.clone(), &run));
        Ok((vec![Batch::new(mark_whole(builder.finish()?)), rows.with_urgency(true)], position))
    }
}
