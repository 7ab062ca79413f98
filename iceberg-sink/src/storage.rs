//! Local disk and S3, as the `iceberg` crate wants them. Its own local storage does not sync.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use iceberg::io::{self as iceberg_io, FileMetadata, FileRead, FileWrite, InputFile, OutputFile};
use iceberg::io::{Storage, StorageConfig, StorageFactory};
use iceberg::{Error, ErrorKind, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload};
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
type Clients = HashMap<String, (StorageConfig, Arc<dyn ObjectStore>)>;

/// The `iceberg` crate asks for `Serialize`, but nothing here is ever serialized.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Stores {
    #[serde(skip)]
    config: StorageConfig,
    /// Shared, because a REST catalog builds the storage again for each load of a table.
    #[serde(skip)]
    clients: Arc<Mutex<Clients>>,
}

impl std::fmt::Debug for Stores {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stores").finish_non_exhaustive()
    }
}

/// One file. Iceberg's locations are plain text: a `%` in one is a `%` in the name.
struct Object {
    store: Arc<dyn ObjectStore>,
    path: Path,
    local_path: Option<String>,
}

impl Stores {
    fn object(&self, location: &str) -> Result<Object> {
        let (store, key, local_path) = match location.split_once("://") {
            Some(("s3" | "s3a" | "s3n", rest)) => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                (self.client(bucket)?, key, None)
            }
            Some(("file", _)) | None => {
                let path = location.trim_start_matches("file://").trim_start_matches("file:");
                (Arc::new(LocalFileSystem::new()) as _, path, Some(path.to_owned()))
            }
            Some((scheme, _)) => {
                let advice = format!("`{scheme}://` is not supported; use a path or `s3://`");
                return Err(Error::new(ErrorKind::FeatureUnsupported, advice));
            }
        };
        let path = match &local_path {
            Some(path) => Path::from_absolute_path(std::path::absolute(path)?),
            None => Path::parse(key),
        };
        Ok(Object { store, path: path.map_err(failure)?, local_path })
    }

    fn client(&self, bucket: &str) -> Result<Arc<dyn ObjectStore>> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, client)) = clients.get(bucket).filter(|(config, _)| *config == self.config)
        {
            return Ok(client.clone());
        }
        // Plain HTTP is only ever used with an endpoint that names it.
        let mut builder =
            AmazonS3Builder::from_env().with_bucket_name(bucket).with_allow_http(true);
        for (property, key) in S3_PROPERTIES {
            if let Some(value) = self.config.get(property) {
                builder = builder.with_config(key, value);
            }
        }
        let client: Arc<dyn ObjectStore> = Arc::new(builder.build().map_err(failure)?);
        clients.insert(bucket.to_owned(), (self.config.clone(), client.clone()));
        Ok(client)
    }
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unexpected, cause.to_string())
}

#[typetag::serde]
impl StorageFactory for Stores {
    fn build(&self, config: &StorageConfig) -> Result<Arc<dyn Storage>> {
        Ok(Arc::new(Self { config: config.clone(), clients: self.clients.clone() }))
    }
}

#[async_trait]
#[typetag::serde]
impl Storage for Stores {
    async fn exists(&self, location: &str) -> Result<bool> {
        let Object { store, path, .. } = self.object(location)?;
        match store.head(&path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => found.map(|_| true).map_err(failure),
        }
    }

    async fn metadata(&self, location: &str) -> Result<FileMetadata> {
        let Object { store, path, .. } = self.object(location)?;
        Ok(FileMetadata { size: store.head(&path).await.map_err(failure)?.size })
    }

    async fn read(&self, location: &str) -> Result<Bytes> {
        let Object { store, path, .. } = self.object(location)?;
        store.get(&path).await.map_err(failure)?.bytes().await.map_err(failure)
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
        let Object { store, path, .. } = self.object(location)?;
        store.delete(&path).await.map_err(failure)
    }

    async fn delete_prefix(&self, location: &str) -> Result<()> {
        let Object { store, path, .. } = self.object(location)?;
        let paths = store.list(Some(&path)).map_ok(|file| file.location).boxed();
        store.delete_stream(paths).try_for_each(async |_| Ok(())).await.map_err(failure)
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
        let Some(path) = self.local_path.clone() else {
            return self.store.put(&self.path, content).await.map(drop).map_err(failure);
        };
        let write = move || {
            write_synced(&std::path::absolute(&path)?, &content)
                .map_err(|cause| failure(format!("cannot write {path}: {cause}")))
        };
        tokio::task::spawn_blocking(write).await.map_err(failure)?
    }
}

/// Nothing names a file before it is whole, so it can be written in place.
fn write_synced(path: &std::path::Path, content: &PutPayload) -> io::Result<()> {
    let folders = || path.ancestors().skip(1);
    let new_folder_count = folders().take_while(|folder| !folder.exists()).count();
    folders().take(new_folder_count.min(1)).try_for_each(fs::create_dir_all)?;
    let mut file = File::create(path)?;
    content.iter().try_for_each(|part| file.write_all(part))?;
    file.sync_data()?;
    // Windows cannot open a folder, and journals its entries anyway.
    let changed = folders().take(if cfg!(unix) { new_folder_count + 1 } else { 0 });
    changed.map(File::open).try_for_each(|folder| folder?.sync_all())
}

#[async_trait]
impl FileRead for Object {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.store.get_range(&self.path, range).await.map_err(failure)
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
