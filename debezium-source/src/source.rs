//! One table as a [`Source`].

use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use change_stream::{
    Batch, BatchGroups, ChangeBuilder, Description, Error, ErrorKind, Offsets, Result, Run, Source,
    TableName, Target,
};
use futures::future::BoxFuture;
use futures::{StreamExt, stream};

use crate::Form;
use crate::batcher::{Batcher, Place};
use crate::decoder::Decoder;
use crate::shape::Shape;
use crate::topics::Topic;

/// Where a topic's records are kept.
pub(crate) trait Medium: Debug + Send + Sync {
    /// A reader of the records after `offsets`. It may block.
    fn open(&self, topic: &Topic, offsets: Offsets, batcher: Batcher) -> Result<Box<dyn Reader>>;
}

/// Its methods may block.
pub(crate) trait Reader: Send {
    /// Finds out what there is to read by now.
    fn look(&mut self) -> Result<()>;

    /// `None` once that is read.
    fn next_batch(&mut self) -> Result<Option<Batch>>;

    /// Ends when it is worth looking again. `None` if it never will be.
    fn pause(&self) -> Option<BoxFuture<'static, ()>>;
}

/// The changes to one table, from files or from Kafka.
#[derive(Debug)]
pub struct DebeziumSource {
    medium: Arc<dyn Medium>,
    topic: Topic,
    forms: Vec<(String, Form)>,
}

impl DebeziumSource {
    /// `forms` go by `COLUMN` or `TABLE.COLUMN`. One that names the table is put last, so that it counts.
    pub(crate) fn new(medium: Arc<dyn Medium>, topic: Topic, forms: &[(String, Form)]) -> Self {
        let own = forms.iter().filter_map(|(name, form)| {
            let (_, column) =
                name.rsplit_once('.').filter(|(table, _)| topic.table.is_called(table))?;
            Some((column.to_owned(), *form))
        });
        Self { medium, forms: forms.iter().cloned().chain(own).collect(), topic }
    }

    /// The table's name in its database.
    pub fn table(&self) -> &TableName {
        &self.topic.table
    }

    /// Says how events without a schema have `column`. The last call for a column counts.
    #[must_use]
    pub fn column_form(mut self, column: impl Into<String>, form: Form) -> Self {
        self.forms.push((column.into(), form));
        self
    }
}

#[async_trait]
impl Source for DebeziumSource {
    fn name(&self) -> String {
        self.topic.table.to_string()
    }

    async fn describe(&mut self, _: &Run) -> Result<Description> {
        if self.topic.has_rows && self.topic.key.is_empty() {
            let problem = "its events have no key; give the table one, or set Debezium's `message.key.columns`";
            return Err(Error::new(ErrorKind::Invalid, problem));
        }
        Ok(ChangeBuilder::description(&self.topic.key))
    }

    async fn infer_schema(&mut self, _: &Run) -> Result<Option<SchemaRef>> {
        if !self.topic.has_rows {
            return Ok(None);
        }
        let Some(schema) = &self.topic.schema else {
            let problem = "its events have no schemas, so their types cannot be told; make the table \
                           first with `create`, or set `schemas.enable` in Kafka Connect";
            return Err(Error::new(ErrorKind::NotFound, problem));
        };
        let builder = Shape::of_schema(schema).and_then(|shape| shape.builder(&self.topic.key));
        Ok(Some(builder.map_err(|problem| Error::new(ErrorKind::BadData, problem))?.table_schema()))
    }

    async fn start(&mut self, target: &Target, run: &Run) -> Result<BatchGroups> {
        let (medium, topic) = (self.medium.clone(), self.topic.clone());
        let decoder = Decoder::new(
            target.clone(),
            topic.key.clone(),
            self.forms.clone(),
            run.on_schema_change,
        );
        // The reader's thread also stops when the groups are dropped.
        let mut reading = run.clone();
        reading.stop = run.stop.child_token();
        let (guard, is_continuous) = (reading.stop.clone().drop_guard(), run.is_continuous());
        let (offsets, batcher) = (target.offsets.clone(), Batcher::new(reading, decoder));
        let reader = blocking(move || medium.open(&topic, offsets, batcher)).await??;
        let batches = stream::try_unfold((reader, true), move |(reader, must_look)| {
            let _ = &guard;
            next_batch(reader, must_look, is_continuous)
        });
        let batches = batches.take_until(run.stop.clone().cancelled_owned());
        Ok(run.trigger.drain(batches, run.stop.clone(), 1).boxed())
    }

    fn place_of(&self, batch: &Batch, row: usize) -> String {
        let place = batch.attachment::<Vec<Place>>().and_then(|places| places.get(row));
        place.map(Place::to_string).unwrap_or_default()
    }
}

async fn next_batch(
    mut reader: Box<dyn Reader>,
    mut must_look: bool,
    is_continuous: bool,
) -> Result<Option<(Batch, (Box<dyn Reader>, bool))>> {
    loop {
        let read = move || {
            if must_look {
                reader.look()?;
            }
            reader.next_batch().map(|batch| (batch, reader))
        };
        let batch;
        (batch, reader) = blocking(read).await??;
        let Some(pause) = reader.pause().filter(|_| is_continuous && batch.is_none()) else {
            return Ok(batch.map(|batch| (batch, (reader, false))));
        };
        pause.await;
        must_look = true;
    }
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|panic| Error::new(ErrorKind::Internal, panic))
}
