//! Changes to a table's columns on request.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use delta_merge::{AlterReport, Alteration, ChangeFeed, parse_schema, parse_type};
use futures::TryStreamExt;
use serde_json::{Value, json};
use tokio::sync::Barrier;

use crate::support::{Fault, Table, assert_fails, changes, inserts, render, typed};

const COLUMNS: &str =
    "id int, name string, home struct<city: string, zip: smallint>, tags array<int>";

async fn people() -> Table {
    let table = Table::new();
    let rows = json!([[1, "Ada", {"city": "Oslo", "zip": 5}, [1]], [2, "Bo", null, null]]);
    Table::fill(
        table.any_sink().table_property("delta.enableChangeDataFeed", "true"),
        COLUMNS,
        rows,
    )
    .await;
    table
}

async fn alter(table: &Table, alteration: Alteration) -> AlterReport {
    table.upkeep().alter(&alteration).await.unwrap()
}

fn widening(column: &str, data_type: &str) -> Alteration {
    Alteration::new().widen(column, parse_type(data_type).unwrap())
}

#[tokio::test]
async fn drops_and_renames_touch_no_file_and_a_name_that_comes_back_is_empty() {
    let table = people().await;
    let added =
        alter(&table, Alteration::new().add_sql("age int first").unwrap().move_after("id", "name"))
            .await;
    assert!(added.new_reader_features.is_empty());

    table.store.take_calls();
    let steps = Alteration::new()
        .rename("ID", "the key")
        .rename("home.city", "town")
        .drop("home.zip")
        .drop("name");
    let steps =
        steps.add_sql("name string after age").unwrap().add_sql("home.zip string first").unwrap();
    let report = alter(&table, steps).await;
    assert_eq!((report.version, report.new_reader_features), (3, vec!["columnMapping".to_owned()]));
    assert!(table.store.take_calls().iter().all(|call| call.contains("_delta_log")));
    assert_eq!(
        table.dump().await,
        "age,name,the key,home,tags | _,_,1,{zip: _, town: Oslo},[1] | _,_,2,_,_"
    );
    assert_eq!(table.rows_at(2, &["name"]).await, ["Ada", "Bo"]);
    assert_eq!(table.reader().await.primary_key().unwrap(), ["the key"]);
}

