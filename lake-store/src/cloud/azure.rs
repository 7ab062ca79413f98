//! An Azure client from options and the environment.

use std::sync::Arc;

use object_store::azure::AzureConfigKey::{self, *};
use object_store::azure::MicrosoftAzureBuilder;

use super::options::{Cloud, is_plain_text};
use super::refusals::PlainRefusals;
use super::{Bucket, Connected, check_bucket_name};
use crate::{Error, Result};

const AZURE: Cloud<AzureConfigKey> = Cloud { name: "an Azure", prefix: "azure_", overrides };
const URL_FORMS: &str = "an Azure URL is `az://container/folder` or \
    `abfss://container@account.dfs.core.windows.net/folder`; give keys and tokens in `AZURE_*` \
    variables or storage options";

pub(super) fn connect(
    scheme: &str,
    authority: &str,
    options: &[(String, String)],
) -> Result<Connected> {
    let (name, host) = authority.split_once('@').map_or((authority, None), |it| (it.0, Some(it.1)));
    [name].into_iter().chain(host).try_for_each(|part| check_bucket_name(part, URL_FORMS))?;
    // App Service and Container Apps name their identity service without the prefix.
    let builder = (std::env::var("IDENTITY_ENDPOINT").into_iter())
        .fold(MicrosoftAzureBuilder::new(), MicrosoftAzureBuilder::with_msi_endpoint);
    let mut builder = (AZURE.settings(options)?.into_iter())
        .fold(builder, |builder, (key, value)| builder.with_config(key, value));
    if is_plain_text("Azure", builder.get_config_value(&Endpoint))? {
        builder = builder.with_allow_http(true);
    }
    let host = match (host, builder.get_config_value(&AccountName)) {
        (Some(host), _) => host.to_owned(),
        (None, Some(account)) => format!("{account}.dfs.core.windows.net"),
        (None, None) => {
            return Err(Error::Invalid(format!(
                "`{scheme}://{name}` needs its account, in `AZURE_STORAGE_ACCOUNT_NAME` or the \
                 storage option `azure_storage_account_name`"
            )));
        }
    };
    let (url, hadoop_url) = (format!("{scheme}://{authority}"), format!("abfss://{name}@{host}"));
    let client = builder.with_url(&url).with_http_connector(PlainRefusals).build()?;
    Ok((Arc::new(client), Bucket { name: name.to_owned(), url, hadoop_url }))
}

fn overrides(option: AzureConfigKey, variable: AzureConfigKey) -> bool {
    let is_credential = |key| {
        matches!(key, AccessKey | Token | SasKey | ClientSecret | FederatedTokenFile | UseAzureCli)
    };
    is_credential(option) && (is_credential(variable) || variable == SkipSignature)
}
