//! The commands that look at a table or at the server, and upkeep by hand.

use crate::support::{Shop, Workspace};

async fn with_table() -> Workspace {
    let work = Workspace::new();
    work.write("1.csv", "id,name,op\n1,a,c\n2,b,c\n3,b,c\n");
    work.write("2.csv", "id,name,op\n1,,d\n");
    let feed = "--table-property delta.enableChangeDataFeed=true --table-property delta.enableInCommitTimestamps=true";
    work.succeed(&format!("apply --target-path t --key id --op-column op {feed} 1.csv 2.csv"))
        .await;
    work
}

#[tokio::test]
async fn preview_shows_the_schema_and_the_first_rows() {
    let work = with_table().await;
    let finished = work.succeed("preview t 1 local[2]").await.printed(&[
        "row_count=2",
        "column=id: Int64",
        "| 2  | b    |",
    ]);
    assert!(!finished.out.contains("| 3 "));
    let url = format!("preview file://{} all --format csv", work.path("t").display());
    assert_eq!(work.succeed(&url).await.out, "id,name\n2,b\n3,b\n");
    work.fail("preview nothing", 1, &["no Delta table", "nothing"]).await;
}

#[tokio::test]
async fn history_lists_the_versions_that_preview_can_show() {
    let work = with_table().await;
    let latest = work.table("t").await.unwrap().version();
    let listed = work.succeed("history t 2 --format jsonl").await.out;
    let commits: Vec<serde_json::Value> =
        listed.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(
        Vec::from_iter(commits.iter().map(|it| it["version"].as_u64())),
        [Some(latest), Some(latest - 1)]
    );
    assert_eq!(
        (commits[0]["operation"].as_str(), commits[0]["removed_files"].as_u64()),
        (Some("MERGE"), Some(1))
    );
    work.succeed(&format!("preview t --version {}", latest - 1))
        .await
        .printed(&["row_count=3", "| 1  | a    |"]);
    work.fail("preview t --version 9", 1, &["versions 0 to", "not 9"]).await;
    work.fail("history nothing", 1, &["no Delta table"]).await;
}

#[tokio::test]
async fn check_pk_fails_on_duplicates_and_shows_them() {
    let (work, shop) = (with_table().await, Shop::start().await);
    let by_position =
        format!("check-pk 127.0.0.1 {} shop item t local", shop.0.metadata_address().port());
    let lines =
        ["database=shop", "table=item", "primary_keys=[id]", "row_count=2", "distinct_pk_count=2"];
    work.succeed(&by_position).await.printed(&lines);
    work.fail("check-pk --key name t", 1, &["more than once"])
        .await
        .printed(&["distinct_pk_count=1", "| b    |"]);
    work.fail("check-pk --key nope t", 1, &["`nope`"]).await;
}

#[tokio::test]
async fn changes_prints_a_range_of_the_feed() {
    let work = with_table().await;
    let line = work.succeed("changes t --starting-version 2 --format jsonl").await.out;
    let change: serde_json::Value = line.parse().unwrap();
    assert_eq!([&change["_change_type"], &change["name"]], ["delete", "a"]);
    let time = change["_commit_timestamp"].as_str().unwrap();
    chrono::DateTime::parse_from_rfc3339(time).unwrap();

    let by_time =
        format!("changes t --starting-timestamp {time} --ending-timestamp {time} --format jsonl");
    assert_eq!(work.succeed(&by_time).await.out, line);
    let follower =
        work.start("changes t --starting-version 2 --ending-version 3 --follow --format csv");
    work.write("3.csv", "id,name\n9,z\n");
    work.succeed("apply --target-path t 3.csv").await;
    assert_eq!(follower.finish().await.succeeded().out.lines().count(), 3);
    work.fail("changes t --starting-version 7", 1, &["versions 0 to 3"]).await;
}

#[tokio::test]
async fn optimize_and_vacuum_remove_a_deleted_rows_bytes() {
    let work = with_table().await;
    work.succeed("optimize t --dedupe id").await.printed(&[
        "removed_duplicates=0",
        "removed_files=1",
        "written_files=1",
    ]);
    work.succeed("vacuum t").await.printed(&["files=0"]);
    work.succeed("vacuum t --retain-hours 0 --dry-run").await.printed(&["files=3"]);
    work.succeed("vacuum t --retain-hours 0").await.printed(&["files=3"]);
    work.succeed("vacuum t --retain-hours 0").await.printed(&["files=0"]);
    assert_eq!(work.rows("t").await, ["2,b", "3,b"]);
}

#[tokio::test]
async fn pull_and_stream_say_that_they_take_records_and_can_leave_them_for_merge() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let (rpc, metadata) = (shop.0.polling_address().port(), shop.0.metadata_address().port());
    let (pull, stream) = (
        format!("pull 127.0.0.1 {rpc} shop item 0-127"),
        format!("stream 127.0.0.1 {rpc} 127.0.0.1 {metadata} shop item"),
    );
    shop.insert(0..7, "gone").await;
    let pulled = work.succeed(&pull).await.printed(&["record_count=7"]).logged(&["for good"]);
    assert_eq!(pulled.out.matches("op=INSERT").count(), 5);

    shop.insert(7..8, "pulled").await;
    work.succeed(&format!("{pull} --checkpoint-location spool")).await;
    shop.insert(8..9, "streamed").await;
    let streamed =
        work.succeed(&format!("{stream} --checkpoint-location spool")).await.logged(&["for good"]);
    assert!(streamed.printed(&["column=_pixels_op: Utf8"]).out.contains("streamed"));
    work.succeed(&shop.merge("--checkpoint-location spool")).await;
    shop.insert(9..10, "later").await;
    work.succeed(&format!("{stream} --checkpoint-location spool")).await.printed(&["row_count=1"]);
    work.succeed(&shop.merge("--checkpoint-location spool")).await;
    assert_eq!(work.rows("lake/item").await, ["7,pulled", "8,streamed", "9,later"]);
}
