//! What an operator sees of a job: `status`, logs and metrics.

use pixels_cdc_source::Operation::Insert;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{Shop, Workspace, until};

const CONTINUOUS: &str = "--trigger-mode processing-time";

async fn health(work: &Workspace, line: &str) -> (Option<i32>, Value) {
    let finished = work.start(&format!("status --format json {line}")).finish().await;
    (finished.status, finished.out.parse().unwrap_or_else(|_| panic!("{finished:#?}")))
}

async fn until_running(work: &Workspace) {
    until(async || health(work, "lake/item").await.1["job"] == "running").await;
}

async fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap().port()
}

async fn metrics(port: u16) -> std::io::Result<String> {
    let (mut stream, mut text) = (TcpStream::connect(("127.0.0.1", port)).await?, String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
    stream.read_to_string(&mut text).await.map(|_| text)
}

#[tokio::test]
async fn a_missing_table_fails_in_both_forms() {
    let work = Workspace::new();
    for table in ["lake/item", "--database shop --table item --target-path lake/item"] {
        let finished =
            work.fail(&format!("status {table}"), 1, &["no Delta table at", "lake/item"]).await;
        finished.printed(&["version=none"]);
    }
    work.fail("dead-letters lake/item", 1, &["no Delta table at"]).await;
    work.fail("status", 2, &["PATH"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn status_follows_a_job_through_a_failure_and_its_repair() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.insert(0..3, "a").await;
    work.succeed(&shop.merge("")).await;
    work.succeed("status lake/item").await.printed(&["row_count=3", "spools=1", "job=stopped"]);
    work.fail("status lake/item --fail-on stopped", 1, &["`item` has the problem `stopped`"]).await;

    shop.send(Insert, 7, &[&[0xff]]).await;
    work.fail(&shop.merge(""), 1, &["UTF-8"]).await;
    let (status, facts) = health(&work, "lake/item").await;
    assert_eq!(
        (status, &facts["problems"], &facts["spooled_changes"]),
        (Some(1), &json!(["failed"]), &json!(1))
    );
    assert!(facts["job_error"].as_str().unwrap().contains("UTF-8"), "{facts}");

    work.succeed(&shop.merge("--on-bad-record dead-letter")).await;
    work.fail("status lake", 1, &["`dead-letters`"]).await.printed(&["job_error=none"]);
    work.succeed("dead-letters lake/item --dismiss").await.printed(&["table=item dismissed=1"]);
    work.succeed("status lake/item").await.printed(&["dead_letters=0"]);
    let kept = work.path("lake/item/_pixels_checkpoint/spool/shop/item/settled-letters");
    assert_eq!(kept.read_dir().unwrap().count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gap_and_dead_letters_outlast_restarts_in_status_and_metrics() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.send(Insert, 7, &[&[0xff]]).await;
    shop.insert(0..1, "a").await;
    let flags = format!("{CONTINUOUS} --on-bad-record dead-letter");
    let job = work.start(&shop.merge(&flags));
    until(async || health(&work, "lake/item").await.1["dead_letters"] == 1).await;
    job.signal("KILL").await;
    for _ in 0..2 {
        let port = free_port().await;
        let job = work.start(&shop.merge(&format!("{flags} --metrics-address 127.0.0.1:{port}")));
        let lines = ["dead_letters", "possible_gaps"]
            .map(|it| format!("pixels_{it}_total{{table=\"item\"}} 1\n"));
        until(async || {
            metrics(port).await.is_ok_and(|text| lines.iter().all(|it| text.contains(it)))
        })
        .await;
        job.signal("TERM").await.succeeded();
    }
    work.fail("status lake/item --fail-on gap", 1, &["`gap`"]).await.printed(&["possible_gaps=1"]);
    work.succeed("status lake/item --fail-on gap --forget-gaps")
        .await
        .printed(&["possible_gaps=0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_job_is_silent_once_its_report_is_two_minutes_old() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let job = work.start(&shop.merge(CONTINUOUS));
    until_running(&work).await;
    job.signal("KILL").await;
    let path = work.path("lake/item/_jobs/0-of-1.json");
    let mut report: Value = std::fs::read_to_string(&path).unwrap().parse().unwrap();
    report["reported_at_millis"] = json!(report["reported_at_millis"].as_u64().unwrap() - 121_000);
    std::fs::write(path, report.to_string()).unwrap();
    work.fail("status lake/item", 1, &["`silent`"]).await.printed(&["job=silent"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_is_refused_does_not_speak_for_the_one_that_runs() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let job = work.start(&shop.merge(CONTINUOUS));
    until_running(&work).await;
    for other in ["", "--shard 0/2", "--sequence-column none"] {
        assert_ne!(work.start(&shop.merge(other)).finish().await.status, Some(0));
        work.succeed("status lake/item --fail-on failed,stopped").await.printed(&["problems=none"]);
    }
    job.signal("TERM").await.succeeded();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_spool_elsewhere_is_missed_aloud_and_found_by_its_flag() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.insert(0..1, "a").await;
    work.succeed(&shop.merge("--checkpoint-location elsewhere")).await;
    work.fail("status lake/item", 1, &["`no-spool`", "--checkpoint-location"]).await;
    work.succeed("dead-letters lake/item").await.logged(&["--checkpoint-location"]);
    work.succeed("status lake/item --checkpoint-location elsewhere").await.printed(&["spools=1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_line_of_a_json_log_is_json_and_so_is_the_error() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.insert(0..1, "a").await;
    let committed = work.succeed(&shop.merge("--log-format json")).await;
    let failed = work.fail("--log-format json preview nowhere", 1, &[]).await;
    let log = committed.log + &failed.log;
    let lines: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    assert!(lines.iter().any(|it| it["message"] == "committed" && it["changes"] == 1), "{log}");
    assert_eq!(lines.last().unwrap()["level"], "ERROR");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_metastore_that_hangs_holds_up_no_commit() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let catalog = format!("--catalog thrift://{}", silent.local_addr().unwrap());
    let port = free_port().await;
    let flags = format!("{CONTINUOUS} {catalog} --metrics-address 127.0.0.1:{port}");
    let job = work.start(&shop.merge(&flags));
    let connection = silent.accept().await.unwrap();
    shop.insert(0..3, "a").await;
    work.until_rows("lake/item", 3).await;
    drop((connection, silent));
    let is_stale = |line: &str| line.starts_with("pixels_catalog_stale{") && line.ends_with("} 1");
    until(async || metrics(port).await.is_ok_and(|text| text.lines().any(is_stale))).await;
    job.signal("TERM").await.succeeded().logged(&["entry is not current"]);
    work.fail(&format!("register lake/item {catalog} --name shop.item"), 1, &["cannot reach"])
        .await;
}

#[tokio::test]
async fn help_for_looking_at_a_table_has_no_polling_flags() {
    for command in ["status", "check-pk"] {
        let help = Workspace::new().succeed(&format!("{command} --help")).await.out;
        assert!(help.contains("--storage-option") && !help.contains("--rpc-host"), "{help}");
    }
}

#[tokio::test]
async fn a_secret_in_the_wrong_place_is_not_repeated() {
    for line in [
        "preview gs://lake/item --storage-option google_service_account={SECRET}",
        "preview az://lake/item --storage-option azure_storage_account_key:SECRET==",
        "preview az://lake/item?sv=1&sig=SECRET",
        "register lake/item --name a.b --catalog thrift://me:SECRET@127.0.0.1:1",
        "alter lake/item --drop a --catalog thrift://me:SECRET@127.0.0.1:1",
    ] {
        let log = Workspace::new().fail(line, 2, &[]).await.log;
        assert!(!log.contains("SECRET"), "{log}");
    }
}
