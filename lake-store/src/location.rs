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
use crate::disk::Caching;
use crate::{Error, Result};

/// A request has 30 seconds, so larger files go up in parts.
const LARGEST_PUT_BYTES: usize = 8 << 20;
/// The least that S3 allows.
const PART_BYTES: usize = 5 << 20;
const CONCURRENT_PARTS: usize = 2;
const CONCURRENT_PUTS: usize = 16;

/// A folder on local disk, on S3 or in any [`ObjectStore`].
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
    S3 { bucket: String },
    Custom,
}

impl Location {
    /// Reads a relative or absolute path, or a `file://`, `s3://` or `s3a://` URL.
    ///
    /// S3 is configured by the usual `AWS_*` environment variables.
    pub fn parse(location: &str) -> Result<Self> {
        Self::parse_with_options(location, [("", ""); 0])
    }

    /// Like [`parse`](Self::parse), with S3 options such as `aws_endpoint` that take precedence
    /// over the environment. The keys are those of
    /// [`AmazonS3ConfigKey`](object_store::aws::AmazonS3ConfigKey).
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
        match scheme.to_ascii_lowercase().as_str() {
            "file" => Self::file_url(location),
            "s3" | "s3a" => Self::s3(rest, options),
            _ => Err(Error::Invalid(format!(
                "`{scheme}://` is not supported; use a path, `file://`, `s3://` or `s3a://`"
            ))),
        }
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
            Kind::S3 { .. } | Kind::Custom if content.content_length() > LARGEST_PUT_BYTES => {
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
        stream::iter(puts).buffer_unordered(CONCURRENT_PUTS).try_collect().await
    }

    /// The bucket, if the folder is on S3.
    pub fn bucket(&self) -> Option<&str> {
        match &self.kind {
            Kind::S3 { bucket } => Some(bucket),
            _ => None,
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

    fn s3(
        bucket_and_key: &str,
        options: impl IntoIterator<Item = (impl AsRef<str>, impl Into<String>)>,
    ) -> Result<Self> {
        let (bucket, key) = bucket_and_key.split_once('/').unwrap_or((bucket_and_key, ""));
        if bucket.is_empty() || bucket.contains(['@', ':']) {
            // The URL is not repeated, since it may hold a secret.
            return Err(Error::Invalid(
                "an S3 URL is `s3://bucket/folder`; give keys and endpoints in `AWS_*` variables \
                 or storage options"
                    .into(),
            ));
        }
        let client = super::s3::client(bucket, options)?;
        let prefix = Path::parse(key).map_err(|e| Error::Invalid(e.to_string()))?;
        Ok(Self::new(Arc::new(client), prefix, Kind::S3 { bucket: bucket.to_owned() }))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Local(folder) => write!(f, "{}", folder.display()),
            Kind::S3 { bucket } => write!(f, "s3://{bucket}/{}", self.prefix),
            Kind::Custom => write!(f, "{}/{}", self.store, self.prefix),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Location({self})")
    }
}
