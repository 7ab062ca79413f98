//! The folder as the start of a pipeline.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use change_stream::{
    Batch, BatchGroups, ChangeBuilder, Description, OnSchemaChange, Run, Source, Target,
    field_named,
};
use futures::{StreamExt, TryStreamExt, stream};
use lake_store::Location;
use tokio::sync::Mutex;

use super::checkpoint::Checkpoint;
use super::watch::{Files, arrivals};
use crate::change_files::annotated;
use crate::{ChangeFileReader, CsvOptions, Error, FileRows, LocalCopy, Result};

/// The files of a folder and of the folders in it, each read once, in the order of their names.
///
/// Hidden, empty and unfinished files are passed over. A file must not change once it has been read.
/// The files that are found together make one commit, and are read one at a time. A new table gets the
/// columns of the first.
#[derive(Debug)]
#[must_use]
pub struct FolderSource {
    reader: FolderReader,
    description: Description,
    checkpoint_at: Option<(Location, String)>,
    rereads_all: bool,
    /// Shared with the groups, once they have started.
    progress: Option<Arc<Mutex<Progress>>>,
}

#[derive(Debug, Clone)]
struct FolderReader {
    folder: Location,
    files: ChangeFileReader,
    /// There if the sink merges by key.
    key: Option<Vec<String>>,
}

#[derive(Debug)]
struct Progress {
    checkpoint: Option<Checkpoint>,
    /// The files that have been yielded, in this run or an earlier one.
    done: Files,
    /// Those of them whose commit has not been acknowledged.
    in_flight: Files,
}

impl FolderSource {
    /// Without a [`checkpoint`](Self::checkpoint), every run reads all the files again.
    pub fn new(folder: Location) -> Self {
        let reader = FolderReader { folder, files: ChangeFileReader::default(), key: None };
        Self {
            reader,
            description: Description::default(),
            checkpoint_at: None,
            rereads_all: false,
            progress: None,
        }
    }

    /// Keeps the lists of the files that `table` has under `<location>/files/<table>`.
    pub fn checkpoint(self, location: Location, table: impl Into<String>) -> Self {
        Self { checkpoint_at: Some((location, table.into())), ..self }
    }

    /// How to read text files.
    pub fn csv_options(mut self, options: CsvOptions) -> Self {
        self.reader.files.csv = options;
        self
    }

    /// Says that the sink merges by key, so that a value which Debezium left out is kept as it is.
    /// `columns` may be empty if the table knows its key.
    pub fn key(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.description = self.description.with_key(columns);
        self.description.unchanged_column = Some(ChangeBuilder::UNCHANGED_COLUMN.into());
        self.reader.key = Some(self.description.key.clone());
        self
    }

    /// The column that holds each row's [operation](Description::op_column).
    pub fn op_column(mut self, name: impl Into<String>) -> Self {
        self.description = self.description.with_op_column(name);
        self.reader.files.op_column = self.description.op_column.clone();
        self
    }

    /// Whether each commit holds every file so far, for a sink that replaces what its table has.
    pub fn reread_all(self, rereads_all: bool) -> Self {
        Self { rereads_all, ..self }
    }
}

#[async_trait]
impl Source for FolderSource {
    fn name(&self) -> String {
        self.checkpoint_at
            .as_ref()
            .map_or(self.reader.folder.to_string(), |(_, table)| table.clone())
    }

    async fn describe(&mut self, _: &Run) -> change_stream::Result<Description> {
        let folder = &self.reader.folder;
        if folder.local_path().is_some_and(|path| !path.is_dir()) {
            return Err(Error::Invalid(format!("there is no folder {folder}")).into());
        }
        // Also now, so that a wrong checkpoint leaves no table behind.
        let is_local = self.checkpoint_at.as_ref().is_some_and(|(it, _)| it.local_path().is_some());
        self.open_checkpoint().await.map_err(final_if(is_local))?;
        Ok(self.description.clone())
    }

    async fn infer_schema(&mut self, run: &Run) -> change_stream::Result<Option<SchemaRef>> {
        let mut found =
            arrivals(self.reader.folder.clone(), Files::new(), run.is_continuous()).boxed();
        let files = run.stop.run_until_cancelled(found.try_next()).await.transpose();
        let files = files.map_err(final_if(self.reader.folder.local_path().is_some()))?.flatten();
        let Some((first, _)) = files.and_then(|mut files| files.pop_first()) else {
            return Ok(None);
        };
        let copy = self.reader.fetch(&first).await?;
        Ok(Some(self.reader.files.new_schema(copy.path(), &self.description.key, &[]).await?))
    }

