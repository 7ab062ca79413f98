//! A catalog that speaks Iceberg's REST protocol.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use iceberg::CatalogBuilder;
use iceberg::spec::TableMetadata;
use iceberg::table::Table;
use iceberg_catalog_rest::{
    AuthManager, AuthSession, CommitTableRequest, CommitTableResponse, HttpClient, HttpRequest,
    OAuth2Manager, RestCatalog, RestCatalogBuilder,
};
use reqwest::{Client, StatusCode, Url};

use super::Change;
use crate::storage::Stores;
use crate::{Error, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Rest {
    pub(super) tables: RestCatalog,
    client: Client,
    session: Arc<OnceLock<Session>>,
}

/// What the catalog's client has settled with the server, which a commit needs too.
struct Session {
    auth: Arc<dyn AuthSession>,
    properties: HashMap<String, String>,
}

/// Authenticates as the `iceberg` crate would, and keeps the session.
struct SessionKeeper {
    oauth: OAuth2Manager,
    session: Arc<OnceLock<Session>>,
}

impl Rest {
    pub(super) async fn open(
        name: &str,
        uri: &str,
        mut properties: HashMap<String, String>,
    ) -> Result<Self> {
        let uri = uri.trim_end_matches('/');
        properties.insert("uri".to_owned(), uri.to_owned());
        let client =
            Client::builder().timeout(REQUEST_TIMEOUT).build().map_err(Error::unavailable)?;
        let session = Arc::new(OnceLock::new());
        let oauth = OAuth2Manager::new(format!("{uri}/v1/oauth/tokens"));
        let builder = RestCatalogBuilder::default()
            .with_client(client.clone())
            .with_auth_manager(SessionKeeper { oauth, session: session.clone() })
            .with_storage_factory(Arc::new(Stores::default()));
        Ok(Self { tables: builder.load(name, properties).await?, client, session })
    }

    pub(super) async fn commit(
        &self,
        table: &Table,
        change: Change,
    ) -> Result<Option<(String, TableMetadata)>> {
        let (requirements, updates) = (change.requirements, change.built.changes);
        let body = CommitTableRequest {
            identifier: Some(table.identifier().clone()),
            requirements,
            updates,
        };
        let reply =
            self.request(table).await?.json(&body).send().await.map_err(Error::unavailable)?;
        match reply.status() {
            StatusCode::OK => {
                let reply: CommitTableResponse = reply.json().await.map_err(Error::unavailable)?;
                Ok(Some((reply.metadata_location, reply.metadata)))
            }
            // The refresh that follows tells a table that was dropped.
            StatusCode::CONFLICT | StatusCode::NOT_FOUND => Ok(None),
            status => {
                let text: serde_json::Value = reply.json().await.unwrap_or_default();
                let reason = text["error"]["message"].as_str().unwrap_or("it gave no reason");
                let message = format!("the catalog answered a commit with {status}: {reason}");
                let is_passing =
                    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
                Err(if is_passing { Error::unavailable(message) } else { Error::data(message) })
            }
        }
    }

    async fn request(&self, table: &Table) -> Result<reqwest::RequestBuilder> {
        let Session { auth, properties } =
            self.session.get().ok_or_else(|| Error::data("the catalog has no session"))?;
        let base = ["uri", "prefix"].map(|name| properties.get(name).map_or("", String::as_str));
        let mut url = Url::parse(&base.join("/v1/")).map_err(Error::data)?;
        let name = table.identifier();
        url.path_segments_mut()
            .map_err(|()| Error::data("the catalog's URI has no path"))?
            .pop_if_empty()
            .extend(["namespaces", &name.namespace().to_url_string(), "tables", name.name()]);

        let mut signed =
            HttpRequest::new(reqwest::Request::new(reqwest::Method::POST, url.clone()));
        auth.authenticate(&mut signed).await?;
        let headers = properties
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix("header.")?, value)));
        let request = self.client.post(url).headers(signed.headers().clone());
        Ok(headers.fold(request, |request, (name, value)| request.header(name, value)))
    }
}

#[async_trait]
impl AuthManager for SessionKeeper {
    async fn init_session(
        &self,
        client: &HttpClient,
        properties: &HashMap<String, String>,
    ) -> iceberg::Result<Box<dyn AuthSession>> {
        self.oauth.init_session(client, properties).await
    }

    async fn catalog_session(
        &self,
        client: &HttpClient,
        properties: &HashMap<String, String>,
    ) -> iceberg::Result<Arc<dyn AuthSession>> {
        let auth = self.oauth.catalog_session(client, properties).await?;
        Ok(self
            .session
            .get_or_init(|| Session { auth, properties: properties.clone() })
            .auth
            .clone())
    }
}

impl fmt::Debug for SessionKeeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.oauth.fmt(f)
    }
}

impl fmt::Debug for Rest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tables.fmt(f)
    }
}
