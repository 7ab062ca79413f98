//! `merge` while the source's table, the server or the target changes under it.

use std::num::NonZeroU32;

use pixels_cdc_source::Operation::{Delete, Insert, Update};
use pixels_cdc_source::{Operation, RawRecord, Record, Simulator, Transaction, UNAVAILABLE_VALUE};

use crate::support::{Shop, Workspace, definition, record, until};

type Columns = &'static [(&'static str, &'static str)];

const ID: (&str, &str) = ("id", "bigint");
const CITY: (&str, &str) = ("city", "string");
const EMAIL: (&str, &str) = ("email", "string");
const BEFORE: Columns = &[ID, CITY, EMAIL];
const UNFOLLOWED: [Columns; 5] = [
    &[ID, ("name", "string"), CITY, EMAIL],
    &[ID, ("town", "string"), EMAIL],
    &[ID, CITY, ("mail", "string")],
    &[ID, EMAIL, CITY],
    &[ID, EMAIL],
];

async fn with_one_row() -> (Workspace, Shop) {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.0.set_table(definition("item", BEFORE));
    shop.send(Insert, 1, &[b"Oslo", b"a@x"]).await;
    work.succeed(&shop.merge("")).await;
    (work, shop)
}

async fn spool(work: &Workspace, shop: &Shop) {
    let port = shop.0.polling_address().port();
    let pull = format!(
        "pull 127.0.0.1 {port} shop item 0-127 --checkpoint-location lake/item/_pixels_checkpoint"
    );
    work.succeed(&pull).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_between_runs_stops_every_start_until_it_is_undone() {
    for after in UNFOLLOWED {
        let (work, shop) = with_one_row().await;
        shop.send(Insert, 2, &[b"Rome", b"b@x"]).await;
        spool(&work, &shop).await;
        shop.send(Insert, 3, &[b"Bern", b"c@x"]).await;
        shop.0.set_table(definition("item", after));
        for flags in ["", "--on-bad-record dead-letter"] {
            work.fail(
                &shop.merge(flags),
                1,
                &["dropped, renamed or moved", "--noop-buckets 0-127"],
            )
            .await;
            assert_eq!(work.rows("lake/item").await, ["1,Oslo,a@x", "2,Rome,b@x"]);
        }
        shop.0.set_table(definition("item", BEFORE));
        work.succeed(&shop.merge("")).await.printed(&["changes=1"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_checkpoint_location_does_not_hide_a_new_column_that_is_not_last() {
    for after in &UNFOLLOWED[..3] {
        let (work, shop) = with_one_row().await;
        shop.send(Insert, 2, &[b"Rome", b"b@x"]).await;
        shop.0.set_table(definition("item", after));
        for _ in 0..2 {
            work.fail(&shop.merge("--checkpoint-location fresh"), 1, &["copy the table anew"])
                .await;
        }
        assert_eq!(shop.0.queued_count(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_job_notices_a_swap_and_the_advised_steps_copy_the_table_anew() {
    let (work, shop) = with_one_row().await;
    let job = work.start(&shop.merge("--trigger-mode processing-time"));
    shop.send(Insert, 2, &[b"Rome", b"b@x"]).await;
    work.until_rows("lake/item", 2).await;
    shop.0.set_table(definition("item", &[ID, EMAIL, CITY]));
    shop.send(Insert, 3, &[b"c@x", b"Bern"]).await;
    assert_eq!(job.finish().await.logged(&["`city`"]).status, Some(1));
    work.fail(&shop.merge(""), 1, &["`city`"]).await;
    assert_eq!(work.rows("lake/item").await, ["1,Oslo,a@x", "2,Rome,b@x"]);

    shop.send(Delete, 1, &[b"", b""]).await;
    work.succeed(&shop.merge("--sink-mode noop --noop-buckets 0-127")).await;
    work.write(
        "item.properties",
        "tables=item\ntable.item.primary-keys=id\n\
         table.item.schema=id:bigint,email:string,city:string",
    );
    work.write("csv/item.csv", "2,b@x,Rome\n3,c@x,Bern\n");
    work.succeed("import --benchmark item.properties --csv-root csv --target-root lake").await;
    shop.send(Update, 2, &[b"d@x", b"Pisa"]).await;
    std::fs::remove_dir_all(work.path("lake/item/_pixels_checkpoint/spool/shop/item")).unwrap();
    work.succeed(&shop.merge("")).await;
    assert_eq!(work.rows("lake/item").await, ["2,d@x,Pisa", "3,c@x,Bern"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn records_wait_while_the_definition_cannot_be_checked() {
    let (work, shop) = with_one_row().await;
    let polls = shop.0.poll_count();
    let mut job = work.start(&shop.merge("--trigger-mode processing-time"));
    until(async || shop.0.poll_count() > polls).await;
    shop.0.metadata().drop_primary_index("shop", "item");
    shop.send(Insert, 2, &[b"b@x", b"Rome"]).await;
    job.until_logged("cannot look the table up").await;
    shop.0.set_table(definition("item", &[ID, EMAIL, CITY]));
    assert_eq!(job.finish().await.logged(&["`city`"]).status, Some(1));
    assert_eq!(work.rows("lake/item").await, ["1,Oslo,a@x"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_import_beside_a_running_job_concerns_the_changes_that_were_spooled_before_it() {
    for (policy, status, rows) in [
        ("refuse", 1, &["1,imported"][..]),
        ("replay", 0, &["1,older", "2,newer"]),
        ("discard", 0, &["1,imported", "2,newer"]),
    ] {
        let (work, shop) = (Workspace::new(), Shop::start().await);
        work.write(
            "item.properties",
            "tables=item\ntable.item.primary-keys=id\ntable.item.schema=id:bigint,name:string",
        );
        work.write("csv/item.csv", "1,imported\n");
        let flags = format!(
            "--trigger-mode processing-time --trigger-interval 1h --on-replaced-target {policy}"
        );
        let job = work.start(&shop.merge(&flags));
        shop.insert(1..2, "first").await;
        work.until_rows("lake/item", 1).await;
        let status_line = format!("status {} --table item --target-path lake/item", shop.flags());
        let until_spooled = async |count: u32| {
            let line = format!("spooled_changes={count}");
            until(async || work.succeed(&status_line).await.out.contains(&line)).await;
        };
        shop.insert(1..2, "older").await;
        until_spooled(1).await;
        work.succeed("import --benchmark item.properties --csv-root csv --target-root lake").await;
        shop.insert(2..3, "newer").await;
        until_spooled(2).await;
        assert_eq!(job.signal("TERM").await.status, Some(status), "{policy}");
        assert_eq!(work.rows("lake/item").await, rows, "{policy}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_job_waits_for_pixels_at_its_start() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.insert(0..3, "a").await;
    shop.0.stop().await;
    let mut job = work.start(&shop.merge(""));
    job.until_logged("trying again").await;
    shop.0.restart().await.unwrap();
    job.finish().await.succeeded().printed(&["changes=3"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn buckets_past_the_assumed_count_are_found() {
    let builder = Simulator::builder().bucket_count(NonZeroU32::new(200).unwrap());
    let (work, shop) = (Workspace::new(), Shop::with(builder).await);
    for (id, bucket) in [0, 127, 128, 199, -48].into_iter().enumerate() {
        shop.0.publish_raw("shop", "item", bucket, [record(Insert, id as i64, &[b"a"])]).await;
    }
    work.succeed(&shop.merge(""))
        .await
        .printed(&["changes=5"])
        .logged(&["another number of buckets"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_bucket_id_is_hashed_with_the_count_of_pixels_as_on_spark() {
    let (mut work, shop) = (Workspace::new(), Shop::start().await);
    work.write("spark.properties", "node.bucket.num=256\npixels.cdc.benchmark=none");
    work.set("PIXELS_SPARK_CONFIG", "spark.properties");
    // The int 0 hashes to 593689054, and pixels-spark widens a smallint to an int.
    shop.0.set_table(definition("item", &[("id", "smallint"), ("name", "string")]));
    shop.insert(0..1, "a").await;
    work.succeed(&shop.merge("--partition-by _pixels_bucket_id")).await;
    assert_eq!(work.rows("lake/item").await, ["0,a,94"]);

    work.write("spark.properties", "pixels.cdc.benchmark=chbenchmark");
    let port = shop.0.metadata_address().port();
    work.succeed(&format!("check-pk 127.0.0.1 {port} shop item lake/item"))
        .await
        .printed(&["primary_keys=[id]"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn deletes_carry_their_sequence_value_and_the_table_remembers_the_column() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.0.set_table(definition("item", &[ID, ("v", "int")]));
    let send = async |changes: &[(Operation, i64, i32)]| {
        for &(operation, id, version) in changes {
            shop.send(operation, id, &[&version.to_be_bytes()]).await;
        }
    };
    send(&[(Insert, 1, 10), (Delete, 1, 20), (Update, 1, 15), (Insert, 2, 30), (Delete, 2, 20)])
        .await;
    // Where only the key is logged, Debezium sends a zero.
    send(&[(Insert, 3, 5), (Delete, 3, 0)]).await;
    work.succeed(&shop.merge("--sequence-column v")).await.printed(&["late_changes=2"]);
    send(&[(Update, 2, 29), (Delete, 2, 29)]).await;
    work.succeed(&shop.merge("")).await.printed(&["late_changes=2"]);
    assert_eq!(work.rows("lake/item").await, ["2,30"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filler_in_any_form_is_no_sequence_value() {
    for (declared, value, filler) in [
        ("timestamp", "2024-01-01T00:00:00.000000Z", "1970-01-01T00:00:00.000000Z"),
        ("decimal(10,2)", "19.50", "0"),
    ] {
        let (work, shop) = (Workspace::new(), Shop::start().await);
        shop.0.set_table(definition("item", &[ID, ("v", declared)]));
        shop.send(Insert, 1, &[value.as_bytes()]).await;
        shop.send(Delete, 1, &[filler.as_bytes()]).await;
        work.succeed(&shop.merge("--sequence-column v")).await.printed(&["late_changes=0"]);
        assert_eq!(work.rows("lake/item").await, [""; 0]);
    }
}

fn in_transaction(record: RawRecord, total_order: i64) -> RawRecord {
    let (mut record, mut transaction): (Record, _) =
        (record.parse().unwrap(), Transaction::default());
    (transaction.id, transaction.total_order) = ("7".into(), total_order);
    record.transaction = Some(transaction);
    record.encode()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_change_keeps_a_large_value_if_its_delete_is_at_hand() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let delete = |id, order| in_transaction(record(Delete, id, &[b""]), order);
    let insert =
        |id, order| in_transaction(record(Insert, id, &[UNAVAILABLE_VALUE.as_bytes()]), order);
    // Key 1 moves to 2 and on to 3, and is then used again. Each key's bucket comes whole.
    let of_key_3 = [insert(3, 4)];
    let of_key_1 = [record(Insert, 1, &[b"large"]), delete(1, 1), record(Insert, 1, &[b"again"])];
    let of_key_2 = [insert(2, 2), delete(2, 3)];
    shop.0.publish_raw("shop", "item", 0, [&of_key_3[..], &of_key_1, &of_key_2].concat()).await;
    work.succeed(&shop.merge("")).await;
    assert_eq!(work.rows("lake/item").await, ["1,again", "3,large"]);

    shop.0.publish_raw("shop", "item", 0, [insert(4, 9)]).await;
    work.fail(&shop.merge(""), 1, &["REPLICA IDENTITY FULL"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn odd_table_names_work_or_fail_alone() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let long = "表".repeat(29);
    for name in [&long, "a/b"] {
        shop.0.set_table(definition(name, &[ID, CITY]));
        shop.0.publish_raw("shop", name, 0, [record(Insert, 1, &[b"Oslo"])]).await;
    }
    let merge = format!(
        "merge {} --tables all --target-root lake --trigger-mode available-now",
        shop.flags()
    );
    work.fail(&merge, 1, &["1 of 3 tables failed: a/b"]).await;
    assert_eq!(work.rows(&format!("lake/{long}")).await, ["1,Oslo"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_form_in_doubt_is_never_a_dead_letter_and_a_wrong_flag_is_named() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.0.set_table(definition("item", &[ID, ("at.utc", "timestamp")]));
    shop.send(Insert, 1, &[&1_709_210_096_789_i64.to_be_bytes()]).await;
    work.fail(&shop.merge("--on-bad-record dead-letter"), 1, &["--column-form item.at.utc=millis"])
        .await;
    for (flag, word) in
        [("at=millis", "`at`"), ("at.utc=base64", "not base64"), ("at.utc=ms", "at.utc=ms")]
    {
        work.fail(&shop.merge(&format!("--column-form {flag}")), 2, &["--column-form", word]).await;
    }
    work.succeed(&shop.merge("--column-form item.AT.utc=millis --column-form at.utc=micros")).await;
    assert_eq!(work.rows("lake/item").await, ["1,2024-02-29T12:34:56.789Z"]);
}
