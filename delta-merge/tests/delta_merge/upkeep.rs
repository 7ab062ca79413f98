//! Compaction, checkpoints, log clean-up and vacuum.

use std::sync::Arc;
use std::time::Duration;

use delta_merge::{TableReader, VacuumOptions};
use futures::TryStreamExt;
use rand::Rng;
use serde_json::Value;
use tokio::sync::Barrier;

use crate::support::{Fault, Table, TestClock, assert_fails, changes, inserts, random, render};

fn at_once() -> VacuumOptions {
    VacuumOptions::new().with_retention(Duration::ZERO)
}

#[tokio::test]
async fn optimize_leaves_one_sorted_file_with_no_vector() {
    let table = Table::new();
    let mut sink = table.sink().open().await.unwrap();
    for rows in [inserts(6..=10), inserts(1..=5), changes("D(5)"), changes("D(9)")] {
        Table::commit(&mut sink, rows).await.unwrap();
    }
    let before = table.values().await;
    let report = table.upkeep().optimize().await.unwrap();
    assert_eq!((report.removed_files, report.written_files), (2, 1));
    let add = table.actions(report.version, "add").await.remove(0);
    let stats: Value = serde_json::from_str(add["stats"].as_str().unwrap()).unwrap();
    assert_eq!((add["dataChange"].as_bool(), stats["numRecords"].as_u64()), (Some(false), Some(8)));
    assert_eq!((table.values().await, table.reader().await.hidden_row_count()), (before, 0));
    let rows: Vec<_> = table.reader().await.scan().try_collect().await.unwrap();
    assert_eq!(render(&rows, &["id"]).join(" "), "1 2 3 4 6 7 8 10");
    assert_eq!(table.upkeep().optimize().await.unwrap().version, report.version);
}

