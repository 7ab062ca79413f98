//! `demo` and `merge`.

use pixels_cdc_source::Operation::{Delete, Insert, Update};
use pixels_cdc_source::UNAVAILABLE_VALUE;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{Shop, Workspace, definition, record, until};

#[tokio::test]
async fn the_demo_ends_with_a_table_of_unique_keys() {
    let work = Workspace::new();
    let finished = work.succeed("demo --dir here").await;
    let rows = work.table("here/savingaccount").await.unwrap().row_count().await.unwrap();
    let path =
        format!("delta_path={}", work.path("here/savingaccount").canonicalize().unwrap().display());
    finished.printed(&[
        "changes=200000",
        &path,
        &format!("row_count={rows}"),
        &format!("distinct_pk_count={rows}"),
    ]);
}

#[tokio::test]
async fn runs_build_on_each_other_also_with_a_fresh_checkpoint_location() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.insert(1..4, "a").await;
    let once = shop.merge("--trigger-mode once --spark-master local[2] --mode polling --enable-latest-per-primary-key true");
    work.succeed(&once)
        .await
        .printed(&["changes=3", "commits=1", "version=1"])
        .logged(&["assuming 128", "committed"]);

    shop.send(Update, 1, &[UNAVAILABLE_VALUE.as_bytes()]).await;
    shop.send(Delete, 2, &[b""]).await;
    work.succeed(&shop.merge("")).await.printed(&["changes=2"]);
    shop.send(Update, 3, &[b"b"]).await;
    work.succeed(&shop.merge("--checkpoint-location elsewhere")).await.printed(&["changes=1"]);
    assert_eq!(work.rows("lake/item").await, ["1,a", "3,b"]);
}

#[tokio::test]
async fn silence_says_what_was_polled() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let finished = work.succeed(&shop.merge("--buckets 0,4-7")).await;
    finished.printed(&["changes=0", "commits=0"]).logged(&["`shop`", "`item`", "buckets 0,4-7"]);
}

#[tokio::test]
async fn what_is_wrong_is_said_before_the_first_poll() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.insert(1..2, "a").await;
    let wrong_service = format!("--rpc-port {}", shop.0.metadata_address().port());
    work.fail(&shop.merge(&wrong_service), 1, &["polling service", "--rpc-port"]).await;
    work.fail(&shop.merge("--table Item"), 1, &["`shop.Item`", "not found"]).await;
    work.fail(&shop.merge("--auto-create-table false"), 1, &["no Delta table", "--target-path"])
        .await;
    assert!(!work.path("lake").exists());

    work.write("rows.csv", "id,name\nx,a\n");
    work.succeed("apply --target-path lake/item --key id rows.csv").await;
    work.fail(&shop.merge(""), 1, &["`id`", "long", "string"]).await;
    work.fail(&shop.merge("--target-path lake"), 1, &["holds the table `item`"]).await;
    assert_eq!(shop.0.poll_count(), 0);

    shop.0.stop().await;
    work.fail(&shop.merge("--give-up-after 0s"), 1, &["cannot reach", "--metadata-port"]).await;
    work.fail(
        &shop.merge("--benchmark hybench --table company --give-up-after 0s"),
        1,
        &["cannot reach", "--rpc-port"],
    )
    .await;
}

#[tokio::test]
async fn noop_discards_and_touches_no_disk() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.insert(0..5, "a").await;
    work.succeed(&shop.merge("--sink-mode noop")).await.printed(&["changes=5", "commits=0"]);
    assert_eq!((shop.0.queued_count(), work.path("lake").exists()), (0, false));
}

#[tokio::test]
async fn bad_records_stop_the_job_until_they_are_set_aside() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let unknown_row = record(Update, 2, &[UNAVAILABLE_VALUE.as_bytes()]);
    let records = [
        record(Insert, 1, &[b"a"]),
        unknown_row,
        record(Insert, 3, &[&[0xff]]),
        record(Insert, 4, &[b"d"]),
    ];
    shop.0.publish_raw("shop", "item", 0, records).await;
    work.fail(&shop.merge(""), 1, &["offset 2", "`item`", "`name`", "--on-bad-record"]).await;
    let job = "--database shop --table item --target-path lake/item";
    work.succeed(&format!("status {job}")).await.printed(&[
        "version=0",
        "spooled_changes=4",
        "dead_letters=0",
    ]);

    let finished = work.succeed(&shop.merge("--on-bad-record dead-letter")).await;
    finished.printed(&["changes=2", "dead_letters=2", "possible_gaps=0"]);
    assert_eq!(work.rows("lake/item").await, ["1,a", "4,d"]);
    work.succeed(&format!("status {job}")).await.printed(&[
        "row_count=2",
        "spooled_changes=0",
        "dead_letters=2",
    ]);
    let letters = work.succeed(&format!("dead-letters {job}")).await.out;
    let letters: Vec<serde_json::Value> =
        letters.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(letters.iter().map(|letter| &letter["offset"]).collect::<Vec<_>>(), [2, 3]);
    assert!(
        letters[1]["cause"].as_str().unwrap().contains("UTF-8")
            && letters[1]["record_base64"].is_string()
    );
}

