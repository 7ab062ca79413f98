//! Deletes the files that no version within the retention period needs.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use delta_kernel::table_properties::TableProperties;
use futures::{StreamExt, TryStreamExt, stream};
use lake_store::Clock;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};

use crate::files::{CHANGE_FOLDER, vector_path};
use crate::log::{DELETES_FOLDER, LOG_FOLDER, Log, LogFileKind, RememberedDeletes, Snapshot};
use crate::protocol::{Action, VectorDescriptor, parse_interval, properties};
use crate::task::{STORAGE_CONCURRENCY, in_order};
use crate::{Error, Result, TableLocation};

const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);
/// A file that the log does not mention may belong to a commit in the making, so it gets this long
/// on top of the retention period.
const GRACE: Duration = Duration::from_hours(1);

const DEFAULT_PREFIX_LENGTH: usize = 2;

/// How to [`vacuum`](crate::TableUpkeep::vacuum).
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct VacuumOptions {
    retention: Option<Duration>,
    is_dry_run: bool,
}

impl VacuumOptions {
    /// Deletes what has been unused for `delta.deletedFileRetentionDuration`, 7 days unless set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Overrides the table's retention. Older versions, their change feed and any query that is
    /// still reading them stop working.
    pub fn with_retention(self, retention: Duration) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// Whether only to report what would be deleted.
    pub fn with_dry_run(self, is_dry_run: bool) -> Self {
        Self { is_dry_run, ..self }
    }
}

/// What a vacuum deleted or, in a dry run, would delete.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct VacuumReport {
    /// The files, relative to the table.
    pub files: Vec<String>,
    /// Their size.
    pub bytes: u64,
}

pub(super) async fn vacuum(
    log: &Log,
    clock: &Clock,
    options: &VacuumOptions,
) -> Result<VacuumReport> {
    let location = &log.location;
    // Listed first, so that the log is at least as new as the listing.
    let mut files = list_table_files(location).await?;
    let snapshot = Snapshot::latest(log).await?;
    snapshot.definition.check_writable()?;
    let retention = match options.retention {
        Some(retention) => retention,
        None => snapshot.layout().retention(properties::FILE_RETENTION, DEFAULT_RETENTION)?,
    };
    let cutoff = clock.millis_before_now(retention);
    files.retain(|file| file.last_modified.timestamp_millis() <= cutoff);
    if files.is_empty() {
        return Ok(VacuumReport::default());
    }

    let unmentioned_cutoff = clock.millis_before_now(retention.saturating_add(GRACE));
    let mut uses = Uses { location, cutoff, needed: HashSet::new(), expired: HashSet::new() };
    uses.note_current(&snapshot).await?;
    // A checkpoint has the removals of the table's own retention period, and no others. Writers on
    // the Delta kernel take that for seven days unless it is spelt their way.
    let own = snapshot
        .layout()
        .property(properties::FILE_RETENTION)
        .filter(|it| parse_interval(it).is_some());
    let by_kernel = TableProperties::from(own.map(|value| (properties::FILE_RETENTION, value)));
    let checkpoint_retention =
        by_kernel.deleted_file_retention_duration.unwrap_or(DEFAULT_RETENTION);
    uses.note_past(
        log,
        snapshot.version,
        (retention != checkpoint_retention).then_some(unmentioned_cutoff),
    )
    .await?;
    let relative = |file: &ObjectMeta| {
        Path::from_iter(file.location.prefix_match(location.prefix()).into_iter().flatten())
    };
    let prefix_length =
        snapshot.layout().properties.random_prefix_length.map_or(0, |it| it.get() as usize);
    let is_in_own_folder = |file: &ObjectMeta| {
        let is_own = |name: &str| {
            !may_be_random_prefix(name)
                || name.len() <= DEFAULT_PREFIX_LENGTH
                || name.len() == prefix_length
        };
        relative(file).parts().all(|part| is_own(part.as_ref()))
    };
    files.retain(|file| {
        let is_orphan =
            file.last_modified.timestamp_millis() <= unmentioned_cutoff && is_in_own_folder(file);
        (is_orphan || uses.expired.contains(&file.location))
            && !uses.needed.contains(&file.location)
    });
    let mut report = VacuumReport {
        files: files.iter().map(|file| relative(file).to_string()).collect(),
        bytes: files.iter().map(|file| file.size).sum(),
    };
    report.files.sort();
    if !options.is_dry_run {
        delete_files(location.store(), files.into_iter().map(|file| file.location).collect())
            .await?;
    }
    Ok(report)
}

/// What the log says of each file. One file may be both, and is needed then.
struct Uses<'a> {
    location: &'a TableLocation,
    cutoff: i64,
    needed: HashSet<Path>,
    expired: HashSet<Path>,
}

