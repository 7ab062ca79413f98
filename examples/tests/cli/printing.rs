//! What is printed, and what becomes of the work when it cannot be.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Int32Builder, Int64Array, MapBuilder, StringArray,
    TimestampMicrosecondArray,
};

use crate::apply::parquet;
use crate::support::Workspace;

#[tokio::test]
async fn every_value_is_printed_in_every_format() {
    let work = Workspace::new();
    let mut map = MapBuilder::new(None, Int32Builder::new(), Int32Builder::new());
    map.keys().append_value(1);
    map.values().append_value(2);
    map.append(true).unwrap();
    let columns = [
        ("id", Arc::new(Int64Array::from(vec![1])) as ArrayRef),
        ("at", Arc::new(TimestampMicrosecondArray::from(vec![i64::MAX]).with_timezone("UTC"))),
        ("day", Arc::new(Date32Array::from(vec![i32::MIN]))),
        ("map", Arc::new(map.finish())),
        ("text", Arc::new(StringArray::from(vec!["\x1b[2J"]))),
    ];
    work.write("1.parquet", parquet(columns));
    work.succeed("apply --target-path t --key id 1.parquet").await;
    let (at, day) = ("+294247-01-10T04:00:54.775807Z", "-5877641-06-23");
    let json: serde_json::Value =
        work.succeed("preview t --format jsonl").await.out.parse().unwrap();
    assert_eq!(
        json,
        serde_json::json!({"id": 1, "at": at, "day": day, "map": {"1": 2}, "text": "\x1b[2J"})
    );
    work.succeed("preview t --format csv")
        .await
        .printed(&[&format!("1,{at},{day},\"{{\"\"1\"\":2}}\",\x1b[2J")]);
    let table = work.succeed("preview t").await.out;
    assert!(
        table.contains(at) && table.contains("\\u{1b}[2J") && !table.contains('\x1b'),
        "{table}"
    );
}

#[tokio::test]
async fn the_empty_string_and_null_survive_csv() {
    let work = Workspace::new();
    work.write("1.csv", "id,a,b\n1,\"\",x\n2,, y\n");
    work.succeed("apply --target-path t --key id 1.csv").await;
    work.write("2.csv", work.succeed("preview t --format csv").await.out);
    work.succeed("apply --target-path copy --key id 2.csv").await;
    assert_eq!(work.rows("copy").await, ["1,,x", "2,_, y"]);
}

#[tokio::test]
async fn a_closed_pipe_changes_neither_the_work_nor_the_status() {
    let work = Workspace::new();
    let status = async |line: &str| work.start(line).without_output().finish().await.status;
    work.succeed("generate --scale 0.0001 --out csv").await;
    assert_eq!(status("import --csv-root csv --target-root lake").await, Some(0));
    assert_eq!(std::fs::read_dir(work.path("lake")).unwrap().count(), 8);
    assert_eq!(status("check-pk --key Isblocked lake/customer").await, Some(1));
    assert_eq!(status("preview lake/customer all").await, Some(0));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn output_that_is_lost_is_a_failure_after_the_work() {
    let work = Workspace::new();
    work.write("1.csv", "id,v\n1,a\n");
    let script = r#""$0" apply --target-path t --key id 1.csv >/dev/full"#;
    let finished = work
        .start_program("/bin/sh", ["-c", script, env!("CARGO_BIN_EXE_pixels-delta")])
        .finish()
        .await;
    assert_eq!(finished.logged(&["standard output"]).status, Some(1));
    assert_eq!(work.rows("t").await, ["1,a"]);
}
