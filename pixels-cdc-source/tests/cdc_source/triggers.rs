//! When groups are cut.

use std::convert::Infallible;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use pixels_cdc_source::*;
use tokio::time::{Instant, sleep};

use crate::support::{Shop, drain, ids};

#[tokio::test]
async fn once_is_one_group_and_leaves_the_rest_on_the_server() {
    let shop = Shop::with(Simulator::builder().max_reply_records(10)).await;
    shop.publish_in_order(0..100).await;
    let source =
        shop.source().buckets([0]).max_rows_per_bucket(25).max_wait(Duration::from_secs(60));
    let changes = source.open().await.unwrap().resume_after(None).await.unwrap();
    let groups: Vec<_> =
        changes.groups(Trigger::Once, CancellationToken::new()).try_collect().await.unwrap();
    assert_eq!((groups.len(), ids(&groups[0]).len(), shop.0.queued_count()), (1, 30, 70));
}

#[tokio::test]
async fn silence_gives_no_group() {
    assert!(drain(Shop::start().await.source(), None).await.unwrap().is_empty());
}

#[tokio::test]
async fn processing_time_outlasts_silence_and_a_stop_cuts_its_interval_short() {
    let (shop, stop) = (Shop::start().await, CancellationToken::new());
    let changes = shop.source().open().await.unwrap().resume_after(None).await.unwrap();
    let mut groups = changes.groups(Trigger::ProcessingTime(Duration::from_hours(1)), stop.clone());
    let (first, ()) = tokio::join!(groups.next(), async {
        sleep(Duration::from_millis(100)).await;
        shop.publish_in_order(0..1).await;
    });
    shop.publish_in_order(1..3).await;
    shop.0.drained().await;
    stop.cancel();
    assert_eq!(
        (ids(&first.unwrap().unwrap()), ids(&groups.try_concat().await.unwrap())),
        (vec![0], vec![1, 2])
    );
}

#[tokio::test]
async fn any_stream_is_grouped_at_most_once_an_interval() {
    let (sender, items) = futures::channel::mpsc::unbounded::<Result<u8, Infallible>>();
    let (interval, started) = (Duration::from_millis(50), Instant::now());
    let mut groups = Trigger::ProcessingTime(interval).groups(items, CancellationToken::new());
    for group in [vec![1], vec![2, 3], vec![4]] {
        group.iter().for_each(|&item| sender.unbounded_send(Ok(item)).unwrap());
        assert_eq!(groups.next().await, Some(Ok(group)));
    }
    assert!(started.elapsed() >= 2 * interval);
}

#[tokio::test]
async fn an_error_comes_after_the_items_before_it() {
    let items = stream::iter([Ok(1), Ok(2), Err("broken"), Ok(3)]);
    let groups: Vec<_> =
        Trigger::AvailableNow.groups(items, CancellationToken::new()).collect().await;
    assert_eq!(groups, [Ok(vec![1, 2]), Err("broken")]);
}