#[tokio::test]
async fn widening_rewrites_the_files_unless_the_table_has_the_feature() {
    for has_feature in [false, true] {
        let table = people().await;
        let sink =
            table.any_sink().table_property("delta.enableTypeWidening", has_feature.to_string());
        let mut running = sink.open().await.unwrap();
        let steps =
            widening("id", "bigint").widen("home.zip", parse_type("decimal(12,2)").unwrap());
        let report = alter(&table, steps.widen("tags", parse_type("array<double>").unwrap())).await;
        assert_eq!(
            (report.rewritten_files, report.new_reader_features.len()),
            (u64::from(!has_feature), 0)
        );
        let schema = table.latest("metaData").await["schemaString"].as_str().unwrap().to_owned();
        assert_eq!(schema.contains(r#""fieldPath":"element""#), has_feature, "{schema}");

        Table::commit(&mut running, typed("id int, name string", json!([[2, "Bob"]])))
            .await
            .unwrap();
        assert_eq!(
            table.dump().await,
            "id,name,home,tags | 1,Ada,{city: Oslo, zip: 5.00},[1.0] | 2,Bob,_,_"
        );
        let feed = ChangeFeed::builder(table.location()).open().await.unwrap();
        let feed: Vec<_> = feed.map_ok(|it| it.rows).try_collect().await.unwrap();
        assert_eq!(render(&feed, &["name"]), ["Ada", "Bo", "Bo", "Bob"]);
    }
}

#[tokio::test]
async fn a_step_that_loses_values_or_breaks_the_table_commits_nothing() {
    let table = Table::new();
    let columns = "id bigint, day date, seq int, price decimal(10,2), n int, half double, home struct<zip: int>";
    let sink = table.any_sink().partition_by(["day"]).sequence_columns(["seq"]);
    Table::fill(sink, columns, json!([[1, "2024-01-01", 1, 1, 1, 1]])).await;
    let edit = |columns: &mut Value, properties: &mut Value| {
        columns[5]["metadata"]["delta.generationExpression"] = "n / 2".into();
        properties["delta.constraints.paid"] = "price > 0".into();
    };
    table.redefine(&["generatedColumns", "checkConstraints"], edit).await;
    let first = || Alteration::new().add_column(Field::new("extra", DataType::Int32, true));
    for (alteration, word) in [
        (widening("id", "int"), "cannot hold"),
        (widening("id", "double"), "cannot hold"),
        (widening("price", "decimal(10,4)"), "cannot hold"),
        (widening("seq", "string"), "cannot hold"),
        (widening("day", "timestamp_ntz"), "partition column"),
        (widening("n", "bigint"), "generated column `half`"),
        (first().drop("id"), "key"),
        (first().drop("day"), "partition column"),
        (first().drop("seq"), "sequence column"),
        (first().drop("price"), "constraint `paid`"),
        (first().drop("home.zip"), "no sibling"),
        (first().drop("nope"), "id, day"),
        (first().rename("n", "m"), "generated column"),
        (first().rename("id", "DAY"), "already"),
        (first().rename("id", ""), "empty"),
        (first().add_sql("EXTRA int").unwrap(), "already"),
        (first().add_sql("must int not null").unwrap(), "NOT NULL"),
        (first().add_sql("id.part int").unwrap(), "no struct"),
    ] {
        assert_fails(table.upkeep().alter(&alteration).await, &[word]);
    }
    assert_eq!(alter(&table, widening("id", "bigint")).await.version, 2);
}

#[tokio::test]
async fn a_running_sink_and_its_next_run_carry_on_after_another_engine_renames_columns() {
    let table = Table::new();
    let sink = || table.sink().sequence_columns(["seq"]).new_columns(delta_merge::NewColumns::Add);
    let mut running =
        Table::play(sink().table_property("delta.columnMapping.mode", "name"), "I(1,a)@1 D(2)@9")
            .await;
    let rename = |columns: &mut Value, _: &mut Value| {
        for (at, name) in [(0, "key"), (1, "text"), (3, "version")] {
            columns[at]["name"] = name.into();
        }
    };
    table.redefine(&[], rename).await;
    Table::commit(&mut running, changes("U(1>3,=,Mon)@2 I(2,late)@8")).await.unwrap();
    table.upkeep().checkpoint().await.unwrap();
    Table::play(sink(), "I(4,d)@1 I(2,late)@8").await;
    assert_eq!(table.dump().await, "key,text,day,version | 3,a,Mon,2 | 4,d,_,1");
}

#[tokio::test]
async fn a_partitioned_table_is_rewritten_rather_than_mapped() {
    let table = Table::new();
    let sink = || table.sink().partition_by(["day"]).sequence_columns(["seq"]);
    let mut running = Table::play(sink(), "I(1,a,Mon)@1 I(3,c,Tue)@1 D(2)@9").await;
    let steps = Alteration::new().rename("id", "key").rename("day", "weekday").rename("seq", "n");
    let report = alter(&table, steps.drop("value").add_sql("value string").unwrap()).await;
    assert_eq!((report.rewritten_files, report.new_reader_features.len()), (2, 0));
    assert!(!table.latest("metaData").await.to_string().contains("columnMapping"));
    assert!(table.latest("add").await["path"].as_str().unwrap().starts_with("weekday="));

    Table::commit(&mut running, changes("U(1,b,Wed)@2 I(2,late,Mon)@8")).await.unwrap();
    Table::play(sink(), "I(2,late,Mon)@8").await;
    assert_eq!(table.dump().await, "key,weekday,n,value | 1,Wed,2,b | 3,Tue,1,_");

    alter(&table, Alteration::new().add_sql("id bigint").unwrap()).await;
    assert_fails(Table::commit(&mut running, changes("D(1)@3")).await, &["has the key [key]"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rewrite_carries_over_what_lands_meanwhile() {
    for has_vectors in [true, false] {
        let table = Table::new();
        let mut sink = table.sink().deletion_vectors(has_vectors).open().await.unwrap();
        Table::commit(&mut sink, inserts(1..4)).await.unwrap();
        let (other, barrier) = (table.other_client(), Arc::new(Barrier::new(2)));
        other.store.once("put", ".json", Fault::Pause(barrier.clone()));
        let altering =
            tokio::spawn(async move { alter(&other, widening("id", "decimal(25,0)")).await });
        barrier.wait().await;
        Table::commit(&mut sink, changes("D(1) U(2,b) I(9,c)")).await.unwrap();
        barrier.wait().await;
        assert_eq!(altering.await.unwrap().rewritten_files, 2);
        Table::commit(&mut sink, changes("U(9,d)")).await.unwrap();
        assert_eq!(table.values().await, "2,b 3,v 9,d");
    }
}

#[test]
fn a_schema_that_cannot_be_read_says_where() {
    let deep = format!("a {}int{}", "array<".repeat(50), ">".repeat(50));
    for (text, word) in [
        ("id", "a type at the end"),
        ("id bigint,", "a name"),
        ("id uuid", "`uuid`"),
        ("id decimal(40,2)", "38"),
        ("id int not", "`null`"),
        ("id int primary key", "`primary`"),
        (&deep, "40 levels"),
    ] {
        assert_fails(parse_schema(text), &[word]);
    }
}
