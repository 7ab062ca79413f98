//! Order, fairness, back-pressure and reconnection.

use std::num::NonZeroU32;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use pixels_cdc_source::*;

use crate::support::{Shop, assert_fails, drain, ids, insert, items, render, sorted_ids, until};

#[tokio::test(flavor = "multi_thread")]
async fn every_change_arrives_once_and_each_keys_in_order() {
    let shop = Shop::with(Simulator::builder().max_reply_records(37)).await;
    for round in 0..10 {
        shop.publish(0..500, &round.to_string()).await;
    }
    let batches = drain(shop.source(), None).await.unwrap();
    let mut rounds = vec![String::new(); 500];
    let mut next_offset = 1;
    for batch in &batches {
        assert_eq!(batch.first_offset, next_offset);
        next_offset = batch.last_offset + 1;
        for (id, name) in
            ids(std::slice::from_ref(batch)).into_iter().zip(render(&batch.rows, &["name"]))
        {
            rounds[id as usize].push_str(&name);
        }
    }
    assert_eq!((rounds, next_offset), (vec!["0123456789".to_owned(); 500], 5001));
}

#[tokio::test(flavor = "multi_thread")]
async fn bursts_on_a_quiet_table_keep_their_order() {
    let shop = Shop::with(Simulator::builder().max_reply_records(3)).await;
    let source = shop.source().empty_poll_pause(Duration::from_millis(4));
    let mut changes = source.open().await.unwrap().resume_after(None).await.unwrap();
    for burst in (0..1000).step_by(10) {
        tokio::time::sleep(Duration::from_millis(4 + burst as u64 % 7)).await;
        shop.publish_in_order(burst..burst + 10).await;
        let mut seen = Vec::new();
        while seen.len() < 10 {
            seen.extend(ids(&[changes.next().await.unwrap().unwrap()]));
        }
        assert_eq!(seen, Vec::from_iter(burst..burst + 10));
    }
}

#[tokio::test]
async fn a_full_bucket_does_not_starve_the_others() {
    let shop = Shop::with(Simulator::builder().max_reply_records(10)).await;
    for bucket in 0..128 {
        let count = if bucket < 16 { 300 } else { 1 };
        shop.0
            .publish_raw("shop", "item", bucket, vec![insert(&[&[bucket as u8], b"x"]); count])
            .await;
    }
    let ids = ids(&drain(shop.source(), None).await.unwrap());
    let last_of = |wanted: fn(i64) -> bool| ids.iter().rposition(|&id| wanted(id)).unwrap();
    assert!(last_of(|id| id >= 16) < last_of(|id| id < 16) / 2);
}

#[tokio::test]
async fn the_negative_bucket_is_among_all_buckets() {
    let count = NonZeroU32::new(100).unwrap();
    let shop = Shop::with(Simulator::builder().bucket_count(count)).await;
    shop.0.publish_raw("shop", "item", -48, [insert(&[&[7], b"x"])]).await;
    let batches = drain(shop.source().buckets(pixels_metadata::all_buckets(count)), None).await;
    assert_eq!(ids(&batches.unwrap()), [7]);
}

#[tokio::test]
async fn only_chosen_buckets_are_polled_and_discarded_ones_yield_nothing() {
    let shop = Shop::start().await;
    for bucket in 0..3 {
        shop.0.publish_raw("shop", "item", bucket, [insert(&[&[bucket as u8], b"x"])]).await;
    }
    let batches = drain(shop.source().buckets([0, 0, 1]).discard_buckets([1]), None).await;
    assert_eq!((ids(&batches.unwrap()), shop.0.queued_count()), (vec![0], 1));
}

#[tokio::test]
async fn batches_are_bounded_by_rows_and_by_bytes() {
    let shop = Shop::start().await;
    shop.publish_in_order(0..100).await;
    let batches = drain(shop.source().buckets([0, 1]).max_rows_per_bucket(15), None).await.unwrap();
    assert_eq!(
        batches.iter().map(|batch| batch.rows.num_rows()).collect::<Vec<_>>(),
        [30, 30, 30, 10]
    );

    shop.publish(0..20, &"x".repeat(1000)).await;
    let batches = drain(shop.source().max_batch_bytes(2500), None).await.unwrap();
    assert!(batches.iter().all(|batch| batch.rows.num_rows() <= 2) && ids(&batches).len() == 20);
}

