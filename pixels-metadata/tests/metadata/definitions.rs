use pixels_metadata::{
    Column, Error, PixelsType, TableDefinition,
    arrow::datatypes::{DataType, TimeUnit},
};

#[test]
fn every_spelling_maps_to_arrow() {
    let timestamp = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    for (spellings, expected) in [
        ("tinyint;BYTE", DataType::Int8),
        ("smallint;short", DataType::Int16),
        ("int; Integer ", DataType::Int32),
        ("bigint;long", DataType::Int64),
        ("float;real", DataType::Float32),
        ("double", DataType::Float64),
        ("boolean", DataType::Boolean),
        ("decimal;decimal(38)", DataType::Decimal128(38, 0)),
        ("DECIMAL(10,2);decimal (10, 2)", DataType::Decimal128(10, 2)),
        ("date", DataType::Date32),
        ("time;time(3)", DataType::Time32(TimeUnit::Millisecond)),
        ("timestamp;timestamp(3)", timestamp),
        ("string;char(1);varchar(40);varchar", DataType::Utf8),
        ("binary(4);varbinary(4)", DataType::Binary),
    ] {
        for spelling in spellings.split(';') {
            let parsed: PixelsType = spelling.parse().unwrap();
            assert_eq!(parsed.to_arrow(), expected, "{spelling}");
            assert_eq!(parsed.to_string().parse::<PixelsType>(), Ok(parsed));
        }
    }
}

#[test]
fn unusable_types_are_refused_by_name() {
    let refused = "struct<a:int>;vector(8);uuid;;int(;decimal(0);decimal(39);decimal(2,3);char(x)";
    for declared in refused.split(';') {
        let error = declared.parse::<PixelsType>().unwrap_err();
        assert!(error.to_string().contains(&format!("`{declared}`")));
    }
}

fn define(columns: &[&str], key: &[&str]) -> Result<TableDefinition, Error> {
    let columns = columns.iter().map(|&name| Column::new(name, PixelsType::Int)).collect();
    TableDefinition::new("shop", "item", columns, key)
}

#[test]
fn key_names_match_in_any_letter_case() {
    let table = define(&["a", "accountID"], &["accountid", "A"]).unwrap();
    assert_eq!(table.primary_key(), ["accountID", "a"]);
    assert_eq!(table.key_positions(), [1, 0]);
    assert!(table.schema().fields().iter().all(|field| field.is_nullable()));
}

#[test]
fn contradictions_are_refused() {
    assert!(matches!(define(&[], &["a"]), Err(Error::NoColumns { .. })));
    assert!(matches!(define(&["a"], &[]), Err(Error::NoPrimaryKey { .. })));
    for refused in
        [define(&["a"], &["b"]), define(&["a", "A"], &["a"]), define(&["a"], &["a", "A"])]
    {
        assert!(matches!(refused, Err(Error::InvalidDefinition { .. })));
    }
}
