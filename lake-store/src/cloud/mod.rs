//! Clients for the clouds' object stores.

#[cfg(feature = "azure")]
mod azure;
#[cfg(feature = "gcs")]
mod gcs;
mod options;
#[cfg(feature = "aws-profiles")]
mod profile;
mod refusals;
mod s3;

use std::sync::Arc;

use object_store::ObjectStore;

use crate::{Error, Result};

/// A bucket, or on Azure a container.
#[derive(Debug, Clone)]
pub(crate) struct Bucket {
    pub(crate) name: String,
    /// Its URL in messages.
    pub(crate) url: String,
    /// Its URL for engines that are built on Hadoop's file systems.
    pub(crate) hadoop_url: String,
}

type Connected = (Arc<dyn ObjectStore>, Bucket);

/// `authority` is what stands between the `//` and the next `/` of a URL.
pub(crate) fn connect(
    scheme: &str,
    authority: &str,
    options: &[(String, String)],
) -> Result<Connected> {
    match scheme {
        "s3" | "s3a" => s3::connect(scheme, authority, options),
        #[cfg(feature = "azure")]
        "az" | "abfs" | "abfss" => azure::connect(scheme, authority, options),
        #[cfg(not(feature = "azure"))]
        "az" | "abfs" | "abfss" => Err(needs_feature(&format!("`{scheme}://`"), "azure")),
        #[cfg(feature = "gcs")]
        "gs" => gcs::connect(authority, options),
        #[cfg(not(feature = "gcs"))]
        "gs" => Err(needs_feature("`gs://`", "gcs")),
        _ => Err(Error::Invalid(format!(
            "`{scheme}://` is not supported; use a path, `file://`, `s3://`, `s3a://`, `az://`, \
             `abfss://` or `gs://`"
        ))),
    }
}

#[cfg(not(all(feature = "azure", feature = "gcs", feature = "aws-profiles")))]
fn needs_feature(what: &str, feature: &str) -> Error {
    Error::Invalid(format!("{what} needs a build with the cargo feature `{feature}`"))
}

/// The message does not repeat the URL, since that may hold a secret.
fn check_bucket_name(name: &str, advice: &str) -> Result<()> {
    match name.is_empty() || name.contains(['@', ':', '?']) {
        true => Err(Error::Invalid(advice.to_owned())),
        false => Ok(()),
    }
}
