//! `replicate` from files. `examples/interop` has real events, and Postgres.

use serde_json::{Value, json};

use crate::support::Workspace;

const REPLICATE: &str = "replicate --source events --target-root lake";
const CATCH_UP: &str = "replicate --source events --target-root lake --trigger-mode available-now";

/// An event of a MySQL table with an `id` and a `made` in milliseconds.
fn event(table: &str, op: &str, id: i64, made: Value) -> String {
    let columns = json!([
        {"field": "id", "type": "int64"},
        {"field": "made", "type": "int64", "name": "io.debezium.time.Timestamp", "optional": true},
    ]);
    let schema = json!({"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": columns}]});
    let payload = json!({"op": op, "after": {"id": id, "made": made}, "source": {"db": "shop", "table": table}});
    let value = json!({"schema": schema, "payload": payload});
    format!("{}\n", json!({"topic": format!("x.shop.{table}"), "key": {"id": id}, "value": value}))
}

fn insert(id: i64) -> String {
    event("item", "c", id, Value::Null)
}

#[tokio::test]
async fn files_are_read_once_in_order_however_they_are_saved_renamed_or_extended() {
    let work = Workspace::new();
    let heartbeat = r#"{"topic":"__debezium-heartbeat.x","key":null,"value":{"ts_ms":1}}"#;
    work.write(
        "events/9.jsonl",
        format!("\u{feff}{}\n{heartbeat}\n{}", insert(1), insert(2)).replace('\n', "\r\n"),
    );
    work.write("events/10.jsonl", event("item", "u", 1, json!(1500)).trim());
    work.succeed(CATCH_UP).await.printed(&["changes=3"]);
    assert_eq!(work.rows("lake/shop/item").await, ["1,1970-01-01T00:00:01.500", "2,_"]);

    std::fs::remove_file(work.path("events/9.jsonl")).unwrap();
    let tombstone = r#"{"topic":"x.shop.item","key":{"id":2},"value":null}"#;
    work.write("events/renamed", insert(1) + heartbeat + "\n" + &insert(2) + tombstone);
    work.succeed(CATCH_UP).await.printed(&["changes=1"]);
    assert_eq!(work.rows("lake/shop/item").await, ["1,1970-01-01T00:00:01.500"]);

    work.write("events/renamed", insert(1) + &insert(3));
    work.fail(CATCH_UP, 1, &["renamed line 3", "differs"]).await;
}

#[tokio::test]
async fn a_bad_record_stops_its_table_after_those_before_it_or_is_set_aside() {
    let work = Workspace::new();
    work.write("events/a", insert(1) + &event("item", "c", 2, json!("soon")) + "{\n" + &insert(3));
    work.fail(CATCH_UP, 1, &["a line 2", "`made`", "soon"]).await;
    assert_eq!(work.rows("lake/shop/item").await, ["1,_"]);
    let finished = work.succeed(&format!("{CATCH_UP} --on-bad-record dead-letter")).await;
    assert!(finished.logged(&["a line 2", "a line 3"]).out.contains("dead_letters=2"));
    assert_eq!(work.rows("lake/shop/item").await, ["1,_", "3,_"]);
}

#[tokio::test]
async fn a_running_job_waits_for_the_rest_of_a_line_and_takes_in_new_tables() {
    let work = Workspace::new();
    work.write("events/a", insert(1) + &insert(2)[..40]);
    let job = work.start(REPLICATE);
    work.until_rows("lake/shop/item", 1).await;
    work.write("events/.a", insert(1) + &insert(2) + &event("other", "r", 1, Value::Null));
    std::fs::rename(work.path("events/.a"), work.path("events/a")).unwrap();
    work.until_rows("lake/shop/item", 2).await;
    work.until_rows("lake/shop/other", 1).await;
    job.signal("TERM").await.succeeded().printed(&["changes=3"]);
}

#[tokio::test]
async fn tombstones_and_truncates_apply_without_other_events() {
    let work = Workspace::new();
    let tombstone = r#"{"topic":"x.shop.item","key":{"id":1},"value":null}"#;
    let truncate = r#"{"topic":"x.shop.item","key":null,"value":{"op":"t"}}"#;
    let steps = [
        (insert(2) + &insert(1), 2),
        (tombstone.to_owned(), 1),
        (insert(1), 2),
        (tombstone.to_owned(), 1),
        (truncate.to_owned(), 0),
    ];
    for (number, (events, row_count)) in steps.into_iter().enumerate() {
        work.write(&format!("{number}.jsonl"), events);
        work.succeed(&format!("{CATCH_UP} --source {number}.jsonl")).await;
        assert_eq!(work.rows("lake/shop/item").await.len(), row_count, "step {number}");
    }
}

#[tokio::test]
async fn an_older_event_without_a_column_does_not_drop_it() {
    let work = Workspace::new();
    let at = |millis: i64, event: String| {
        event.replace(r#""db":"#, &format!(r#""ts_ms":{millis},"db":"#))
    };
    let mut old: Value = serde_json::from_str(&at(1, insert(2))).unwrap();
    old["value"]["schema"]["fields"][0]["fields"].as_array_mut().unwrap().pop();
    old["value"]["payload"]["after"] = json!({"id": 2});
    let first = at(2, event("item", "c", 1, json!(0)));
    work.write("events/a", format!("{first}{old}\n{}", at(3, insert(3))));
    work.succeed(CATCH_UP).await;
    assert_eq!(work.rows("lake/shop/item").await, ["1,1970-01-01T00:00:00", "2,_", "3,_"]);
}
