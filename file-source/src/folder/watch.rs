//! Notices the files that arrive in a folder.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{Stream, TryStreamExt, stream};
use lake_store::Location;

use crate::{Error, Result};

/// The size of each file, by its path within the folder.
pub(super) type Files = BTreeMap<String, u64>;

const LISTING_PAUSE: Duration = Duration::from_millis(200);
/// What programs call a file that they are still writing, or its checksum.
const UNFINISHED: [&str; 5] = [".tmp", ".part", ".crdownload", "._copying_", ".crc"];

/// The files that are not `known`, as they are found. Unless it `follows`, it looks only once.
pub(super) fn arrivals(
    folder: Location,
    known: Files,
    follows: bool,
) -> impl Stream<Item = Result<Files>> + Send {
    stream::try_unfold((folder, known), move |(folder, mut known)| async move {
        loop {
            let mut new = list(&folder).await?;
            if follows && new.keys().any(|name| !known.contains_key(name)) {
                // A file that is copied in place is left until its size holds still.
                tokio::time::sleep(LISTING_PAUSE / 10).await;
                let again = list(&folder).await?;
                new.retain(|name, size| again.get(name) == Some(size));
            }
            for (name, size) in &new {
                if known.get(name).is_some_and(|known| known != size) {
                    return Err(Error::BadChange(format!(
                        "{folder}/{name} has changed since it was read; move it out of the folder, and \
                     put its new rows in a file of their own"
                    )));
                }
            }
            new.retain(|name, _| !known.contains_key(name));
            if !new.is_empty() {
                known.extend(new.clone());
                return Ok(Some((new, (folder, known))));
            }
            if !follows {
                return Ok(None);
            }
            tokio::time::sleep(LISTING_PAUSE).await;
        }
    })
}

async fn list(folder: &Location) -> Result<Files> {
    let (mut listing, mut files) = (folder.store().list(Some(folder.prefix())), Files::new());
    while let Some(file) = listing.try_next().await.map_err(Error::storage(folder))? {
        let parts = file.location.prefix_match(folder.prefix()).into_iter().flatten();
        let parts: Vec<String> = parts.map(|part| part.as_ref().to_owned()).collect();
        if file.size > 0 && !is_passed_over(&parts) {
            files.insert(parts.join("/"), file.size);
        }
    }
    Ok(files)
}

/// Whether the file at this path in a watched folder is hidden, or named as one that is still written.
pub fn is_passed_over(path: &[String]) -> bool {
    let name = path.last().map(|name| name.to_lowercase()).unwrap_or_default();
    path.iter().any(|part| part.starts_with(['.', '_']))
        || UNFINISHED.iter().any(|end| name.ends_with(end))
}
