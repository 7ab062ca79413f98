//! What a release has stored opens in every later one. The samples in `tests/samples` never change:
//! a new format version adds a folder, written by `cargo test -- --ignored write_samples`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::TryStreamExt;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use pixels_cdc_source::{CdcSource, CdcSourceBuilder, Operation, RawRecord};

use crate::replay::{add_colour, replay};
use crate::support::{Shop, Workspace, definition, record};

const JOB: &str =
    "--checkpoint-location checkpoint --sequence-column name --on-bad-record dead-letter";
const SPOOL: &str = "checkpoint/spool/shop/item";

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/v1")
}

fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            copy(&entry.path(), &to.join(entry.file_name()));
        }
    } else {
        fs::copy(from, to).unwrap();
    }
}

fn with_samples() -> Workspace {
    let work = Workspace::new();
    copy(&samples(), &work.path(""));
    work
}

fn source_in(store: &Arc<InMemory>, shop: &Shop) -> CdcSourceBuilder {
    let table = definition("item", &[("id", "bigint"), ("name", "string")]);
    CdcSource::builder(shop.0.polling_endpoint(), table).spool_in_store(store.clone(), "checkpoint")
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "writes the samples of a new format version"]
async fn write_samples() {
    assert!(!samples().exists(), "name a new folder");
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.insert(1..3, "m").await;
    work.succeed(&shop.merge(&format!("{JOB} --shard 0/2"))).await;
    work.succeed(&shop.merge(JOB)).await;
    shop.send(Operation::Delete, 1, &[b""]).await;
    shop.0.publish_raw("shop", "item", 0, [RawRecord::new(&b"\xff"[..])]).await;
    work.succeed(&shop.merge(JOB)).await;
    let pending = [record(Operation::Update, 1, &[b"a"]), record(Operation::Update, 2, &[b"z"])];
    shop.0.publish_raw("shop", "item", 0, pending).await;
    let port = shop.0.polling_address().port();
    work.succeed(&format!("pull 127.0.0.1 {port} shop item 0 --checkpoint-location checkpoint"))
        .await;

    let store = Arc::new(InMemory::new());
    source_in(&store, &shop).open().await.unwrap().handle().close().await.unwrap();
    let lease = store.get(&format!("{SPOOL}/lease.json").into()).await.unwrap();
    work.write(&format!("{SPOOL}/lease.json"), lease.bytes().await.unwrap());
    ["lake", "checkpoint"].iter().for_each(|name| copy(&work.path(name), &samples().join(name)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_spool_its_dead_letters_and_remembered_deletes_open_whole() {
    let (work, shop) = (with_samples(), Shop::start().await);
    let table = format!(
        "{} --table item --target-path lake/item --checkpoint-location checkpoint",
        shop.flags()
    );
    work.succeed(&format!("status {table}"))
        .await
        .printed(&["spooled_changes=2", "dead_letters=1"]);
    let letters = work.succeed(&format!("dead-letters {table}")).await.out;
    assert!(letters.contains(r#""record_base64":"/w==""#), "{letters}");

    // The spooled update of key 1 is older than its remembered delete.
    work.succeed(&shop.merge(JOB)).await.printed(&["changes=2"]);
    assert_eq!(work.rows("lake/item").await, ["2,z"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lease_opens() {
    let (store, path) = (Arc::new(InMemory::new()), format!("{SPOOL}/lease.json"));
    store
        .put(&path.as_str().into(), fs::read(samples().join(&path)).unwrap().into())
        .await
        .unwrap();
    source_in(&store, &Shop::start().await).open().await.unwrap();
    assert_eq!(store.list(None).try_collect::<Vec<_>>().await.unwrap().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_newer_version_is_refused_by_name() {
    let shop = Shop::start().await;
    let dead_letters = format!(
        "dead-letters {} --table item --target-path lake/item --checkpoint-location checkpoint",
        shop.flags()
    );
    for (folder, suffix, command) in [
        (SPOOL.to_owned(), "manifest.json", shop.merge(JOB)),
        (format!("{SPOOL}/segments"), ".seg", shop.merge(JOB)),
        (format!("{SPOOL}/dead-letters"), ".json", dead_letters),
        ("lake/item/_remembered_deletes".to_owned(), ".json", shop.merge(JOB)),
    ] {
        let work = with_samples();
        let files = fs::read_dir(work.path(&folder)).unwrap().map(|entry| entry.unwrap().path());
        for file in files.filter(|file| file.to_str().unwrap().ends_with(suffix)) {
            let mut content = fs::read(&file).unwrap();
            if suffix == ".seg" {
                content[8] = 2;
                let checksum = crc32fast::hash(&content[..12]);
                content[12..16].copy_from_slice(&checksum.to_le_bytes());
            } else {
                content =
                    String::from_utf8(content).unwrap().replace("ersion\":1", "ersion\":2").into();
            }
            fs::write(file, content).unwrap();
        }
        work.fail(&command, 1, &["format version 2", suffix, "upgrade"]).await;
    }
}

#[tokio::test]
async fn a_mirror_of_files_goes_on_after_its_lines_and_writes_dead_letters_as_before() {
    let (work, sample) = (Workspace::new(), samples().with_file_name("mirror-v1"));
    let run = "replicate --source events --trigger-mode available-now --on-bad-record dead-letter";
    copy(&sample, &work.path(""));
    work.succeed(&format!("{run} --target-root lake")).await.printed(&["changes=1"]);
    assert_eq!(work.rows("lake/shop/item").await, ["1,a", "3,c"]);

    work.succeed(&format!("{run} --target-root new")).await;
    let letters = |lake: PathBuf| {
        let file = fs::read_dir(lake.join("shop/item/_dead_letters")).unwrap().next().unwrap();
        let mut letter: serde_json::Value =
            serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        assert!(letter["cause"].take().is_string());
        letter
    };
    assert_eq!(letters(work.path("new")), letters(sample.join("lake")));
}

const WATCHED_JOB: &str = "--checkpoint-location checkpoint --on-bad-record dead-letter";

fn operations_samples() -> PathBuf {
    samples().with_file_name("v1-operations")
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "writes the samples of a new format version"]
async fn write_samples_of_operations() {
    assert!(!operations_samples().exists(), "name a new folder");
    let (work, shop) = (Workspace::new(), Shop::start().await);
    for id in 1..3 {
        shop.send(Operation::Insert, id, &[b"letter", b"red"]).await;
    }
    shop.insert(2..3, "later").await;
    let job = work.start(&shop.merge(&format!("{WATCHED_JOB} --trigger-mode processing-time")));
    work.until_rows("lake/item", 1).await;
    job.signal("KILL").await;
    work.succeed(&shop.merge(WATCHED_JOB)).await;
    work.fail(&shop.merge(&format!("{WATCHED_JOB} --table other")), 1, &[]).await;
    ["lake", "checkpoint"]
        .iter()
        .for_each(|it| copy(&work.path(it), &operations_samples().join(it)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_s_report_gaps_and_key_watches_open_whole() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    copy(&operations_samples(), &work.path(""));
    let status = work.fail("status lake/item --checkpoint-location checkpoint", 1, &[]).await;
    status.printed(&["possible_gaps=1", "problems=failed,gap,dead-letters"]);
    add_colour(&shop);
    replay(&work, &shop, WATCHED_JOB).await.printed(&["table=item replayed=1 superseded=1"]);
    assert_eq!(work.rows("lake/item").await, ["1,letter,red", "2,later,_"]);
}
