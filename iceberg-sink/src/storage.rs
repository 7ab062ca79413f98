//! Local disk and the clouds, by Iceberg's locations. Those are plain text: a `%` in one is a `%` in the name.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use lake_store::disk::Caching;
use lake_store::{Location, ParquetFile};
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::task::STORAGE_CONCURRENCY;
use crate::{Error, Result};

/// Each of Iceberg's properties, and object_store's option for it.
const STORAGE_PROPERTIES: [(&str, &str); 10] = [
    ("s3.endpoint", "aws_endpoint"),
    ("s3.access-key-id", "aws_access_key_id"),
    ("s3.secret-access-key", "aws_secret_access_key"),
    ("s3.session-token", "aws_session_token"),
    ("client.region", "aws_region"),
    ("s3.region", "aws_region"),
    ("adls.account-name", "azure_storage_account_name"),
    ("adls.account-key", "azure_storage_account_key"),
    ("adls.sas-token", "azure_storage_sas_token"),
    ("gcs.service.host", "google_base_url"),
];

/// Files that are yet to be stored, each with its location.
pub(crate) type Uploads = Vec<(String, Bytes)>;
type Options = Vec<(&'static str, String)>;
/// By a bucket's URL, its client and the options that it was made with. The empty URL is the local disk.
type Roots = HashMap<String, (Arc<Options>, Location)>;

#[derive(Clone, Default)]
pub(crate) struct Storage {
    options: Arc<Options>,
    roots: Arc<Mutex<Roots>>,
}

/// A file that was listed.
#[derive(Debug)]
pub(crate) struct Listed {
    pub(crate) location: String,
    pub(crate) size: u64,
    pub(crate) modified_millis: i64,
}

impl Storage {
    /// It keeps its clients for as long as `properties` give them the same options.
    pub(crate) fn with_properties(&self, properties: &HashMap<String, String>) -> Result<Self> {
        let option = |(name, option): (&str, _)| Some((option, properties.get(name)?.clone()));
        let mut options = Vec::from_iter(STORAGE_PROPERTIES.into_iter().filter_map(option));
        let encryption = match properties.get("s3.sse.type").map_or("none", String::as_str) {
            "none" => None,
            "s3" => Some(("AES256", None)),
            "kms" => Some(("aws:kms", Some("aws_sse_kms_key_id"))),
            "dsse-kms" => Some(("aws:kms:dsse", Some("aws_sse_kms_key_id"))),
            "custom" => Some(("sse-c", Some("aws_sse_customer_key_base64"))),
            other => {
                return Err(Error::invalid(format!(
                    "`s3.sse.type` is `{other}`, not none, s3, kms, dsse-kms or custom"
                )));
            }
        };
        if let Some((kind, key_option)) = encryption {
            options.push(("aws_server_side_encryption", kind.to_owned()));
            options.extend(key_option.and_then(|it| option(("s3.sse.key", it))));
        }
        Ok(Self { options: Arc::new(options), roots: self.roots.clone() })
    }

    fn resolve(&self, location: &str) -> Result<(Location, Path)> {
        let (bucket, path) = match location.split_once("://") {
            Some(("file", _)) | None => {
                let path = std::path::absolute(
                    location.trim_start_matches("file://").trim_start_matches("file:"),
                );
                (String::new(), Path::from_absolute_path(path.map_err(Error::data)?))
            }
            Some((scheme, rest)) => {
                let scheme = if matches!(scheme, "s3a" | "s3n") { "s3" } else { scheme };
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                (format!("{scheme}://{bucket}"), Path::parse(key))
            }
        };
        let (mut roots, path) =
            (self.roots.lock().unwrap_or_else(PoisonError::into_inner), path.map_err(Error::data)?);
        if let Some((_, root)) = roots.get(&bucket).filter(|(options, _)| *options == self.options)
        {
            return Ok((root.clone(), path));
        }
        let root = match bucket.as_str() {
            "" => Location::local("/"),
            url => Location::parse_with_options(url, self.options.iter().cloned()),
        };
        let root = root.map_err(|cause| Error::invalid(cause.to_string()))?;
        roots.insert(bucket, (self.options.clone(), root.clone()));
        Ok((root, path))
    }

    /// Whether `location` is within `folder`, however the two spell their scheme.
    pub(crate) fn is_within(&self, location: &str, folder: &str) -> bool {
        let both = self.resolve(location).ok().zip(self.resolve(folder).ok());
        both.is_some_and(|((a, path), (b, folder))| {
            a.bucket() == b.bucket() && path.prefix_matches(&folder)
        })
    }

    pub(crate) async fn read(&self, location: &str) -> Result<Bytes> {
        let (root, path) = self.resolve(location)?;
        Ok(root.store().get(&path).await?.bytes().await?)
    }

    pub(crate) async fn read_ranges(
        &self,
        location: &str,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>> {
        let (root, path) = self.resolve(location)?;
        Ok(root.store().get_ranges(&path, ranges).await?)
    }

    pub(crate) fn parquet_file(&self, location: &str, size: u64) -> Result<ParquetFile> {
        let (root, path) = self.resolve(location)?;
        Ok(ParquetFile::new(root.store().clone(), path, size))
    }

    /// Stores and syncs files whose names nothing refers to yet.
    pub(crate) async fn put_new(&self, uploads: Uploads) -> Result<()> {
        let mut by_bucket = HashMap::new();
        for (location, content) in uploads {
            let (root, path) = self.resolve(&location)?;
            by_bucket.entry(root.to_string()).or_insert((root, Vec::new())).1.push((path, content));
        }
        for (root, files) in by_bucket.into_values() {
            root.put_new(files, Caching::Keep).await.map_err(Error::unavailable)?;
        }
        Ok(())
    }

    /// When the file was last written, if it is there.
    pub(crate) async fn modified_millis(&self, location: &str) -> Result<Option<i64>> {
        let (root, path) = self.resolve(location)?;
        match root.store().head(&path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?.last_modified.timestamp_millis())),
        }
    }

    /// Writes a file, also in place of one.
    pub(crate) async fn put(&self, location: &str, content: Vec<u8>) -> Result<()> {
        let (root, path) = self.resolve(location)?;
        root.put(&path, content.into()).await.map_err(Error::unavailable)
    }

    /// The files at any depth in `folder` that were last written before `cutoff_millis`.
    pub(crate) async fn list_older(&self, folder: &str, cutoff_millis: i64) -> Result<Vec<Listed>> {
        let (root, prefix) = self.resolve(folder)?;
        let (mut listing, mut files) = (root.store().list(Some(&prefix)), Vec::new());
        while let Some(file) = listing.try_next().await? {
            let location = format!("{folder}{}", &file.location.as_ref()[prefix.as_ref().len()..]);
            let listed = Listed {
                location,
                size: file.size,
                modified_millis: file.last_modified.timestamp_millis(),
            };
            files.extend(Some(listed).filter(|it| it.modified_millis < cutoff_millis));
        }
        Ok(files)
    }

    /// Gives the count of those that it has deleted. A file that stays is only an orphan, so a failure is logged.
    pub(crate) async fn delete_all(&self, locations: impl IntoIterator<Item = String>) -> u64 {
        let delete = |location: String| async move {
            let (root, path) = self.resolve(&location)?;
            match root.store().delete(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(0),
                outcome => Ok::<_, Error>(outcome.map(|()| 1)?),
            }
        };
        let deletions = Vec::from_iter(locations.into_iter().map(delete));
        let outcomes: Vec<_> =
            stream::iter(deletions).buffer_unordered(STORAGE_CONCURRENCY).collect().await;
        if let Some(Err(error)) = outcomes.iter().find(|it| it.is_err()) {
            tracing::warn!(%error, "cannot delete an unused file");
        }
        outcomes.into_iter().flatten().sum()
    }
}

impl std::fmt::Debug for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}