    async fn start(&mut self, target: &Target, run: &Run) -> change_stream::Result<BatchGroups> {
        let (mut checkpoint, mut done) = (self.open_checkpoint().await?, Files::new());
        if let Some(checkpoint) = &mut checkpoint {
            done = checkpoint.resume(target.offsets.get(&checkpoint.id)).await?;
        } else if let Some(earlier) = &self.progress {
            // This run has started before, and only it knows what it has committed.
            let earlier = earlier.lock().await;
            done = earlier.done.clone();
            done.retain(|name, _| !earlier.in_flight.contains_key(name));
        }
        let found = arrivals(self.reader.folder.clone(), done.clone(), run.is_continuous());
        let progress = self
            .progress
            .insert(Arc::new(Mutex::new(Progress { checkpoint, done, in_flight: Files::new() })))
            .clone();
        let (reader, rereads_all) = (Arc::new(self.reader_for(target, run)), self.rereads_all);
        let groups = run.trigger.groups(found, run.stop.clone()).and_then(move |found| {
            let (progress, reader) = (progress.clone(), reader.clone());
            async move { progress.lock().await.batches_of(found, &reader, rereads_all).await }
        });
        Ok(groups.map_err(final_if(self.reader.folder.local_path().is_some())).boxed())
    }

    async fn acknowledge(&mut self, _: &[Batch]) -> change_stream::Result<()> {
        // If it is locked, the next list is being stored. That list is not committed, so none may go.
        let Some(Ok(mut progress)) = self.progress.as_ref().map(|it| it.try_lock()) else {
            return Ok(());
        };
        progress.in_flight.clear();
        if let Some(checkpoint) = &mut progress.checkpoint {
            checkpoint.tidy().await;
        }
        Ok(())
    }
}

impl FolderSource {
    async fn open_checkpoint(&self) -> Result<Option<Checkpoint>> {
        let Some((location, table)) = &self.checkpoint_at else { return Ok(None) };
        Checkpoint::open(location, table, &self.reader.folder).await.map(Some)
    }

    /// Reads values as the types that `target` has.
    fn reader_for(&self, target: &Target, run: &Run) -> FolderReader {
        let mut reader = self.reader.clone();
        reader.files =
            reader.files.for_table(&target.schema, &target.own_columns, &target.sequence_columns);
        reader.files.csv = reader.files.csv.with_key_columns(&self.description.key);
        reader.files.renames = target.renames.clone();
        reader.files.follows = run.on_schema_change == OnSchemaChange::Follow;
        reader
    }
}

impl Progress {
    /// Stores the list of the files that were `found`, and gives a batch for each file of their commit.
    async fn batches_of(
        &mut self,
        found: Vec<Files>,
        reader: &Arc<FolderReader>,
        rereads_all: bool,
    ) -> Result<Vec<Batch>> {
        let new: Files = found.into_iter().flatten().collect();
        self.done.extend(new.clone());
        self.in_flight.extend(new.clone());
        let names = if rereads_all { &self.done } else { &new }.keys();
        // Two groups of all the files must not be joined into one commit.
        let batch = |name: &String| reader.clone().batch(name.clone()).with_urgency(rereads_all);
        let mut batches: Vec<_> = names.map(batch).collect();
        if let Some(checkpoint) = &mut self.checkpoint {
            let offset = checkpoint.record(&new, &self.done).await?;
            let last = batches.pop().map(|last| last.with_offset(&checkpoint.id, offset));
            batches.extend(last);
        }
        Ok(batches)
    }
}

impl FolderReader {
    fn batch(self: Arc<Self>, name: String) -> Batch {
        let origin = format!("{}/{name}", self.folder);
        let read = move || {
            let (reader, name) = (self.clone(), name.clone());
            let rows = stream::once(async move { reader.read(&name).await });
            rows.map_ok(|rows| stream::iter(rows.batches).map(Ok))
                .err_into::<change_stream::Error>()
                .try_flatten()
        };
        Batch::on_demand(read).with_origin(origin)
    }

    async fn fetch(&self, name: &str) -> Result<LocalCopy> {
        let file =
            name.split('/').try_fold(self.folder.clone(), |folder, part| folder.child(part))?;
        if let Some(path) = file.local_path().filter(|path| !path.exists()) {
            let reason = format!(
                "{name} has gone, and its rows are needed; in complete mode every file so far is read again"
            );
            return Err(Error::unreadable(path)(reason.into()));
        }
        LocalCopy::of_file(&file).await
    }

    async fn read(&self, name: &str) -> Result<FileRows> {
        let rows = self.files.read(self.fetch(name).await?.path()).await?;
        let in_folders = name.rsplit('/').skip(1).filter_map(|folder| folder.split_once('='));
        match in_folders
            .map(|(column, _)| column)
            .find(|it| field_named(&rows.schema, it).is_none())
        {
            Some(column) => {
                let reason = format!(
                    "it has the column `{column}` only in its folder's name, which is not read"
                );
                Err(Error::unreadable(name.as_ref())(reason.into()))
            }
            None => {
                self.key.iter().try_fold(rows, |rows, key| annotated(rows, name.as_ref(), key, &[]))
            }
        }
    }
}

/// A local path that cannot be used is a mistake, not an outage.
fn final_if(is_local: bool) -> impl Fn(Error) -> change_stream::Error {
    move |error| {
        if is_local { change_stream::Error::from(error).after_retries() } else { error.into() }
    }
}
