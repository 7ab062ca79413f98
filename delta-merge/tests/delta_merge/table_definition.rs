//! Creating, checking and altering a table.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use delta_merge::{Error, MergeSink, NewColumns, TableLocation, TableReader};
use serde_json::json;

use crate::support::{Table, assert_fails, changes};

fn with_extra(text: &str) -> RecordBatch {
    let (schema, mut columns, len) = changes(text).into_parts();
    columns.push(Arc::new(Int32Array::from_value(5, len)) as ArrayRef);
    RecordBatch::try_from_iter(
        schema.fields().iter().map(|f| f.name().as_str()).chain(["extra"]).zip(columns),
    )
    .unwrap()
}

#[tokio::test]
async fn a_new_table_has_exactly_the_sources_columns_and_remembers_its_key() {
    let table = Table::new();
    let sink = table.sink().open().await.unwrap();
    let names: Vec<_> = sink.schema().fields().iter().map(|field| field.name().clone()).collect();
    assert_eq!(names, ["id", "value", "day", "seq"]);
    assert_eq!(MergeSink::builder(table.location()).open().await.unwrap().primary_key(), ["id"]);
}

#[tokio::test]
async fn a_table_that_does_not_fit_is_refused_before_anything_is_written() {
    let table = Table::new();
    assert!(matches!(
        table.sink().auto_create(false).open().await,
        Err(Error::TableNotFound { .. })
    ));
    assert_fails(table.sink().primary_key(["nope"]).open().await, &["`nope`", "key"]);
    assert_fails(table.sink().primary_key([""; 0]).open().await, &["key"]);
    assert_fails(
        table.sink().table_property("delta.enableChangeDataFead", "true").open().await,
        &["Fead"],
    );
    assert!(table.files().await.is_empty());

    table.sink().open().await.unwrap();
    assert_fails(table.sink().primary_key(["value"]).open().await, &["[id]", "[value]"]);
    assert_fails(table.sink().partition_by(["day"]).open().await, &["partitioned", "[day]"]);
    assert_fails(table.sink().sequence_columns(["nope"]).open().await, &["`nope`"]);
    assert_eq!(table.files().await.len(), 1);
}

#[tokio::test]
async fn no_table_is_created_in_a_folder_of_tables() {
    let table = Table::new();
    table.put("orders/_delta_log/00000000000000000000.json", "{}").await;
    assert_fails(table.sink().open().await, &["`orders`"]);
}

#[tokio::test]
async fn a_feature_that_cannot_be_honoured_is_refused_by_name() {
    for (feature, property) in [
        ("rowTracking", Some(("delta.enableRowTracking", "true"))),
        ("icebergCompatV2", None),
        ("somethingNew", None),
        ("checkConstraints", Some(("delta.constraints.positive", "hash(id) > 0"))),
        ("columnMapping", Some(("delta.columnMapping.mode", "name"))),
    ] {
        let table = Table::new();
        let mut running = table.sink().open().await.unwrap();
        let mut protocol = table.actions(0, "protocol").await.remove(0);
        protocol["writerFeatures"].as_array_mut().unwrap().push(feature.into());
        let mut metadata = table.actions(0, "metaData").await.remove(0);
        if let Some((name, value)) = property {
            metadata["configuration"][name] = value.into();
        }
        table.append_entry([json!({"protocol": protocol}), json!({"metaData": metadata})]).await;

        assert_fails(table.sink().open().await, &[feature]);
        for _ in 0..2 {
            assert_fails(Table::commit(&mut running, changes("I(1,a)")).await, &[feature]);
        }
        assert_eq!(table.reader().await.version(), 1);
    }
}

#[tokio::test]
async fn an_append_only_table_takes_only_new_keys() {
    let table = Table::new();
    let mut sink =
        Table::play(table.sink().table_property("delta.appendOnly", "true"), "I(1,a) / I(2,b)")
            .await;
    assert_fails(Table::commit(&mut sink, changes("U(1,c)")).await, &["appendOnly"]);
}

