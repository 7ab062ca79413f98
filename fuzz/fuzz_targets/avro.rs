//! Any bytes, as an Avro schema and then a value on the next line, give valid JSON or are refused.

#![no_main]

use serde_json::value::RawValue;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let (Some(Ok(schema)), Some(datum)) = (parts.next().map(str::from_utf8), parts.next()) else {
        return;
    };
    if let Some((connect_schema, json)) = debezium_source::internals::avro_to_json(schema, datum) {
        for text in [&*connect_schema, &json] {
            serde_json::from_str::<&RawValue>(text).unwrap();
        }
    }
});
