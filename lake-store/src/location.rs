//! From a path or URL to an object store.

use std::fmt;
use std::path::{Component, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload, WriteMultipart};
use url::Url;

use super::synced_disk::{SyncedDisk, put_new};
use crate::cloud::{self, Bucket};
use crate::disk::Caching;
use crate::{Error, Result, STORAGE_CONCURRENCY};

/// A request has 30 seconds, so larger files go up in parts.
const LARGEST_PUT_BYTES: usize = 8 << 20;
/// The least that S3 allows.
const PART_BYTES: usize = 5 << 20;
const CONCURRENT_PARTS: usize = 2;

/// A folder on local disk, in a cloud or in any [`ObjectStore`].
///
/// Its `Display` and `Debug` forms never hold credentials.
#[derive(Clone)]
pub struct Location {
    store: Arc<dyn ObjectStore>,
    prefix: Path,
    /// The same store, seen from the folder.
    folder: Arc<dyn ObjectStore>,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Local(PathBuf),
    Cloud(Arc<Bucket>),
    Custom,
}

impl Location {
    /// Reads a relative or absolute path, or a URL. The environment configures a cloud's client.
    ///
    /// | URL | Variables | Cargo feature |
    /// |---|---|---|
    /// | `file://` | | |
    /// | `s3://`, `s3a://` | `AWS_*` | |
    /// | `az://`, `abfss://` | `AZURE_*` | `azure` |
    /// | `gs://` | `GOOGLE_*` | `gcs` |
    pub fn parse(location: &str) -> Result<Self> {
        Self::parse_with_options(location, [("", ""); 0])
    }

    /// Like [`parse`](Self::parse), with options that take precedence over the environment. Each
    /// is named like its variable, such as `aws_endpoint`, and those of other clouds are passed over.
    pub fn parse_with_options(
        location: &str,
        options: impl IntoIterator<Item = (impl AsRef<str>, impl Into<String>)>,
    ) -> Result<Self> {
        let Some((scheme, rest)) = location.split_once("://") else {
            return match location.strip_prefix("file:") {
                Some(path) if path.starts_with('/') => Self::file_url(location),
                _ => Self::local(location),
            };
        };
        let scheme = scheme.to_ascii_lowercase();
        if scheme == "file" {
            return Self::file_url(location);
        }
        let options = options.into_iter().map(|(name, it)| (name.as_ref().to_owned(), it.into()));
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        if scheme.starts_with('a') && key.contains('?') && key.contains("sig=") {
            return Err(Error::Invalid(
                "give a SAS token as a storage option, not in a URL".into(),
            ));
        }
        let (store, bucket) = cloud::connect(&scheme, authority, &Vec::from_iter(options))?;
        let prefix = Path::parse(key).map_err(|e| Error::Invalid(e.to_string()))?;
        Ok(Self::new(store, prefix, Kind::Cloud(Arc::new(bucket))))
    }

    /// A folder on local disk. Every file is synced before a commit refers to it.
    pub fn local(folder: impl AsRef<std::path::Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let unusable = |cause: &dyn fmt::Display| {
            Error::Invalid(format!("`{}` is not a usable path: {cause}", folder.display()))
        };
        let mut absolute = PathBuf::new();
        for part in std::path::absolute(folder).map_err(|e| unusable(&e))?.components() {
            if part == Component::ParentDir {
                // The parent of a symbolic link is the parent of what it points to.
                absolute = absolute.canonicalize().unwrap_or(absolute);
                absolute.pop();
            } else {
                absolute.push(part);
            }
        }
        let prefix = Path::from_absolute_path(&absolute).map_err(|e| unusable(&e))?;
        Ok(Self::new(Arc::new(SyncedDisk::default()), prefix, Kind::Local(absolute)))
    }

    /// A folder in a store of your own, which must support
    /// [`PutMode::Create`](object_store::PutMode::Create) and make a put durable before it returns.
    pub fn in_store(store: Arc<dyn ObjectStore>, prefix: Path) -> Self {
        Self::new(store, prefix, Kind::Custom)
    }

    /// The folder `name` inside this one. The name is one folder whatever it holds.
    pub fn child(&self, name: &str) -> Result<Self> {
        let part = object_store::path::PathPart::parse(name)
            .ok()
            .filter(|_| !name.is_empty())
            .ok_or_else(|| Error::Invalid(format!("`{name}` cannot name a folder")))?;
        let kind = match &self.kind {
            Kind::Local(folder) => Kind::Local(folder.join(name)),
            other => other.clone(),
        };
        Ok(Self::new(self.store.clone(), self.prefix.parts().chain([part]).collect(), kind))
    }

