//! Checkpoints, which the Delta kernel reads in all their forms, and writes unless we can do it faster.

use std::sync::Arc;
use std::time::Duration;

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
use delta_kernel::table_configuration::TableConfiguration;
use lake_store::Clock;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use object_store::path::Path;
use serde_json::Value;
use url::Url;

use super::own_checkpoint::{NetChange, is_plain};
use super::{LOG_FOLDER, Log, LogFile, LogFileKind};
use crate::error::from_kernel;
use crate::protocol::{Action, Definition, Metadata, format_interval, parse_lines, properties};
use crate::schema::{FIELD_ID, Mapping, PHYSICAL_NAME};
use crate::task::blocking;
use crate::{Error, Result, TableLocation};

/// A longer run of commits is left to the kernel, which does not hold them all in memory.
const MOST_COMMITS_IN_HAND: usize = 1000;

/// What tells when the next checkpoint is due. It is all zeros if there is none yet.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct LastCheckpoint {
    pub(crate) version: u64,
    /// Its size, or that of the one before it.
    pub(crate) bytes: u64,
}

/// Where a replay of the log starts and ends.
#[derive(Debug)]
pub(crate) struct Segment {
    pub(crate) checkpoint_version: Option<u64>,
    pub(crate) checkpoint_actions: Vec<Action>,
    pub(crate) end_version: u64,
    /// The checkpoint's parts, and then the commits.
    files: Vec<LogFile>,
}

