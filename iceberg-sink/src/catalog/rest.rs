//! A catalog that speaks Iceberg's REST protocol.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use iceberg::TableIdent;
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::rest_client::RestClient;
use super::{NewTable, Version};
use crate::format::{Metadata, MetadataUpdate};
use crate::storage::Storage;
use crate::task::blocking;
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Rest {
    client: RestClient,
    table: TableIdent,
    /// Those that the user gave, which count for more than a table's.
    own_properties: Secrets,
    storage: Storage,
}

#[derive(Default, Deserialize)]
struct Secrets(HashMap<String, String>);

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded<M> {
    metadata_location: String,
    metadata: M,
    config: Option<Secrets>,
    storage_credentials: Option<Vec<Credential>>,
}

#[derive(Deserialize)]
struct Credential {
    prefix: String,
    config: Secrets,
}

impl Rest {
    pub(super) async fn open(
        uri: &str,
        table: TableIdent,
        properties: HashMap<String, String>,
    ) -> Result<Self> {
        let client = RestClient::connect(uri, properties.clone()).await?;
        Ok(Self { client, table, own_properties: Secrets(properties), storage: Storage::default() })
    }

    pub(super) async fn load(&self) -> Result<Option<Version>> {
        let reply = self.client.get(self.url(&["tables", self.table.name()])?).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let (metadata_bytes, loaded) =
            (reply.body.len(), parse(reply.success("the request for the table")?).await?);
        let folder = loaded.metadata.definition.location();
        let credentials = loaded.storage_credentials.into_iter().flatten();
        let credential = credentials
            .filter(|it| format!("{folder}/").starts_with(&it.prefix))
            .max_by_key(|it| it.prefix.len());
        let mut properties = self.client.properties.clone();
        properties.extend(loaded.config.unwrap_or_default().0);
        properties.extend(credential.map(|it| it.config).unwrap_or_default().0);
        // A token that was vended for other keys would spoil the user's.
        if self.own_properties.0.contains_key("s3.access-key-id") {
            properties.remove("s3.session-token");
        }
        properties.extend(self.own_properties.0.clone());
        let (location, storage) =
            (loaded.metadata_location, self.storage.with_properties(&properties)?);
        Ok(Some(Version { location, metadata: Arc::new(loaded.metadata), metadata_bytes, storage }))
    }

    pub(super) async fn create(&self, mut table: NewTable) -> Result<()> {
        let mut requests = Vec::new();
        if self.client.get(self.url(&[])?).await?.status == StatusCode::NOT_FOUND {
            let namespace = json!({"namespace": self.table.namespace().as_ref(), "properties": {}});
            requests.push((self.client.url(&["namespaces"], true)?, namespace));
        }
        table
            .properties
            .insert("format-version".to_owned(), (table.format_version as u8).to_string());
        let spec = table
            .spec
            .bind(table.schema.clone())
            .map_err(|cause| Error::invalid(cause.to_string()))?;
        let body = json!({"name": self.table.name(), "schema": table.schema, "partition-spec": spec, "properties": table.properties});
        requests.push((self.url(&["tables"])?, body));
        for (url, body) in requests {
            let reply = self.client.post(url, &body).await?;
            if reply.status != StatusCode::CONFLICT {
                reply.success("the request to create the table")?;
            }
        }
        Ok(())
    }

    pub(super) async fn commit(
        &self,
        base: &Version,
        change: &MetadataUpdate,
    ) -> Result<Option<Version>> {
        let body = json!({
            "identifier": {"namespace": self.table.namespace().as_ref(), "name": self.table.name()},
            "requirements": change.requirements(&base.metadata),
            "updates": change.updates(&base.metadata),
        });
        let reply = self.client.post(self.url(&["tables", self.table.name()])?, &body).await?;
        if matches!(
            reply.status,
            StatusCode::CONFLICT | StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST
        ) {
            // The refresh that follows tells a table that was dropped.
            let Some(now) = self.load().await? else { return Ok(None) };
            // A gateway may have sent the request twice, so that it has conflicted with itself.
            let has_landed = change.snapshot.as_ref().is_some_and(|own| {
                now.metadata
                    .snapshot(own.snapshot_id)
                    .is_some_and(|it| it.manifest_list == own.manifest_list)
            });
            // 400 is also the answer if a commit on another branch has taken the sequence number.
            if reply.status != StatusCode::BAD_REQUEST || now.location != base.location {
                return Ok(has_landed.then_some(now));
            }
        }
        let (metadata_bytes, loaded) = (reply.body.len(), parse(reply.success("a commit")?).await?);
        let (location, storage) = (loaded.metadata_location, base.storage.clone());
        Ok(Some(Version { location, metadata: Arc::new(loaded.metadata), metadata_bytes, storage }))
    }

    fn url(&self, within_namespace: &[&str]) -> Result<Url> {
        let namespace = self.table.namespace().to_url_string();
        self.client.url(&[&["namespaces", &namespace], within_namespace].concat(), true)
    }
}

async fn parse(body: Bytes) -> Result<Loaded<Metadata>> {
    blocking(move || {
        let Loaded::<&RawValue> { metadata_location, metadata, config, storage_credentials } =
            serde_json::from_slice(&body).map_err(Error::unavailable)?;
        Ok(Loaded {
            metadata_location,
            metadata: Metadata::parse(metadata.get().as_bytes())?,
            config,
            storage_credentials,
        })
    })
    .await
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
