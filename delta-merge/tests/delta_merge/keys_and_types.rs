//! Keys and values of every type.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field, Int32Type, TimeUnit};
use delta_merge::{Commit, MergeSink};
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::support::{Table, assert_fails, render};

fn rows<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

fn texts(values: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}

fn numbers(values: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

async fn merge_into(table: &Table, key: &[&str], rows: RecordBatch) -> delta_merge::Result<()> {
    let sink = MergeSink::builder(table.location()).schema(rows.schema()).primary_key(key);
    Table::commit(&mut sink.open().await?, rows).await.map(drop)
}

#[tokio::test]
async fn composite_keys_do_not_run_together() {
    let table = Table::new();
    let (a, b) = (["a", "ab", "null", "a\0", "a"], ["bc", "c", "x", "b", "\0b"]);
    for value in [1, 2] {
        let batch = rows([("a", texts(&a)), ("b", texts(&b)), ("value", numbers(&[value; 5]))]);
        merge_into(&table, &["a", "b"], batch).await.unwrap();
    }
    assert_eq!(table.rows(&["value"]).await, ["2"; 5]);
}

#[tokio::test]
async fn every_form_of_a_text_is_one_key() {
    let table = Table::new();
    let dictionary = DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into());
    for (value, form) in
        (0..).zip([DataType::Utf8, DataType::LargeUtf8, DataType::Utf8View, dictionary])
    {
        let key = cast(&texts(&["longer than an inline view"]), &form).unwrap();
        merge_into(&table, &["key"], rows([("key", key), ("value", numbers(&[value]))]))
            .await
            .unwrap();
    }
    assert_eq!(table.rows(&["value"]).await, ["3"]);
}

#[tokio::test]
async fn any_primitive_type_can_be_the_key_alone_or_with_another() {
    use DataType::*;
    let zone = Some("+08:00".into());
    for data_type in [
        Boolean,
        Int8,
        Int16,
        Int32,
        Int64,
        UInt8,
        UInt16,
        UInt32,
        UInt64,
        Float32,
        Float64,
        Decimal128(18, 2),
        Decimal128(38, 10),
        Decimal256(20, 0),
        Date32,
        Utf8,
        Binary,
        Time32(TimeUnit::Millisecond),
        Timestamp(TimeUnit::Second, None),
        Timestamp(TimeUnit::Microsecond, zone),
    ] {
        for key in [&["key"][..], &["key", "other"]] {
            let table = Table::new();
            for (keys, value) in [(vec![0, 1], 1), (vec![1], 2)] {
                let (other, values) =
                    (numbers(&vec![7; keys.len()]), numbers(&vec![value; keys.len()]));
                let keys = cast(&Int32Array::from(keys), &data_type).unwrap();
                merge_into(&table, key, rows([("key", keys), ("other", other), ("value", values)]))
                    .await
                    .unwrap();
            }
            assert_eq!(table.rows(&["value"]).await, ["1", "2"], "{data_type}");
        }
    }
}

#[tokio::test]
async fn both_zeros_are_one_key_and_so_are_all_nans() {
    let table = Table::new();
    for (keys, value) in [([0.0, f64::NAN], 1), ([-0.0, -f64::NAN], 2)] {
        let batch = rows([
            ("key", Arc::new(Float64Array::from(keys.to_vec()))),
            ("value", numbers(&[value; 2])),
        ]);
        merge_into(&table, &["key"], batch).await.unwrap();
    }
    assert_eq!(table.rows(&["value"]).await, ["2", "2"]);
}

#[tokio::test]
async fn nested_values_survive_updates_and_compaction() {
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1), None]), None]);
    let point = StructArray::from(vec![(
        Arc::new(Field::new("x", DataType::Utf8, true)),
        texts(&["p", "q"]),
    )]);
    let map =
        MapArray::new_from_strings(["a", "b"].into_iter(), &numbers(&[1, 2]), &[0, 2, 2]).unwrap();
    let batch = rows([
        ("id", numbers(&[1, 2])),
        ("list", Arc::new(list)),
        ("point", Arc::new(point)),
        ("map", Arc::new(map)),
    ]);
    let (table, columns) = (Table::new(), ["id", "list", "point", "map"]);
    merge_into(&table, &["id"], batch.clone()).await.unwrap();
    merge_into(&table, &["id"], batch.slice(1, 1)).await.unwrap();
    table.upkeep().optimize().await.unwrap();
    assert_eq!(table.rows(&columns).await, render(std::slice::from_ref(&batch), &columns));

    assert_fails(merge_into(&Table::new(), &["list"], batch).await, &["`list`", "nested"]);
}