impl Segment {
    pub(super) fn last_checkpoint(&self) -> LastCheckpoint {
        let parts = self.files.iter().filter(|file| file.is_checkpoint());
        let version = self.checkpoint_version.unwrap_or(0);
        LastCheckpoint { version, bytes: parts.map(|part| part.size).sum() }
    }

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
        let mut first = hint.unwrap_or(0);
        let (files, (mut used, checkpoint_actions)) = loop {
            let mut files = self.list_from(first).await?;
            files.retain(|file| is_in_range(&file.version));
            match self.last_sound_checkpoint(&files, kinds).await? {
                None if first > 0 => first = 0,
                checkpoint => break (files, checkpoint.unwrap_or_default()),
            }
        };
        let checkpoint_version = used.first().map(|part| part.version);
        let is_replayed = |file: &LogFile| {
            file.kind == LogFileKind::Commit && Some(file.version) > checkpoint_version
        };
        used.extend(files.into_iter().filter(is_replayed));
        let Some(last) = used.last() else { return Ok(None) };
        let end_version = version.unwrap_or(last.version);
        Ok(Some(Segment { checkpoint_version, checkpoint_actions, end_version, files: used }))
    }

    /// The parts of the newest checkpoint among `files` that can be read, and its actions of the
    /// given `kinds`. A writer that dies may leave one empty or cut short.
    pub(crate) async fn last_sound_checkpoint(
        &self,
        files: &[LogFile],
        kinds: &'static [&'static str],
    ) -> Result<Option<(Vec<LogFile>, Vec<Action>)>> {
        for files in files.chunk_by(|a, b| a.version == b.version).rev() {
            let Some(parts) = whole_checkpoint(files) else { continue };
            match self.read_checkpoint(&parts, kinds).await {
                Err(error @ Error::Data(_)) => {
                    let (table, version) = (&self.location, parts[0].version);
                    tracing::warn!(%table, version, %error, "passing over a damaged checkpoint");
                }
                actions => return Ok(Some((parts, actions?))),
            }
        }
        Ok(None)
    }

    /// Only saves listing the whole log, so one that is missing or unreadable is no error.
    async fn last_checkpoint_hint(&self) -> Result<Option<u64>> {
        let content = match self.location.folder().get(&hint_path()).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found?.bytes().await?,
        };
        let hint = serde_json::from_slice::<serde_json::Value>(&content).ok();
        Ok(hint.and_then(|hint| hint["version"].as_u64()))
    }

    async fn read_checkpoint(
        &self,
        parts: &[LogFile],
        kinds: &'static [&'static str],
    ) -> Result<Vec<Action>> {
        let (segment, engine) = (self.kernel_segment(parts)?, self.store.engine(None));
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

    fn kernel_segment(&self, files: &[LogFile]) -> Result<LogSegment> {
        let url = |path: &str| {
            self.store.root_url().join(path).map_err(|cause| Error::Data(cause.into()))
        };
        let mut listed = LogSegmentFiles::default();
        for file in files {
            let meta = FileMeta::new(url(file.path.as_ref())?, file.modified_millis, file.size);
            let path = ParsedLogPath::try_from(meta).map_err(from_kernel)?;
            if file.is_checkpoint() {
                listed.checkpoint_parts.extend(path);
            } else {
                (listed.latest_commit_file, listed.max_published_version) =
                    (path.clone(), Some(file.version));
                listed.ascending_commit_files.extend(path);
            }
        }
        LogSegment::try_new(listed, url(&format!("{LOG_FOLDER}/"))?, None, None)
            .map_err(from_kernel)
    }

    /// Writes a checkpoint of `version`, at which the table has `definition`, if `is_due` given the
    /// last one. Returns the last one after that.
    pub(crate) async fn write_checkpoint(
        &self,
        version: u64,
        definition: &Definition,
        clock: &Clock,
        is_due: impl FnOnce(LastCheckpoint) -> bool,
    ) -> Result<LastCheckpoint> {
        let segment =
            self.segment(Some(version), &["protocol"]).await?.ok_or_else(|| self.not_found())?;
        let last = segment.last_checkpoint();
        if segment.checkpoint_version.is_some() && (last.version == version || !is_due(last)) {
            return Ok(last);
        }
        if !self.write_own(&segment, definition, clock).await? {
            let table = kernel_configuration(definition, self.store.root_url(), version, clock)?;
            if segment.checkpoint_version.is_none() && self.starts_without_schema().await? {
                self.write_from_mended_copy(&segment.files, table).await?;
            } else {
                self.write_from(&segment.files, table).await?;
            }
        }
        Ok(LastCheckpoint { version, ..last })
    }

    /// False if the kernel must write it.
    async fn write_own(
        &self,
        segment: &Segment,
        definition: &Definition,
        clock: &Clock,
    ) -> Result<bool> {
        let (Some((last, commits)), Ok(retention)) =
            (segment.files.split_first(), definition.layout.file_retention())
        else {
            return Ok(false);
        };
        let is_whole = commits.len() == segment.commit_versions().count();
        if last.path != classic_path(last.version)
            || !(is_whole && commits.len() <= MOST_COMMITS_IN_HAND && is_plain(definition))
        {
            return Ok(false);
        }
        let Some(change) = NetChange::of(self, segment.commit_versions()).await? else {
            return Ok(false);
        };
        let last = self.location.folder().get(&last.path).await?.bytes().await?;
        let cutoff = clock.millis_before_now(retention);
        let next = blocking(move || change.applied_to(&last, cutoff)).await;
        let next =
            next.inspect_err(|error| tracing::warn!(%error, "leaving a checkpoint to the kernel"));
        let Ok(Some(next)) = next else { return Ok(false) };
        let hint = serde_json::json!({
            "version": segment.end_version,
            "size": next.action_count,
            "sizeInBytes": next.content.len(),
            "numOfAddFiles": next.file_count,
        });
        self.location.put(&classic_path(segment.end_version), next.content).await?;
        self.location.put(&hint_path(), hint.to_string().into_bytes()).await?;
        Ok(true)
    }

    async fn write_from(&self, files: &[LogFile], table: TableConfiguration) -> Result<()> {
        // The kernel would find the files and read the properties by itself, but less as Spark does.
        let (files, engine) = (self.kernel_segment(files)?, self.store.engine(None));
        blocking(move || {
            let snapshot = Arc::new(delta_kernel::Snapshot::new(files, table));
            snapshot.checkpoint(engine.as_ref(), None).map(drop).map_err(from_kernel)
        })
        .await
    }

    /// Delta Live Tables starts a table so, and the kernel cannot read such a commit.
    async fn starts_without_schema(&self) -> Result<bool> {
        let actions = self.read(0).await?.map(|entry| entry.actions).unwrap_or_default();
        Ok(actions.into_iter().filter_map(|it| it.meta_data).any(|it| it.schema_string.is_empty()))
    }

    /// Has the kernel work in memory, on commits whose missing schemas are filled in.
    async fn write_from_mended_copy(
        &self,
        commits: &[LogFile],
        table: TableConfiguration,
    ) -> Result<()> {
        let version = table.version();
        let copy = Self::new(TableLocation::in_store(Arc::new(InMemory::new()), "table".into()))?;
        let (real, memory) = (self.location.folder(), copy.location.folder());
        for commit in commits {
            let mut mended = String::new();
            let lines = real.get(&commit.path).await?.bytes().await?;
            for action in serde_json::Deserializer::from_slice(&lines).into_iter::<Value>() {
                let mut action = action.map_err(|cause| Error::damaged(&commit.path, cause))?;
                if let Some(Value::Object(metadata)) = action.get_mut("metaData") {
                    metadata.entry("schemaString").or_insert("".into());
                }
                mended += &format!("{action}\n");
            }
            memory.put(&commit.path, mended.into()).await?;
        }
        copy.write_from(&copy.list().await?, table).await?;
        let written = copy.list_from(version).await?.into_iter().filter(LogFile::is_checkpoint);
        let paths: Vec<_> = written.map(|file| file.path).chain([hint_path()]).collect();
        for path in paths {
            real.put(&path, memory.get(&path).await?.bytes().await?.into()).await?;
        }
        Ok(())
    }
}

