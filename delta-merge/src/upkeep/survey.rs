//! Lists a table's files, and finds in the log until when each was in use.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use delta_kernel::table_properties::TableProperties;
use futures::{StreamExt, TryStreamExt, stream};
use lake_store::Clock;
use object_store::ObjectMeta;
use object_store::path::Path;

use super::listing::{is_in_own_folder, list_table_files, relative};
use crate::files::{CHANGE_FOLDER, vector_path};
use crate::log::{DELETES_FOLDER, LOG_FOLDER, Log, LogFileKind, RememberedDeletes, Snapshot};
use crate::protocol::{
    Action, Layout, Remove, VectorDescriptor, millis, parse_interval, properties,
};
use crate::task::STORAGE_CONCURRENCY;
use crate::{Error, Result, TableLocation};

/// A file that the log does not mention may belong to a commit in the making, so it gets this long
/// on top of the retention period.
const GRACE: Duration = Duration::from_hours(1);
/// An import can take longer than a short retention, so such a data file stays at least this long.
const LONGEST_WRITE: Duration = Duration::from_hours(24);

#[derive(Debug)]
pub(super) struct Survey {
    pub(super) snapshot: Snapshot,
    pub(super) retention: Duration,
    /// What is on storage and not in the latest version.
    pub(super) retired: Vec<RetiredFile>,
    /// The size of each file on storage that the latest version uses.
    pub(super) live_sizes: Vec<u64>,
}

#[derive(Debug)]
pub(super) struct RetiredFile {
    pub(super) file: ObjectMeta,
    pub(super) last_use: LastUse,
}

/// The retention period of a file runs from here.
#[derive(Debug, Clone, Copy)]
pub(super) struct LastUse {
    pub(super) millis: i64,
    /// Whether the log does not tell, so that this is only the latest that it could be.
    pub(super) is_estimate: bool,
}

impl Survey {
    /// Uses the table's own retention unless given another. `on_remove` is shown each removal that
    /// the log still has, with its time.
    pub(super) async fn take(
        log: &Log,
        clock: &Clock,
        retention: Option<Duration>,
        on_remove: &mut (dyn FnMut(&Remove, i64) + Send),
    ) -> Result<Self> {
        let location = &log.location;
        // Listed first, so that the log is at least as new as the listing.
        let files = list_table_files(location).await?;
        let snapshot = Snapshot::latest(log).await?;
        let layout = snapshot.layout();
        let (retention, least_data_age) = match retention {
            Some(retention) => (retention, Duration::ZERO),
            None => (layout.file_retention()?, LONGEST_WRITE),
        };
        let live = live_paths(location, &snapshot).await?;
        // Only commits name change files, which under a short retention should not wait out the grace.
        let commits_since = (retention != checkpoint_retention(layout) || retention < GRACE)
            .then(|| clock.millis_before_now(retention.saturating_add(GRACE)));
        let mut uses = PastUses { location, until: HashMap::new(), on_remove };
        uses.read(log, snapshot.version, commits_since).await?;

        let (live, others): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| live.contains(&file.location));
        let data_grace = GRACE.max(least_data_age.saturating_sub(retention));
        let retired = others.into_iter().filter_map(|file| {
            let written = file.last_modified.timestamp_millis();
            let path = relative(location, &file.location)?;
            let last_use = match uses.until.get(&file.location) {
                Some(&until) => LastUse { millis: until.max(written), is_estimate: false },
                None if is_in_own_folder(layout, &path) => {
                    let grace = if is_data_file(&path) { data_grace } else { GRACE };
                    LastUse { millis: written + millis(grace), is_estimate: true }
                }
                None => return None,
            };
            Some(RetiredFile { file, last_use })
        });
        let (retired, live_sizes) = (retired.collect(), live.iter().map(|it| it.size).collect());
        Ok(Self { snapshot, retention, retired, live_sizes })
    }
}

fn is_data_file(path: &Path) -> bool {
    path.extension() == Some("parquet")
        && !path.parts().any(|part| [CHANGE_FOLDER, DELETES_FOLDER].contains(&part.as_ref()))
}

/// A checkpoint has the removals of the table's own retention period, and no others. Writers on the
/// Delta kernel take that for seven days unless it is spelt their way.
fn checkpoint_retention(layout: &Layout) -> Duration {
    let own = layout.property(properties::FILE_RETENTION).filter(|it| parse_interval(it).is_some());
    let by_kernel = TableProperties::from(own.map(|value| (properties::FILE_RETENTION, value)));
    by_kernel.deleted_file_retention_duration.unwrap_or(properties::DELTA_FILE_RETENTION)
}

/// Every file that `snapshot` uses.
pub(super) async fn live_paths(
    location: &TableLocation,
    snapshot: &Snapshot,
) -> Result<HashSet<Path>> {
    let mut paths = HashSet::new();
    for file in snapshot.files.values() {
        paths.extend(paths_of(location, &file.add.path, file.add.deletion_vector.as_ref())?);
    }
    let mut deletes = RememberedDeletes::default();
    deletes.follow(location, snapshot).await?;
    for path in deletes.paths() {
        paths.insert(location.resolve(&path)?);
    }
    Ok(paths)
}

/// A file and the file of its vector, as the store names them.
pub(super) fn paths_of(
    location: &TableLocation,
    path: &str,
    vector: Option<&VectorDescriptor>,
) -> Result<Vec<Path>> {
    let vector = vector.map(vector_path).transpose()?.flatten();
    [path].into_iter().chain(vector.as_deref()).map(|path| location.resolve(path)).collect()
}

struct PastUses<'a> {
    location: &'a TableLocation,
    until: HashMap<Path, i64>,
    on_remove: &'a mut (dyn FnMut(&Remove, i64) + Send),
}

impl PastUses<'_> {
    /// Notes the removals in the last checkpoint, and the commits after it or after `commits_since`.
    async fn read(&mut self, log: &Log, version: u64, commits_since: Option<i64>) -> Result<()> {
        let segment =
            log.segment(Some(version), &["remove"]).await?.ok_or_else(|| log.not_found())?;
        self.note(&segment.checkpoint_actions, 0)?;
        self.report(&segment.checkpoint_actions, 0);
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
            self.note(&entry.actions, entry.time_millis)?;
            if segment.commit_versions().contains(&entry.version) {
                self.report(&entry.actions, entry.time_millis);
            }
        }
        Ok(())
    }

    fn note(&mut self, actions: &[Action], commit_time: i64) -> Result<()> {
        for action in actions {
            let (path, vector, time) = match (&action.remove, &action.cdc) {
                (Some(it), _) => (&it.path, it.deletion_vector.as_ref(), it.time_or(commit_time)),
                (None, Some(change_file)) => (&change_file.path, None, commit_time),
                (None, None) => continue,
            };
            for path in paths_of(self.location, path, vector)? {
                let until = self.until.entry(path).or_insert(time);
                *until = time.max(*until);
            }
        }
        Ok(())
    }

    fn report(&mut self, actions: &[Action], commit_time: i64) {
        for remove in actions.iter().filter_map(|action| action.remove.as_ref()) {
            (self.on_remove)(remove, remove.time_or(commit_time));
        }
    }
}
