//! An Avro schema that a Kafka Connect converter has written, and the Connect schema that it stands for.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::datum::Encoding;
use crate::Problem;

/// Named types can make a short schema stand for a vast one.
const MOST_TYPES: usize = 50_000;
const MOST_LEVELS: usize = 30;

#[derive(Debug)]
pub(crate) struct AvroSchema {
    encoding: Arc<Encoding>,
    /// As Connect's JSON converter would send it.
    pub(crate) connect: Arc<str>,
}

#[derive(Clone)]
struct Type {
    encoding: Arc<Encoding>,
    connect: Value,
    /// How many types it consists of, and how deeply they are nested.
    count: usize,
    levels: usize,
}

#[derive(Default)]
struct Parser {
    named: HashMap<String, Type>,
    count: usize,
}

impl AvroSchema {
    pub(crate) fn parse(text: &str) -> Result<Self, Problem> {
        let schema =
            serde_json::from_str(text).map_err(|cause| format!("it is not JSON: {cause}"))?;
        let Type { encoding, connect, .. } = Parser::default().parse(&schema, "")?;
        Ok(Self { encoding, connect: connect.to_string().into() })
    }

    /// `None` unless `bytes` are exactly one value of this schema.
    pub(crate) fn to_json(&self, bytes: &[u8]) -> Option<String> {
        self.encoding.to_json(bytes)
    }
}

impl Parser {
    fn parse(&mut self, schema: &Value, namespace: &str) -> Result<Type, Problem> {
        let earlier_count = self.count;
        let mut parsed = match schema {
            Value::Array(branches) => self.union(branches, namespace),
            _ => self.single(schema, namespace),
        }?;
        self.count += 1;
        parsed.count = self.count - earlier_count;
        if self.count > MOST_TYPES || parsed.levels > MOST_LEVELS {
            return Err(format!("it has over {MOST_TYPES} types or {MOST_LEVELS} levels"));
        }
        if let (Some("record" | "enum" | "fixed"), Some(name)) =
            (schema["type"].as_str(), full_name(schema, namespace))
        {
            self.named.insert(name, parsed.clone());
        }
        Ok(parsed)
    }

    fn union(&mut self, branches: &[Value], namespace: &str) -> Result<Type, Problem> {
        let is_null = |it: &Value| it == "null" || it["type"] == "null";
        let [other] = Vec::from_iter(branches.iter().filter(|it| !is_null(it)))[..] else {
            return Err("it has a union of several types, which no column can hold".into());
        };
        let mut inner = self.parse(other, namespace)?;
        let encodings = branches.iter().map(|it| (!is_null(it)).then(|| inner.encoding.clone()));
        inner.connect["optional"] = json!(branches.len() > 1);
        Ok(Type {
            encoding: Arc::new(Encoding::Union(encodings.collect())),
            levels: inner.levels + 1,
            ..inner
        })
    }

    fn single(&mut self, schema: &Value, namespace: &str) -> Result<Type, Problem> {
        let malformed = || format!("it has the malformed type {:.80}", schema.to_string());
        let items =
            |name: &str| schema[name].as_array().filter(|it| !it.is_empty()).ok_or_else(malformed);
        let (kind, mut levels) =
            (schema.as_str().or(schema["type"].as_str()).ok_or_else(malformed)?, 0);
        let (encoding, mut connect) = match kind {
            "boolean" => (Encoding::Boolean, json!({"type": "boolean"})),
            "int" => (
                Encoding::Long,
                json!({"type": schema["connect.type"].as_str().unwrap_or("int32")}),
            ),
            "long" => (Encoding::Long, json!({"type": "int64"})),
            "float" => (Encoding::Float, json!({"type": "float"})),
            "double" => (Encoding::Double, json!({"type": "double"})),
            "bytes" => (Encoding::Bytes, json!({"type": "bytes"})),
            "string" => (Encoding::Text, json!({"type": "string"})),
            "fixed" => {
                let size =
                    schema["size"].as_u64().filter(|it| *it > 0).and_then(|it| it.try_into().ok());
                (Encoding::Fixed(size.ok_or_else(malformed)?), json!({"type": "bytes"}))
            }
            "enum" => {
                let symbols = items("symbols")?.iter().map(Value::to_string).collect();
                (Encoding::Enum(symbols), json!({"type": "string"}))
            }
            "array" => {
                let item = self.parse(&schema["items"], namespace)?;
                levels = item.levels;
                (Encoding::Array(item.encoding), json!({"type": "array", "items": item.connect}))
            }
            "map" => {
                let value = self.parse(&schema["values"], namespace)?;
                levels = value.levels;
                let connect =
                    json!({"type": "map", "keys": {"type": "string"}, "values": value.connect});
                (Encoding::Map(value.encoding), connect)
            }
            "record" => {
                let name = full_name(schema, namespace).ok_or_else(malformed)?;
                let namespace = name.rsplit_once('.').map_or("", |it| it.0);
                let (mut encodings, mut fields) = (Vec::new(), Vec::new());
                for field in items("fields")? {
                    let name =
                        field.get("name").filter(|it| it.is_string()).ok_or_else(malformed)?;
                    let mut parsed = self.parse(&field["type"], namespace)?;
                    parsed.connect["field"] = name.clone();
                    parsed.connect["default"] = in_connect_form(&field["default"], &parsed.connect);
                    levels = levels.max(parsed.levels);
                    encodings.push((name.to_string(), parsed.encoding));
                    fields.push(parsed.connect);
                }
                (Encoding::Record(encodings), json!({"type": "struct", "fields": fields}))
            }
            name => {
                let named = self.named.get(&format!("{namespace}.{name}")).or(self.named.get(name));
                let named = named.ok_or_else(|| {
                    format!("it has the type `{name:.80}`, which is unknown or holds itself")
                })?;
                self.count += named.count;
                return Ok(named.clone());
            }
        };
        match (schema.get("connect.name"), schema.get("logicalType")) {
            (Some(name), _) => connect["name"] = name.clone(),
            (None, Some(logical)) => {
                return Err(format!("it has the type {logical} without a `connect.name`"));
            }
            (None, None) => {}
        }
        connect["parameters"] = schema.get("connect.parameters").cloned().unwrap_or(json!({}));
        Ok(Type { encoding: Arc::new(encoding), connect, count: 0, levels: levels + 1 })
    }
}

