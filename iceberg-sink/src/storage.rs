//! Local disk and S3, as the `iceberg` crate wants them. Its own local storage does not sync.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use iceberg::io::{self as iceberg_io, FileMetadata, FileRead, FileWrite, InputFile, OutputFile};
use iceberg::io::{Storage, StorageConfig, StorageFactory};
use iceberg::{Error, ErrorKind, Result};
use lake_store::Location;
use object_store::aws::AmazonS3ConfigKey;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutPayload};
use serde::{Deserialize, Serialize};

const S3_PROPERTIES: [(&str, AmazonS3ConfigKey); 6] = [
    (iceberg_io::S3_ENDPOINT, AmazonS3ConfigKey::Endpoint),
    (iceberg_io::S3_ACCESS_KEY_ID, AmazonS3ConfigKey::AccessKeyId),
    (iceberg_io::S3_SECRET_ACCESS_KEY, AmazonS3ConfigKey::SecretAccessKey),
    (iceberg_io::S3_SESSION_TOKEN, AmazonS3ConfigKey::Token),
    (iceberg_io::CLIENT_REGION, AmazonS3ConfigKey::Region),
    (iceberg_io::S3_REGION, AmazonS3ConfigKey::Region),
];

/// For each bucket, its client and the properties that it was made with.
type Buckets = HashMap<String, (StorageConfig, Location)>;

/// The `iceberg` crate asks for `Serialize`, but nothing here is ever serialized.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Stores {
    #[serde(skip)]
    config: StorageConfig,
    /// Shared, because a REST catalog builds the storage again for each load of a table.
    #[serde(skip)]
    buckets: Arc<Mutex<Buckets>>,
}

impl std::fmt::Debug for Stores {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stores").finish_non_exhaustive()
    }
}

/// One file. Iceberg's locations are plain text: a `%` in one is a `%` in the name.
struct Object {
    /// The bucket, or the root of the local disk.
    root: Location,
    path: Path,
}

impl Stores {
    fn object(&self, location: &str) -> Result<Object> {
        let (root, path) = match location.split_once("://") {
            Some(("s3" | "s3a" | "s3n", rest)) => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                (self.bucket(bucket)?, Path::parse(key))
            }
            Some(("file", _)) | None => {
                let path = location.trim_start_matches("file://").trim_start_matches("file:");
                (
                    Location::local("/").map_err(failure)?,
                    Path::from_absolute_path(std::path::absolute(path)?),
                )
            }
            Some((scheme, _)) => {
                let advice = format!("`{scheme}://` is not supported; use a path or `s3://`");
                return Err(Error::new(ErrorKind::FeatureUnsupported, advice));
            }
        };
        Ok(Object { root, path: path.map_err(failure)? })
    }

    fn bucket(&self, name: &str) -> Result<Location> {
        let mut buckets = self.buckets.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, bucket)) = buckets.get(name).filter(|(config, _)| *config == self.config) {
            return Ok(bucket.clone());
        }
        let options = S3_PROPERTIES
            .iter()
            .filter_map(|(property, key)| Some((key, self.config.get(property)?)));
        let bucket =
            Location::parse_with_options(&format!("s3://{name}"), options).map_err(failure)?;
        buckets.insert(name.to_owned(), (self.config.clone(), bucket.clone()));
        Ok(bucket)
    }
}

fn failure(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::Unexpected, "the storage failed").with_source(cause)
}

#[typetag::serde]
impl StorageFactory for Stores {
    fn build(&self, config: &StorageConfig) -> Result<Arc<dyn Storage>> {
        Ok(Arc::new(Self { config: config.clone(), buckets: self.buckets.clone() }))
    }
}

#[async_trait]
#[typetag::serde]
impl Storage for Stores {
    async fn exists(&self, location: &str) -> Result<bool> {
        let Object { root, path } = self.object(location)?;
        match root.store().head(&path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => found.map(|_| true).map_err(failure),
        }
    }

    async fn metadata(&self, location: &str) -> Result<FileMetadata> {
        let Object { root, path } = self.object(location)?;
        Ok(FileMetadata { size: root.store().head(&path).await.map_err(failure)?.size })
    }

    async fn read(&self, location: &str) -> Result<Bytes> {
        let Object { root, path } = self.object(location)?;
        root.store().get(&path).await.map_err(failure)?.bytes().await.map_err(failure)
    }

    async fn reader(&self, location: &str) -> Result<Box<dyn FileRead>> {
        Ok(Box::new(self.object(location)?))
    }

    async fn write(&self, location: &str, content: Bytes) -> Result<()> {
        self.object(location)?.put(content.into()).await
    }

    async fn writer(&self, location: &str) -> Result<Box<dyn FileWrite>> {
        Ok(Box::new(Upload { object: self.object(location)?, parts: Vec::new() }))
    }

    async fn delete(&self, location: &str) -> Result<()> {
        let Object { root, path } = self.object(location)?;
        root.store().delete(&path).await.map_err(failure)
    }

    async fn delete_prefix(&self, location: &str) -> Result<()> {
        let Object { root, path } = self.object(location)?;
        let paths = root.store().list(Some(&path)).map_ok(|file| file.location).boxed();
        root.store().delete_stream(paths).try_for_each(async |_| Ok(())).await.map_err(failure)
    }

    async fn delete_stream(&self, mut locations: BoxStream<'static, String>) -> Result<()> {
        while let Some(location) = locations.next().await {
            self.delete(&location).await?;
        }
        Ok(())
    }

    fn new_input(&self, location: &str) -> Result<InputFile> {
        Ok(InputFile::new(Arc::new(self.clone()), location.to_owned()))
    }

    fn new_output(&self, location: &str) -> Result<OutputFile> {
        Ok(OutputFile::new(Arc::new(self.clone()), location.to_owned()))
    }
}

impl Object {
    async fn put(&self, content: PutPayload) -> Result<()> {
        self.root.put(&self.path, content).await.map_err(failure)
    }
}

#[async_trait]
impl FileRead for Object {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.root.store().get_range(&self.path, range).await.map_err(failure)
    }
}

/// A file that is gathered in memory, so that an abandoned one leaves nothing behind.
struct Upload {
    object: Object,
    parts: Vec<Bytes>,
}

#[async_trait]
impl FileWrite for Upload {
    async fn write(&mut self, part: Bytes) -> Result<()> {
        self.parts.push(part);
        Ok(())
    }

    async fn close(&mut self) -> Result<FileMetadata> {
        let content: PutPayload = self.parts.drain(..).collect();
        let size = content.content_length() as u64;
        self.object.put(content).await.map(|()| FileMetadata { size })
    }
}
