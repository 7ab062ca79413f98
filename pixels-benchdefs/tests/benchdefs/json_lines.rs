//! JSON Lines.

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use arrow::util::display::array_value_to_string;
use pixels_benchdefs::{CsvOptions, Result, read_json_lines};

use crate::support::assert_fails;

/// The type and the values of column `c`, which has one of `values` on each line.
fn read(
    known: Option<DataType>,
    values: &[&str],
    options: &CsvOptions,
) -> Result<(DataType, String)> {
    let text: String = values.iter().map(|value| format!("{{\"C\": {value}}}\r\n")).collect();
    let known = Schema::new(Vec::from_iter(known.map(|it| Field::new("c", it, true))));
    let column = read_json_lines("f.jsonl".as_ref(), &text, &known, options)?.column(0).clone();
    let shown: Vec<_> =
        (0..column.len()).map(|row| array_value_to_string(&column, row).unwrap()).collect();
    Ok((column.data_type().clone(), shown.join(" ")))
}

fn point() -> DataType {
    DataType::Struct(vec![Field::new("x", DataType::Int32, true)].into())
}

#[test]
fn an_inferred_type_loses_no_digit() {
    for (values, data_type, shown) in [
        (&["1", "null"], DataType::Int64, "1 "),
        (&["1", "1.5"], DataType::Float64, "1.0 1.5"),
        (&["9223372036854775808", "1"], DataType::Utf8, "9223372036854775808 1"),
        (&["9007199254740993", "1.5"], DataType::Utf8, "9007199254740993 1.5"),
        (&["\"1\"", "\"2\""], DataType::Utf8, "1 2"),
        (&["\"2016-03-29\"", "null"], DataType::Date32, "2016-03-29 "),
        (&["[]", "[]"], DataType::new_list(DataType::Utf8, true), "[] []"),
    ] {
        assert_eq!(read(None, values, &CsvOptions::new()).unwrap(), (data_type, shown.to_owned()));
    }
}

#[test]
fn values_are_read_as_those_of_a_csv_file_are() {
    let options = CsvOptions::new()
        .with_time_zone("+08:00")
        .unwrap()
        .with_timestamp_format("epoch-millis")
        .unwrap();
    let instant = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    for (known, values, shown) in [
        (DataType::Int32, &["1.0", "\"2\""], "1 2"),
        (DataType::Decimal128(10, 2), &["1.2345E+03", "0.1"], "1234.50 0.10"),
        (
            instant,
            &["\"1970-01-01 08:00:00\"", "1000"],
            "1970-01-01T00:00:00Z 1970-01-01T00:00:01Z",
        ),
        (
            DataType::Time64(TimeUnit::Microsecond),
            &["\"08:15:42.000001\"", "null"],
            "08:15:42.000001 ",
        ),
        (
            DataType::FixedSizeBinary(16),
            &["\"123e4567-e89b-12d3-a456-426614174000\"", "null"],
            "123e4567e89b12d3a456426614174000 ",
        ),
        (DataType::Utf8, &["\"\"", "{\"a\": 1}"], " {\"a\": 1}"),
        (point(), &["{\"X\": 2, \"y\": 5}", "{}"], "{x: 2, y: 5} {x: , y: }"),
    ] {
        assert_eq!(read(Some(known), values, &options).unwrap().1, shown);
    }
}

#[test]
fn a_value_that_would_be_rounded_is_named_with_its_line() {
    for (known, value, words) in [
        (DataType::Decimal128(10, 2), "1.239", ["`c`", "1.239"]),
        (point(), "{\"x\": 2.7}", ["`c.x`", "2.7"]),
        (point(), "[1]", ["an object", "[1]"]),
    ] {
        assert_fails(
            read(Some(known), &["null", value], &CsvOptions::new()),
            &[&["f.jsonl, line 2"], &words[..]].concat(),
        );
    }
}
