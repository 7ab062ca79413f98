//! Workers that share a table's buckets and a checkpoint location.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use object_store::memory::InMemory;
use pixels_cdc_source::*;
use pixels_metadata::DEFAULT_BUCKET_COUNT;

use crate::support::{Shop, assert_fails, drain, ids, sorted_ids};

fn locations(folder: &tempfile::TempDir) -> [SpoolLocation; 2] {
    [SpoolLocation::local(folder.path()), SpoolLocation::in_store(Arc::new(InMemory::new()), "c")]
}

fn worker(shop: &Shop, location: &SpoolLocation, shard: &str) -> CdcSourceBuilder {
    let source = shop.source().spool_at(location.clone()).lease_time(Duration::from_secs(2));
    source.shard(shard.parse().unwrap(), DEFAULT_BUCKET_COUNT)
}

#[tokio::test(flavor = "multi_thread")]
async fn shards_take_every_record_once_whether_counted_from_0_or_1() {
    for shards in [["0/3", "1/3", "2/3"], ["1/3", "2/3", "3/3"]] {
        let (shop, folder) = (Shop::start().await, tempfile::tempdir().unwrap());
        let (location, mut batches) = (SpoolLocation::local(folder.path()), Vec::new());
        shop.publish(0..900, "a").await;
        for shard in shards {
            let own = drain(worker(&shop, &location, shard), None).await.unwrap();
            assert!((200..400).contains(&ids(&own).len()));
            batches.extend(own);
        }
        assert_eq!(sorted_ids(&batches), (0..900).collect::<Vec<_>>());
        assert_eq!(location.inspect("shop", "item").await.unwrap().len(), 3);
    }
    for text in ["", "1", "4/3", "0/0", "-1/2", "a/b"] {
        assert!(text.parse::<Shard>().is_err(), "{text}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn shards_that_overlap_are_refused_before_they_poll() {
    let (shop, folder) = (Shop::start().await, tempfile::tempdir().unwrap());
    for location in locations(&folder) {
        let running = worker(&shop, &location, "0/2").open().await.unwrap();
        assert_fails(worker(&shop, &location, "0/2").open().await, &["in use"]);
        for shard in ["1/3", "0/1"] {
            assert_fails(worker(&shop, &location, shard).open().await, &["0/2", "overlaps", shard]);
        }
        assert_eq!(shop.0.poll_count(), 0);
        let sibling = worker(&shop, &location, "1/2").open().await.unwrap();
        sibling.resume_after(None).await.unwrap().handle().close().await.unwrap();
        running.handle().close().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_spools_of_another_number_of_shards_come_first() {
    let folder = tempfile::tempdir().unwrap();
    for location in locations(&folder) {
        let shop = Shop::start().await;
        shop.publish(0..100, "a").await;
        for shard in ["0/2", "1/2"] {
            drain(worker(&shop, &location, shard), None).await.unwrap();
        }
        shop.publish(100..200, "a").await;
        let polls = shop.0.poll_count();
        assert_fails(drain(worker(&shop, &location, "0/3"), None).await, &["-of-2", "come first"]);
        let endpoint = shop.0.polling_endpoint();
        assert_fails(pull(&endpoint, "shop", "item", &[0], Some(&location)).await, &["come first"]);

        let source = worker(&shop, &location, "0/3").open().await.unwrap();
        let waiting = tokio::spawn(worker(&shop, &location, "1/3").open());
        let mut drained = Vec::new();
        for earlier in source.earlier_sources() {
            let handle = earlier.handle();
            drained.extend(
                earlier.resume_after(None).await.unwrap().try_collect::<Vec<_>>().await.unwrap(),
            );
            handle.release(drained.last().unwrap().last_offset).await.unwrap();
        }
        assert_eq!(sorted_ids(&drained), (0..100).collect::<Vec<_>>());
        assert!(!waiting.is_finished() && shop.0.poll_count() == polls);
        let _changes = source.resume_after(None).await.unwrap();
        assert!(waiting.await.unwrap().unwrap().earlier_sources().is_empty());
    }
}
