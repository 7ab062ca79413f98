//! Finds the files in a table's folder that nothing refers to, such as those of a job that was killed.

use std::collections::HashSet;
use std::sync::Arc;

use super::reach::{ReferencedFiles, name_of};
use crate::Result;
use crate::catalog::{Version, read_metadata};
use crate::format::Metadata;
use crate::storage::Listed;
use crate::table::Manifest;
use crate::task::{STORAGE_CONCURRENCY, in_order};
use crate::update::RememberedDeletes;

/// A table's id is within so many bytes of the start of its metadata.
const HEAD_BYTES: u64 = 1024;
const KNOWN_ENDINGS: [&str; 7] =
    [".parquet", ".puffin", ".avro", ".orc", ".stats", ".metadata.json", ".metadata.json.gz"];

/// Only those from before `cutoff_millis`, since a younger one may belong to a commit that is yet to land.
pub(super) async fn find(
    table: &Version,
    cutoff_millis: i64,
    known: &[Arc<Manifest>],
) -> Result<Vec<String>> {
    let (metadata, mut files) = (&table.metadata, Vec::new());
    for folder in swept_folders(metadata) {
        files.extend(table.storage.list_older(&folder, cutoff_millis).await?);
    }
    let remembered = RememberedDeletes::file_names(metadata)?;
    let named = metadata
        .earlier_files()
        .chain(metadata.statistics_files())
        .chain([table.location.as_str()]);
    let named: HashSet<_> =
        named.map(name_of).chain(remembered.iter().map(String::as_str)).collect();
    files.retain(|it| {
        !named.contains(name_of(&it.location))
            && KNOWN_ENDINGS.iter().any(|ending| it.location.ends_with(ending))
    });
    // The newest and the oldest snapshot account for nearly all old files, and often for all.
    let all = Vec::from_iter(metadata.snapshots.iter().map(AsRef::as_ref));
    let ends = Vec::from_iter(
        metadata
            .current_snapshot()
            .into_iter()
            .chain(metadata.snapshots.first())
            .map(AsRef::as_ref),
    );
    for snapshots in [ends, all] {
        if !files.is_empty() {
            let reach =
                ReferencedFiles::of(table, &snapshots, &ReferencedFiles::default(), known).await?;
            files.retain(|it| !reach.has(&it.location));
        }
    }
    if !files.is_empty()
        && let Some(location) = metadata_of_another(table).await?
    {
        tracing::warn!(
            location,
            "another table has or had this folder, so no orphan is deleted while that file is there"
        );
        return Ok(Vec::new());
    }
    Ok(files.into_iter().map(|it| it.location).collect())
}

/// Not a folder that a property names, which may be shared with other tables.
fn swept_folders(table: &Metadata) -> [String; 3] {
    [table.folder(&[], "data"), table.folder(&[], "metadata"), RememberedDeletes::folder(table)]
}

/// A table that was renamed keeps its folder, and a new one of its old name gets the same. A table may
/// also be within another's folder.
async fn metadata_of_another(table: &Version) -> Result<Option<String>> {
    let (id, folder) = (
        table.metadata.definition.uuid(),
        table.metadata.definition.location().trim_end_matches('/'),
    );
    let own: HashSet<_> =
        table.metadata.earlier_files().chain([table.location.as_str()]).map(name_of).collect();
    let mut files = table.storage.list_older(folder, i64::MAX).await?;
    let swept = swept_folders(&table.metadata);
    files.retain(|it| {
        it.location.contains(".metadata.json")
            && swept.iter().any(|folder| table.storage.is_within(&it.location, folder))
            && it.size > 0
            && !own.contains(name_of(&it.location))
    });
    let check = |Listed { location, size, .. }| async move {
        let start = table
            .storage
            .read_ranges(&location, std::slice::from_ref(&(0..size.min(HEAD_BYTES))))
            .await?
            .concat();
        if String::from_utf8_lossy(&start).contains(&id.to_string()) {
            return Ok::<_, crate::Error>(None);
        }
        // A file that cannot be parsed was torn by a crash.
        let other = Metadata::parse(&read_metadata(&table.storage, &location).await?);
        Ok(other.is_ok_and(|it| it.definition.uuid() != id).then_some(location))
    };
    let checks = Vec::from_iter(files.into_iter().map(check));
    Ok(in_order(STORAGE_CONCURRENCY, checks).await?.into_iter().flatten().next())
}
