//! A snapshot's manifests, each of which is read once and only if it is needed.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::catalog::Version;
use crate::format::{Entry, ManifestSummary, Partitioning, read_list, read_manifest};
use crate::task::{STORAGE_CONCURRENCY, blocking, in_order};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Manifest {
    pub(crate) listing: ManifestSummary,
    entries: OnceCell<Vec<Entry>>,
}

impl Manifest {
    pub(super) fn new(listing: ManifestSummary, entries: Option<Vec<Entry>>) -> Arc<Self> {
        Arc::new(Self { listing, entries: OnceCell::new_with(entries) })
    }

    /// The live ones.
    pub(crate) async fn entries(&self, table: &Version) -> Result<&[Entry]> {
        let read = || async {
            let (listing, content) =
                (self.listing.clone(), table.storage.read(&self.listing.path).await?);
            if content.len() as i64 != listing.length {
                return Err(Error::data(format!(
                    "{} has another size than its list says",
                    listing.path
                )));
            }
            let partitioning = Partitioning::of(&table.metadata.definition, listing.spec_id)?;
            blocking(move || read_manifest(&listing, &partitioning, &content)).await
        };
        Ok(self.entries.get_or_try_init(read).await?)
    }

    pub(crate) async fn all_entries<'a>(
        manifests: &'a [Arc<Self>],
        table: &'a Version,
    ) -> Result<Vec<&'a [Entry]>> {
        let unread = Vec::from_iter(
            manifests.iter().filter(|it| !it.entries.initialized()).map(|it| it.entries(table)),
        );
        in_order(STORAGE_CONCURRENCY, unread).await?;
        Ok(manifests.iter().filter_map(|it| it.entries.get().map(Vec::as_slice)).collect())
    }

    pub(super) fn live_count(&self) -> i64 {
        self.listing.live_counts().map_or(0, |it| it.0)
    }
}

/// The manifests of the list at `location`. Those among `known` are not read again.
pub(crate) async fn load_list(
    table: &Version,
    location: &str,
    known: &[Arc<Manifest>],
) -> Result<Vec<Arc<Manifest>>> {
    let (content, location) = (table.storage.read(location).await?, location.to_owned());
    let known: HashMap<_, _> =
        known.iter().map(|it| ((it.listing.path.clone(), it.listing.first_row_id), it)).collect();
    let mut manifests = Vec::new();
    for mut listing in blocking(move || read_list(&location, &content)).await? {
        manifests.push(match known.get(&(listing.path.clone(), listing.first_row_id)) {
            Some(&manifest) => manifest.clone(),
            None if listing.live_counts().is_some() => Manifest::new(listing, None),
            None => {
                let entries = Manifest::new(listing.clone(), None).entries(table).await?.to_vec();
                listing.count(&entries);
                Manifest::new(listing, Some(entries))
            }
        });
    }
    Ok(manifests)
}
