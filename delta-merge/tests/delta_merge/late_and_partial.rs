//! Sequence columns and unchanged values.

use delta_merge::{DeleteMode, MergeSinkBuilder, VacuumOptions};

use crate::support::{Fault, Table, TestClock, assert_fails, changes};

fn ordered(table: &Table) -> MergeSinkBuilder {
    table.sink().sequence_columns(["seq"])
}

#[tokio::test]
async fn an_older_change_never_wins_in_one_commit_or_across_several() {
    for (commits, expected) in [
        ("I(2,a)@9 / D(2)@5", "2,a"),
        ("I(1,a)@5 / D(1)@5 / I(1,b)@5", "1,b"),
        ("U(1,new)@20 / R(1,old)@10", "1,new"),
        ("D(1)@9 / I(1,a)@5", ""),
        ("I(1,a)@9 / D(1)", ""),
        ("I(1,a)@9 / D(1) / U(1,b)@5", ""),
        ("I(1,a)@1 / D(1)@3 / I(1,b)@4", "1,b"),
    ] {
        for commits in [commits.to_owned(), commits.replace('/', "")] {
            let table = Table::new();
            Table::play(ordered(&table), &commits).await;
            assert_eq!(table.values().await, expected, "{commits}");
        }
    }
}

#[tokio::test]
async fn several_sequence_columns_compare_in_order() {
    let table = Table::new();
    let sink = table.sink().sequence_columns(["day", "seq"]);
    let mut sink = Table::play(sink, "I(1,a,b)@1 / U(1,newer,b)@2").await;
    let report = Table::commit(&mut sink, changes("U(1,late,a)@9 U(1,late,b)@1")).await.unwrap();
    assert_eq!((report.late_change_count, table.values().await.as_str()), (2, "1,newer"));
}

#[tokio::test]
async fn a_delete_is_remembered_across_compaction_vacuum_and_restart_for_its_retention() {
    let (table, clock) = (Table::new(), TestClock::new());
    let sink = || ordered(&table).clock(clock.reader());
    Table::play(sink(), "I(1,a)@1 I(2,b)@1 / D(1)@9").await;
    clock.advance_days(6);
    let upkeep = table.upkeep().with_clock(clock.reader());
    upkeep.optimize().await.unwrap();
    upkeep.checkpoint().await.unwrap();
    upkeep.vacuum(&VacuumOptions::new().with_retention(Default::default())).await.unwrap();
    Table::play(sink(), "U(1,b)@5").await;
    assert_eq!(table.values().await, "2,b");

    clock.advance_days(2);
    Table::play(sink(), "D(2)@9 / U(1,b)@5 U(2,c)@5").await;
    assert_eq!(table.values().await, "1,b");
}

#[tokio::test]
async fn a_delete_whose_commit_never_lands_is_not_remembered() {
    let table = Table::new();
    let mut sink = Table::play(ordered(&table), "I(1,a)@1").await;
    table.store.script(|_, call| call.starts_with("put table/_delta_log").then_some(Fault::Before));
    Table::commit(&mut sink, changes("D(1)@9")).await.unwrap_err();
    assert!(table.files().await.iter().any(|name| name.starts_with("_remembered_deletes/")));
    Table::play(ordered(&table.other_client()), "U(1,b)@5").await;
    assert_eq!(table.values().await, "1,b");
}

#[tokio::test]
async fn remembered_deletes_of_a_later_format_are_refused() {
    let table = Table::new();
    Table::play(ordered(&table), "D(1)@9").await;
    let is_manifest = |name: &String| name.starts_with("_remembered") && name.ends_with(".json");
    let manifest = table.files().await.into_iter().find(is_manifest).unwrap();
    table.put(&manifest, r#"{"formatVersion":2}"#).await;
    let mut sink = ordered(&table).open().await.unwrap();
    assert_fails(Table::commit(&mut sink, changes("I(1,a)@1")).await, &[&manifest, "version 2"]);
}

#[tokio::test]
async fn a_soft_deleted_row_holds_off_late_changes() {
    let table = Table::new();
    Table::play(ordered(&table).delete_mode(DeleteMode::Soft), "I(1,a)@1 / D(1)@9 / U(1,b)@5")
        .await;
    assert_eq!(table.rows(&["value", "_is_deleted"]).await, ["a,true"]);
}

#[tokio::test]
async fn an_upsert_without_a_sequence_value_is_rejected() {
    let mut sink = ordered(&Table::new()).open().await.unwrap();
    assert_fails(Table::commit(&mut sink, changes("I(1,a)")).await, &["`seq`", "NULL"]);
}

#[tokio::test]
async fn an_unchanged_column_keeps_its_value_and_a_null_does_not() {
    for (commits, expected) in [
        ("I(1,BIG)@1 U(1,=)@2", "1,BIG,2"),
        ("I(1,BIG)@1 / U(1,=)@2", "1,BIG,2"),
        ("I(1,BIG)@1 / U(1>2,=)@2", "2,BIG,2"),
        ("I(1,BIG)@1 / U(1,_)@2 / U(1,=)@3", "1,_,3"),
    ] {
        let table = Table::new();
        Table::play(table.sink(), commits).await;
        assert_eq!(table.rows(&["id", "value", "seq"]).await, [expected], "{commits}");
    }
    let mut sink = Table::new().sink().open().await.unwrap();
    assert_fails(Table::commit(&mut sink, changes("U(1,=)")).await, &["`value`", "no row"]);
}
