//! Avro's container files. The library reads them. Writing goes field by field, which takes a fraction of
//! its time, and each commit writes several.

use std::collections::HashMap;
use std::io::Read;

use apache_avro::types::Value;
use apache_avro::{Reader, Schema};
use serde_json::{Value as Json, json};

use crate::{BoxError, Error, Result};

const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA_KEY: &str = "avro.schema";

#[derive(Debug, Default)]
pub(super) struct Encoder(pub(super) Vec<u8>);

impl Encoder {
    pub(super) fn long(&mut self, value: i64) {
        let mut zigzag = ((value << 1) ^ (value >> 63)).cast_unsigned();
        while zigzag >= 0x80 {
            self.0.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.0.push(zigzag as u8);
    }

    pub(super) fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.long(bytes.as_ref().len() as i64);
        self.0.extend_from_slice(bytes.as_ref());
    }

    /// For a union of NULL and then one type.
    pub(super) fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.long(value.is_some().into());
        value.into_iter().zip([write]).for_each(|(value, write)| write(self, value));
    }

    pub(super) fn array<T>(
        &mut self,
        items: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        if items.len() > 0 {
            self.long(items.len() as i64);
            items.for_each(|item| write(self, item));
        }
        self.long(0);
    }

    /// Writes again what was read, if it consists of numbers and bytes.
    pub(super) fn value(&mut self, value: &Value) {
        match value {
            Value::Boolean(value) => self.0.push((*value).into()),
            Value::Int(value) => self.long((*value).into()),
            Value::Long(value) => self.long(*value),
            Value::Bytes(bytes) => self.bytes(bytes),
            Value::Array(items) => self.array(items.iter(), Self::value),
            Value::Record(fields) => fields.iter().for_each(|(_, field)| self.value(field)),
            Value::Union(_, inner) => self.value(inner),
            _ => {}
        }
    }

    fn header(metadata: &[(&str, impl AsRef<[u8]>)]) -> Self {
        let mut header = Self(MAGIC.to_vec());
        header.array(metadata.iter(), |header, (key, value)| {
            header.bytes(key);
            header.bytes(value);
        });
        header
    }

    /// A file whose one block is the `count` records that were written.
    pub(super) fn into_file(
        self,
        count: usize,
        schema: &Json,
        metadata: &[(&str, String)],
    ) -> Vec<u8> {
        let own = [(SCHEMA_KEY, schema.to_string()), ("avro.codec", "null".to_owned())];
        let (mut file, sync) =
            (Self::header(&[metadata, &own].concat()), rand::random::<[u8; 16]>());
        file.0.extend(sync);
        if count > 0 {
            file.long(count as i64);
            file.bytes(self.0);
            file.0.extend(sync);
        }
        file.0
    }
}

pub(super) fn required(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"name": name, "type": kind.into(), "field-id": id})
}

pub(super) fn optional(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", kind.into()], "default": null, "field-id": id})
}

pub(super) fn record(name: &str, fields: impl IntoIterator<Item = Json>) -> Json {
    json!({"type": "record", "name": name, "fields": Json::from_iter(fields)})
}

pub(super) fn list(id: i32, items: impl Into<Json>) -> Json {
    json!({"type": "array", "items": items.into(), "element-id": id})
}

/// A name that Avro allows, spelt as Iceberg does. Readers go by ids.
pub(super) fn plain_name(name: &str) -> String {
    let escape = |(at, character): (usize, char)| match character {
        '0'..='9' if at == 0 => format!("_{character}"),
        '0'..='9' | 'a'..='z' | 'A'..='Z' | '_' => character.to_string(),
        _ => format!("_x{:X}", u32::from(character)),
    };
    name.char_indices().map(escape).collect()
}

/// A record that was read.
#[derive(Debug, Clone, Copy)]
pub(super) struct Record<'a>(pub(super) &'a [(String, Value)]);

impl<'a> Record<'a> {
    pub(super) fn of(value: Option<&'a Value>) -> Result<Self, BoxError> {
        match value {
            Some(Value::Record(fields)) => Ok(Self(fields)),
            _ => Err("it lacks a record".into()),
        }
    }

    /// `None` if it is missing or NULL.
    pub(super) fn get(self, name: &str) -> Option<&'a Value> {
        self.0.iter().find(|it| it.0 == name).and_then(|it| present(&it.1))
    }

    pub(super) fn long(self, name: &str) -> Option<i64> {
        match self.get(name)? {
            Value::Int(value) => Some((*value).into()),
            Value::Long(value) => Some(*value),
            _ => None,
        }
    }

    pub(super) fn text(self, name: &str) -> Option<&'a str> {
        if let Value::String(text) = self.get(name)? { Some(text) } else { None }
    }
}

pub(super) fn present(value: &Value) -> Option<&Value> {
    match value {
        Value::Null => None,
        Value::Union(_, inner) => present(inner),
        other => Some(other),
    }
}

/// Reads each record of the file at `location`, with its logical types left as their plain ones.
pub(super) fn read_records<T>(
    location: &str,
    content: &[u8],
    mut read: impl FnMut(Record) -> Result<T, BoxError>,
) -> Result<Vec<T>> {
    let mut read_all = || -> Result<_, BoxError> {
        let mut rest = content.strip_prefix(MAGIC).ok_or("it is not Avro")?;
        let metadata = apache_avro::from_avro_datum(&Schema::map(Schema::Bytes), &mut rest, None)?;
        let metadata: HashMap<String, Value> =
            if let Value::Map(it) = metadata { it } else { HashMap::new() };
        let entry = |key| {
            if let Some(Value::Bytes(bytes)) = metadata.get(key) { Some(&bytes[..]) } else { None }
        };
        let mut schema = serde_json::from_slice(entry(SCHEMA_KEY).unwrap_or_default())?;
        simplify(&mut schema);
        let (schema, codec) = (schema.to_string(), entry("avro.codec").unwrap_or(b"null"));
        let header = Encoder::header(&[(SCHEMA_KEY, schema.as_bytes()), ("avro.codec", codec)]);
        Reader::new(header.0.as_slice().chain(rest))?
            .map(|value| read(Record::of(Some(&value?))?))
            .collect()
    };
    read_all().map_err(|cause| Error::data(format!("cannot read {location}: {cause}")))
}

/// Other writers use names with any letter in them, which the library refuses.
fn simplify(schema: &mut Json) {
    match schema {
        Json::Object(members) => {
            members.retain(|key, _| key != "logicalType" && key != "default");
            if let Some(Json::String(name)) = members.get_mut("name") {
                *name = plain_name(name);
            }
            members.values_mut().for_each(simplify);
        }
        Json::Array(items) => items.iter_mut().for_each(simplify),
        _ => {}
    }
}
