//! Files to a stream of batches.

use std::{
    fmt,
    path::{Path, PathBuf},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    thread,
};

use arrow::{
    array::RecordBatch,
    datatypes::{Schema, SchemaRef},
};
use futures::{Stream, StreamExt, future, stream, stream::BoxStream};
use tokio::{sync::mpsc, task};

use super::{
    CsvOptions, CsvTable, ReadProgress, chunks::ChunkReader, decode::Decoder, expected::Expected,
    infer, layout::FileLayout,
};
use crate::{Error, Result};

/// More threads than this would wait for the one that reads the file.
const MAX_THREADS: usize = 16;

/// Reads CSV files, plain or gzip, as Arrow batches.
///
/// A file may have a header or none, a title above the header, any of the usual separators, and
/// any spelling of numbers and dates that has one meaning. Anything else is an error with the file
/// and line: no row is guessed at or left out. An empty field is NULL, and `""` in a text column
/// is the empty string.
#[derive(Debug)]
pub struct CsvReader {
    files: Vec<PathBuf>,
    expected: Expected,
    /// The schema of the batches, which for changes differs from the target's.
    schema: SchemaRef,
    options: CsvOptions,
    progress: ReadProgress,
}

impl CsvReader {
    /// Reads a table's rows from `files`, one after the other, with the table's schema.
    ///
    /// Every file must have all the columns, but for an [optional](CsvOptions::with_optional_last_column)
    /// one. Other columns that a header names are ignored. A part may be empty, but not all of them, as that is what a
    /// failed export leaves. Only the files' sizes are read here.
    pub fn for_table(
        table: &CsvTable,
        files: impl IntoIterator<Item = impl Into<PathBuf>>,
        options: &CsvOptions,
    ) -> Result<Self> {
        let files: Vec<PathBuf> = files.into_iter().map(Into::into).collect();
        let key = table.schema.project(&table.key)?;
        let key = key.fields().iter().map(|field| field.name());
        Ok(Self {
            progress: ReadProgress::of(&files)?,
            files,
            expected: Expected::table(table, options),
            schema: table.schema.clone(),
            // A declared key may be padded, but must lose no part of a time.
            options: options.clone().with_sequence_columns(key),
        })
    }

    /// Reads one file of changes to a table with the columns `known`, which are none if the table
    /// does not exist yet.
    ///
    /// With a header, the batches have the file's columns in the file's order. A known column has
    /// its known name and type, and is nullable. The others, such as the operation, get the
    /// narrowest of boolean, long, double, date, timestamp and text that loses nothing of any of
    /// their values, which takes one more pass over the file.
    ///
    /// Without a header, the file must hold the known columns in order. If `op_column` is given
    /// and not among them, it must be the first or the last field. That column is always text.
    ///
    /// Must be called within a Tokio runtime.
    pub async fn for_changes(
        file: impl Into<PathBuf>,
        known: &Schema,
        op_column: Option<&str>,
        options: &CsvOptions,
    ) -> Result<Self> {
        let (file, options) = (file.into(), options.clone());
        let expected = Expected::changes(known, op_column, &options);
        task::spawn_blocking(move || {
            let schema = infer::schema(&file, &expected, &options)?;
            let files = vec![file];
            Ok(Self { progress: ReadProgress::of(&files)?, files, expected, schema, options })
        })
        .await?
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// A handle that follows the reading, for a progress bar.
    pub fn progress(&self) -> ReadProgress {
        self.progress.clone()
    }

    /// The rows in file order, in batches that are never empty.
    ///
    /// Reading starts at the first poll, which must be within a Tokio runtime. It runs on blocking
    /// threads, a few chunks ahead of the consumer. The stream ends after its first error, and
    /// dropping it stops the reading.
    pub fn into_stream(self) -> CsvStream {
        let started = stream::once(future::lazy(|_| {
            let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
            let (sender, mut receiver) = mpsc::channel(threads + 1);
            let feeder = task::spawn(self.feed(sender));
            // The feeder's own failure comes after the chunks that precede it.
            let outcome = stream::once(async { feeder.await?.map(|()| None) });
            stream::poll_fn(move |context| receiver.poll_recv(context))
                .then(|decoding: Decoding| async { decoding.await?.map(Some) })
                .chain(outcome)
        }));
        let batches = started.flatten().filter_map(|outcome: Result<Option<RecordBatch>>| {
            let is_empty = matches!(&outcome, Ok(Some(batch)) if batch.num_rows() == 0);
            future::ready(outcome.transpose().filter(|_| !is_empty))
        });
        CsvStream { batches: Some(batches.boxed()) }
    }

    /// Starts the decoding of one chunk after another, while the channel has room. No thread is
    /// held while it waits, so an idle stream cannot starve the runtime or delay its shutdown.
    async fn feed(self, sender: mpsc::Sender<Decoding>) -> Result<()> {
        let reader = Arc::new(self);
        let mut has_content = false;
        for file in &reader.files {
            let (opener, path) = (Arc::clone(&reader), file.clone());
            let (mut source, layout) = task::spawn_blocking(move || opener.open(&path)).await??;
            let Some(layout) = layout else { continue };
            has_content = true;
            let dialect = layout.dialect;
            let decoder =
                Arc::new(Decoder::new(file, layout, reader.schema(), reader.expected.key.clone()));
            loop {
                let Ok(permit) = sender.reserve().await else {
                    return Ok(());
                };
                let chunk;
                (chunk, source) =
                    task::spawn_blocking(move || (source.next_chunk(dialect), source)).await?;
                let Some(chunk) = chunk? else { break };
                let (decoder, progress) = (Arc::clone(&decoder), reader.progress());
                permit.send(task::spawn_blocking(move || decoder.decode(&chunk, &progress)));
            }
        }
        match reader.files.first() {
            Some(file) if !has_content => Err(Error::empty(file)),
            _ => Ok(()),
        }
    }

    fn open(&self, file: &Path) -> Result<(ChunkReader, Option<FileLayout>)> {
        let mut source = ChunkReader::open(file, &self.options, self.progress.clone())?;
        let layout = FileLayout::detect(&mut source, &self.expected, &self.options)?;
        for (line, title) in layout.iter().flat_map(|layout| &layout.titles) {
            tracing::warn!(file = %file.display(), line, ?title, "passing over a title");
        }
        Ok((source, layout))
    }
}

type Decoding = task::JoinHandle<Result<RecordBatch>>;

/// The batches of a [`CsvReader`].
#[must_use = "streams do nothing unless polled"]
pub struct CsvStream {
    /// Dropped at the end or at an error, which stops the reading.
    batches: Option<BoxStream<'static, Result<RecordBatch>>>,
}

impl Stream for CsvStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(batches) = &mut self.batches else {
            return Poll::Ready(None);
        };
        let polled = batches.poll_next_unpin(context);
        if matches!(polled, Poll::Ready(None | Some(Err(_)))) {
            self.batches = None;
        }
        polled
    }
}

impl fmt::Debug for CsvStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CsvStream").finish_non_exhaustive()
    }
}
