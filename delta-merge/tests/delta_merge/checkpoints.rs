//! Checkpoints that are made from the last one, against those that the Delta kernel makes.

use std::time::Duration;

use arrow::json::LineDelimitedWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::json;

use crate::support::{Change, Table, TestClock, batch, changes, sorted};

/// Writes a checkpoint. Gives its actions, and the sizes of its row groups.
async fn checkpoint(table: &Table, clock: &TestClock) -> (Vec<String>, Vec<i64>) {
    let version = table.upkeep().with_clock(clock.reader()).checkpoint().await.unwrap();
    let file = table.get(&format!("_delta_log/{version:020}.checkpoint.parquet")).await;
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let groups = reader.metadata().row_groups().iter().map(|group| group.num_rows()).collect();
    let mut json = LineDelimitedWriter::new(Vec::new());
    reader.build().unwrap().for_each(|rows| json.write(&rows.unwrap()).unwrap());
    let lines = String::from_utf8(json.into_inner()).unwrap();
    // The protocol leaves that flag open in a checkpoint.
    let lines = lines.replace(r#""dataChange":true"#, r#""dataChange":false"#);
    (sorted(lines.lines().map(str::to_owned).collect()), groups)
}

/// The same table without a checkpoint to start from, which leaves the work to the kernel.
async fn by_kernel(table: &Table, clock: &TestClock) -> Vec<String> {
    let copy = table.copy().await;
    for name in copy.files().await.iter().filter(|name| name.contains("checkpoint")) {
        copy.delete(name).await;
    }
    checkpoint(&copy, clock).await.0
}

#[tokio::test(flavor = "multi_thread")]
async fn tombstones_that_are_copied_and_expire_are_those_of_the_kernel() {
    const FILES: i64 = 256;
    let clock = TestClock::in_the_past();
    let table = Table::with_clock(&clock);
    let sink = table.sink().partition_by(["day"]).clock(clock.reader());
    let sink = sink.table_property("delta.deletedFileRetentionDuration", "interval 50 minutes");
    let mut sink = sink.open().await.unwrap();
    let rows = |op, ids: std::ops::Range<i64>| {
        let day = |id: i64| Some(id % FILES).filter(|&day| day > 0).map(|day| day.to_string());
        batch(&Vec::from_iter(ids.map(|id| Change {
            op,
            id: Some(id),
            day: day(id),
            ..Change::default()
        })))
    };
    sink.merge(&rows('I', 0..FILES * 100), [("idle", 7)]).await.unwrap();
    checkpoint(&table, &clock).await;
    for step in 1..=60 {
        let deletes = rows('D', step * FILES..(step + 1) * FILES);
        sink.merge(&deletes, [("busy", step as u64)]).await.unwrap();
        clock.advance(Duration::from_secs(61));
        if step % 20 != 0 && step != 45 {
            continue;
        }
        let (actions, groups) = checkpoint(&table, &clock).await;
        assert_eq!(groups.contains(&8192), step >= 40);
        if step >= 45 {
            assert_eq!(actions.len() as i64, 4 + FILES + FILES * step.min(49));
            assert!(actions == by_kernel(&table, &clock).await, "after step {step}");
        }
    }
    assert_eq!(table.reader().await.row_count().await.unwrap(), FILES as u64 * 40);
}

#[tokio::test]
async fn what_other_writers_commit_is_in_every_later_checkpoint() {
    let (table, clock) = (Table::new(), TestClock::new());
    let mut sink = Table::play(table.sink(), "I(1,a) I(2,b) / D(1)").await;
    checkpoint(&table, &clock).await;
    // A restore brings back a file that has a tombstone.
    let (restored, current) = (table.actions(1, "add").await, table.actions(2, "add").await);
    let mut removal = current[0].clone();
    removal["deletionTimestamp"] = removal["modificationTime"].clone();
    let offset = json!({"txn": {"appId": "other", "version": 3, "lastUpdated": 5}});
    table.append_entry([json!({"remove": removal}), json!({"add": restored[0]}), offset]).await;
    for text in ["I(3,c)", "U(2,d)"] {
        Table::commit(&mut sink, changes(text)).await.unwrap();
        assert_eq!(checkpoint(&table, &clock).await.0, by_kernel(&table, &clock).await);
    }
    assert_eq!(table.values().await, "1,a 2,d 3,c");
}