#[tokio::test]
async fn a_column_added_at_the_source_is_followed_while_running_and_while_stopped() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let columns = [("id", "bigint"), ("name", "string"), ("size", "int"), ("weight", "int")];
    let job = work.start(&shop.merge("--trigger-mode processing-time"));
    shop.insert(1..2, "a").await;
    work.until_rows("lake/item", 1).await;
    shop.0.set_table(definition("item", &columns[..3]));
    shop.send(Insert, 2, &[b"b", &[7]]).await;
    work.until_rows("lake/item", 2).await;
    job.signal("INT").await.succeeded().logged(&["added a column"]);

    shop.send(Insert, 3, &[b"c", &[8]]).await;
    shop.0.set_table(definition("item", &columns));
    shop.send(Insert, 4, &[b"d", &[9], &[1]]).await;
    work.succeed(&shop.merge("--checkpoint-location fresh")).await;
    assert_eq!(work.rows("lake/item").await, ["1,a,_,_", "2,b,7,_", "3,c,8,_", "4,d,9,1"]);
}

#[tokio::test]
async fn a_second_process_and_a_spool_that_does_not_fit_are_refused() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let merge = shop.merge("--checkpoint-location spool");
    shop.insert(1..2, "a").await;
    let first = work.start(&format!("{merge} --trigger-mode processing-time"));
    work.until_rows("lake/item", 1).await;
    work.fail(&merge, 1, &["in use by another process"]).await;
    first.signal("TERM").await.succeeded();

    std::fs::remove_dir_all(work.path("lake")).unwrap();
    work.fail(&merge, 1, &["dropped and made again", "new checkpoint location"]).await;
}

#[tokio::test]
async fn one_failing_table_does_not_stop_the_others() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.0.set_table(definition("broken", &[("id", "bigint"), ("count", "tinyint")]));
    shop.0.publish_raw("shop", "broken", 0, [record(Insert, 1, &[&[1, 0]])]).await;
    shop.insert(0..3, "a").await;
    let merge = format!(
        "merge {} --tables all --target-root lake --trigger-mode available-now",
        shop.flags()
    );
    let finished = work.fail(&merge, 1, &["`count`", "1 of 2 tables failed: broken"]).await;
    finished.printed(&["table=broken failed=true", "table=item changes=3"]);
    assert_eq!(work.rows("lake/item").await.len(), 3);
}

#[tokio::test]
async fn the_bucket_column_is_computed_for_new_rows_and_kept_for_old_ones() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    work.write("rows.csv", "id,name,_pixels_bucket_id\n2,old,999\n");
    work.succeed(&shop.merge("--partition-by _pixels_bucket_id")).await;
    work.succeed("apply --target-path lake/item rows.csv").await;
    shop.insert(1..3, "new").await;
    work.succeed(&shop.merge("")).await;
    assert_eq!(work.rows("lake/item").await, ["1,new,126", "2,new,999"]);
}

#[tokio::test]
async fn metrics_are_served_while_the_job_runs() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let address = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
    let job = work
        .start(&shop.merge(&format!("--trigger-mode processing-time --metrics-address {address}")));
    shop.insert(0..3, "a").await;
    work.until_rows("lake/item", 3).await;
    let scrape = async || {
        let (mut connection, mut page) =
            (TcpStream::connect(address).await.unwrap(), String::new());
        connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await.unwrap();
        connection.read_to_string(&mut page).await.unwrap();
        page
    };
    let names = [
        r#"changes_total{table="item",operation="insert"} 3"#,
        "commit_seconds_bucket",
        "spool_bytes",
        "oldest_uncommitted_seconds",
        "commit_retries_total",
        "poll_retries_total",
        "dead_letters_total",
        "possible_gaps_total",
    ];
    until(async || {
        let page = scrape().await;
        names.iter().all(|name| page.contains(&format!("pixels_{name}")))
    })
    .await;
    job.signal("TERM").await.succeeded();
}
