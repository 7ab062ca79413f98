//! Records that cannot be decoded, and tables that change.

use futures::StreamExt;
use pixels_cdc_source::*;

use crate::support::{Shop, assert_fails, drain, ids, insert, render, table};

fn rows(batches: &[ChangeBatch], columns: &[&str]) -> Vec<String> {
    batches.iter().flat_map(|batch| render(&batch.rows, columns)).collect()
}

#[tokio::test]
async fn a_bad_record_stops_the_stream_and_is_kept_until_it_is_set_aside() {
    let (shop, folder) = (Shop::start().await, tempfile::tempdir().unwrap());
    let (bad_text, not_a_record) = (insert(&[&[2], &[0xff]]), RawRecord::new(vec![0xff; 3]));
    shop.publish_raw([
        insert(&[&[1], b"a"]),
        bad_text.clone(),
        not_a_record.clone(),
        insert(&[&[4], b"d"]),
    ])
    .await;
    let source = || shop.source().spool(folder.path());
    for _ in 0..2 {
        assert_fails(drain(source(), None).await, &["offset 2", "`shop.item`", "`name`", "UTF-8"]);
    }

    for _ in 0..2 {
        let batches = drain(source().on_bad_record(OnBadRecord::DeadLetter), None).await.unwrap();
        assert_eq!((ids(&batches), batches.last().unwrap().last_offset), (vec![1, 4], 4));
    }
    let letters = SpoolLocation::local(folder.path()).dead_letters("shop", "item").await.unwrap();
    let letters: Vec<_> = letters.into_iter().map(|l| (l.offset, l.column, l.record)).collect();
    assert_eq!(letters, [(2, Some("name".into()), bad_text), (3, None, not_a_record)]);
}

#[tokio::test]
async fn a_row_that_the_sink_rejects_is_set_aside_with_its_bytes() {
    let (shop, folder) = (Shop::start().await, tempfile::tempdir().unwrap());
    let empty_delete = Record::new(Operation::Delete, None, None).encode();
    shop.publish_raw([empty_delete, insert(&[&[1], b"a"]), insert(&[&[2], b"b"])]).await;
    let source = shop.source().spool(folder.path()).open().await.unwrap();
    let (handle, mut changes) = (source.handle(), source.resume_after(None).await.unwrap());
    let batch = changes.next().await.unwrap().unwrap();
    handle.dead_letter(&batch, [(1, "too late")]).await.unwrap();
    assert_eq!((handle.stats().empty_deletes, handle.stats().dead_letters), (1, 1));

    let letter =
        SpoolLocation::local(folder.path()).dead_letters("shop", "item").await.unwrap().remove(0);
    assert_eq!(
        (letter.offset, letter.cause.as_str(), letter.record),
        (3, "too late", insert(&[&[2], b"b"]))
    );
}

#[tokio::test]
async fn an_added_column_is_picked_up_and_older_records_get_null_also_after_a_restart() {
    let (shop, folder) = (Shop::start().await, tempfile::tempdir().unwrap());
    let wider = table(&[("id", "bigint"), ("name", "string"), ("size", "int")]);
    shop.0.set_table(wider.clone());
    shop.publish_raw([insert(&[&[1], b"a", &[9]]), insert(&[&[2], b"b"])]).await;
    for source in [shop.source(), shop.source_of(wider)] {
        let batches = drain(source.spool(folder.path()), None).await.unwrap();
        assert_eq!(rows(&batches, &["id", "size"]), ["1,9", "2,_"]);
    }
}

#[tokio::test]
async fn a_count_that_fits_no_definition_is_a_bad_record() {
    let shop = Shop::start().await;
    shop.publish_raw([insert(&[&[1], b"a", b"more"])]).await;
    assert_fails(drain(shop.source(), None).await, &["3 values", "2 columns"]);
}

#[tokio::test]
async fn another_change_names_the_column_and_its_records_are_decoded_once_it_is_settled() {
    let (shop, folder) = (Shop::start().await, tempfile::tempdir().unwrap());
    let retyped = table(&[("id", "bigint"), ("name", "int")]);
    shop.0.set_table(retyped.clone());
    shop.publish_raw([insert(&[&[1], &[0xff]])]).await;
    let lenient = shop.source().spool(folder.path()).on_bad_record(OnBadRecord::DeadLetter);
    assert_fails(drain(lenient, None).await, &["`name`", "type"]);
    let batches = drain(shop.source_of(retyped).spool(folder.path()), None).await.unwrap();
    assert_eq!(rows(&batches, &["id", "name"]), ["1,-1"]);
}
