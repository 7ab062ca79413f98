//! Files with a JSON object on each line.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use arrow::json::ReaderBuilder;
use arrow::json::reader::infer_json_schema_from_iterator;
use serde_json::{Map, Value};

use super::{FileRows, cast_exactly, field_named};
use crate::text::read_text;

/// Writers of JSON leave NULLs out, so a known column that no line has is NULL too.
pub(super) fn read(path: &Path, known: &Schema) -> Result<FileRows> {
    let text = read_text(path)?;
    let mut fields: Vec<Field> = Vec::new();
    let found = infer_schema(&text)?;
    for field in found.fields() {
        let data_type = match (field_named(known, field.name()), field.data_type()) {
            (Some(known), _) => known.data_type(),
            (None, DataType::Null) => &DataType::Utf8,
            (None, inferred) => inferred,
        };
        fields.push(Field::new(field.name(), data_type.clone(), true));
    }
    let missing = known.fields().iter().filter(|field| field_named(&found, field.name()).is_none());
    fields.extend(missing.map(|field| field.as_ref().clone().with_nullable(true)));

    // Arrow's reader would cut 1.5 to an integer, and guess the unit of a bare timestamp.
    let as_read = |field: &Field| match field.data_type() {
        exact if exact.is_integer() || exact.is_temporal() || exact.is_decimal() => {
            field.clone().with_data_type(DataType::Utf8)
        }
        _ => field.clone(),
    };
    let schema = Arc::new(Schema::new(fields.iter().map(as_read).collect::<Vec<_>>()));
    let reader =
        ReaderBuilder::new(schema.clone()).with_coerce_primitive(true).build(text.as_bytes())?;
    FileRows { schema, batches: reader.collect::<Result<_, _>>()? }
        .converted(Arc::new(Schema::new(fields)), cast_exactly)
}

fn infer_schema(text: &str) -> Result<Schema> {
    let objects = serde_json::Deserializer::from_str(text).into_iter::<Map<String, Value>>();
    let values = objects.map(|object| {
        object.map(Value::Object).map_err(|cause| ArrowError::JsonError(cause.to_string()))
    });
    infer_json_schema_from_iterator(values).context("expected a JSON object on each line")
}
