//! What a table is set to keep, and what a running sink may delete.

use std::time::Duration;

use delta_merge::{MergeSink, MergeSinkBuilder, VacuumOptions};
use serde_json::json;

use crate::support::{Fault, Table, TestClock, assert_fails, changes, inserts};

const FILES: &str = "delta.deletedFileRetentionDuration";
const LOG: &str = "delta.logRetentionDuration";
const HOUR: Duration = Duration::from_hours(1);

async fn retentions(table: &Table) -> [Option<String>; 2] {
    let reader = table.reader().await;
    [FILES, LOG].map(|name| reader.properties().get(name).cloned())
}

#[tokio::test]
async fn a_new_table_keeps_an_hour_and_its_log_as_long_as_its_files() {
    for (given, files, log) in [
        (None, "interval 1 hours", "interval 1 hours"),
        (Some((FILES, "2 weeks")), "2 weeks", "interval 14 days"),
        (Some((LOG, "30 days")), "interval 1 hours", "30 days"),
        (Some((LOG, "90 seconds")), "interval 90 seconds", "90 seconds"),
    ] {
        let table = Table::new();
        let set = |sink: MergeSinkBuilder, (name, value)| sink.table_property(name, value);
        given.into_iter().fold(table.sink().upkeep(true), set).open().await.unwrap();
        assert_eq!(retentions(&table).await, [files, log].map(|it| Some(it.to_owned())));
    }
}

#[tokio::test]
async fn an_existing_table_keeps_its_retention_unless_it_is_given_one() {
    let table = Table::new();
    Table::play(table.sink(), "I(1,a)").await;
    Table::play(table.sink().upkeep(true), "I(2,b)").await.close().await.unwrap();
    assert_eq!(retentions(&table).await, [None, None]);
    table.sink().retention(36 * HOUR).open().await.unwrap();
    assert_eq!(retentions(&table).await, [(); 2].map(|()| Some("interval 36 hours".to_owned())));
    let misspelt = table.sink().table_property("deltaMerge.purgeAfter", "soon").open().await;
    assert_fails(misspelt, &["deltaMerge.purgeAfter=soon"]);
}

/// A sink that has made its first survey, and then removed the file of version 1 in version 2.
async fn with_removed_file() -> (Table, TestClock, MergeSink) {
    let clock = TestClock::in_the_past();
    let table = Table::with_clock(&clock);
    let mut sink = Table::play(table.sink().upkeep(true).clock(clock.reader()), "I(1,a)").await;
    clock.advance(Duration::from_secs(20));
    sink.tend().await.unwrap();
    Table::commit(&mut sink, changes("U(1,b)")).await.unwrap();
    (table, clock, sink)
}

async fn data_file_count(table: &Table) -> usize {
    table.files().await.iter().filter(|name| name.starts_with("part-")).count()
}

#[tokio::test]
async fn a_file_goes_when_its_retention_ends_and_without_a_listing() {
    let (table, clock, sink) = with_removed_file().await;
    table.store.take_calls();
    for (minutes, count) in [(59, 2), (5, 1)] {
        clock.advance(Duration::from_mins(minutes));
        sink.tend().await.unwrap();
        assert_eq!(data_file_count(&table).await, count);
    }
    assert!(!table.store.take_calls().contains(&"list table".to_owned()));
}

#[tokio::test]
async fn a_file_stays_if_another_writer_restores_it_or_lengthens_the_retention() {
    for restores in [true, false] {
        let (table, clock, sink) = with_removed_file().await;
        if restores {
            table.append_entry([json!({"add": table.actions(1, "add").await[0]})]).await;
        } else {
            table.other_client().sink().retention(48 * HOUR).open().await.unwrap();
        }
        clock.advance(3 * HOUR);
        sink.tend().await.unwrap();
        assert_eq!(data_file_count(&table).await, 2);
    }
}

#[tokio::test]
async fn a_removed_file_outside_the_table_is_never_deleted() {
    let (table, clock, sink) = with_removed_file().await;
    let foreign = ["../other/part-0.parquet", "notes.txt", "_spool/1.parquet"];
    let store = table.store.content.clone();
    for name in ["other/part-0.parquet", "table/notes.txt", "table/_spool/1.parquet"] {
        object_store::ObjectStoreExt::put(&*store, &name.into(), "x".into()).await.unwrap();
    }
    let remove = |path| json!({"remove": {"path": path, "dataChange": true}});
    table.append_entry(foreign.into_iter().chain(["/other/part-0.parquet"]).map(remove)).await;
    sink.tend().await.unwrap();
    table.store.take_calls();
    clock.advance(3 * HOUR);
    sink.tend().await.ok();
    let calls = table.store.take_calls();
    let deleted = calls.iter().filter(|it| it.starts_with("delete") && !it.contains("_delta_log"));
    assert_eq!(deleted.map(|call| &call[..18]).collect::<Vec<_>>(), ["delete table/part-"]);
}

