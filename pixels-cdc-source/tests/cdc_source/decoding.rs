//! Values and records.

use pixels_cdc_source::*;

use crate::support::{assert_fails, insert, items, render, reply, table, values};

fn decode_value(declared: &str, bytes: &[u8], options: DecodeOptions) -> Result<String> {
    let decoder = Decoder::new(table(&[("id", "int"), ("value", declared)]), options)?;
    Ok(render(&decoder.decode(&reply(&[insert(&[&[1], bytes])]))?, &["value"]).remove(0))
}

fn decode(records: &[Record], columns: &[&str]) -> Result<Vec<String>> {
    let records: Vec<_> = records.iter().map(Record::encode).collect();
    Ok(render(&Decoder::new(items(), DecodeOptions::default())?.decode(&reply(&records))?, columns))
}

#[test]
fn a_reply_from_googles_encoder_is_read() {
    let table = table(&[
        ("id", "bigint"),
        ("name", "varchar(40)"),
        ("price", "decimal(10,2)"),
        ("active", "boolean"),
        ("added", "date"),
        ("seen", "timestamp(6)"),
    ]);
    let decoder = Decoder::new(table, DecodeOptions::default()).unwrap();
    let rows = decoder.decode(include_bytes!("../wire/poll-response.bin")).unwrap();
    let columns = [
        OP_COLUMN,
        "id",
        "name",
        "price",
        "active",
        "added",
        "seen",
        TXN_ID_COLUMN,
        TOTAL_ORDER_COLUMN,
    ];
    assert_eq!(
        render(&rows, &columns),
        [
            "SNAPSHOT,1,café,19.99,true,2024-01-01,2024-01-01T00:00:00.123456Z,_,_",
            "INSERT,2,_,-0.50,false,_,1969-12-31T23:59:59.999999Z,900,7",
            "UPDATE,1,_,12.25,false,1969-12-31,2024-01-01T00:00:00Z,901,1",
            "DELETE,2,_,_,_,_,_,901,2",
        ]
    );
}

#[test]
fn every_encoding_of_every_type_is_read() {
    let cases: &[(&str, &[u8], &str)] = &[
        ("tinyint", &(-3_i64).to_be_bytes(), "-3"),
        ("smallint", &(-300_i16).to_be_bytes(), "-300"),
        ("int", &[0xff], "-1"),
        ("bigint", &i32::MIN.to_be_bytes(), "-2147483648"),
        ("float", &1.5_f64.to_be_bytes(), "1.5"),
        ("double", &1.5_f32.to_be_bytes(), "1.5"),
        ("boolean", &[1], "true"),
        ("boolean", b"false", "false"),
        ("decimal(10,2)", &(-1999_i64).to_be_bytes(), "-19.99"),
        ("decimal(30,2)", &1999_i128.to_be_bytes(), "19.99"),
        ("decimal(10,2)", b"12345.67", "12345.67"),
        ("decimal(10,2)", b"1.50", "1.50"),
        ("decimal(10,2)", b"-1.2E+3", "-1200.00"),
        ("decimal(10,2)", b"0.005", "0.01"),
        ("decimal(30,2)", b"1234567890123.45", "1234567890123.45"),
        ("decimal(10,4)", &19.99_f32.to_be_bytes(), "19.9900"),
        ("date", &(-1_i32).to_be_bytes(), "1969-12-31"),
        ("time", &1500_i32.to_be_bytes(), "00:00:01.500"),
        ("time(6)", &1_500_000_i64.to_be_bytes(), "00:00:01.500"),
        ("timestamp(3)", &1_000_001_i64.to_be_bytes(), "1970-01-01T00:00:01.000001Z"),
        ("timestamp", &2_i32.to_be_bytes(), "1970-01-03T00:00:00Z"),
        ("char(3)", "é".as_bytes(), "é"),
        ("string", b"", "_"),
        ("varbinary(4)", &[0xff, 0], "ff00"),
        ("int", b"", "_"),
    ];
    for (declared, bytes, expected) in cases {
        assert_eq!(
            decode_value(declared, bytes, DecodeOptions::default()).unwrap(),
            *expected,
            "{declared}"
        );
    }
}

#[test]
fn options_settle_what_bytes_cannot() {
    let options = DecodeOptions::default()
        .with_decimal_form(DecimalForm::Float)
        .with_timestamps_in_millis(true)
        .with_trust_null_flag(true);
    assert_eq!(
        decode_value("timestamp", &1500_i64.to_be_bytes(), options).unwrap(),
        "1970-01-01T00:00:01.500Z"
    );
    assert_eq!(decode_value("string", b"", options).unwrap(), "");
    assert_eq!(decode_value("decimal(10,6)", b"9999", options).unwrap(), "0.000177");
}

#[test]
fn a_value_that_does_not_fit_names_its_column() {
    let cases: &[(&str, &[u8])] = &[
        ("tinyint", &128_i16.to_be_bytes()),
        ("int", &[0, 0, 1]),
        ("float", &f64::MAX.to_be_bytes()),
        ("boolean", &[2]),
        ("decimal(4,2)", b"100.00"),
        ("decimal(10,2)", b"1e2147483647"),
        ("decimal(10,2)", &f32::NAN.to_be_bytes()),
        ("date", &[0; 8]),
        ("timestamp", &i32::MAX.to_be_bytes()),
        ("string", &[0xff]),
        ("binary(1)", &vec![0; MAX_VALUE_BYTES + 1]),
    ];
    for (declared, bytes) in cases {
        assert_fails(
            decode_value(declared, bytes, DecodeOptions::default()),
            &["`shop.item`", "`value`", "offset 1"],
        );
    }
}

#[test]
fn a_delete_is_trusted_only_for_its_key_and_an_empty_one_gives_no_row() {
    let delete = |row: &[&[u8]]| Record::new(Operation::Delete, Some(values(row)), None);
    let rows = decode(&[delete(&[&[1], &[0xff]]), delete(&[b"", b""])], &["id", "name"]);
    assert_eq!(rows.unwrap(), ["1,_"]);
    assert_fails(decode(&[delete(&[b"", b"x"])], &[]), &["`id`", "NULL"]);
}

#[test]
fn an_update_tells_its_former_key_and_its_unchanged_columns() {
    let update = |before: &[u8], name: &[u8]| {
        Record::new(Operation::Update, Some(values(&[before, b""])), Some(values(&[&[2], name])))
    };
    let records =
        [update(&[1], b"a"), update(&[0, 2], b"b"), update(b"", UNAVAILABLE_VALUE.as_bytes())];
    let rows = decode(&records, &["name", PREVIOUS_KEY_COLUMN, UNCHANGED_COLUMN]);
    assert_eq!(rows.unwrap(), ["a,{id: 1},_", "b,_,_", "_,_,[name]"]);
}

#[test]
fn only_freshness_may_be_missing_from_a_row() {
    let short = reply(&[insert(&[&[1]])]);
    let decoder = |last| {
        Decoder::new(table(&[("id", "int"), (last, "timestamp")]), DecodeOptions::default())
            .unwrap()
    };
    assert_eq!(render(&decoder("freshness_ts").decode(&short).unwrap(), &["freshness_ts"]), ["_"]);
    assert_fails(decoder("seen").decode(&short), &["1 values", "2 columns"]);
}
