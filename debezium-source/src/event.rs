//! The parts of a record. Values stay as JSON text until their column's type is known.

use change_stream::TableName;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Problem;

pub(crate) type Object<'a> = IndexMap<String, &'a RawValue>;

#[derive(Debug)]
pub(crate) struct Record<'a> {
    pub(crate) key: Option<Part<'a>>,
    pub(crate) value: Part<'a>,
}

/// A key or a value, as JSON that may yet prove malformed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Part<'a> {
    pub(crate) schema: Option<&'a str>,
    pub(crate) payload: &'a str,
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
    /// The size of its values.
    pub(crate) fn len(&self) -> usize {
        self.key.map_or(0, |it| it.payload.len()) + self.value.payload.len()
    }

    pub(crate) fn key(&self) -> Result<Option<Object<'a>>, Problem> {
        let Some(key) = self.key else { return Ok(None) };
        serde_json::from_str(key.payload)
            .map_err(|cause| format!("its key is not an object: {cause}"))
    }

    pub(crate) fn key_schema(&self) -> Option<&'a str> {
        self.key?.schema
    }

    /// `None` for a tombstone.
    pub(crate) fn envelope(&self) -> Result<Option<Envelope<'a>>, Problem> {
        let Part { schema, payload } = self.value;
        let envelope: Option<Envelope> = serde_json::from_str(payload)
            .map_err(|cause| format!("its value is not a Debezium envelope: {cause}"))?;
        Ok(envelope.map(|envelope| Envelope { schema, ..envelope }))
    }

    /// Whether it is a heartbeat, a message, or news of a transaction or a schema.
    pub(crate) fn is_about_no_row(&self) -> bool {
        let Ok(value) = serde_json::from_str::<Object>(self.value.payload) else {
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

impl<'a> Part<'a> {
    pub(crate) const NULL: Self = Self { schema: None, payload: "null" };

    /// As Kafka Connect's JSON converter writes it, with a schema or without.
    pub(crate) fn of_json(json: &'a str) -> Self {
        match serde_json::from_str::<WithSchema>(json) {
            Ok(it) => Self {
                schema: Some(it.schema.get()).filter(|it| *it != "null"),
                payload: it.payload.get(),
            },
            Err(_) => Self { schema: None, payload: json },
        }
    }
}
