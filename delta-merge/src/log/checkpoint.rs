//! Checkpoints, which the Delta kernel reads and writes in all their forms.

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::json::WriterBuilder;
use arrow::json::writer::LineDelimited;
use delta_kernel::FileMeta;
use delta_kernel::actions::get_commit_schema;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::log_segment::LogSegment;
use delta_kernel::log_segment_files::LogSegmentFiles;
use delta_kernel::path::ParsedLogPath;
use object_store::ObjectStoreExt;

use super::actions::{Action, parse_lines};
use super::{LOG_FOLDER, Log, LogFile, LogFileKind};
use crate::error::from_kernel;
use crate::task::blocking;
use crate::{Error, Result};

/// Where a replay of the log starts and ends.
#[derive(Debug)]
pub(crate) struct Segment {
    pub(crate) checkpoint_version: Option<u64>,
    pub(crate) checkpoint_actions: Vec<Action>,
    pub(crate) end_version: u64,
}

impl Segment {
    /// The commits that follow the checkpoint.
    pub(crate) fn commit_versions(&self) -> std::ops::RangeInclusive<u64> {
        self.checkpoint_version.map_or(0, |version| version + 1)..=self.end_version
    }
}

impl Log {
    /// Reads the actions of the given `kinds` from the last checkpoint up to `version`, or up to
    /// the end of the log. `None` if the log is empty.
    pub(crate) async fn segment(
        &self,
        version: Option<u64>,
        kinds: &'static [&'static str],
    ) -> Result<Option<Segment>> {
        let is_in_range = |candidate: &u64| version.is_none_or(|version| *candidate <= version);
        let hint = self.last_checkpoint_hint().await?.filter(is_in_range);
        let mut files = self.list_from(hint.unwrap_or(0)).await?;
        files.retain(|file| is_in_range(&file.version));
        if hint.is_some() && last_whole_checkpoint(&files).is_empty() {
            files = self.list().await?;
            files.retain(|file| is_in_range(&file.version));
        }
        let checkpoint = last_whole_checkpoint(&files);
        let checkpoint_version = checkpoint.first().map(|part| part.version);
        let last_commit = files.iter().rfind(|file| file.kind == LogFileKind::Commit);
        let Some(end_version) = last_commit.map(|file| file.version).max(checkpoint_version) else {
            return Ok(None);
        };
        let checkpoint_actions = self.read_checkpoint(&checkpoint, kinds).await?;
        let end_version = version.unwrap_or(end_version);
        Ok(Some(Segment { checkpoint_version, checkpoint_actions, end_version }))
    }

    /// Only saves listing the whole log, so one that is missing or unreadable is no error.
    pub(crate) async fn last_checkpoint_hint(&self) -> Result<Option<u64>> {
        let path = format!("{LOG_FOLDER}/_last_checkpoint").into();
        let content = match self.location.folder().get(&path).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found?.bytes().await?,
        };
        let hint = serde_json::from_slice::<serde_json::Value>(&content).ok();
        Ok(hint.and_then(|hint| hint["version"].as_u64()))
    }

    async fn read_checkpoint(
        &self,
        parts: &[&LogFile],
        kinds: &'static [&'static str],
    ) -> Result<Vec<Action>> {
        if parts.is_empty() {
            return Ok(Vec::new());
        }
        let url = |path: &str| {
            self.store.root_url().join(path).map_err(|cause| Error::Data(cause.into()))
        };
        let mut files = LogSegmentFiles::default();
        for part in parts {
            let file = FileMeta::new(url(part.path.as_ref())?, part.modified_millis, part.size);
            files.checkpoint_parts.extend(ParsedLogPath::try_from(file).map_err(from_kernel)?);
        }
        let segment = LogSegment::try_new(files, url(&format!("{LOG_FOLDER}/"))?, None, None);
        let (segment, engine) = (segment.map_err(from_kernel)?, self.store.engine(None));
        blocking(move || {
            let schema = get_commit_schema().project(kinds).map_err(from_kernel)?;
            let mut actions = Vec::new();
            for batch in segment.read_actions(engine.as_ref(), schema).map_err(from_kernel)? {
                let batch =
                    batch.and_then(|batch| ArrowEngineData::try_from_engine_data(batch.actions));
                actions.extend(to_actions(batch.map_err(from_kernel)?.record_batch())?);
            }
            Ok(actions)
        })
        .await
    }

    pub(crate) async fn write_checkpoint(&self, version: u64) -> Result<()> {
        let (engine, root) = (self.store.engine(None), self.store.root_url().clone());
        blocking(move || {
            let snapshot = delta_kernel::Snapshot::builder_for(root)
                .at_version(version)
                .build(engine.as_ref());
            snapshot
                .and_then(|snapshot| snapshot.checkpoint(engine.as_ref(), None))
                .map_err(from_kernel)?;
            Ok(())
        })
        .await
    }
}

/// The files of the newest checkpoint that has all its parts. Empty if there is none.
fn last_whole_checkpoint(files: &[LogFile]) -> Vec<&LogFile> {
    let mut versions = files.chunk_by(|a, b| a.version == b.version).rev();
    let whole = versions.find_map(|files| {
        let stored = || files.iter().filter(|file| file.size > 0);
        stored().find_map(|file| match file.kind {
            LogFileKind::Checkpoint => Some(vec![file]),
            LogFileKind::CheckpointPart { part_count } => {
                let parts: Vec<_> = stored().filter(|other| other.kind == file.kind).collect();
                (parts.len() == part_count).then_some(parts)
            }
            LogFileKind::Commit | LogFileKind::Other => None,
        })
    });
    whole.unwrap_or_default()
}

fn to_actions(rows: &RecordBatch) -> Result<Vec<Action>> {
    let wanted =
        rows.columns().iter().fold(BooleanBuffer::new_unset(rows.num_rows()), |wanted, column| {
            column.nulls().map_or_else(
                || BooleanBuffer::new_set(rows.num_rows()),
                |nulls| &wanted | nulls.inner(),
            )
        });
    // Explicit nulls keep a NULL partition value in its map.
    let mut json =
        WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    json.write(&filter_record_batch(rows, &BooleanArray::new(wanted, None))?)?;
    json.finish()?;
    parse_lines(&json.into_inner()).map_err(|cause| Error::damaged("the log's checkpoint", cause))
}