    /// The store that holds the folder.
    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store
    }

    /// The folder's path in [`store`](Self::store).
    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    /// The folder's absolute path, if it is on local disk.
    pub fn local_path(&self) -> Option<&std::path::Path> {
        match &self.kind {
            Kind::Local(folder) => Some(folder),
            _ => None,
        }
    }

    /// The store as seen from the folder, so that paths are relative to it.
    pub fn folder(&self) -> &Arc<dyn ObjectStore> {
        &self.folder
    }

    /// Stores a file of any size at `path` within the folder.
    pub async fn put(&self, path: &Path, content: PutPayload) -> Result<()> {
        let upload = match self.kind {
            Kind::Cloud(_) | Kind::Custom if content.content_length() > LARGEST_PUT_BYTES => {
                match self.folder.put_multipart(path).await {
                    Err(
                        object_store::Error::NotImplemented { .. }
                        | object_store::Error::NotSupported { .. },
                    ) => None,
                    upload => Some(upload?),
                }
            }
            _ => None,
        };
        let Some(upload) = upload else {
            self.folder.put(path, content).await?;
            return Ok(());
        };
        let mut upload = WriteMultipart::new_with_chunk_size(upload, PART_BYTES);
        let parts =
            content.iter().flat_map(|block| block.chunks(PART_BYTES).map(|it| block.slice_ref(it)));
        for part in parts.collect::<Vec<_>>() {
            upload.put(part);
            if let Err(error) = upload.wait_for_capacity(CONCURRENT_PARTS).await {
                // The store would keep the parts, and charge for them.
                upload.abort().await.ok();
                return Err(error.into());
            }
        }
        upload.finish().await?;
        Ok(())
    }

    /// Stores files under names that are not in use and that no reader knows yet. That is faster than
    /// [`put`](Self::put), but on local disk a crash can leave one of them torn.
    pub async fn put_new(&self, files: Vec<(Path, Bytes)>, caching: Caching) -> Result<()> {
        if let Kind::Local(folder) = &self.kind {
            let on_disk = |(path, content): (Path, _)| (folder.join(path.as_ref()), content);
            return Ok(put_new(files.into_iter().map(on_disk).collect(), caching).await?);
        }
        let put =
            |(path, content): (Path, Bytes)| async move { self.put(&path, content.into()).await };
        let puts: Vec<_> = files.into_iter().map(put).collect();
        stream::iter(puts).buffer_unordered(STORAGE_CONCURRENCY).try_collect().await
    }

    /// The bucket, or on Azure the container, if the folder is in a cloud.
    pub fn bucket(&self) -> Option<&str> {
        match &self.kind {
            Kind::Cloud(bucket) => Some(&bucket.name),
            _ => None,
        }
    }

    /// The folder as Spark, Trino and a Hive Metastore spell it, unless it is in a store of your own.
    /// As in all of Hadoop's paths, nothing is percent-encoded.
    pub fn hadoop_url(&self) -> Option<String> {
        match &self.kind {
            Kind::Local(folder) => Some(format!("file://{}", folder.to_str()?)),
            Kind::Cloud(bucket) => Some(format!("{}/{}", bucket.hadoop_url, self.prefix)),
            Kind::Custom => None,
        }
    }

    fn new(store: Arc<dyn ObjectStore>, prefix: Path, kind: Kind) -> Self {
        let folder = Arc::new(PrefixStore::new(store.clone(), prefix.clone()));
        Self { store, prefix, folder, kind }
    }

    fn file_url(location: &str) -> Result<Self> {
        let url = Url::parse(location).ok().filter(|url| url.query().or(url.fragment()).is_none());
        Self::local(url.and_then(|url| url.to_file_path().ok()).ok_or_else(|| {
            Error::Invalid(format!(
                "`{location}` is not a file URL; write `file:///absolute/path`, or a plain path"
            ))
        })?)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Local(folder) => write!(f, "{}", folder.display()),
            Kind::Cloud(bucket) => write!(f, "{}/{}", bucket.url, self.prefix),
            Kind::Custom => write!(f, "{}/{}", self.store, self.prefix),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Location({self})")
    }
}
