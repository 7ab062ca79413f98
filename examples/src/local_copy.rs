//! Input files wherever they are, for readers that need them on local disk.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use delta_merge::TableLocation;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

/// A local file or folder itself, or a temporary download of a remote one.
#[derive(Debug)]
pub struct LocalCopy {
    path: PathBuf,
    _download: Option<TempDir>,
}

impl LocalCopy {
    /// The file at `location`.
    pub async fn of_file(location: &TableLocation) -> Result<Self> {
        if let Some(path) = location.local_path() {
            return Ok(Self { path: path.to_owned(), _download: None });
        }
        let folder = tempfile::tempdir()?;
        let path = folder.path().join(location.prefix().filename().unwrap_or("file"));
        download(location, location.prefix(), &path).await?;
        Ok(Self { path, _download: Some(folder) })
    }

    /// The folder at `location`, with at least the entries whose names are wanted.
    pub async fn of_folder(
        location: &TableLocation,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        if let Some(path) = location.local_path() {
            return Ok(Self { path: path.to_owned(), _download: None });
        }
        let folder = tempfile::tempdir()?;
        let mut listing = location.store().list(Some(location.prefix()));
        while let Some(file) = listing.try_next().await? {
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

async fn download(root: &TableLocation, from: &object_store::path::Path, to: &Path) -> Result<()> {
    let copy = async {
        tokio::fs::create_dir_all(to.parent().unwrap_or(to)).await?;
        let mut file = tokio::fs::File::create(to).await?;
        let mut content = root.store().get(from).await?.into_stream();
        while let Some(part) = content.try_next().await? {
            file.write_all(&part).await?;
        }
        anyhow::Ok(file.flush().await?)
    };
    copy.await.with_context(|| format!("cannot download {from}"))
}