fn full_name(schema: &Value, enclosing: &str) -> Option<String> {
    let (name, namespace) =
        (schema["name"].as_str()?, schema["namespace"].as_str().unwrap_or(enclosing));
    Some(if name.contains('.') || namespace.is_empty() {
        name.to_owned()
    } else {
        format!("{namespace}.{name}")
    })
}

/// Avro spells the bytes of a default as one letter each, and Connect in base64.
fn in_connect_form(default: &Value, schema: &Value) -> Value {
    match default {
        Value::String(letters) if schema["type"] == "bytes" => {
            json!(BASE64_STANDARD.encode(Vec::from_iter(letters.chars().map(|it| it as u8))))
        }
        Value::Array(items) => {
            items.iter().map(|it| in_connect_form(it, &schema["items"])).collect()
        }
        Value::Object(members) => {
            let schema_of = |name: &str| {
                let mut fields = schema["fields"].as_array().into_iter().flatten();
                fields.find(|it| it["field"] == name).unwrap_or(&schema["values"])
            };
            members.iter().map(|(name, it)| (name, in_connect_form(it, schema_of(name)))).collect()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_json(schema: Value, bytes: &[u8]) -> Option<String> {
        AvroSchema::parse(&schema.to_string()).unwrap().to_json(bytes)
    }

    #[test]
    fn the_examples_of_the_specification_are_read_and_none_that_is_cut_or_extended() {
        let fields = json!([{"name": "a", "type": "long"}, {"name": "b", "type": "string"}]);
        let longs = || json!({"type": "array", "items": "long"});
        for (schema, bytes, json) in [
            (json!("long"), &b"\x7f"[..], "-64"),
            (json!("long"), b"\x80\x01", "64"),
            (json!("long"), b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "-9223372036854775808"),
            (
                json!({"type": "record", "name": "test", "fields": fields}),
                b"\x36\x06foo",
                r#"{"a":27,"b":"foo"}"#,
            ),
            (longs(), b"\x04\x06\x36\x00", "[3,27]"),
            (longs(), b"\x03\x04\x06\x36\x00", "[3,27]"),
            (json!(["null", "string"]), b"\x00", "null"),
            (json!(["null", "string"]), b"\x02\x02a", r#""a""#),
            (json!({"type": "map", "values": "boolean"}), b"\x02\x02\"\x01\x00", r#"{"\"":true}"#),
            (json!("float"), &0.1_f32.to_le_bytes(), "0.1"),
            (json!("double"), &f64::NAN.to_le_bytes(), r#""NaN""#),
        ] {
            assert_eq!(to_json(schema.clone(), bytes).as_deref(), Some(json));
            assert_eq!(to_json(schema.clone(), &bytes[..bytes.len() - 1]), None, "{json}");
            assert_eq!(to_json(schema, &[bytes, b"\0"].concat()), None, "{json}");
        }
        assert_eq!(to_json(longs(), b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f"), None);
    }

    #[test]
    fn a_schema_that_holds_itself_or_doubles_at_each_level_is_refused() {
        let record = |name: &str, first: Value, second: &str| {
            let fields = json!([{"name": "a", "type": first}, {"name": "b", "type": second}]);
            json!({"type": "record", "name": name, "fields": fields})
        };
        let refusal = |schema: Value| AvroSchema::parse(&schema.to_string()).unwrap_err();
        assert!(refusal(record("r", json!("int"), "r")).contains("holds itself"));
        let doubling = (1..25).fold(record("r0", json!("int"), "int"), |inner, level| {
            record(&format!("r{level}"), inner, &format!("r{}", level - 1))
        });
        assert!(refusal(doubling).contains("50000 types"));
    }
}