#[tokio::test]
async fn a_reply_may_pass_the_usual_limit_of_grpc() {
    let shop = Shop::start().await;
    shop.publish(0..1, &"x".repeat(6 << 20)).await;
    assert_eq!(ids(&drain(shop.source(), None).await.unwrap()), [0]);
}

#[tokio::test]
async fn polling_waits_for_a_slow_consumer() {
    let shop = Shop::with(Simulator::builder().max_reply_records(10)).await;
    shop.publish_in_order(0..1000).await;
    let source = shop.source().buckets([0]).max_rows_per_bucket(10).max_pending_batches(2);
    let mut changes = source.open().await.unwrap().resume_after(None).await.unwrap();
    for taken in 1..=20 {
        changes.next().await.unwrap().unwrap();
        until(|| shop.0.queued_count() <= 1000 - 10 * (taken + 2)).await;
        assert_eq!(shop.0.queued_count(), 1000 - 10 * (taken + 2));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_stream_outlasts_a_restart_of_the_server_and_counts_a_lost_reply() {
    let shop = Shop::start().await;
    let mut changes =
        shop.source().buckets([0]).open().await.unwrap().resume_after(None).await.unwrap();
    let handle = changes.handle();
    shop.0.lose_replies(1);
    shop.publish_in_order(0..1).await;
    tokio::join!(shop.0.drained(), async { futures::poll!(changes.next()).is_pending() });
    shop.publish_in_order(1..2).await;
    assert_eq!(ids(&[changes.next().await.unwrap().unwrap()]), [1]);
    assert_eq!(handle.stats().possible_gaps, 1);

    shop.0.stop().await;
    until(|| handle.stats().poll_retries > 2).await;
    shop.publish_in_order(2..3).await;
    shop.0.restart().await.unwrap();
    assert_eq!(ids(&[changes.next().await.unwrap().unwrap()]), [2]);
}

#[tokio::test]
async fn a_server_that_stays_away_ends_the_stream() {
    let shop = Shop::start().await;
    let source = shop.source().give_up_after(Duration::from_millis(50)).open().await.unwrap();
    shop.0.stop().await;
    let error = source.resume_after(None).await.unwrap().try_collect::<Vec<_>>().await.unwrap_err();
    assert!(matches!(error, Error::Unreachable { .. }) && error.is_retryable());
}

#[tokio::test]
async fn what_can_be_checked_is_checked_before_the_first_poll() {
    let shop = Shop::start().await;
    assert_fails(shop.source().buckets([]).open().await, &["bucket"]);
    assert_fails(shop.source().max_pending_batches(0).open().await, &["pending"]);
    assert_fails(CdcSource::builder("localhost", items()).open().await, &["http://host:port"]);
    assert_fails(
        CdcSource::builder(shop.0.metadata_endpoint(), items()).open().await,
        &["port of the Pixels polling"],
    );
    drop(shop.source().open().await.unwrap().resume_after(None).await.unwrap());
    assert_eq!(shop.0.poll_count(), 0);

    shop.0.stop().await;
    assert_fails(shop.source().open().await, &["cannot reach", &shop.0.polling_endpoint()]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_yields_all_that_was_polled() {
    let shop = Shop::with(Simulator::builder().max_reply_records(5)).await;
    shop.publish(0..5000, "x").await;
    let mut changes = shop.source().open().await.unwrap().resume_after(None).await.unwrap();
    let mut batches = vec![changes.next().await.unwrap().unwrap()];
    changes.handle().stop();
    batches.extend(changes.try_collect::<Vec<_>>().await.unwrap());
    batches.extend(drain(shop.source(), None).await.unwrap());
    assert!(sorted_ids(&batches).into_iter().eq(0..5000));
}
