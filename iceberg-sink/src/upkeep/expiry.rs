//! Expires snapshots by the table's properties, and deletes the files that only they had.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::reach::ReferencedFiles;
use crate::Result;
use crate::catalog::Version;
use crate::format::{MAIN, Metadata, MetadataUpdate, Snapshot};
use crate::table::Manifest;

pub(crate) const MAX_SNAPSHOT_AGE: &str = "history.expire.max-snapshot-age-ms";
const DEFAULT_MAX_AGE_MILLIS: i64 = 5 * 24 * 3_600_000;

type ById<'a> = HashMap<i64, &'a Snapshot>;

fn by_id(table: &Metadata) -> ById<'_> {
    table.snapshots.iter().map(|it| (it.snapshot_id, &**it)).collect()
}

/// `id` and those before it, as far as the table has them.
fn ancestry<'a>(snapshots: &ById<'a>, id: Option<i64>) -> Vec<&'a Snapshot> {
    let first = id.and_then(|id| snapshots.get(&id));
    std::iter::successors(first, |it| snapshots.get(&it.parent_snapshot_id?))
        .take(snapshots.len())
        .copied()
        .collect()
}

/// The change that removes all that has outlived its retention.
pub(super) fn due(table: &Metadata, now_millis: i64) -> Result<MetadataUpdate> {
    let max_age = table.property(MAX_SNAPSHOT_AGE)?.unwrap_or(DEFAULT_MAX_AGE_MILLIS);
    let least_count = table.property("history.expire.min-snapshots-to-keep")?.unwrap_or(1);
    let max_ref_age = table.property("history.expire.max-ref-age-ms")?.unwrap_or(i64::MAX);
    let is_older =
        |snapshot: &Snapshot, age: i64| now_millis.saturating_sub(snapshot.timestamp_ms) > age;
    let (snapshots, mut change, mut kept, mut referenced) =
        (by_id(table), MetadataUpdate::default(), HashSet::new(), HashSet::new());
    for (name, reference) in &table.refs {
        let mut line = ancestry(&snapshots, Some(reference.snapshot_id));
        if name != MAIN && is_older(line[0], reference.max_ref_age_ms.unwrap_or(max_ref_age)) {
            change.expired_refs.push(name.clone());
            continue;
        } else if reference.kind != "branch" {
            line.truncate(1);
        }
        // A snapshot ages from when the next took its place, since a reader may have opened it until then.
        let young_count = line
            .iter()
            .take_while(|it| !is_older(it, reference.max_snapshot_age_ms.unwrap_or(max_age)))
            .count();
        let count = reference.min_snapshots_to_keep.unwrap_or(least_count).max(young_count + 1);
        kept.extend(line.iter().take(count).map(|it| it.snapshot_id));
        referenced.extend(line.iter().map(|it| it.snapshot_id));
    }
    let is_expired = |it: &&Snapshot| {
        !kept.contains(&it.snapshot_id)
            && (referenced.contains(&it.snapshot_id) || is_older(it, max_age))
    };
    change.expired_snapshots =
        snapshots.into_values().filter(is_expired).map(|it| it.snapshot_id).collect();
    Ok(change)
}

/// The files that the snapshots of `before` have and those of `after` do not.
pub(super) async fn freed_files(
    before: &Metadata,
    after: &Version,
    known: &[Arc<Manifest>],
) -> Result<Vec<String>> {
    let (earlier, kept) = (by_id(before), by_id(&after.metadata));
    let expired =
        Vec::from_iter(earlier.values().filter(|it| !kept.contains_key(&it.snapshot_id)).copied());
    let main = ancestry(&kept, after.metadata.current_snapshot().map(|it| it.snapshot_id));
    let before_main: HashSet<_> =
        ancestry(&earlier, main.last().and_then(|it| it.parent_snapshot_id))
            .iter()
            .map(|it| it.snapshot_id)
            .collect();
    let mut needed = kept.clone();
    // If only ancestors of main expire, a file that main's oldest kept snapshot lacks is in no later
    // one, so only the oldest and the newest need reading.
    if expired.iter().all(|it| before_main.contains(&it.snapshot_id)) {
        main.iter().skip(1).rev().skip(1).for_each(|it| _ = needed.remove(&it.snapshot_id));
    }
    let needed = ReferencedFiles::of(
        after,
        &Vec::from_iter(needed.into_values()),
        &ReferencedFiles::default(),
        known,
    )
    .await?;
    let folders = [
        after.metadata.definition.location().to_owned(),
        after.metadata.data_folder(),
        after.metadata.metadata_folder(),
    ];
    // A file that was added from elsewhere may still be another table's.
    let is_own =
        |location: &String| folders.iter().any(|folder| after.storage.is_within(location, folder));
    Ok(ReferencedFiles::of(after, &expired, &needed, known)
        .await?
        .files
        .into_values()
        .filter(is_own)
        .collect())
}
