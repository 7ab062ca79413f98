//! Tells the files that are a table's to delete: those of the kinds that Delta writers make, in the
//! folders that they use. A spool or another table is not among them.

use std::sync::Arc;

use futures::{StreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};

use crate::files::CHANGE_FOLDER;
use crate::log::{DELETES_FOLDER, LOG_FOLDER};
use crate::protocol::Layout;
use crate::task::{STORAGE_CONCURRENCY, in_order};
use crate::{Result, TableLocation};

const DEFAULT_PREFIX_LENGTH: usize = 2;

pub(super) async fn list_table_files(location: &TableLocation) -> Result<Vec<ObjectMeta>> {
    let (mut files, mut folders) = (Vec::new(), vec![location.prefix().clone()]);
    while !folders.is_empty() {
        let listings = std::mem::take(&mut folders).into_iter().map(|folder| async move {
            Ok::<_, object_store::Error>((
                location.store().list_with_delimiter(Some(&folder)).await?,
                folder,
            ))
        });
        for (mut listing, folder) in in_order(STORAGE_CONCURRENCY, listings).await? {
            let has_log =
                listing.common_prefixes.iter().any(|child| child.filename() == Some(LOG_FOLDER));
            if has_log && folder != *location.prefix() {
                continue;
            }
            let parent = folder.filename().filter(|_| folder != *location.prefix());
            listing.objects.retain(|file| {
                file.location.filename().is_some_and(|name| is_table_file(parent, name))
            });
            listing
                .common_prefixes
                .retain(|child| child.filename().is_some_and(|name| is_table_folder(parent, name)));
            files.extend(listing.objects);
            folders.extend(listing.common_prefixes);
        }
    }
    Ok(files)
}

/// Whether [`list_table_files`] would look for `path`. A shallow clone's log names others.
pub(super) fn is_table_path(location: &TableLocation, path: &Path) -> bool {
    let Some(path) = relative(location, path) else { return false };
    let (mut names, mut parent) = (path.as_ref().split('/').peekable(), None);
    while let Some(name) = names.next() {
        match names.peek() {
            Some(_) if is_table_folder(parent, name) => parent = Some(name),
            Some(_) => return false,
            None => return is_table_file(parent, name),
        }
    }
    false
}

pub(super) fn relative(location: &TableLocation, path: &Path) -> Option<Path> {
    path.prefix_match(location.prefix()).map(Path::from_iter)
}

/// `parent` is `None` for the table's own folder.
fn is_table_folder(parent: Option<&str>, name: &str) -> bool {
    let is_random_prefix = may_be_random_prefix(name)
        && (name.len() <= DEFAULT_PREFIX_LENGTH || parent.is_none_or(|it| it == CHANGE_FOLDER));
    name.contains('=') || is_random_prefix || name == CHANGE_FOLDER || name == DELETES_FOLDER
}

fn is_table_file(parent: Option<&str>, name: &str) -> bool {
    name.ends_with(".parquet") && !name.starts_with(['_', '.'])
        || name.starts_with("deletion_vector_") && name.ends_with(".bin")
        || name.starts_with('.') && name.ends_with(".staged")
        || parent == Some(DELETES_FOLDER)
}

/// Whether a writer could have put a file at the relative `path`, with the table's settings of today.
pub(super) fn is_in_own_folder(layout: &Layout, path: &Path) -> bool {
    let prefix_length = layout.properties.random_prefix_length.map_or(0, |it| it.get() as usize);
    path.as_ref().split('/').all(|name| {
        !may_be_random_prefix(name)
            || name.len() <= DEFAULT_PREFIX_LENGTH
            || name.len() == prefix_length
    })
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
