//! Requests to a REST catalog, with a token that is renewed when it has expired.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use lake_store::Patience;
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::{Error, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a server that says it is busy is asked again, for what may be asked twice.
const BUSY_TIME: Duration = Duration::from_secs(10);

pub(super) struct RestClient {
    client: Client,
    /// The server's defaults, then the user's properties, then the server's overrides. Later ones win.
    pub(super) properties: HashMap<String, String>,
    token: Mutex<Option<String>>,
}

#[derive(Debug)]
pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) body: Bytes,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(default)]
    defaults: HashMap<String, String>,
    #[serde(default)]
    overrides: HashMap<String, String>,
}

impl RestClient {
    pub(super) async fn connect(
        uri: &str,
        mut properties: HashMap<String, String>,
    ) -> Result<Self> {
        properties.insert("uri".to_owned(), uri.to_owned());
        let client =
            Client::builder().timeout(REQUEST_TIMEOUT).build().map_err(Error::unavailable)?;
        let mut own =
            Self { client, token: Mutex::new(properties.get("token").cloned()), properties };
        let mut url = own.url(&["config"], false)?;
        if let Some(warehouse) = own.properties.get("warehouse") {
            url.query_pairs_mut().append_pair("warehouse", warehouse);
        }
        let body = own.get(url).await?.success("the request for its configuration")?;
        let Configuration { defaults, overrides } =
            serde_json::from_slice(&body).map_err(Error::data)?;
        own.properties = defaults.into_iter().chain(own.properties).chain(overrides).collect();
        Ok(own)
    }

    pub(super) fn url(&self, segments: &[&str], has_prefix: bool) -> Result<Url> {
        let prefix =
            self.properties.get("prefix").filter(|_| has_prefix).map_or("", String::as_str);
        let base = format!("{}/v1/{prefix}", self.properties["uri"].trim_end_matches('/'));
        let mut url = Url::parse(&base)
            .map_err(|cause| Error::invalid(format!("the catalog's URI: {cause}")))?;
        url.path_segments_mut()
            .map_err(|()| Error::invalid("the catalog's URI has no path"))?
            .pop_if_empty()
            .extend(segments);
        Ok(url)
    }

    pub(super) async fn get(&self, url: Url) -> Result<Reply> {
        let mut retries = Patience::new(BUSY_TIME).retries();
        loop {
            match self.send(|| self.client.get(url.clone())).await? {
                busy if busy.may_pass() => {
                    retries.wait_after("ask the catalog", busy.failure("a request")).await?
                }
                reply => return Ok(reply),
            }
        }
    }

    pub(super) async fn post(&self, url: Url, body: &Value) -> Result<Reply> {
        self.send(|| self.client.post(url.clone()).json(body)).await
    }

    async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Reply> {
        let mut is_new_token = false;
        loop {
            let mut token = self.token.lock().await;
            if let (None, Some(credential)) = (&*token, self.properties.get("credential")) {
                (*token, is_new_token) = (Some(self.new_token(credential).await?), true);
            }
            let signed = token.iter().fold(request(), RequestBuilder::bearer_auth);
            let reply = self
                .exchange(signed.header("X-Iceberg-Access-Delegation", "vended-credentials"))
                .await?;
            // The protocol has 419 for a token that has expired.
            if is_new_token
                || !matches!(reply.status.as_u16(), 401 | 419)
                || !self.properties.contains_key("credential")
            {
                return Ok(reply);
            }
            *token = None;
        }
    }

    async fn new_token(&self, credential: &str) -> Result<String> {
        let (id, secret) = credential
            .split_once(':')
            .map_or((None, credential), |(id, secret)| (Some(id), secret));
        let property = |name: &str| self.properties.get(name).map(String::as_str);
        let form = [
            ("grant_type", Some("client_credentials")),
            ("client_id", id),
            ("client_secret", Some(secret)),
            ("scope", property("scope").or(Some("catalog"))),
            ("audience", property("audience")),
            ("resource", property("resource")),
        ];
        let form =
            Vec::from_iter(form.into_iter().filter_map(|(name, value)| Some((name, value?))));
        let url = property("oauth2-server-uri")
            .map_or(self.url(&["oauth", "tokens"], false)?.into(), str::to_owned);
        let body =
            self.exchange(self.client.post(url).form(&form)).await?.success("the credential")?;
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        reply["access_token"]
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| Error::data("the catalog gave no token for the credential"))
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Reply> {
        let headers = self
            .properties
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix("header.")?, value)));
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        let reply = request.send().await.map_err(Error::unavailable)?;
        Ok(Reply { status: reply.status(), body: reply.bytes().await.map_err(Error::unavailable)? })
    }
}

impl Reply {
    /// The body, unless the server has refused `what` was asked.
    pub(super) fn success(self, what: &str) -> Result<Bytes> {
        if self.status.is_success() { Ok(self.body) } else { Err(self.failure(what)) }
    }

    fn may_pass(&self) -> bool {
        self.status.is_server_error() || self.status == StatusCode::TOO_MANY_REQUESTS
    }

    fn failure(&self, what: &str) -> Error {
        let text: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let reason = text["error"]["message"]
            .as_str()
            .or(text["error"].as_str())
            .unwrap_or("it gave no reason");
        let message = format!("the catalog answered {what} with {}: {reason}", self.status);
        match self.status {
            _ if self.may_pass() => Error::unavailable(message),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Error::Denied(message),
            _ => Error::data(message),
        }
    }
}

impl fmt::Debug for RestClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RestClient").field("uri", &self.properties["uri"]).finish_non_exhaustive()
    }
}
