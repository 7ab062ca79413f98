//! Partitioned tables.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, Int32Array, RecordBatch};
use delta_merge::{Error, MergeSink, TableLocation, TableReader};
use futures::TryStreamExt;
use serde_json::json;

use crate::support::{Change, Table, assert_fails, batch, changes, render, sorted};

#[tokio::test]
async fn a_row_moves_between_partitions_and_is_deleted_by_its_key_alone() {
    let table = Table::new();
    let mut sink = Table::play(table.sink().partition_by(["day"]), "I(1,a,Mon) / U(1,a,Tue)").await;
    assert_eq!(table.rows(&["id", "day"]).await, ["1,Tue"]);
    Table::commit(&mut sink, changes("D(1)")).await.unwrap();
    assert_eq!(table.values().await, "");
}

#[tokio::test]
async fn odd_partition_values_stay_as_they_are_on_disk() {
    let long = "é".repeat(200);
    let days = ["a b", "a/", "100%", "é", "..", "a=b", "#?", "__HIVE_DEFAULT_PARTITION__", &long];
    let upsert = |(id, day): (i64, &&str)| Change {
        op: 'U',
        id: Some(id),
        day: Some((*day).into()),
        ..Change::default()
    };
    let rows = batch(&(0..).zip(&days).map(upsert).collect::<Vec<_>>());
    let folder = tempfile::tempdir().unwrap();
    let location = TableLocation::local(folder.path().join("a table, 100% #1")).unwrap();
    for _ in 0..3 {
        let sink = MergeSink::builder(location.clone()).schema(rows.schema()).primary_key(["id"]);
        let mut sink = sink.partition_by(["day"]).open().await.unwrap();
        Table::commit(&mut sink, rows.clone()).await.unwrap();
        let found: Vec<_> =
            TableReader::open(location.clone()).await.unwrap().scan().try_collect().await.unwrap();
        assert_eq!(sorted(render(&found, &["day"])), sorted(days.map(String::from).to_vec()));
    }
}

#[tokio::test]
async fn a_remove_repeats_another_writers_path_byte_for_byte() {
    let (table, other) = (Table::new(), Table::new());
    table.sink().partition_by(["day"]).open().await.unwrap();
    Table::play(other.sink().partition_by(["day"]), "I(1,a,x) I(2,b,x)").await;
    let mut add = other.actions(1, "add").await.remove(0);
    table.put("day=a b+é/part~0.parquet", other.get(add["path"].as_str().unwrap()).await).await;
    // Legal, but not as we would escape it.
    let path = "day%3da%20b+é/part%7E0.parquet";
    (add["path"], add["partitionValues"]) = (json!(path), json!({"day": "a b+é"}));
    table.append_entry([json!({"add": add})]).await;

    Table::play(table.sink(), "D(1)").await;
    assert_eq!(table.actions(2, "remove").await[0]["path"], path);
    assert_eq!(table.actions(2, "add").await[0]["path"], path);
    assert_eq!(table.rows(&["id", "day"]).await, ["2,a b+é"]);
}

#[tokio::test]
async fn an_empty_partition_value_is_rejected_because_it_would_read_as_null() {
    let table = Table::new();
    let mut sink = table.sink().partition_by(["day"]).open().await.unwrap();
    assert_fails(Table::commit(&mut sink, changes("I(1,a,)")).await, &["`day`", "empty"]);
}

#[tokio::test]
async fn an_insert_only_column_keeps_its_first_value() {
    let table = Table::new();
    let sink = table.sink().partition_by(["day"]).insert_only_columns(["day"]);
    Table::play(sink, "I(1,a,Mon) I(2,b,Mon) / U(1,c,Tue) D(2) I(2,d,Tue)").await;
    assert_eq!(table.rows(&["id", "value", "day"]).await, ["1,c,Mon", "2,d,Tue"]);
}

#[tokio::test]
async fn a_partition_date_must_have_a_year_of_four_digits() {
    let on_day = |day| {
        let columns: [(_, ArrayRef); 2] = [
            ("id", Arc::new(Int32Array::from(vec![1]))),
            ("day", Arc::new(Date32Array::from(vec![day]))),
        ];
        RecordBatch::try_from_iter(columns).unwrap()
    };
    let table = Table::new();
    let sink = MergeSink::builder(table.location()).schema(on_day(0).schema()).primary_key(["id"]);
    let mut sink = sink.partition_by(["day"]).open().await.unwrap();
    for (day, text) in [(-719_162, "0001-01-01"), (2_932_896, "9999-12-31")] {
        Table::commit(&mut sink, on_day(day)).await.unwrap();
        assert_eq!(table.rows(&["day"]).await, [text]);
    }
    for day in [-719_163, 2_932_897, i32::MAX] {
        assert!(matches!(Table::commit(&mut sink, on_day(day)).await, Err(Error::RejectedRows(_))));
    }
}
