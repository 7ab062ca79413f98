//! Several writers on one table.

use std::sync::Arc;

use delta_merge::NewColumns;
use futures::future::join_all;
use serde_json::json;
use tokio::sync::Barrier;

use crate::support::{Fault, Table, changes, inserts};

/// Commits a file with the rows of `text`, with no look at their keys.
async fn append_blindly(table: &Table, text: &str) {
    let other = Table::new();
    Table::play(other.sink(), text).await;
    let mut add = other.actions(1, "add").await.remove(0);
    let path = add["path"].as_str().unwrap().to_owned();
    table.put(&path, other.get(&path).await).await;
    add["modificationTime"] = json!(add["modificationTime"].as_i64().unwrap() + 1000);
    add.as_object_mut().unwrap().remove("stats");
    table.append_entry([json!({"add": add})]).await;
}

#[tokio::test]
async fn writers_of_different_keys_in_one_file_all_succeed() {
    for has_vectors in [true, false] {
        let table = Table::new();
        let mut a =
            Table::play(table.sink().deletion_vectors(has_vectors), "I(1,x) I(2,x) I(3,x)").await;
        let mut b = table.sink().open().await.unwrap();
        Table::commit(&mut a, changes("D(1) I(7,a)")).await.unwrap();
        table.upkeep().optimize().await.unwrap();
        Table::commit(&mut b, changes("D(2) I(7,b)")).await.unwrap();
        assert_eq!(table.values().await, "3,x 7,b");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_writers_create_one_table_and_lose_nothing() {
    let table = Table::new();
    let write = |writer: i64| {
        let sink = table.sink().upkeep(true);
        tokio::spawn(async move {
            let mut sink = sink.open().await.unwrap();
            for round in 0..20 {
                let (own, earlier) = (writer * 100 + round, writer * 100 + round - 2);
                let rows = changes(&format!("I({own},v) D({earlier}) U(7777,v)"));
                sink.merge(&rows, [(writer.to_string(), round as u64)]).await.unwrap();
            }
            sink.close().await.unwrap();
        })
    };
    join_all((1..=3).map(write)).await.into_iter().for_each(Result::unwrap);
    assert_eq!(table.rows(&["id"]).await, ["118", "119", "218", "219", "318", "319", "7777"]);
}

#[tokio::test]
async fn a_commit_that_loses_the_race_is_applied_to_what_the_winner_left() {
    let table = Table::new();
    let mut sink = Table::play(table.sink(), "I(1,a) I(2,b)").await;
    let barrier = Arc::new(Barrier::new(2));
    table.store.once("put", ".json", Fault::Pause(barrier.clone()));
    let rival = async {
        barrier.wait().await;
        Table::play(table.other_client().sink(), "U(1,rival) I(3,rival)").await;
        barrier.wait().await;
    };
    let (report, ()) = tokio::join!(Table::commit(&mut sink, changes("U(1,=)@5 U(3,c)")), rival);
    assert_eq!(report.unwrap().retries, 1);
    assert_eq!(table.rows(&["id", "value", "seq"]).await, ["1,rival,5", "2,b,_", "3,c,_"]);
}

#[tokio::test]
async fn after_another_writers_commit_only_its_files_are_read() {
    let table = Table::new();
    let mut sink = table.sink().open().await.unwrap();
    for first in [0, 100, 200] {
        Table::commit(&mut sink, inserts(first..first + 100)).await.unwrap();
    }
    append_blindly(&table, "I(500,a)").await;
    table.store.take_calls();
    Table::commit(&mut sink, changes("D(5) D(500)")).await.unwrap();

    let theirs = table.actions(4, "add").await.remove(0);
    let mut read = table.store.take_calls();
    read.retain(|call| call.starts_with("get") && call.ends_with(".parquet"));
    read.dedup();
    assert_eq!(read, [format!("get table/{}", theirs["path"].as_str().unwrap())]);
    assert_eq!(table.rows(&["id"]).await.len(), 299);
}

#[tokio::test]
async fn rows_that_a_restore_brings_back_can_be_changed() {
    let table = Table::new();
    let mut sink = Table::play(table.sink(), "I(1,a) I(2,b) / D(1)").await;
    let (original, mut current) =
        (table.actions(1, "add").await.remove(0), table.actions(2, "add").await.remove(0));
    current["deletionTimestamp"] = json!(1);
    table.append_entry([json!({"add": original}), json!({"remove": current})]).await;
    assert_eq!(table.values().await, "1,a 2,b");
    Table::commit(&mut sink, changes("U(1,c)")).await.unwrap();
    assert_eq!(table.values().await, "1,c 2,b");
}

#[tokio::test]
async fn a_column_that_another_writer_adds_keeps_its_values() {
    let table = Table::new();
    let narrow = |text| changes(text).project(&[0, 1, 4]).unwrap();
    let mut sink = table.sink().schema(narrow("").schema()).open().await.unwrap();
    Table::play(table.sink().new_columns(NewColumns::Add), "I(1,a,Mon)").await;
    Table::commit(&mut sink, narrow("U(1,b) I(2,c)")).await.unwrap();
    assert_eq!(table.rows(&["id", "value", "day"]).await, ["1,b,Mon", "2,c,_"]);
}

#[tokio::test]
async fn a_key_that_is_there_twice_ends_as_one_row() {
    let table = Table::new();
    let mut sink = Table::play(table.sink(), "I(1,a) I(2,a) I(3,a) I(4,a)").await;
    append_blindly(&table, "I(1,b) I(2,b) I(3,b)").await;
    let check = table.reader().await.check_key(&["id"]).await.unwrap();
    assert_eq!(
        (check.row_count, check.distinct_key_count, check.duplicated_keys.num_rows()),
        (7, 4, 3)
    );

    Table::commit(&mut sink, changes("U(1,c) D(2)")).await.unwrap();
    assert_eq!(table.values().await, "1,c 3,a 3,b 4,a");
    assert_eq!(sink.deduplicate().await.unwrap().deleted_rows, 1);
    assert_eq!(table.values().await, "1,c 3,b 4,a");
}

#[tokio::test]
async fn a_value_is_not_kept_from_a_duplicate_whose_age_is_lost() {
    let table = Table::new();
    let mut sink = Table::play(table.sink(), "I(1,old)").await;
    append_blindly(&table, "I(1,new)").await;
    table.upkeep().optimize().await.unwrap();
    let refusal = Table::commit(&mut sink, changes("U(1,=)")).await;
    assert!(matches!(refusal, Err(delta_merge::Error::OrderLost { .. })), "{refusal:?}");
    Table::commit(&mut sink, changes("U(1,whole)")).await.unwrap();
    assert_eq!(table.values().await, "1,whole");
}

#[tokio::test]
async fn a_commit_is_planned_again_only_if_a_rival_touched_its_keys() {
    for (rival, plans, expected) in
        [("I(9,r)", 1, "1,b 2,a 3,b 9,r"), ("I(3,r)", 2, "1,b 2,a 3,b"), ("D(2)", 1, "1,b 3,b")]
    {
        let table = Table::new();
        // Each plan writes a change file.
        let sink = table.sink().table_property("delta.enableChangeDataFeed", "true");
        let mut sink = Table::play(sink, "I(1,a) I(2,a)").await;
        let barrier = Arc::new(Barrier::new(2));
        table.store.once("put", "2.json", Fault::Pause(barrier.clone()));
        let interfere = async {
            barrier.wait().await;
            Table::play(table.other_client().sink(), rival).await;
            barrier.wait().await;
        };
        let (report, ()) =
            tokio::join!(Table::commit(&mut sink, changes("U(1,b) I(3,b)")), interfere);
        assert_eq!((report.unwrap().retries, table.values().await.as_str()), (1, expected));
        let calls = table.store.take_calls();
        assert_eq!(
            calls.iter().filter(|call| call.starts_with("put") && call.contains("/cdc-")).count(),
            plans,
            "{rival}"
        );
    }
}