#[tokio::test]
async fn changes_that_land_during_a_compaction_stand() {
    for has_vectors in [true, false] {
        let table = Table::new();
        let sink = table.sink().deletion_vectors(has_vectors);
        let mut sink =
            Table::play(sink, "I(9,a) I(8,a) I(7,a) / I(1,a) I(2,a) / I(3,a) / D(7)").await;
        let (compactor, barrier) = (table.other_client(), Arc::new(Barrier::new(2)));
        compactor.store.once("put", ".parquet", Fault::Pause(barrier.clone()));
        let meanwhile = async {
            barrier.wait().await;
            Table::commit(&mut sink, changes("D(9) U(1,b) D(3)")).await.unwrap();
            barrier.wait().await;
        };
        let upkeep = compactor.upkeep();
        tokio::join!(upkeep.optimize(), meanwhile).0.unwrap();
        assert_eq!(table.values().await, "1,b 2,a 8,a");
        Table::commit(&mut sink, changes("D(2)")).await.unwrap();
        assert_eq!(table.values().await, "1,b 8,a");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn compaction_blocks_no_commit_and_its_files_need_no_index_build() {
    let table = Table::new();
    let mut sink = table.sink().upkeep(true).open().await.unwrap();
    let barrier = Arc::new(Barrier::new(2));
    // Only compaction reads data files.
    table.store.once("get", ".parquet", Fault::Pause(barrier.clone()));
    for id in 0..8 {
        Table::commit(&mut sink, inserts([id])).await.unwrap();
    }
    barrier.wait().await;
    Table::commit(&mut sink, changes("D(3)")).await.unwrap();
    barrier.wait().await;
    while table.reader().await.file_count() > 1 {
        tokio::task::yield_now().await;
    }

    table.store.take_calls();
    Table::commit(&mut sink, changes("D(4)")).await.unwrap();
    assert!(!table.store.take_calls().iter().any(|call| call.ends_with(".parquet")));
    assert_eq!(table.rows(&["id"]).await, ["0", "1", "2", "5", "6", "7"]);
}

#[tokio::test]
async fn close_reports_upkeep_that_keeps_failing() {
    let table = Table::new();
    table.store.script(|_, call| call.contains("checkpoint.parquet").then_some(Fault::Before));
    let sink = table.sink().upkeep(true).table_property("delta.checkpointInterval", "2");
    let sink = Table::play(sink, "I(1,a) / I(2,b) / I(3,c)").await;
    assert_fails(sink.close().await, &["scripted fault"]);
    assert_eq!(table.values().await, "1,a 2,b 3,c");
}

#[tokio::test]
async fn a_kill_at_any_step_of_a_checkpoint_or_clean_up_leaves_the_retained_versions() {
    for (fatal, fault) in (0..40).flat_map(|call| [(call, Fault::Before), (call, Fault::After)]) {
        let table = Table::new();
        let sink = table.sink().table_property("delta.logRetentionDuration", "interval 0 seconds");
        Table::play(sink, "I(1,a) I(2,b) / D(1) / I(3,c)").await;
        table.store.script(move |number, _| {
            (number >= fatal).then(|| if number == fatal { fault.clone() } else { Fault::Before })
        });
        let finished =
            async { table.upkeep().checkpoint().await.and(table.upkeep().clean_log().await) }.await;
        assert!(fatal < 39 || finished.is_ok(), "not every step was reached");

        let is_log_whole = table.files().await.iter().any(|name| name.ends_with("0000.json"));
        let versions = [(1, "1 2"), (2, "2"), (3, "2 3")];
        for (version, ids) in &versions[if is_log_whole { 0 } else { 2 }..] {
            assert_eq!(table.rows_at(*version, &["id"]).await.join(" "), *ids);
        }
    }
}

#[tokio::test]
async fn a_wrong_checkpoint_hint_is_passed_over() {
    let table = Table::new();
    Table::play(table.sink(), "I(1,a) / I(2,b)").await;
    for hint in [r#"{"version":1,"size":3}"#, r#"{"version":99}"#, "{\"vers"] {
        table.put("_delta_log/_last_checkpoint", hint).await;
        assert_eq!(table.values().await, "1,a 2,b");
    }
}

#[tokio::test]
async fn the_log_is_kept_for_its_retention() {
    let (table, clock) = (Table::new(), TestClock::new());
    Table::play(table.sink(), "I(1,a) / I(2,b)").await;
    let upkeep = table.upkeep().with_clock(clock.reader());
    upkeep.checkpoint().await.unwrap();
    clock.advance_days(29);
    assert_eq!(upkeep.clean_log().await.unwrap(), 0);
    clock.advance_days(2);
    assert_eq!(upkeep.clean_log().await.unwrap(), 2);
    assert_fails(TableReader::open_version(table.location(), 1).await, &["versions 2 to 2"]);
}

#[tokio::test]
async fn vacuum_keeps_a_shared_vector_file_and_every_version_within_retention() {
    let (table, clock) = (Table::new(), TestClock::new());
    let sink = || table.sink().clock(clock.reader());
    Table::play(sink(), "I(1,a) I(2,a) I(3,a) / I(4,a) I(5,a) I(6,a) / D(1) D(4) / D(2)").await;
    let upkeep = table.upkeep().with_clock(clock.reader());
    clock.advance_days(10);
    assert_eq!(upkeep.vacuum(&VacuumOptions::new()).await.unwrap().files, [""; 0]);

    Table::play(sink(), "D(5)").await;
    upkeep.optimize().await.unwrap();
    upkeep.checkpoint().await.unwrap();
    clock.advance_days(6);
    assert_eq!(upkeep.vacuum(&VacuumOptions::new()).await.unwrap().files, [""; 0]);
    assert_eq!(table.rows_at(4, &["id"]).await, ["3", "5", "6"]);

    clock.advance_days(2);
    let (before, dry_run) = (table.files().await, VacuumOptions::new().with_dry_run(true));
    let planned = upkeep.vacuum(&dry_run).await.unwrap();
    assert_eq!((planned.files.len(), table.files().await), (5, before.clone()));
    assert_eq!(upkeep.vacuum(&VacuumOptions::new()).await.unwrap(), planned);
    assert_eq!(
        (table.files().await.len(), table.values().await.as_str()),
        (before.len() - 5, "3,a 6,a")
    );
}

#[tokio::test]
async fn vacuum_leaves_other_tables_the_spool_and_commits_in_the_making() {
    let (table, clock) = (Table::new(), TestClock::new());
    Table::play(table.sink(), "I(1,a)").await;
    let foreign = [
        "_pixels_checkpoint/spool/db/t/1.parquet",
        "archive/part-0.parquet",
        "k=v/_delta_log/00000000000000000000.json",
        "k=v/part-0.parquet",
        "notes.txt",
    ];
    for name in foreign.iter().chain(&["part-orphan.parquet"]) {
        table.put(name, "x").await;
    }
    assert_eq!(table.upkeep().vacuum(&at_once()).await.unwrap().files, [""; 0]);
    clock.advance_days(1);
    let report = table.upkeep().with_clock(clock.reader()).vacuum(&at_once()).await.unwrap();
    assert_eq!(report.files, ["part-orphan.parquet"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn five_thousand_small_commits_level_off() {
    let (table, mut random) = (Table::new(), random(0));
    let mut sink = table.sink().upkeep(true).open().await.unwrap();
    let mut thousands = Vec::new();
    for _ in 0..5 {
        table.store.take_calls();
        for _ in 0..1000 {
            Table::commit(&mut sink, inserts((0..10).map(|_| random.random_range(0..2000))))
                .await
                .unwrap();
        }
        let calls = table.store.take_calls().len();
        sink.close().await.unwrap();
        let fresh = table.other_client();
        sink = table.sink().upkeep(true).open().await.unwrap();
        let file_count = TableReader::open(fresh.location()).await.unwrap().file_count();
        thousands.push((
            calls,
            file_count,
            fresh.store.take_calls().len(),
            sink.index_size().await.key_count,
        ));
    }
    for &(calls, file_count, calls_to_open, indexed_keys) in &thousands {
        assert!(
            calls < 12_000 && file_count < 10 && calls_to_open < 120 && indexed_keys < 4000,
            "{thousands:?}"
        );
    }
}