#[tokio::test]
async fn a_job_that_may_not_delete_still_writes_checkpoints() {
    let (table, clock, sink) = with_removed_file().await;
    table.store.script(|_, call| call.starts_with("delete").then_some(Fault::Before));
    clock.advance(2 * HOUR);
    assert_fails(sink.close().await, &["scripted fault"]);
    assert!(table.files().await.iter().any(|name| name.ends_with("02.checkpoint.parquet")));
}

#[tokio::test]
async fn the_files_of_a_long_import_outlast_a_short_retention() {
    let clock = TestClock::in_the_past();
    let table = Table::with_clock(&clock);
    Table::play(table.sink().clock(clock.reader()).retention(HOUR), "I(1,a)").await;
    table.put("part-in-the-making.parquet", "x").await;
    let upkeep = table.upkeep().with_clock(clock.reader());
    for (hours, count) in [(23, 0), (2, 1)] {
        clock.advance(hours * HOUR);
        assert_eq!(upkeep.vacuum(&VacuumOptions::new()).await.unwrap().files.len(), count);
    }
}

#[tokio::test]
async fn an_import_whose_files_were_vacuumed_commits_nothing() {
    let table = Table::new();
    Table::play(table.sink().retention(Duration::ZERO), "I(1,a)").await;
    let (barrier, before) =
        (std::sync::Arc::new(tokio::sync::Barrier::new(2)), table.files().await);
    table.store.once("get", ".snappy.parquet", Fault::Pause(barrier.clone()));
    let vacuum = async {
        barrier.wait().await;
        for name in table.files().await.iter().filter(|name| !before.contains(name)) {
            table.delete(name).await;
        }
        barrier.wait().await;
    };
    let rows = futures::stream::iter([Ok::<_, std::io::Error>(inserts(5..9))]);
    assert_fails(tokio::join!(table.sink().replace(rows), vacuum).0, &["vacuum", FILES]);
    assert_eq!(table.values().await, "1,a");
}

#[tokio::test]
async fn retention_runs_from_the_commit_however_early_its_writer_dates_a_removal() {
    let (table, clock, sink) = with_removed_file().await;
    let path = &table.actions(2, "add").await[0]["path"];
    let remove = json!({"path": path, "dataChange": true, "deletionTimestamp": 1});
    table.append_entry([json!({"remove": remove})]).await;
    for (minutes, count) in [(5, 2), (50, 2), (10, 0)] {
        clock.advance(Duration::from_mins(minutes));
        sink.tend().await.unwrap();
        assert_eq!(data_file_count(&table).await, count);
    }
}

#[tokio::test]
async fn a_version_that_a_failed_clean_up_took_is_not_used_again() {
    for refreshes in [false, true] {
        let table = Table::new();
        let mut late = Table::play(table.sink().table_property(LOG, "0 seconds"), "I(1,a)").await;
        Table::play(table.other_client().sink(), "I(2,b) / I(3,c)").await;
        table.upkeep().checkpoint().await.unwrap();
        table.delete("_delta_log/00000000000000000002.json").await;
        if refreshes {
            late.refresh().await.unwrap();
        }
        Table::commit(&mut late, changes("I(4,d)")).await.unwrap();
        assert_eq!(table.values().await, "1,a 2,b 3,c 4,d");
    }
}

#[tokio::test]
async fn an_import_is_not_lost_to_a_table_that_was_made_and_cleaned_meanwhile() {
    let table = Table::new();
    let rows = futures::stream::once(async {
        Table::play(table.other_client().sink(), "I(1,a)").await;
        table.upkeep().checkpoint().await.unwrap();
        table.delete("_delta_log/00000000000000000000.json").await;
        Ok::<_, std::io::Error>(changes("I(2,b)"))
    });
    let outcome = table.sink().replace(Box::pin(rows)).await;
    assert_eq!(table.values().await, if outcome.is_ok() { "2,b" } else { "1,a" });
}
