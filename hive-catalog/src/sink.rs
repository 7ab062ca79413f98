//! Keeps an entry current beside a pipeline, which never waits for the metastore to commit.

use std::time::Duration;

use arrow::datatypes::{Schema, SchemaRef};
use change_stream::{
    Commit, DeadLetterFile, Description, JobState, Outcome, Result, Run, Sink, TableSummary,
    Target, Writer, async_trait,
};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::{Entry, Registration};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How long the end of a run waits for the metastore.
const LAST_WAIT: Duration = Duration::from_secs(15);

/// A sink whose table is registered when it opens, and again whenever its columns change.
///
/// A failure is logged, sets the gauge `pixels_catalog_stale`, and is tried again for as long as the
/// table is open.
#[derive(Debug)]
pub struct Registering<S> {
    sink: S,
    entry: Entry,
}

struct RegisteringWriter {
    writer: Box<dyn Writer>,
    entry: Entry,
    schema: watch::Sender<SchemaRef>,
    keeper: AbortOnDropHandle<()>,
}

impl Entry {
    /// Has a pipeline that writes to `sink` keep this entry current.
    pub fn kept_by<S: Sink>(self, sink: S) -> Registering<S> {
        Registering { sink, entry: self }
    }

    /// As [`register`](Self::register), for work that must not depend on the metastore. It waits 15
    /// seconds at most, and only logs a failure.
    pub async fn register_or_warn(&self, schema: &Schema) {
        if timeout(LAST_WAIT, self.try_to_register(schema)).await.is_err() {
            self.warn_of_silence();
        }
    }

    async fn try_to_register(&self, schema: &Schema) -> bool {
        let (outcome, entry) = (self.register(schema).await, self.to_string());
        match &outcome {
            Ok(Registration::Unchanged) => {}
            Ok(done) => tracing::info!(entry, "{done} the table's entry in the metastore"),
            Err(error) => tracing::warn!(entry, "the table's entry is not current: {error}"),
        }
        metrics::gauge!("pixels_catalog_stale", "entry" => entry).set(u8::from(outcome.is_err()));
        outcome.is_ok()
    }

    fn warn_of_silence(&self) {
        let entry = self.to_string();
        tracing::warn!(entry, "the table's entry is not current: the metastore does not answer");
    }

    /// Ends once the last schema has been tried.
    async fn keep(self, mut schemas: watch::Receiver<SchemaRef>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let is_last = schemas.has_changed().is_err();
            let schema = schemas.borrow_and_update().clone();
            if self.try_to_register(&schema).await {
                pause = FIRST_PAUSE;
                if schemas.changed().await.is_err() {
                    return;
                }
            } else if is_last {
                return;
            } else {
                timeout(pause, schemas.changed()).await.ok();
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }
}

#[async_trait]
impl<S: Sink> Sink for Registering<S> {
    async fn open(&self, changes: &Description, run: &Run) -> Result<Box<dyn Writer>> {
        let writer = self.sink.open(changes, run).await?;
        if changes.is_brief {
            return Ok(writer);
        }
        let (schema, schemas) = watch::channel(writer.target().schema);
        let keeper = AbortOnDropHandle::new(tokio::spawn(self.entry.clone().keep(schemas)));
        Ok(Box::new(RegisteringWriter { writer, entry: self.entry.clone(), schema, keeper }))
    }

    async fn keep_job_state(&self, state: &JobState) -> Result<()> {
        self.sink.keep_job_state(state).await
    }
}

impl RegisteringWriter {
    fn note_schema(&self) {
        let current = self.writer.target().schema;
        if current != *self.schema.borrow() {
            self.schema.send_replace(current);
        }
    }
}

#[async_trait]
impl Writer for RegisteringWriter {
    fn target(&self) -> Target {
        self.writer.target()
    }

    async fn refresh(&mut self) -> Result<()> {
        self.writer.refresh().await.inspect(|()| self.note_schema())
    }

    async fn commit(&mut self, commit: &Commit) -> Result<Outcome> {
        self.writer.commit(commit).await.inspect(|_| self.note_schema())
    }

    async fn keep_dead_letters(&mut self, file: &DeadLetterFile) -> Result<()> {
        self.writer.keep_dead_letters(file).await
    }

    async fn count_dead_letters(&mut self) -> Result<u64> {
        self.writer.count_dead_letters().await
    }

    fn advised_pause(&self) -> Duration {
        self.writer.advised_pause()
    }

    async fn close(self: Box<Self>) -> Result<TableSummary> {
        let Self { writer, entry, schema, keeper } = *self;
        drop(schema);
        let summary = writer.close().await;
        if timeout(LAST_WAIT, keeper).await.is_err() {
            entry.warn_of_silence();
        }
        summary
    }
}
