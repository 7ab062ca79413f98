//! A spool's files, on local disk or in an object store. A write is durable when it returns.

use std::{
    fmt, fs,
    io::{self, ErrorKind},
    path::PathBuf,
    sync::Arc,
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{
    Error as StoreError, ObjectStore, ObjectStoreExt, PutMode, PutPayload, path::Path,
};

use super::disk;
use crate::{Error, Result, blocking::off_thread};

/// Names are relative to the spool, with `/` between their parts.
#[derive(Clone)]
pub(super) enum Storage {
    Local(PathBuf),
    Store(Arc<dyn ObjectStore>, Path),
}

impl Storage {
    pub(super) fn is_local(&self) -> bool {
        matches!(self, Self::Local(_))
    }

    pub(super) fn child(&self, name: &str) -> Self {
        match self {
            Self::Local(folder) => Self::Local(folder.join(name)),
            Self::Store(store, prefix) => Self::Store(Arc::clone(store), object(prefix, name)),
        }
    }

    /// The names of the folders in this one.
    pub(super) async fn list_folders(&self) -> Result<Vec<String>> {
        Ok(match self {
            Self::Local(folder) => {
                let entries = on_disk(folder.clone(), disk::list).await?.into_iter();
                entries.map(|(name, _)| name).filter(|name| folder.join(name).is_dir()).collect()
            }
            Self::Store(store, prefix) => {
                let listing = store.list_with_delimiter(Some(prefix)).await;
                let folders = listing
                    .map_err(|error| store_failure(self.location(), &error))?
                    .common_prefixes;
                folders.iter().filter_map(Path::filename).map(str::to_owned).collect()
            }
        })
    }

    /// The spool's folder or prefix, for messages.
    pub(super) fn location(&self) -> String {
        match self {
            Self::Local(folder) => folder.display().to_string(),
            Self::Store(store, prefix) => format!("{store}/{prefix}"),
        }
    }

    /// A file's full name, for messages.
    pub(super) fn describe(&self, name: &str) -> String {
        format!("{}/{name}", self.location())
    }

    pub(super) async fn read(&self, name: &str) -> Result<Option<Bytes>> {
        match self {
            Self::Local(folder) => {
                let read = on_disk(folder.join(name), |path| disk::if_present(fs::read(path)));
                Ok(read.await?.map(Bytes::from))
            }
            Self::Store(store, prefix) => {
                match async { store.get(&object(prefix, name)).await?.bytes().await }.await {
                    Err(StoreError::NotFound { .. }) => Ok(None),
                    read => read.map(Some).map_err(|error| self.failure(name, &error)),
                }
            }
        }
    }

    /// The number and size of each file in `folder` that is named `<20 digits><suffix>`, in order.
    pub(super) async fn list_numbered(
        &self,
        folder: &str,
        suffix: &str,
    ) -> Result<Vec<(u64, u64)>> {
        let files: Vec<(String, u64)> = match self {
            Self::Local(root) => on_disk(root.join(folder), disk::list).await?,
            Self::Store(store, prefix) => store
                .list(Some(&object(prefix, folder)))
                .map_ok(|file| (file.location.filename().unwrap_or_default().to_owned(), file.size))
                .try_collect()
                .await
                .map_err(|error| self.failure(folder, &error))?,
        };
        let number_of = |name: &str| {
            let digits = name.strip_suffix(suffix)?;
            digits.parse().ok().filter(|number| format!("{number:020}") == digits)
        };
        let mut numbered: Vec<(u64, u64)> =
            files.iter().filter_map(|(name, size)| Some((number_of(name)?, *size))).collect();
        numbered.sort_unstable();
        Ok(numbered)
    }

    /// Writes a whole file atomically, over any that has its name.
    pub(super) async fn replace(&self, name: &str, bytes: Bytes) -> Result<()> {
        match self {
            Self::Local(folder) => {
                on_disk(folder.join(name), move |path| disk::replace(path, &bytes)).await
            }
            Self::Store(store, prefix) => {
                let put = store.put(&object(prefix, name), bytes.into()).await;
                put.map(drop).map_err(|error| self.failure(name, &error))
            }
        }
    }

    /// Writes a whole file atomically and returns true, unless one has its name.
    pub(super) async fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        match self {
            Self::Local(folder) => {
                let create = move |path: &std::path::Path| {
                    if path.try_exists()? {
                        Ok(false)
                    } else {
                        disk::replace(path, &bytes).map(|()| true)
                    }
                };
                on_disk(folder.join(name), create).await
            }
            Self::Store(store, prefix) => {
                Ok(self.create_object(store, prefix, name, bytes.into()).await?.is_none())
            }
        }
    }

    /// Makes `parts` all that follows the first `length` bytes of a file. An object cannot grow, so
    /// in a store `length` is 0.
    pub(super) async fn write_after(
        &self,
        name: &str,
        length: u64,
        parts: Vec<Bytes>,
    ) -> Result<()> {
        match self {
            Self::Local(folder) => {
                on_disk(folder.join(name), move |path| disk::write_after(path, length, &parts))
                    .await
            }
            Self::Store(store, prefix) => {
                match self
                    .create_object(store, prefix, name, parts.iter().cloned().collect())
                    .await?
                {
                    // The same bytes are an earlier attempt of ours whose reply was lost.
                    Some(found) if found != parts.concat() => {
                        Err(Error::LeaseLost { location: self.location() })
                    }
                    _ => Ok(()),
                }
            }
        }
    }

    /// Returns the contents of the object that was there instead, if there was one.
    async fn create_object(
        &self,
        store: &Arc<dyn ObjectStore>,
        prefix: &Path,
        name: &str,
        payload: PutPayload,
    ) -> Result<Option<Bytes>> {
        match store.put_opts(&object(prefix, name), payload, PutMode::Create.into()).await {
            Ok(_) => Ok(None),
            // S3 also says so after a conflict in which nothing was stored.
            Err(error @ (StoreError::AlreadyExists { .. } | StoreError::Precondition { .. })) => {
                self.read(name).await?.map(Some).ok_or_else(|| self.failure(name, &error))
            }
            Err(error) => Err(self.failure(name, &error)),
        }
    }

    /// Deletes files in no particular order. Those that are gone already are no error.
    pub(super) async fn delete(&self, names: &[String]) -> Result<()> {
        match self {
            Self::Local(folder) => {
                for name in names {
                    on_disk(folder.join(name), disk::remove).await?;
                }
            }
            Self::Store(store, prefix) => {
                let paths: Vec<_> = names.iter().map(|name| Ok(object(prefix, name))).collect();
                let mut results = store.delete_stream(stream::iter(paths).boxed());
                while let Some(result) = results.next().await {
                    match result {
                        Ok(_) | Err(StoreError::NotFound { .. }) => {}
                        Err(error) => return Err(store_failure(self.location(), &error)),
                    }
                }
            }
        }
        Ok(())
    }

    fn failure(&self, name: &str, error: &StoreError) -> Error {
        store_failure(self.describe(name), error)
    }
}

/// Leaves out a store's configuration, which may hold credentials.
impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.location())
    }
}

pub(super) fn object(prefix: &Path, name: &str) -> Path {
    name.split('/').fold(prefix.clone(), Path::join)
}

pub(super) fn store_failure(file: String, error: &StoreError) -> Error {
    let is_transient = lake_store::kind_of(error) == lake_store::ErrorKind::Unavailable
        || matches!(error, StoreError::Precondition { .. });
    Error::Storage { file, reason: error.to_string(), is_transient }
}

pub(super) async fn on_disk<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&std::path::Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let work = move || {
        work(&path).map_err(|error| Error::Storage {
            file: path.display().to_string(),
            reason: error.to_string(),
            is_transient: matches!(
                error.kind(),
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge
            ),
        })
    };
    off_thread(work).await?
}
