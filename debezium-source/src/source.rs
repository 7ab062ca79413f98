//! One table as a [`Source`].

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use change_stream::{
    Batch, BatchGroups, ChangeBuilder, Description, Error, ErrorKind, OnBadRecord, Rejection,
    Result, Run, Source, SourceReport, TableName, Target,
};
use futures::{StreamExt, stream};

use crate::Form;
use crate::decoder::Decoder;
use crate::lines::blocking;
use crate::reader::{Place, Reader, set_aside};
use crate::shape::Shape;

const LISTING_PAUSE: Duration = Duration::from_millis(500);

/// A table, as its first events show it.
#[derive(Debug, Clone)]
pub(crate) struct Topic {
    pub(crate) name: String,
    pub(crate) table: TableName,
    /// Empty if no event has had one.
    pub(crate) key: Vec<String>,
    pub(crate) schema: Option<String>,
    pub(crate) has_rows: bool,
}

/// The changes to one table in [`DebeziumFiles`](crate::DebeziumFiles).
#[derive(Debug)]
pub struct DebeziumSource {
    path: PathBuf,
    topic: Topic,
    forms: Vec<(String, Form)>,
    takes_strays: bool,
    dead_letters: Arc<AtomicU64>,
}

impl DebeziumSource {
    pub(crate) fn new(path: PathBuf, topic: Topic, takes_strays: bool) -> Self {
        Self { path, topic, forms: Vec::new(), takes_strays, dead_letters: Arc::default() }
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
        let reader = Reader {
            path: self.path.clone(),
            topic: self.topic.name.clone(),
            run: run.clone(),
            decoder: Decoder::new(
                target.clone(),
                self.topic.key.clone(),
                self.forms.clone(),
                run.on_schema_change,
            ),
            takes_strays: self.takes_strays,
            dead_letters: self.dead_letters.clone(),
            offsets: target.offsets.clone(),
            progress: Default::default(),
        };
        let batches =
            stream::try_unfold((reader, true), |(reader, must_look)| next_batch(reader, must_look));
        let batches = batches.take_until(run.stop.clone().cancelled_owned());
        Ok(run.trigger.drain(batches, run.stop.clone(), 1).boxed())
    }

    async fn reject(
        &mut self,
        batch: &Batch,
        rejections: &[Rejection],
        policy: OnBadRecord,
    ) -> Result<()> {
        for Rejection { row, column, problem, .. } in rejections {
            let place = batch.attachment::<Vec<Place>>().and_then(|places| places.get(*row));
            let place = place
                .map(|(path, line)| format!("{} line {line}", path.display()))
                .unwrap_or_default();
            let cause = format!("column `{column}` {problem}");
            if policy == OnBadRecord::Fail {
                return Err(Error::new(ErrorKind::BadData, cause).context(place));
            }
            set_aside(&self.name(), &place, &cause);
        }
        Ok(())
    }

    async fn close(&mut self) -> Result<SourceReport> {
        let mut report = SourceReport::default();
        report.dead_letters = self.dead_letters.swap(0, Ordering::Relaxed);
        Ok(report)
    }
}

async fn next_batch(
    mut reader: Reader,
    mut must_look: bool,
) -> Result<Option<(Batch, (Reader, bool))>> {
    loop {
        let read = move || {
            if must_look {
                reader.look()?;
            }
            reader.next_batch().map(|batch| (batch, reader))
        };
        let batch;
        (batch, reader) = blocking(read).await??;
        if batch.is_some() || !reader.run.is_continuous() {
            return Ok(batch.map(|batch| (batch, (reader, false))));
        }
        tokio::time::sleep(LISTING_PAUSE).await;
        must_look = true;
    }
}
