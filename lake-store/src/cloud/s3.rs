//! An S3 client from options and the environment.

use std::sync::Arc;

use object_store::aws::AmazonS3Builder;
use object_store::aws::AmazonS3ConfigKey::{self, *};

use super::options::{Cloud, is_plain_text};
#[cfg(feature = "aws-profiles")]
use super::profile::with_profile;
use super::refusals::PlainRefusals;
use super::{Bucket, Connected, check_bucket_name};
use crate::Result;

const S3: Cloud<AmazonS3ConfigKey> = Cloud { name: "an S3", prefix: "aws_", overrides };
const PROFILE_OPTION: &str = "aws_profile";

pub(super) fn connect(scheme: &str, name: &str, options: &[(String, String)]) -> Result<Connected> {
    check_bucket_name(
        name,
        "an S3 URL is `s3://bucket/folder`; give keys and endpoints in `AWS_*` variables or \
         storage options",
    )?;
    let (profiles, options): (Vec<_>, Vec<_>) =
        options.iter().cloned().partition(|(name, _)| name.eq_ignore_ascii_case(PROFILE_OPTION));
    let builder = (S3.settings(&options)?.into_iter())
        .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
    let mut builder = match profiles.last() {
        None if has_credentials(&builder) => builder,
        named => with_profile(builder, named.map(|(_, name)| name.as_str()))?,
    };
    for key in [Endpoint, S3Endpoint] {
        if is_plain_text("S3", builder.get_config_value(&key))? {
            builder = builder.with_allow_http(true);
        }
    }
    let client = builder.with_bucket_name(name).with_http_connector(PlainRefusals).build()?;
    let (url, hadoop_url) = (format!("s3://{name}"), format!("{scheme}://{name}"));
    Ok((Arc::new(client), Bucket { name: name.to_owned(), url, hadoop_url }))
}

fn has_credentials(builder: &AmazonS3Builder) -> bool {
    builder.get_config_value(&AccessKeyId).is_some()
        || builder.get_config_value(&SkipSignature).is_some_and(|it| it != "false")
}

#[cfg(not(feature = "aws-profiles"))]
fn with_profile(builder: AmazonS3Builder, named: Option<&str>) -> Result<AmazonS3Builder> {
    let missing = |what| super::needs_feature(what, "aws-profiles");
    if named.is_some() {
        return Err(missing("`aws_profile`"));
    }
    if std::env::var_os("AWS_PROFILE").is_some() {
        tracing::warn!("{}, so it is ignored", missing("`AWS_PROFILE`"));
    }
    Ok(builder)
}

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
