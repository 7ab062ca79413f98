//! S3 settings and credentials from the profiles in `~/.aws`, as the AWS SDK reads them.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::Region;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::provider::ProvideCredentials;
use futures::FutureExt;
use object_store::CredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use tokio::sync::Mutex;

use crate::{Error, Result};

/// A profile with none of these leaves the credentials to the machine's role.
const CREDENTIAL_SETTINGS: [&str; 5] =
    ["aws_access_key_id", "credential_process", "role_arn", "sso_account_id", "sso_session"];
/// So that no request sets out with credentials that expire on its way.
const RENEW_EARLY_BY: Duration = Duration::from_secs(120);
/// Credentials that name no expiry are read again after this, in case the file was changed.
const USUAL_LIFETIME: Duration = Duration::from_secs(900);

/// Adds what `builder` lacks from the profile `named`, else that of `AWS_PROFILE`, else `default`.
pub(super) fn with_profile(
    mut builder: AmazonS3Builder,
    named: Option<&str>,
) -> Result<AmazonS3Builder> {
    let profiles = load(named)?;
    let name = profiles.selected_profile();
    let Some(profile) = profiles.get_profile(name) else {
        return match name {
            "default" => Ok(builder),
            _ => Err(Error::Invalid(format!("`~/.aws` has no profile `{name}`"))),
        };
    };
    for (setting, keys) in [
        ("region", [Key::Region, Key::DefaultRegion]),
        ("endpoint_url", [Key::Endpoint, Key::S3Endpoint]),
    ] {
        if let Some(value) = profile.get(setting)
            && keys.iter().all(|key| builder.get_config_value(key).is_none())
        {
            builder = builder.with_config(keys[0], value);
        }
    }
    if CREDENTIAL_SETTINGS.iter().all(|it| profile.get(it).is_none()) {
        return Ok(builder);
    }
    let region = builder.get_config_value(&Key::Region).unwrap_or("us-east-1".to_owned());
    let config = ProviderConfig::without_region().with_region(Some(Region::new(region)));
    let credentials = Credentials { name: name.to_owned(), config, current: Mutex::default() };
    Ok(builder.with_credentials(Arc::new(credentials)))
}

fn load(named: Option<&str>) -> Result<ProfileSet> {
    let (disk, variables, files) = Default::default();
    let name = named.map(|name| Cow::Owned(name.to_owned()));
    // It only reads two local files, and never waits.
    let loaded = aws_config::profile::load(&disk, &variables, &files, name).now_or_never();
    let unreadable = |cause| Error::Invalid(format!("cannot read `~/.aws`: {cause}"));
    loaded
        .ok_or("it is busy".to_owned())
        .and_then(|it| it.map_err(|e| with_causes(&e)))
        .map_err(unreadable)
}

#[derive(Debug)]
struct Credentials {
    name: String,
    config: ProviderConfig,
    /// With the time at which to renew them.
    current: Mutex<Option<(Arc<AwsCredential>, SystemTime)>>,
}

#[async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let (mut current, now) = (self.current.lock().await, SystemTime::now());
        if let Some((credential, _)) = current.as_ref().filter(|(_, due)| now < *due) {
            return Ok(Arc::clone(credential));
        }
        // A new provider, since one that has read the files never reads them again.
        let provider = ProfileFileCredentialsProvider::builder()
            .configure(&self.config)
            .profile_name(&self.name)
            .build();
        let found = provider.provide_credentials().await.map_err(|error| {
            let source = format!("the profile `{}`: {}", self.name, with_causes(&error)).into();
            object_store::Error::Generic { store: "S3", source }
        })?;
        let credential = Arc::new(AwsCredential {
            key_id: found.access_key_id().to_owned(),
            secret_key: found.secret_access_key().to_owned(),
            token: found.session_token().map(str::to_owned),
        });
        let due = found.expiry().map_or(now + USUAL_LIFETIME, |expiry| expiry - RENEW_EARLY_BY);
        *current = Some((Arc::clone(&credential), due));
        Ok(credential)
    }
}

/// The SDK's own messages say little, and their causes the rest.
fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |it| it.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
