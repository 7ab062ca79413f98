//! The files that snapshots refer to.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::Result;
use crate::catalog::Version;
use crate::format::Snapshot;
use crate::table::{Manifest, load_list};
use crate::task::{STORAGE_CONCURRENCY, in_order};

/// A file's name. Engines spell a folder in several ways, and a name that two files share only keeps both.
pub(super) fn name_of(location: &str) -> &str {
    location.rsplit('/').next().unwrap_or(location)
}

/// Manifest lists, manifests, and the files that are live in those.
#[derive(Debug, Default)]
pub(super) struct ReferencedFiles {
    /// Each one's location, by its name.
    pub(super) files: HashMap<String, String>,
}

impl ReferencedFiles {
    /// Of `snapshots`, less what `others` has. The entries of the `known` manifests are not read again.
    pub(super) async fn of(
        table: &Version,
        snapshots: &[&Snapshot],
        others: &Self,
        known: &[Arc<Manifest>],
    ) -> Result<Self> {
        let (mut reach, mut seen) = (Self::default(), HashSet::new());
        // A few at a time, since the entries of all snapshots together can be many.
        for snapshots in snapshots.chunks(STORAGE_CONCURRENCY) {
            let lists = Vec::from_iter(
                snapshots.iter().map(|it| load_list(table, &it.manifest_list, known)),
            );
            let mut manifests = in_order(STORAGE_CONCURRENCY, lists).await?.concat();
            manifests
                .retain(|it| !others.has(&it.listing.path) && seen.insert(it.listing.path.clone()));
            let entries = Manifest::all_entries(&manifests, table).await?;
            let metadata = snapshots
                .iter()
                .map(|it| &it.manifest_list)
                .chain(manifests.iter().map(|it| &it.listing.path));
            for location in metadata
                .map(String::as_str)
                .chain(entries.into_iter().flatten().map(|it| &*it.file.path))
            {
                if !others.has(location) && !reach.has(location) {
                    reach.files.insert(name_of(location).to_owned(), location.to_owned());
                }
            }
        }
        Ok(reach)
    }

    pub(super) fn has(&self, location: &str) -> bool {
        self.files.contains_key(name_of(location))
    }
}
