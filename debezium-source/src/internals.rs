//! Entry points for fuzzing. They may change in any release.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use change_stream::{OnSchemaChange, Target};

use crate::avro::AvroSchema;
use crate::decoder::Decoder;
use crate::event::{Part, Record};
use crate::kafka::Stamp;

/// An event for a table whose key is `id`. `None` if it is refused.
pub fn decode_event(key: &str, value: &str) -> Option<RecordBatch> {
    let target = Target::new(None, Arc::new(Schema::empty()), Default::default());
    let mut decoder = Decoder::new(target, vec!["id".into()], Vec::new(), OnSchemaChange::Follow);
    let record = Record { key: Some(Part::of_json(key)), value: Part::of_json(value) };
    Stamp::of(record.value.payload, 0);
    decoder.push(&record, ()).ok()?;
    Some(decoder.finish().expect("a record that was taken must fit its batch").0)
}

/// The Connect schema and the JSON for an Avro value. `None` if either is refused.
pub fn avro_to_json(schema: &str, datum: &[u8]) -> Option<(Arc<str>, String)> {
    let schema = AvroSchema::parse(schema).ok()?;
    schema.to_json(datum).map(|json| (schema.connect, json))
}