#[tokio::test]
async fn odd_column_names_round_trip_or_are_refused_with_the_reason() {
    let table = Table::new();
    let names = ["userId", "1st", "z.z"];
    merge_into(&table, &["USERID"], rows(names.map(|name| (name, numbers(&[1]))))).await.unwrap();
    let again = rows([("z.z", numbers(&[3])), ("userid", numbers(&[1])), ("1ST", numbers(&[2]))]);
    merge_into(&table, &["userId"], again).await.unwrap();
    assert_eq!(table.rows(&names).await, ["1,2,3"]);

    let (refused, batch) = (Table::new(), rows([("id", numbers(&[1])), ("a a", numbers(&[1]))]));
    assert_fails(merge_into(&refused, &["id"], batch).await, &["`a a`", "column mapping"]);
    assert!(refused.files().await.is_empty());
}

#[tokio::test]
async fn a_type_that_would_lose_values_is_refused() {
    let nanos =
        rows([("id", numbers(&[1])), ("at", Arc::new(TimestampNanosecondArray::from(vec![1])))]);
    assert_fails(merge_into(&Table::new(), &["id"], nanos).await, &["`at`", "microseconds"]);

    let table = Table::new();
    let with = |count: ArrayRef| rows([("id", numbers(&[1])), ("count", count)]);
    merge_into(&table, &["id"], with(Arc::new(Int32Array::from(vec![1])))).await.unwrap();
    assert_fails(
        merge_into(&table, &["id"], with(numbers(&[2]))).await,
        &["`count`", "long", "integer"],
    );
    merge_into(&table, &["id"], with(Arc::new(Int16Array::from(vec![3])))).await.unwrap();
    assert_eq!(table.rows(&["count"]).await, ["3"]);
}

#[tokio::test]
async fn statistics_bound_every_value_or_are_left_out() {
    let long = "é".repeat(500);
    let wide = Decimal128Array::from(vec![1, 10_i128.pow(37) + 1]).with_precision_and_scale(38, 0);
    let table = Table::new();
    let batch = rows([
        ("id", numbers(&[-5, 9])),
        ("ratio", Arc::new(Float64Array::from(vec![1.0, f64::NAN]))),
        ("wide", Arc::new(wide.unwrap())),
        ("text", texts(&["a", &long])),
        (
            "at",
            Arc::new(
                TimestampMicrosecondArray::from(vec![None, Some(1_000_001)]).with_timezone("UTC"),
            ),
        ),
    ]);
    merge_into(&table, &["id"], batch).await.unwrap();
    let add = &table.actions(1, "add").await[0];
    let stats: Value = serde_json::from_str(add["stats"].as_str().unwrap()).unwrap();
    let bounds = |name: &str| json!([stats["minValues"][name], stats["maxValues"][name]]);
    assert_eq!((&stats["numRecords"], &stats["nullCount"]["at"]), (&json!(2), &json!(1)));
    assert_eq!(bounds("id"), json!([-5, 9]));
    assert_eq!(bounds("ratio"), json!([null, null]));
    assert_eq!(bounds("wide"), json!([null, null]));
    assert_eq!(bounds("at"), json!(["1970-01-01T00:00:01.000Z", "1970-01-01T00:00:01.001Z"]));
    assert!(stats["maxValues"]["text"].as_str().unwrap() >= long.as_str());
}

#[tokio::test(flavor = "multi_thread")]
async fn one_commit_may_hold_more_text_than_32_bit_offsets_reach() {
    const MIB: usize = 1 << 20;
    let (table, text) = (Table::new(), "x".repeat(MIB));
    let hundred = texts(&[text.as_str(); 100]);
    let ids = |first: i64| Arc::new(Int64Array::from_iter_values(first..first + 100)) as ArrayRef;
    let batches: Vec<_> =
        (0..24).map(|n| rows([("id", ids(n * 100)), ("text", hundred.clone())])).collect();
    assert!(concat_batches(&batches[0].schema(), &batches).is_err(), "the case needs an overflow");

    let sink = MergeSink::builder(table.location()).schema(batches[0].schema()).primary_key(["id"]);
    let mut sink = sink.upkeep(false).open().await.unwrap();
    sink.commit(&Commit::new().with_batches(batches)).await.unwrap();
    let count = |total: usize, batch: RecordBatch| async move {
        Ok(total + batch["text"].as_string_view().lengths().map(|len| len as usize).sum::<usize>())
    };
    assert_eq!(table.reader().await.scan().try_fold(0, count).await.unwrap(), 2400 * MIB);
}
