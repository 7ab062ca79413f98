//! Values that could be in several forms.

use pixels_cdc_source::ColumnForm::*;
use pixels_cdc_source::*;

use crate::support::{Shop, assert_fails, drain, insert, render, reply, table, values};

/// The column `v`, with its values joined by spaces.
fn decode(declared: &str, form: Option<ColumnForm>, column: &[&[u8]]) -> Result<String> {
    let decoder = Decoder::new(table(&[("id", "int"), ("v", declared)]), DecodeOptions::default())?;
    let decoder = form.into_iter().try_fold(decoder, |it, form| it.with_column_form("V", form))?;
    let records: Vec<_> = column.iter().map(|value| insert(&[&[1], value])).collect();
    Ok(render(&decoder.decode(&reply(&records))?, &["v"]).join(" "))
}

#[test]
fn a_lone_value_that_fits_two_forms_needs_a_declared_one() {
    let cases: &[(&str, &[u8], ColumnForm, &str)] = &[
        ("timestamp", &1_709_210_096_789_i64.to_be_bytes(), Millis, "2024-02-29T12:34:56.789Z"),
        ("timestamp", &1_709_210_096_789_i64.to_be_bytes(), Micros, "1970-01-20T18:46:50.096789Z"),
        ("timestamp", &(-1_000_000_000_000_i64).to_be_bytes(), Millis, "1938-04-24T22:13:20Z"),
        ("timestamp", &253_402_300_799_000_i64.to_be_bytes(), Millis, "9999-12-31T23:59:59Z"),
        (
            "timestamp",
            &1_709_210_096_789_012_300_i64.to_be_bytes(),
            Nanos,
            "2024-02-29T12:34:56.789012Z",
        ),
        ("timestamp", &19_782_i64.to_be_bytes(), Days, "2024-02-29T00:00:00Z"),
        ("date", &19_782_i64.to_be_bytes(), Days, "2024-02-29"),
        ("decimal(12,8)", b"9016", Float, "0.00016803"),
        ("decimal(12,8)", b"9016", Text, "9016.00000000"),
        ("decimal(10,2)", &19.995_f64.to_be_bytes(), Double, "20.00"),
        ("float", b"1.50", Text, "1.5"),
        ("double", b"19.99", Text, "19.99"),
        ("bigint", b"1234", Text, "1234"),
        ("smallint", b"12", Text, "12"),
        ("timestamp", &10_413_792_000_000_i64.to_be_bytes(), Millis, "2300-01-01T00:00:00Z"),
        ("int", b"1234", Raw, "825373492"),
        ("binary", b"AP8Q", Base64, "00ff10"),
        ("binary", b"AP8Q", Raw, "41503851"),
    ];
    for &(declared, bytes, form, expected) in cases {
        assert_fails(decode(declared, None, &[bytes]), &["`v`", form.as_str()]);
        assert_eq!(decode(declared, Some(form), &[bytes]).unwrap(), expected);
    }
}

#[test]
fn the_other_values_of_a_column_settle_its_form_wherever_they_stand() {
    let cases: &[(&str, &[&[u8]], &str)] = &[
        ("decimal(12,8)", &[b"9016", &0.5_f32.to_be_bytes()], "0.00016803 0.50000000"),
        ("decimal(12,8)", &[b"0.5", b"9016"], "0.50000000 9016.00000000"),
        ("float", &[b"9016", &0.5_f32.to_be_bytes()], "0.00016803 0.5"),
        ("int", &[b"1234", &[0, 0, 0, 1]], "825373492 1"),
        ("binary", &[b"abcd", &[0xff]], "61626364 ff"),
        ("tinyint", &[b"1", &[2]], "49 2"),
        ("timestamp", &[&157_766_400_000_000_i64.to_be_bytes()], "1975-01-01T00:00:00Z"),
        ("timestamp", &[&170_000_000_000_000_i64.to_be_bytes()], "1975-05-22T14:13:20Z"),
    ];
    for &(declared, column, expected) in cases {
        assert_eq!(decode(declared, None, column).unwrap(), expected);
    }
    let (near_1970, in_2024) = (1000_i64 * 1000, 1_709_210_096_789_i64);
    assert_fails(
        decode("timestamp", None, &[&near_1970.to_be_bytes(), &in_2024.to_be_bytes()]),
        &["offset 1"],
    );
    assert_fails(decode("tinyint", None, &[b"1", b"100"]), &["offset 1", "text"]);
    assert_fails(
        decode("decimal(12,8)", None, &[b"0.5", &0.5_f32.to_be_bytes(), b"9016"]),
        &["offset 3"],
    );
}

