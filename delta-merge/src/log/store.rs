//! Reads and writes the files of `_delta_log`.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use deltalake::kernel::transaction::TransactionError;
use deltalake::logstore::{CommitOrBytes, LogStoreRef, StorageConfig, default_logstore};
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use url::Url;

use crate::error::BoxError;
use crate::protocol::{Action, parse_lines};
use crate::{Error, Result, TableLocation};

pub(crate) const LOG_FOLDER: &str = "_delta_log";

/// The commits that a catalog has accepted and not yet copied into `_delta_log`.
#[async_trait]
pub trait CatalogCommits: fmt::Debug + Send + Sync {
    /// The JSON lines of commit `version`, or `None` if it is in `_delta_log` already or does not
    /// exist. The catalog is asked before the log, so a commit that moves meanwhile is not missed.
    async fn commit(&self, version: u64) -> Result<Option<Bytes>, BoxError>;
}

/// A table's log.
#[derive(Clone)]
pub(crate) struct Log {
    pub(crate) location: TableLocation,
    pub(super) store: LogStoreRef,
    pub(super) catalog: Option<Arc<dyn CatalogCommits>>,
}

/// One commit.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) version: u64,
    pub(crate) actions: Vec<Action>,
    /// The in-commit timestamp if there is one, else the file's time.
    pub(crate) time_millis: i64,
    /// Tells this entry from another table's entry of the same version.
    pub(crate) fingerprint: u32,
}

/// A file in the log's folder.
#[derive(Debug, Clone)]
pub(crate) struct LogFile {
    pub(crate) path: Path,
    pub(crate) version: u64,
    pub(crate) kind: LogFileKind,
    pub(crate) modified_millis: i64,
    pub(crate) size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LogFileKind {
    Commit,
    /// A checkpoint that is whole in one file.
    Checkpoint,
    CheckpointPart {
        part_count: usize,
    },
    Other,
}

impl LogFile {
    pub(crate) fn is_checkpoint(&self) -> bool {
        matches!(self.kind, LogFileKind::Checkpoint | LogFileKind::CheckpointPart { .. })
    }
}

impl Entry {
    pub(crate) fn txn_id(&self) -> Option<&str> {
        self.actions.iter().find_map(|action| action.commit_info.as_ref()?.txn_id.as_str())
    }

    pub(crate) fn is_operation(&self, name: &str) -> bool {
        self.actions
            .iter()
            .any(|action| action.commit_info.as_ref().is_some_and(|it| it.operation == name))
    }
}

impl Log {
    pub(crate) fn new(location: TableLocation) -> Result<Self> {
        // The kernel sees the table as the root of its store, so no folder name has to survive
        // its URL handling. The `file` scheme makes it sort listings, which any store may need.
        let root = Url::parse("file:///").map_err(|cause| Error::Data(cause.into()))?;
        let folder = location.folder();
        let store =
            default_logstore(folder.clone(), folder.clone(), &root, &StorageConfig::default());
        Ok(Self { location, store, catalog: None })
    }

    pub(crate) fn with_catalog(self, catalog: Option<Arc<dyn CatalogCommits>>) -> Self {
        Self { catalog, ..self }
    }

    /// Commit `version`, in one storage call, or `None` if there is none.
    pub(crate) async fn read(&self, version: u64) -> Result<Option<Entry>> {
        let path = entry_path(version);
        let unpublished = match &self.catalog {
            Some(catalog) => catalog.commit(version).await.map_err(Error::Input)?,
            None => None,
        };
        let (lines, file_time) = match unpublished {
            Some(lines) => (lines, None),
            None => match self.location.folder().get(&path).await {
                Ok(file) => {
                    let modified = file.meta.last_modified.timestamp_millis();
                    (file.bytes().await?, Some(modified))
                }
                Err(object_store::Error::NotFound { .. }) => return Ok(None),
                Err(cause) => return Err(cause.into()),
            },
        };
        let actions = parse_lines(&lines).map_err(|cause| Error::damaged(&path, cause))?;
        if actions.is_empty() {
            return Err(Error::damaged(&path, "it is empty"));
        }
        let time_millis = actions
            .iter()
            .find_map(|action| action.commit_info.as_ref()?.in_commit_timestamp)
            .or(file_time)
            .ok_or_else(|| {
                Error::damaged(&path, "a catalog's commit needs an in-commit timestamp")
            })?;
        Ok(Some(Entry { version, actions, time_millis, fingerprint: crc32fast::hash(&lines) }))
    }

    /// The [`Entry::fingerprint`] of commit `version`, if there is one.
    pub(super) async fn fingerprint(&self, version: u64) -> Result<Option<u32>> {
        match self.location.folder().get(&entry_path(version)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(crc32fast::hash(&found?.bytes().await?))),
        }
    }

