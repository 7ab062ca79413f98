//! The schema that Kafka Connect sends with an event.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Problem;
use crate::reading::{Form, Reading};

#[derive(Debug, Deserialize)]
pub(crate) struct ConnectSchema {
    #[serde(rename = "type")]
    kind: String,
    /// The logical type.
    #[serde(default)]
    name: String,
    /// Its name within a struct.
    #[serde(default)]
    pub(crate) field: String,
    #[serde(default)]
    pub(crate) optional: bool,
    pub(crate) default: Option<Box<RawValue>>,
    #[serde(default)]
    parameters: HashMap<String, String>,
    #[serde(default)]
    fields: Vec<ConnectSchema>,
    items: Option<Box<ConnectSchema>>,
    keys: Option<Box<ConnectSchema>>,
    values: Option<Box<ConnectSchema>>,
}

impl ConnectSchema {
    /// The columns of a row, from the schema of its envelope, or those of a key from its own.
    pub(crate) fn columns_in(envelope: &str) -> Result<Vec<Self>, Problem> {
        let mut envelope: Self = serde_json::from_str(envelope)
            .map_err(|cause| format!("its schema is malformed: {cause}"))?;
        let is_row = |it: &Self| it.field == "after" && it.kind == "struct";
        Ok(match envelope.fields.iter().position(is_row) {
            Some(at) => envelope.fields.swap_remove(at).fields,
            None => envelope.fields,
        })
    }

    /// `None` for a type that is not known.
    pub(crate) fn reading(&self) -> Option<Reading> {
        let time = |has_zone, form| Reading::Timestamp { has_zone, form };
        let prefixes = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."];
        let logical = prefixes.iter().find_map(|it| self.name.strip_prefix(it)).unwrap_or_default();
        Some(match (logical, self.kind.as_str()) {
            ("Decimal", _) => self.decimal()?,
            ("VariableScaleDecimal", _) => Reading::LongDecimal { scale: None },
            ("Date" | "IsoDate", _) => Reading::Date,
            ("Time", _) => Reading::Span(Form::Millis),
            ("MicroTime" | "MicroDuration", "int64") => Reading::Span(Form::Micros),
            ("NanoTime" | "NanoDuration", "int64") => Reading::Span(Form::Nanos),
            ("Timestamp", _) => time(false, Some(Form::Millis)),
            ("MicroTimestamp", _) => time(false, Some(Form::Micros)),
            ("NanoTimestamp", _) => time(false, Some(Form::Nanos)),
            ("IsoTimestamp", _) => time(false, None),
            ("ZonedTimestamp", _) => time(true, None),
            (_, "boolean") => Reading::Boolean,
            (_, "int8") => Reading::Integer(DataType::Int8),
            (_, "int16") => Reading::Integer(DataType::Int16),
            (_, "int32") => Reading::Integer(DataType::Int32),
            (_, "int64") => Reading::Integer(DataType::Int64),
            (_, "float" | "float32") => Reading::Float,
            (_, "double" | "float64") => Reading::Double,
            (_, "string") => Reading::Text,
            (_, "bytes") => Reading::Bytes,
            (_, "array") => Reading::List(Box::new(self.items.as_ref()?.reading()?)),
            (_, "map") if self.keys.as_ref()?.kind == "string" => {
                Reading::Map(Box::new(self.values.as_ref()?.reading()?))
            }
            (_, "struct") => {
                let named = self.fields.iter().map(|it| Some((it.field.clone(), it.reading()?)));
                Reading::Struct(named.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    fn decimal(&self) -> Option<Reading> {
        let number = |name: &str| self.parameters.get(name)?.parse::<i32>().ok();
        let scale = number("scale")?;
        // MySQL's unsigned bigint names no precision.
        let precision = number("connect.decimal.precision").unwrap_or(38);
        Some(match (1..=38).contains(&precision) && (0..=precision).contains(&scale) {
            true => Reading::Decimal {
                precision: precision as u8,
                scale: scale as u8,
                form: Some(Form::Base64),
            },
            false => Reading::LongDecimal { scale: Some(scale) },
        })
    }
}
