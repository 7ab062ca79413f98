//! Avro as the JSON that Kafka Connect would have written for the same record.
//!
//! Avro libraries drop the attributes in which Connect names a column's type, so the schema is read here.

mod datum;
mod schema;

pub(crate) use schema::AvroSchema;
