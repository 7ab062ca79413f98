//! The parts of a record. Values stay as JSON text until their column's type is known.

use std::borrow::Cow;

use change_stream::TableName;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Problem;

pub(crate) type Object<'a> = IndexMap<String, &'a RawValue>;

#[derive(Debug, Deserialize)]
pub(crate) struct Record<'a> {
    #[serde(borrow)]
    pub(crate) topic: Cow<'a, str>,
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    /// It may not be missing, since `null` deletes a row.
    #[serde(borrow)]
    value: &'a RawValue,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct WithSchema<'a> {
    #[serde(borrow)]
    schema: &'a RawValue,
    #[serde(borrow)]
    payload: &'a RawValue,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Envelope<'a> {
    pub(crate) op: String,
    #[serde(borrow)]
    pub(crate) before: Option<Object<'a>>,
    #[serde(borrow)]
    pub(crate) after: Option<Object<'a>>,
    #[serde(default)]
    pub(crate) source: Origin,
    #[serde(skip)]
    pub(crate) schema: Option<&'a str>,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Origin {
    db: Option<String>,
    schema: Option<String>,
    table: Option<String>,
    pub(crate) lsn: Option<serde_json::Value>,
    pub(crate) ts_ms: Option<i64>,
}

impl<'a> Record<'a> {
    pub(crate) fn parse(line: &'a [u8]) -> Result<Self, Problem> {
        serde_json::from_slice(line).map_err(|cause| {
            format!("it is not an object with a topic, a key and a value: {cause}")
        })
    }

    pub(crate) fn key(&self) -> Result<Option<Object<'a>>, Problem> {
        let Some(key) = self.key else { return Ok(None) };
        serde_json::from_str(unwrapped(key).1)
            .map_err(|cause| format!("its key is not an object: {cause}"))
    }

    pub(crate) fn key_schema(&self) -> Option<&'a str> {
        unwrapped(self.key?).0
    }

    /// `None` for a tombstone.
    pub(crate) fn envelope(&self) -> Result<Option<Envelope<'a>>, Problem> {
        let (schema, payload) = unwrapped(self.value);
        let envelope: Option<Envelope> = serde_json::from_str(payload)
            .map_err(|cause| format!("its value is not a Debezium envelope: {cause}"))?;
        Ok(envelope.map(|envelope| Envelope { schema, ..envelope }))
    }

    /// Whether it is a heartbeat, a message, or news of a transaction or a schema.
    pub(crate) fn is_about_no_row(&self) -> bool {
        let Ok(value) = serde_json::from_str::<Object>(unwrapped(self.value).1) else {
            return false;
        };
        match value.get("op") {
            Some(op) => op.get() == r#""m""#,
            None => {
                let has = |name: &str| value.contains_key(name);
                has("tableChanges")
                    || has("ddl")
                    || has("event_count")
                    || has("ts_ms") && value.len() == 1
            }
        }
    }
}

impl Origin {
    /// Where it names no table, the last two parts of the topic do.
    pub(crate) fn table_name(&self, topic: &str) -> TableName {
        let mut parts = topic.rsplit('.');
        let (table, schema) = (parts.next().unwrap_or(topic), parts.next().unwrap_or("default"));
        TableName {
            schema: self.schema.as_deref().or(self.db.as_deref()).unwrap_or(schema).to_owned(),
            table: self.table.as_deref().unwrap_or(table).to_owned(),
        }
    }
}

/// The schema, if there is one, and the payload.
fn unwrapped(part: &RawValue) -> (Option<&str>, &str) {
    match serde_json::from_str::<WithSchema>(part.get()) {
        Ok(it) => (Some(it.schema.get()).filter(|it| *it != "null"), it.payload.get()),
        Err(_) => (None, part.get()),
    }
}
