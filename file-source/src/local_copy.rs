//! Input files wherever they are, for readers that need them on local disk.

use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use lake_store::Location;
use object_store::ObjectStoreExt;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::{Error, Result};

/// A local file or folder itself, or a temporary download of a remote one.
#[derive(Debug)]
pub struct LocalCopy {
    path: PathBuf,
    _download: Option<TempDir>,
}

impl LocalCopy {
    /// The file at `location`.
    pub async fn of_file(location: &Location) -> Result<Self> {
        if let Some(path) = location.local_path() {
            return Ok(Self { path: path.to_owned(), _download: None });
        }
        let folder = temporary_folder()?;
        let path = folder.path().join(location.prefix().filename().unwrap_or("file"));
        download(location, location.prefix(), &path).await?;
        Ok(Self { path, _download: Some(folder) })
    }

    /// The folder at `location`, with at least the entries whose names are wanted.
    pub async fn of_folder(location: &Location, is_wanted: impl Fn(&str) -> bool) -> Result<Self> {
        if let Some(path) = location.local_path() {
            return Ok(Self { path: path.to_owned(), _download: None });
        }
        let folder = temporary_folder()?;
        let mut listing = location.store().list(Some(location.prefix()));
        while let Some(file) = listing.try_next().await.map_err(Error::storage(location))? {
            let parts: Vec<_> =
                file.location.prefix_match(location.prefix()).into_iter().flatten().collect();
            if parts.first().is_some_and(|name| is_wanted(name.as_ref())) {
                let relative: PathBuf = parts.iter().map(AsRef::<str>::as_ref).collect();
                download(location, &file.location, &folder.path().join(relative)).await?;
            }
        }
        Ok(Self { path: folder.path().to_owned(), _download: Some(folder) })
    }

    /// Where it is on local disk.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn temporary_folder() -> Result<TempDir> {
    tempfile::tempdir().map_err(Error::io(&std::env::temp_dir()))
}

async fn download(root: &Location, from: &object_store::path::Path, to: &Path) -> Result<()> {
    tokio::fs::create_dir_all(to.parent().unwrap_or(to)).await.map_err(Error::io(to))?;
    let mut file = tokio::fs::File::create(to).await.map_err(Error::io(to))?;
    let mut content = root.store().get(from).await.map_err(Error::storage(from))?.into_stream();
    while let Some(part) = content.try_next().await.map_err(Error::storage(from))? {
        file.write_all(&part).await.map_err(Error::io(to))?;
    }
    file.flush().await.map_err(Error::io(to))
}
