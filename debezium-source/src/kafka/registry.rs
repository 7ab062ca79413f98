//! A key or a value as JSON: as it came, or from Avro through a schema registry.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use change_stream::{Error, ErrorKind, Result};
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use tokio::runtime::Handle;

use crate::Problem;
use crate::avro::AvroSchema;
use crate::decoder::Refusal;
use crate::event::Part;

/// A registry with Confluent's interface.
#[derive(Clone)]
pub(super) struct Registry {
    url: Url,
    client: reqwest::Client,
    runtime: Handle,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    schema: String,
    schema_type: Option<String>,
}

impl Registry {
    pub(super) fn new(url: &str, timeout: std::time::Duration) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|it| matches!(it.scheme(), "http" | "https"));
        let url = url.ok_or(Error::new(
            ErrorKind::Invalid,
            "the schema registry must be an http:// or https:// URL",
        ))?;
        let client = reqwest::Client::builder().timeout(timeout).build().map_err(failure)?;
        Ok(Self { url, client, runtime: Handle::current() })
    }

    /// `None` if it has no such schema. The inner error is one that asking again would not mend.
    async fn fetch(&self, id: u32) -> Result<Option<Result<AvroSchema, Problem>>> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/schemas/ids/{id}", self.url.path().trim_end_matches('/')));
        let reply = self.client.get(url).send().await.map_err(failure)?;
        if reply.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let found: Registered =
            reply.error_for_status().map_err(failure)?.json().await.map_err(failure)?;
        Ok(Some(match found.schema_type.as_deref() {
            None | Some("AVRO") => AvroSchema::parse(&found.schema),
            Some(other) => Err(format!("it is {other:.20}, not Avro")),
        }))
    }
}

fn failure(error: reqwest::Error) -> Error {
    let is_refused = error.status().is_some_and(|it| matches!(it.as_u16(), 400..=407));
    let kind = if is_refused { ErrorKind::Invalid } else { ErrorKind::Unavailable };
    Error::new(kind, error.without_url()).context("cannot ask the schema registry")
}

#[derive(Debug)]
pub(super) struct Unpacked {
    schema: Option<Arc<str>>,
    payload: String,
}

impl Unpacked {
    pub(super) fn part(&self) -> Part<'_> {
        Part { schema: self.schema.as_deref(), payload: &self.payload }
    }
}

/// Unpacks the keys, or the values, of one topic.
pub(super) struct Unpacker {
    registry: Option<Registry>,
    avro_schemas: HashMap<u32, Result<AvroSchema, Problem>>,
    /// Most of a JSON record is its schema, which need not be parsed if it is that of the last.
    json_schema: Option<Arc<str>>,
}

impl Unpacker {
    pub(super) fn new(registry: Option<Registry>) -> Self {
        Self { registry, avro_schemas: HashMap::new(), json_schema: None }
    }

    /// The outer error is the registry's.
    pub(super) fn unpack(&mut self, bytes: &[u8]) -> Result<Result<Unpacked, Refusal>> {
        let &[0, a, b, c, d, ref datum @ ..] = bytes else { return Ok(self.json(bytes)) };
        let Some(registry) = &self.registry else {
            return Ok(Err(Refusal::Fatal(
                "it is Avro; give the registry with `--schema-registry`".into(),
            )));
        };
        let id = u32::from_be_bytes([a, b, c, d]);
        let schema = match self.avro_schemas.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => match registry.runtime.block_on(registry.fetch(id))? {
                Some(schema) => new.insert(schema),
                // Not kept, as a replica may only be behind.
                None => {
                    return Ok(Err(Refusal::Bad(format!(
                        "its Avro schema has the id {id}, but the registry does not have it"
                    ))));
                }
            },
        };
        Ok(match schema {
            Ok(schema) => schema
                .to_json(datum)
                .map(|payload| Unpacked { schema: Some(schema.connect.clone()), payload })
                .ok_or_else(|| {
                    Refusal::Bad(format!("it does not fit its Avro schema, which has the id {id}"))
                }),
            Err(problem) => {
                Err(Refusal::Fatal(format!("its Avro schema has the id {id}, but {problem}")))
            }
        })
    }

    fn json(&mut self, bytes: &[u8]) -> Result<Unpacked, Refusal> {
        let text = str::from_utf8(bytes)
            .map_err(|_| "it is neither JSON nor Avro with a schema's id".to_owned())?;
        let after_known_schema = || {
            let rest =
                text.strip_prefix(r#"{"schema":"#)?.strip_prefix(self.json_schema.as_deref()?)?;
            rest.strip_prefix(r#","payload":"#)?.strip_suffix('}')
        };
        let payload = after_known_schema().unwrap_or_else(|| {
            let part = Part::of_json(text);
            self.json_schema = part.schema.map(Arc::from);
            part.payload
        });
        Ok(Unpacked { schema: self.json_schema.clone(), payload: payload.to_owned() })
    }
}