    /// Writes commit `version` with one conditional put. False if the store says that it exists.
    pub(super) async fn write(&self, version: u64, lines: Bytes) -> Result<bool> {
        let entry = CommitOrBytes::LogBytes(lines);
        match self.store.write_commit_entry(version, entry, uuid::Uuid::nil()).await {
            Ok(()) => Ok(true),
            Err(TransactionError::VersionAlreadyExists(_)) => Ok(false),
            // Azure may answer so, and `object_store` leaves that as it is.
            Err(TransactionError::ObjectStore {
                source: object_store::Error::Precondition { .. },
            }) => Ok(false),
            Err(TransactionError::ObjectStore { source }) => Err(source.into()),
            Err(cause) => Err(Error::Data(cause.into())),
        }
    }

    /// Every file of the log that belongs to a version, oldest version first.
    pub(crate) async fn list(&self) -> Result<Vec<LogFile>> {
        self.list_from(0).await
    }

    /// As [`list`](Self::list), leaving out the versions before `first`.
    pub(super) async fn list_from(&self, first: u64) -> Result<Vec<LogFile>> {
        let offset = Path::from(format!("{LOG_FOLDER}/{first:020}"));
        let listing = self.location.folder().list_with_offset(Some(&LOG_FOLDER.into()), &offset);
        let listing: Vec<_> = listing.try_collect().await?;
        let mut files: Vec<_> = listing
            .into_iter()
            .filter_map(|file| {
                let name = file.location.as_ref().strip_prefix(LOG_FOLDER)?.strip_prefix('/')?;
                let (version, suffix) = name.split_once('.')?;
                // Not every store honours the offset.
                let version = version.parse().ok().filter(|&version| version >= first)?;
                let kind = match suffix.split('.').collect::<Vec<_>>()[..] {
                    ["json"] => LogFileKind::Commit,
                    ["checkpoint", "parquet"] | ["checkpoint", _, "parquet" | "json"] => {
                        LogFileKind::Checkpoint
                    }
                    ["checkpoint", _, part_count, "parquet"] => {
                        LogFileKind::CheckpointPart { part_count: part_count.parse().ok()? }
                    }
                    _ => LogFileKind::Other,
                };
                let modified_millis = file.last_modified.timestamp_millis();
                Some(LogFile {
                    path: file.location,
                    version,
                    kind,
                    modified_millis,
                    size: file.size,
                })
            })
            .collect();
        files.sort_by(|a, b| (a.version, &a.path).cmp(&(b.version, &b.path)));
        Ok(files)
    }

    /// The versions that can be rebuilt from `files`, which [`list`](Self::list) gave.
    pub(crate) fn retained_versions(
        &self,
        files: &[LogFile],
    ) -> Result<std::ops::RangeInclusive<u64>> {
        let is_start = |file: &&LogFile| match file.kind {
            LogFileKind::Commit => file.version == 0,
            LogFileKind::Checkpoint | LogFileKind::CheckpointPart { .. } => file.size > 0,
            LogFileKind::Other => false,
        };
        let last = files.iter().rfind(|file| file.kind != LogFileKind::Other);
        let (first, last) =
            files.iter().find(is_start).zip(last).ok_or_else(|| self.not_found())?;
        Ok(first.version..=last.version)
    }

    /// Refuses a folder in which a new table would swallow others.
    pub(crate) async fn check_holds_no_table(&self) -> Result<()> {
        let mut listing = self.location.folder().list(None);
        while let Some(file) = listing.try_next().await? {
            if let Some((other, _)) = file.location.as_ref().split_once(&format!("/{LOG_FOLDER}/"))
            {
                return Err(Error::InvalidOption(format!(
                    "{} holds the table `{other}`, so no table is created there; name the table's own folder",
                    self.location
                )));
            }
            if is_foreign_data(&file.location) {
                return Err(Error::InvalidOption(format!(
                    "{} holds `{}`, which a table's vacuum would delete, so no table is created there; name an empty folder",
                    self.location, file.location
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn not_found(&self) -> Error {
        Error::TableNotFound { location: self.location.to_string() }
    }
}

/// Our own files may be there: from an import that failed, or a writer that has just made the table.
fn is_foreign_data(path: &Path) -> bool {
    let name = path.filename().unwrap_or_default();
    let id = name.strip_prefix("part-").and_then(|rest| rest.strip_suffix(".snappy.parquet"));
    name.ends_with(".parquet")
        && id.is_none_or(|id| id.parse::<uuid::Uuid>().is_err())
        && !path.parts().any(|part| part.as_ref().starts_with(['_', '.']))
}

fn entry_path(version: u64) -> Path {
    Path::from(format!("{LOG_FOLDER}/{version:020}.json"))
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Log({})", self.location)
    }
}
