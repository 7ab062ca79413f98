//! Any text, as a Debezium event's key and then its value on the next line, gives valid rows or is refused.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((key, value)) = input.split_once('\n') else { return };
    if let Some(rows) = debezium_source::internals::decode_event(key, value) {
        rows.columns().iter().for_each(|it| it.to_data().validate_full().unwrap());
    }
});
