//! A Google Cloud Storage client from options and the environment.

use std::sync::Arc;

use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::gcp::GoogleConfigKey::{self, *};

use super::options::Cloud;
use super::refusals::PlainRefusals;
use super::{Bucket, Connected, check_bucket_name};
use crate::{Error, Result};

const GCS: Cloud<GoogleConfigKey> = Cloud { name: "a GCS", prefix: "google_", overrides };

pub(super) fn connect(name: &str, options: &[(String, String)]) -> Result<Connected> {
    check_bucket_name(
        name,
        "a GCS URL is `gs://bucket/folder`; give credentials in `GOOGLE_*` variables or storage \
         options",
    )?;
    let settings = GCS.settings(options)?;
    let is_misplaced_key = |(key, value): &(_, String)| {
        matches!(key, ServiceAccount | ApplicationCredentials)
            && value.trim_start().starts_with('{')
    };
    // The client's own error would quote it as a path.
    if settings.iter().any(is_misplaced_key) {
        let advice =
            "a GCS key stands in place of its file's path; put it in `GOOGLE_SERVICE_ACCOUNT_KEY`";
        return Err(Error::Invalid(advice.into()));
    }
    let client = (settings.into_iter())
        .fold(GoogleCloudStorageBuilder::new(), |it, (key, value)| it.with_config(key, value))
        .with_bucket_name(name)
        .with_http_connector(PlainRefusals)
        .build()?;
    let url = format!("gs://{name}");
    Ok((Arc::new(client), Bucket { name: name.to_owned(), hadoop_url: url.clone(), url }))
}

fn overrides(option: GoogleConfigKey, variable: GoogleConfigKey) -> bool {
    let is_credential =
        |key| matches!(key, ServiceAccount | ServiceAccountKey | ApplicationCredentials);
    is_credential(option) && (is_credential(variable) || variable == SkipSignature)
}