impl Uses<'_> {
    async fn note_current(&mut self, snapshot: &Snapshot) -> Result<()> {
        for file in snapshot.files.values() {
            self.note(&file.add.path, file.add.deletion_vector.as_ref(), i64::MAX)?;
        }
        let mut deletes = RememberedDeletes::default();
        deletes.follow(self.location, snapshot).await?;
        deletes
            .file_names()
            .try_for_each(|name| self.note(&format!("{DELETES_FOLDER}/{name}"), None, i64::MAX))
    }

    /// Notes the removals in the last checkpoint, and the commits after it or after `commits_since`.
    async fn note_past(
        &mut self,
        log: &Log,
        version: u64,
        commits_since: Option<i64>,
    ) -> Result<()> {
        let segment =
            log.segment(Some(version), &["remove"]).await?.ok_or_else(|| log.not_found())?;
        self.note_actions(&segment.checkpoint_actions, 0)?;
        let mut first = *segment.commit_versions().start();
        if let Some(since) = commits_since {
            let files = log.list().await?;
            let recent = files
                .iter()
                .find(|file| file.kind == LogFileKind::Commit && file.modified_millis >= since);
            first = recent.map_or(first, |file| file.version.min(first));
        }
        let mut entries = stream::iter(first..=version)
            .map(|version| log.read(version))
            .buffered(STORAGE_CONCURRENCY);
        while let Some(entry) = entries.try_next().await? {
            let entry = entry.ok_or_else(|| Error::damaged(LOG_FOLDER, "a commit is missing"))?;
            self.note_actions(&entry.actions, entry.time_millis)?;
        }
        Ok(())
    }

    fn note_actions(&mut self, actions: &[Action], commit_time: i64) -> Result<()> {
        for action in actions {
            if let Some(remove) = &action.remove {
                self.note(
                    &remove.path,
                    remove.deletion_vector.as_ref(),
                    remove.deletion_timestamp.unwrap_or(commit_time),
                )?;
            }
            if let Some(change_file) = &action.cdc {
                self.note(&change_file.path, None, commit_time)?;
            }
        }
        Ok(())
    }

    fn note(
        &mut self,
        path: &str,
        vector: Option<&VectorDescriptor>,
        used_until: i64,
    ) -> Result<()> {
        let paths = if used_until > self.cutoff { &mut self.needed } else { &mut self.expired };
        paths.insert(self.location.resolve(path)?);
        if let Some(path) = vector.map(vector_path).transpose()?.flatten() {
            paths.insert(self.location.resolve(&path)?);
        }
        Ok(())
    }
}

/// The files of the kinds that Delta writers make, in the folders that they use. Anything else,
/// such as a spool or another table, is not the table's to delete.
async fn list_table_files(location: &TableLocation) -> Result<Vec<ObjectMeta>> {
    let is_table_folder = |parent: &Path, name: &str| {
        let is_random_prefix = may_be_random_prefix(name)
            && (name.len() <= DEFAULT_PREFIX_LENGTH
                || parent == location.prefix()
                || parent.filename() == Some(CHANGE_FOLDER));
        name.contains('=') || is_random_prefix || name == CHANGE_FOLDER || name == DELETES_FOLDER
    };
    let is_table_file = |folder: &Path, name: &str| {
        name.ends_with(".parquet") && !name.starts_with(['_', '.'])
            || name.starts_with("deletion_vector_") && name.ends_with(".bin")
            || name.starts_with('.') && name.ends_with(".staged")
            || folder.filename() == Some(DELETES_FOLDER)
    };
    let (mut files, mut folders) = (Vec::new(), vec![location.prefix().clone()]);
    while !folders.is_empty() {
        let listings = std::mem::take(&mut folders).into_iter().map(|folder| async move {
            Ok((location.store().list_with_delimiter(Some(&folder)).await?, folder))
        });
        for (mut listing, folder) in in_order(STORAGE_CONCURRENCY, listings).await? {
            let has_log =
                listing.common_prefixes.iter().any(|child| child.filename() == Some(LOG_FOLDER));
            if has_log && folder != *location.prefix() {
                continue;
            }
            listing.objects.retain(|file| {
                file.location.filename().is_some_and(|name| is_table_file(&folder, name))
            });
            listing.common_prefixes.retain(|child| {
                child.filename().is_some_and(|name| is_table_folder(&folder, name))
            });
            files.extend(listing.objects);
            folders.extend(listing.common_prefixes);
        }
    }
    Ok(files)
}

/// A table's `delta.randomPrefixLength` can change, so the log may name a folder of any length.
fn may_be_random_prefix(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Deletes `paths`. One that another process has deleted already is no failure.
pub(super) async fn delete_files(store: &Arc<dyn ObjectStore>, paths: Vec<Path>) -> Result<()> {
    let mut outcomes = store.delete_stream(stream::iter(paths).map(Ok).boxed());
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
            Err(cause) => return Err(cause.into()),
        }
    }
    Ok(())
}
