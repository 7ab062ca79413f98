//! An S3 client from options and the environment.

use object_store::aws::AmazonS3ConfigKey::{self, *};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use url::Url;

use crate::{Error, Result};

pub(super) fn client(
    bucket: &str,
    options: impl IntoIterator<Item = (impl AsRef<str>, impl Into<String>)>,
) -> Result<AmazonS3> {
    let parse = |name: &str| name.to_ascii_lowercase().parse::<AmazonS3ConfigKey>().ok();
    let mut explicit = Vec::new();
    for (name, value) in options {
        let name = name.as_ref();
        let unknown = || Error::Invalid(format!("`{name}` is not an S3 storage option"));
        explicit.push((parse(name).ok_or_else(unknown)?, value.into()));
    }
    let inherited = std::env::vars_os().filter_map(|(name, value)| {
        let key = parse(name.to_str().filter(|name| name.starts_with("AWS_"))?)?;
        Some((key, value.into_string().ok()?))
    });
    let inherited: Vec<_> = inherited.collect();
    // An option that only repeats its variable overrides nothing.
    let is_overridden = |key| {
        let mut differing = explicit.iter().filter(|option| !inherited.contains(option));
        differing.any(|(option, _)| overrides(*option, key))
    };
    let settings = inherited.iter().filter(|(key, _)| !is_overridden(*key)).chain(&explicit);
    let mut builder = settings
        .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(*key, value))
        .with_bucket_name(bucket);
    for key in [Endpoint, S3Endpoint] {
        let Some(endpoint) = builder.get_config_value(&key) else { continue };
        match Url::parse(&endpoint).as_ref().map(Url::scheme) {
            // Naming a plain-text endpoint, as for MinIO, is consent to use it.
            Ok("http") => builder = builder.with_allow_http(true),
            Ok("https") => {}
            _ => {
                let advice = "the S3 endpoint must be an `http://` or `https://` URL";
                return Err(Error::Invalid(advice.into()));
            }
        }
    }
    Ok(builder.build()?)
}

/// Whether an explicit `option` rules out a `variable` of another name, which the client would
/// otherwise prefer to it or mix with it.
fn overrides(option: AmazonS3ConfigKey, variable: AmazonS3ConfigKey) -> bool {
    let is_role = matches!(
        option,
        WebIdentityTokenFile | ContainerCredentialsRelativeUri | ContainerCredentialsFullUri
    );
    match variable {
        S3Endpoint => option == Endpoint,
        Region => option == DefaultRegion,
        Token | SkipSignature => option == AccessKeyId || is_role,
        AccessKeyId | SecretAccessKey | WebIdentityTokenFile | ContainerCredentialsRelativeUri => {
            is_role
        }
        _ => false,
    }
}