#[test]
fn infinity_is_bad_in_any_unit() {
    for form in [None, Some(Millis), Some(Micros), Some(Nanos), Some(Days)] {
        for count in [9_223_372_036_825_200_000_i64, -9_223_372_036_832_400_000] {
            assert_fails(decode("timestamp", form, &[&count.to_be_bytes()]), &["infinity"]);
        }
    }
    for text in ["infinity", "-infinity"] {
        assert_fails(decode("timestamp", None, &[text.as_bytes()]), &["it is infinity"]);
    }
}

#[test]
fn a_value_that_cannot_be_in_its_form_is_bad() {
    let micros = 1_709_210_096_789_000_i64.to_be_bytes();
    assert_fails(decode("timestamp", Some(Millis), &[&micros]), &["`micros`"]);
    assert_fails(decode("decimal(10,0)", None, &[&1000_i32.to_be_bytes()]), &["integer"]);
}

#[test]
fn the_marker_of_an_unchanged_value_may_be_in_base64() {
    let marker = b"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
    assert_eq!(decode("binary", Some(Base64), &[marker]).unwrap(), "_");
}

#[test]
fn a_key_is_exact_and_never_null() {
    let keys = |declared, records: &[RawRecord]| {
        let decoder =
            Decoder::new(table(&[("k", declared), ("v", "int")]), DecodeOptions::default())?;
        Ok(render(&decoder.decode(&reply(records))?, &[OP_COLUMN, "k", PREVIOUS_KEY_COLUMN]))
    };
    let float = |key: f32| [insert(&[&key.to_be_bytes(), b""])];
    assert_eq!(keys("decimal(12,0)", &float(16_777_215.0)).unwrap(), ["INSERT,16777215,_"]);
    assert_fails(keys("decimal(12,0)", &float(16_777_216.0)), &["decimal.handling.mode=string"]);
    assert_fails(keys("decimal(12,2)", &float(200_000.5)), &["decimal.handling.mode=string"]);

    let (empty, named) = (|| Some(values(&[b"", b""])), Some(values(&[b"a", b""])));
    let records = [
        Record::new(Operation::Insert, None, empty()),
        Record::new(Operation::Update, empty(), named),
        Record::new(Operation::Delete, empty(), None),
        Record::new(Operation::Delete, Some(values(&[b"", &[0]])), None),
    ];
    assert_eq!(
        keys("string", &records.map(|it| it.encode())).unwrap(),
        ["INSERT,,_", "UPDATE,a,_", "DELETE,,_"]
    );
}

#[tokio::test]
async fn a_stream_waits_for_later_replies_to_settle_a_form() {
    let shop = Shop::with(Simulator::builder().max_reply_records(1)).await;
    let prices = table(&[("id", "bigint"), ("v", "decimal(12,8)")]);
    shop.0.set_table(prices.clone());
    shop.publish_raw([insert(&[&[1], b"9016"]), insert(&[&[2], &0.5_f32.to_be_bytes()])]).await;
    let source = shop.source_of(prices).max_wait(std::time::Duration::from_secs(2));
    let batches = drain(source, None).await.unwrap();
    assert_eq!(render(&batches[0].rows, &["v"])[0], "0.00016803");
}