fn classic_path(version: u64) -> Path {
    format!("{LOG_FOLDER}/{version:020}.checkpoint.parquet").into()
}

fn hint_path() -> Path {
    format!("{LOG_FOLDER}/_last_checkpoint").into()
}

fn kernel_configuration(
    definition: &Definition,
    root: &Url,
    version: u64,
    clock: &Clock,
) -> Result<TableConfiguration> {
    let layout = &definition.layout;
    let mut configuration = properties::for_kernel(&layout.metadata.configuration);
    if let Ok(retention) = layout.file_retention() {
        // The kernel counts back from the system's time, which need not be the table's.
        let cutoff = clock.millis_before_now(retention).max(0);
        let span = u64::try_from(Clock::default().now_millis() - cutoff).unwrap_or(0);
        let span = format_interval(Duration::from_millis(span));
        configuration.insert(properties::FILE_RETENTION.to_owned(), span);
    }
    let convert = || -> serde_json::Result<_> {
        let mut schema = serde_json::to_value(&layout.delta_schema)?;
        trim_field_metadata(&mut schema, layout.mapping != Mapping::None);
        let metadata = Metadata {
            schema_string: schema.to_string(),
            configuration,
            format: serde_json::json!({"provider": "parquet", "options": {}}),
            ..layout.metadata.clone()
        };
        let protocol = serde_json::from_value(serde_json::to_value(&definition.protocol)?)?;
        Ok((serde_json::from_value(serde_json::to_value(metadata)?)?, protocol))
    };
    let (metadata, protocol) = convert().map_err(|cause| Error::Data(cause.into()))?;
    TableConfiguration::try_new(metadata, protocol, root.clone(), version).map_err(from_kernel)
}

/// The kernel needs only column mapping, and refuses physical names that are left over while that
/// is off.
fn trim_field_metadata(schema: &mut Value, is_mapped: bool) {
    match schema {
        Value::Array(fields) => fields.iter_mut().for_each(|it| trim_field_metadata(it, is_mapped)),
        Value::Object(field) => {
            if let Some(Value::Object(metadata)) = field.get_mut("metadata") {
                metadata.retain(|key, _| {
                    is_mapped && [FIELD_ID, PHYSICAL_NAME].contains(&key.as_str())
                });
            }
            field.values_mut().for_each(|it| trim_field_metadata(it, is_mapped));
        }
        _ => {}
    }
}

/// The files of a checkpoint that has all its parts, among those of one version.
fn whole_checkpoint(files: &[LogFile]) -> Option<Vec<LogFile>> {
    let stored = || files.iter().filter(|file| file.size > 0);
    stored().find_map(|file| match file.kind {
        LogFileKind::Checkpoint => Some(vec![file.clone()]),
        LogFileKind::CheckpointPart { part_count } => {
            let parts: Vec<_> = stored().filter(|other| other.kind == file.kind).cloned().collect();
            (parts.len() == part_count).then_some(parts)
        }
        LogFileKind::Commit | LogFileKind::Other => None,
    })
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
