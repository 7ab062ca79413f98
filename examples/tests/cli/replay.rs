//! `dead-letters --replay`. Most letters here have a value for a column that the catalog learns of late.

use pixels_cdc_source::Operation::{Delete, Insert, Update};
use pixels_cdc_source::{RawRecord, Transaction, UNAVAILABLE_VALUE};

use crate::support::{Finished, Shop, Workspace, definition, record};

const SET_ASIDE: &str = "--on-bad-record dead-letter";

pub(crate) fn add_colour(shop: &Shop) {
    shop.0.set_table(definition(
        "item",
        &[("id", "bigint"), ("name", "string"), ("colour", "string")],
    ));
}

pub(crate) async fn replay(work: &Workspace, shop: &Shop, more: &str) -> Finished {
    work.succeed(&shop.merge(more).replacen("merge", "dead-letters --replay", 1)).await
}

async fn with_one_letter() -> (Workspace, Shop) {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.send(Insert, 1, &[b"letter", b"red"]).await;
    work.succeed(&shop.merge(SET_ASIDE)).await.printed(&["dead_letters=1"]);
    (work, shop)
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_letter_that_is_the_last_change_of_its_key_applies() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.insert(6..7, "old").await;
    for id in 1..=6 {
        shop.send(Insert, id, &[b"letter", b"red"]).await;
    }
    shop.send(Insert, 7, &[&[0xff]]).await;
    shop.send(Update, 2, &[b"same run"]).await;
    work.succeed(&shop.merge(SET_ASIDE)).await.printed(&["dead_letters=7"]);
    // The table never had row 3, so only the spool sees that it is deleted.
    shop.send(Delete, 3, &[b""]).await;
    shop.send(Update, 4, &[b"later run"]).await;
    shop.send(Update, 5, &[b"later letter", b"blue"]).await;
    shop.send(Update, 6, &[UNAVAILABLE_VALUE.as_bytes()]).await;
    work.succeed(&shop.merge(SET_ASIDE)).await;
    let unread = replay(&work, &shop, "").await.logged(&["it has 3 values", "only a part"]);
    unread.printed(&["table=item replayed=0 superseded=4 remaining=4"]);

    add_colour(&shop);
    shop.insert(8..9, "not polled").await;
    replay(&work, &shop, "").await.printed(&["table=item replayed=2 superseded=0 remaining=2"]);
    replay(&work, &shop, "--force")
        .await
        .printed(&["table=item replayed=0 superseded=0 remaining=2"]);
    let rows = ["1,letter,red", "2,same run,_", "4,later run,_", "5,later letter,blue", "6,old,_"];
    assert_eq!(work.rows("lake/item").await, rows);
    work.succeed(&shop.merge("")).await.printed(&["changes=1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_that_is_still_in_the_spool_counts() {
    let (work, shop) = with_one_letter().await;
    shop.send(Update, 1, &[b"spooled"]).await;
    let (rpc, metadata) = (shop.0.polling_address().port(), shop.0.metadata_address().port());
    let checkpoint = "--checkpoint-location lake/item/_pixels_checkpoint";
    work.succeed(&format!(
        "stream 127.0.0.1 {rpc} 127.0.0.1 {metadata} shop item 0-127 {checkpoint}"
    ))
    .await;
    add_colour(&shop);
    replay(&work, &shop, "").await.printed(&["table=item replayed=0 superseded=1"]);
    assert_eq!(work.rows("lake/item").await, ["1,spooled,_"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn after_another_number_of_shards_has_run_only_force_applies_a_letter() {
    let (work, shop) = with_one_letter().await;
    work.succeed(&shop.merge("--shard 0/2")).await;
    add_colour(&shop);
    let doubted = replay(&work, &shop, "").await.logged(&["not known whether its key has changed"]);
    doubted.printed(&["table=item replayed=0 superseded=0 remaining=1 doubtful=1"]);
    replay(&work, &shop, "--force")
        .await
        .printed(&["table=item replayed=1 superseded=0 remaining=0"]);
    assert_eq!(work.rows("lake/item").await, ["1,letter,red"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_letters_of_shards_are_found_from_the_path() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    for id in 0..8 {
        shop.send(Insert, id, &[b"letter", b"red"]).await;
    }
    for shard in 0..2 {
        work.succeed(&shop.merge(&format!("{SET_ASIDE} --shard {shard}/2"))).await;
    }
    add_colour(&shop);
    let replayed = work.succeed(&format!("dead-letters lake/item --replay {}", shop.flags())).await;
    replayed.printed(&["table=item replayed=8 superseded=0 remaining=0"]);
    assert_eq!(work.rows("lake/item").await.len(), 8);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_the_table_still_rejects_stays_a_letter() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let create =
        ["create", "lake/item", "--key", "id", "--schema", "id bigint, name string not null"];
    work.start_with(create).finish().await.succeeded();
    shop.send(Insert, 1, &[b""]).await;
    work.succeed(&shop.merge(SET_ASIDE)).await.printed(&["dead_letters=1"]);
    replay(&work, &shop, "").await.printed(&["table=item replayed=0 superseded=0 remaining=1"]);
    work.succeed("alter lake/item --allow-null name").await;
    replay(&work, &shop, "").await.printed(&["table=item replayed=1 superseded=0 remaining=0"]);
    assert_eq!(work.rows("lake/item").await, ["1,_"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_letter_is_not_read_by_columns_that_have_only_the_same_number() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.send(Insert, 1, &[&[0xff; 8]]).await;
    work.succeed(&shop.merge(SET_ASIDE)).await.printed(&["dead_letters=1"]);
    for columns in [&[("id", "bigint")][..], &[("id", "bigint"), ("size", "bigint")]] {
        shop.0.set_table(definition("item", columns));
        shop.send(Insert, 2, &[&[0; 8][..]][..columns.len() - 1]).await;
        work.succeed(&shop.merge("--on-schema-change follow")).await;
    }
    let doubted = replay(&work, &shop, "--on-schema-change follow").await;
    doubted.logged(&["columns have changed since"]).printed(&["table=item replayed=0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_was_mended_by_hand_is_not_overwritten() {
    let (work, shop) = with_one_letter().await;
    work.write("mended.csv", "id,name\n1,by hand\n");
    work.succeed("apply --target-path lake/item mended.csv").await;
    add_colour(&shop);
    replay(&work, &shop, "").await.logged(&["another writer"]);
    assert_eq!(work.rows("lake/item").await, ["1,by hand"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_watch_stops_no_job_and_puts_its_letter_in_doubt() {
    let (work, shop) = with_one_letter().await;
    work.write(
        &format!("lake/item/_pixels_checkpoint/spool/shop/item/key-watches/{:020}.json", 1),
        "x",
    );
    shop.insert(1..2, "later").await;
    work.succeed(&shop.merge("")).await.logged(&["damaged"]);
    add_colour(&shop);
    replay(&work, &shop, "")
        .await
        .printed(&["table=item replayed=0 superseded=0 remaining=1 doubtful=1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_letter_from_the_spool_of_old_shards_does_not_undo_what_followed() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.send(Insert, 1, &[b"letter", b"red"]).await;
    work.fail(&shop.merge(""), 1, &["it has 3 values"]).await;
    shop.insert(1..2, "later").await;
    for shard in 0..2 {
        work.succeed(&shop.merge(&format!("{SET_ASIDE} --shard {shard}/2"))).await;
        // Already after the first, which has drained the old spool.
        let watches = work.path("lake/item/_pixels_checkpoint/spool/shop/item/key-watches");
        assert_eq!(watches.read_dir().unwrap().count(), 0);
    }
    add_colour(&shop);
    replay(&work, &shop, "")
        .await
        .printed(&["table=item replayed=0 superseded=0 remaining=1 doubtful=1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_that_was_committed_past_the_spool_puts_letters_in_doubt() {
    let (work, shop) = with_one_letter().await;
    let segments = work.path("lake/item/_pixels_checkpoint/spool/shop/item/segments");
    std::fs::remove_dir(&segments).unwrap();
    std::os::unix::fs::symlink("nowhere", &segments).unwrap();
    shop.insert(1..2, "later").await;
    work.fail(&shop.merge(""), 1, &["segments"]).await;
    std::fs::remove_file(&segments).unwrap();
    add_colour(&shop);
    replay(&work, &shop, "")
        .await
        .printed(&["table=item replayed=0 superseded=0 remaining=1 doubtful=1"]);
    assert_eq!(work.rows("lake/item").await, ["1,later"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_letter_that_keeps_a_value_waits_for_the_letter_before_it() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.insert(1..2, "old").await;
    shop.send(Update, 1, &[b"new", b"red"]).await;
    shop.send(Update, 1, &[UNAVAILABLE_VALUE.as_bytes(), b"blue"]).await;
    work.succeed(&shop.merge(SET_ASIDE)).await;
    add_colour(&shop);
    replay(&work, &shop, "").await.printed(&["table=item replayed=0 superseded=0 remaining=2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_letter_whose_row_moves_to_another_key_is_not_taken_for_superseded() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let in_transaction = |record: RawRecord| {
        let (mut record, mut transaction) = (record.parse().unwrap(), Transaction::default());
        transaction.id = "7".into();
        record.transaction = Some(transaction);
        record.encode()
    };
    let records = [
        record(Insert, 1, &[b"old"]),
        record(Update, 1, &[b"new", b"red"]),
        in_transaction(record(Delete, 1, &[b""])),
        in_transaction(record(Insert, 2, &[UNAVAILABLE_VALUE.as_bytes()])),
    ];
    shop.0.publish_raw("shop", "item", 0, records).await;
    work.succeed(&shop.merge(SET_ASIDE)).await.printed(&["dead_letters=1"]);
    replay(&work, &shop, "").await.printed(&["table=item replayed=0 superseded=0 remaining=1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_change_does_not_supersede_a_letter() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.send(Insert, 1, &[b"newer", b"red"]).await;
    shop.insert(1..2, "late").await;
    work.succeed(&shop.merge(&format!("{SET_ASIDE} --sequence-column name"))).await;
    add_colour(&shop);
    replay(&work, &shop, "")
        .await
        .printed(&["table=item replayed=0 superseded=0 remaining=1 doubtful=1"]);
    replay(&work, &shop, "--force").await;
    assert_eq!(work.rows("lake/item").await, ["1,newer,red"]);
}
