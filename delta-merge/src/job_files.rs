//! What a pipeline keeps in a table's folder beside the table.

use std::time::SystemTime;

use bytes::Bytes;
use change_stream::{DeadLetter, DeadLetterFile, JobPhase, JobState};
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::{Error, Result, TableLocation};

const READ_AHEAD: usize = 8;
const SETTLED_FOLDER: &str = "settled";

/// The reports of a table's job, and the dead letters that its source had no place for.
#[derive(Debug, Clone)]
pub struct JobFiles(TableLocation);

impl JobFiles {
    /// Those of the table at `location`.
    pub fn of(location: TableLocation) -> Self {
        Self(location)
    }

    /// The last report of each of the job's workers. There is none if no pipeline has fed the table.
    pub async fn states(&self) -> Result<Vec<JobState>> {
        let files: Vec<_> = self.read_all(JobState::FOLDER, "json").await?.try_collect().await?;
        let parse = |(path, content): (Path, Bytes)| {
            let state = JobState::parse(&content, SystemTime::now());
            state
                .inspect_err(|error| tracing::warn!(%path, %error, "passing over a job's report"))
                .ok()
        };
        Ok(JobState::of_present_workers(files.into_iter().filter_map(parse).collect()))
    }

    /// Each dead letter as a JSON object, oldest first.
    pub async fn dead_letters(
        &self,
    ) -> Result<impl Stream<Item = Result<String>> + Send + Unpin + '_> {
        let lines = |(path, content): (Path, Bytes)| async move {
            let text = str::from_utf8(&content).map_err(|cause| Error::damaged(&path, cause))?;
            Ok(stream::iter(Vec::from_iter(text.lines().map(|line| Ok(line.to_owned())))))
        };
        Ok(self.read_all(DeadLetter::FOLDER, "jsonl").await?.and_then(lines).try_flatten().boxed())
    }

    /// How many dead letters there are.
    pub async fn dead_letter_count(&self) -> Result<u64> {
        let add = |count, (_, content): (Path, Bytes)| {
            future::ok(count + DeadLetterFile::count_in(&content))
        };
        self.read_all(DeadLetter::FOLDER, "jsonl").await?.try_fold(0, add).await
    }

    /// Moves the dead letters into a folder in which they no longer count, and returns their number.
    pub async fn dismiss_dead_letters(&self) -> Result<u64> {
        let (mut files, mut count) = (self.read_all(DeadLetter::FOLDER, "jsonl").await?, 0);
        while let Some((path, content)) = files.try_next().await? {
            count += DeadLetterFile::count_in(&content);
            let name = path.filename().unwrap_or_default();
            self.0
                .put(&Path::from_iter([DeadLetter::FOLDER, SETTLED_FOLDER, name]), content.into())
                .await?;
            self.0.folder().delete(&path).await?;
        }
        Ok(count)
    }

    pub(crate) async fn keep_state(&self, state: &JobState) -> Result<()> {
        let (path, mut stored) = (Path::from(state.path()), None);
        // A heartbeat replaces any report, and so takes one request.
        if state.phase != JobPhase::Running {
            stored = match self.0.folder().get(&path).await {
                Err(object_store::Error::NotFound { .. }) => None,
                found => JobState::parse(&found?.bytes().await?, SystemTime::now()).ok(),
            };
        }
        if state.replaces(stored.as_ref()) {
            self.0.put(&path, state.content().into()).await?;
        }
        Ok(())
    }

    async fn read_all(
        &self,
        folder: &str,
        extension: &str,
    ) -> Result<impl Stream<Item = Result<(Path, Bytes)>> + Send + Unpin + use<'_>> {
        let store = self.0.folder();
        let mut files = store.list_with_delimiter(Some(&folder.into())).await?.objects;
        files.retain(|file| file.location.extension() == Some(extension));
        files.sort_by_key(|file| file.last_modified);
        let read = move |path: Path| async move {
            Ok((path.clone(), store.get(&path).await?.bytes().await?))
        };
        let reads = Vec::from_iter(files.into_iter().map(|file| read(file.location)));
        Ok(stream::iter(reads).buffered(READ_AHEAD))
    }
}