#[tokio::test]
async fn an_existing_tables_protocol_changes_only_on_request() {
    let table = Table::new();
    Table::play(table.sink().deletion_vectors(false), "I(1,a) I(2,b) I(3,c)").await;
    Table::play(table.sink(), "D(1)").await;
    assert_eq!(table.reader().await.hidden_row_count(), 0);
    Table::play(table.sink().deletion_vectors(true), "D(2)").await;
    assert_eq!(table.actions(3, "protocol").await[0]["readerFeatures"], json!(["deletionVectors"]));
    assert_eq!(table.reader().await.hidden_row_count(), 1);
}

#[tokio::test]
async fn a_new_column_is_refused_ignored_or_added_in_the_same_commit() {
    let table = Table::new();
    let mut sink = Table::play(table.sink(), "I(1,a)").await;
    assert_fails(Table::commit(&mut sink, with_extra("I(2,b)")).await, &["`extra`"]);

    let mut sink = table.sink().new_columns(NewColumns::Ignore).open().await.unwrap();
    assert!(Table::commit(&mut sink, with_extra("I(2,b)")).await.unwrap().added_columns.is_empty());

    let mut sink = table.sink().new_columns(NewColumns::Add).open().await.unwrap();
    let report = Table::commit(&mut sink, with_extra("I(3,c) I(4,d)")).await.unwrap();
    assert_eq!((report.version, report.added_columns), (Some(3), vec!["extra".to_owned()]));
    Table::commit(&mut sink, changes("U(4,e) I(5,f)")).await.unwrap();
    assert_eq!(table.rows(&["id", "extra"]).await, ["1,_", "2,_", "3,5", "4,5", "5,_"]);
}

#[tokio::test]
async fn a_not_null_column_takes_key_only_deletes_but_no_null_upsert() {
    let table = Table::new();
    let fields = [("id", DataType::Int64), ("value", DataType::Utf8)]
        .map(|(name, t)| Field::new(name, t, false));
    let sink =
        table.sink().schema(Arc::new(Schema::new(fields.to_vec()))).new_columns(NewColumns::Ignore);
    let mut sink = Table::play(sink, "I(1,a) I(2,b) / D(1)").await;
    assert_fails(Table::commit(&mut sink, changes("U(2,_)")).await, &["`value`", "NOT NULL"]);
    assert_eq!(table.values().await, "2,b");
}

#[tokio::test]
async fn a_damaged_file_is_named() {
    for kind in [".parquet", ".bin", "2.json"] {
        let table = Table::new();
        Table::play(table.sink(), "I(1,a) I(2,b) / D(1)").await;
        let name = table.files().await.into_iter().find(|name| name.ends_with(kind)).unwrap();
        table.put(&name, vec![7; table.get(&name).await.len()]).await;
        let merge = async { Table::commit(&mut table.sink().open().await?, changes("D(2)")).await };
        assert_fails(merge.await, &[&name]);
    }
}

#[tokio::test]
async fn locations_are_parsed_without_showing_secrets() {
    let folder = tempfile::tempdir().unwrap();
    let url = TableLocation::parse(&format!("file://{}/a%20b", folder.path().display())).unwrap();
    assert_eq!(url.local_path(), Some(folder.path().join("a b").as_path()));
    assert_fails(TableReader::open(url).await, &["no Delta table", "a b"]);
    assert_fails(TableLocation::parse("hdfs://node/t"), &["hdfs"]);
    assert!(
        !TableLocation::parse("s3://me:hush@bucket/t").unwrap_err().to_string().contains("hush")
    );

    let options = [
        ("aws_endpoint", "http://127.0.0.1:1"),
        ("aws_access_key_id", "me"),
        ("aws_secret_access_key", "hush"),
    ];
    let location = TableLocation::parse_with_options("s3a://bucket/t", options).unwrap();
    assert_eq!(format!("{location} {location:?}"), "s3://bucket/t TableLocation(s3://bucket/t)");
}

#[tokio::test]
async fn no_table_is_made_among_parquet_files_that_its_vacuum_would_delete() {
    let table = Table::new();
    table.put("day=1/mine.parquet", "rows").await;
    assert_fails(table.sink().open().await, &["day=1/mine.parquet", "empty folder"]);
    assert_eq!(table.files().await.len(), 1);
}
