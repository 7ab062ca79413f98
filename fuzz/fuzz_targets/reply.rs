//! Any bytes, as a reply for any table, give valid rows or a bad record.

#![no_main]

use std::sync::Arc;

use pixels_cdc_source::pixels_metadata::{Column, TableDefinition};
use pixels_cdc_source::{DecimalForm, DecodeOptions, Decoder, Error};

const TYPES: [&str; 14] = [
    "bigint",
    "string",
    "decimal(10,2)",
    "boolean",
    "date",
    "timestamp",
    "tinyint",
    "smallint",
    "int",
    "float",
    "double",
    "time",
    "binary(8)",
    "decimal(38,38)",
];
const FORMS: [DecimalForm; 4] =
    [DecimalForm::Auto, DecimalForm::Unscaled, DecimalForm::Text, DecimalForm::Float];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let &[first_type, choices, ref reply @ ..] = input else { return };
    let types =
        TYPES.iter().cycle().skip(first_type.into()).take(usize::from(choices >> 4) % 6 + 1);
    let column = |(declared, number): (&&str, u8)| {
        Column::new(format!("c{number}"), declared.parse().unwrap())
    };
    let table =
        TableDefinition::new("d", "t", types.zip(0..).map(column).collect(), ["c0"]).unwrap();
    let mut options = DecodeOptions::default();
    options.decimal_form = FORMS[usize::from(choices & 3)];
    options.timestamps_in_millis = choices & 4 != 0;
    options.trust_null_flag = choices & 8 != 0;

    match Decoder::new(Arc::new(table), options).unwrap().decode(reply) {
        Ok(rows) => rows.columns().iter().for_each(|it| it.to_data().validate_full().unwrap()),
        Err(error) => assert!(matches!(error, Error::BadRecord { .. }), "{error}"),
    }
});
