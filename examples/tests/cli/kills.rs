//! Nothing is lost to a stop, a kill, a restart of the server or a full disk, but for the replies
//! that are in flight. `LONG_TESTS=1` kills 1,000 times.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use arrow::array::AsArray;
use delta_merge::{CHANGE_TYPE_COLUMN, ChangeFeed, TableLocation};
use futures::TryStreamExt;
use pixels_cdc_source::{CancellationToken, Operation, Simulator};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use tokio::time::sleep;

use crate::support::{Shop, Workspace, until};

/// The feed shows every state that a key has been in. Frequent checkpoints get their share of kills.
const JOB: &str =
    "--table-property delta.enableChangeDataFeed=true --table-property delta.checkpointInterval=5";
const HOT_KEY_COUNT: i64 = 50;

/// A key and whether it is deleted, by serial number. A row's name is that of its last change.
type Published = Vec<(i64, bool)>;

/// Half of the changes have a key of their own, so that the loss of any of them shows.
async fn publish(shop: Shop, stop: CancellationToken) -> Published {
    let (mut random, mut published) = (Xoshiro256PlusPlus::seed_from_u64(1), Vec::new());
    while !stop.is_cancelled() {
        for _ in 0..10 {
            let serial = published.len() as i64;
            let id = if random.random() {
                HOT_KEY_COUNT + serial
            } else {
                random.random_range(0..HOT_KEY_COUNT)
            };
            let is_delete = id < HOT_KEY_COUNT && random.random_ratio(1, 5);
            let operation = if is_delete { Operation::Delete } else { Operation::Update };
            assert_eq!(
                shop.send(operation, id, &[serial.to_string().as_bytes()]).await,
                serial as u64
            );
            published.push((id, is_delete));
        }
        sleep(Duration::from_millis(3)).await;
    }
    published
}

/// Runs the job `rounds` times while changes flow, ending it with `signal`, and then to its end.
async fn interrupt(work: &Workspace, shop: &Shop, signal: &str, rounds: usize) -> Published {
    let (mut random, stop) = (Xoshiro256PlusPlus::seed_from_u64(2), CancellationToken::new());
    let publisher = tokio::spawn(publish(shop.clone(), stop.clone()));
    for _ in 0..rounds {
        let polls = shop.0.poll_count();
        let job = work.start(&shop.merge(&format!("{JOB} --trigger-mode processing-time")));
        // Only a kill may come during start-up too.
        if signal != "KILL" || random.random_ratio(3, 4) {
            until(async || shop.0.poll_count() > polls).await;
        }
        sleep(Duration::from_millis(random.random_range(0..250))).await;
        let finished = job.signal(signal).await;
        assert_eq!(finished.status, (signal != "KILL").then_some(0), "{finished:#?}");
    }
    stop.cancel();
    let published = publisher.await.unwrap();
    work.succeed(&shop.merge(JOB)).await;
    assert_eq!(shop.0.queued_count(), 0);
    published
}

async fn check(work: &Workspace, published: &Published, may_be_lost: &HashSet<u64>) {
    let mut stored = BTreeMap::new();
    for row in work.rows("lake/item").await {
        let (id, serial) = row.split_once(',').unwrap();
        let earlier = stored.insert(id.parse::<i64>().unwrap(), serial.parse::<u64>().unwrap());
        assert_eq!(earlier, None, "key {id} is there twice");
    }
    // A key may be as its last sure change left it, or as any change after that did.
    let mut allowed = BTreeMap::<i64, Vec<Option<u64>>>::new();
    for (serial, &(id, is_delete)) in (0..).zip(published) {
        let states = allowed.entry(id).or_insert(vec![None]);
        if !may_be_lost.contains(&serial) {
            states.clear();
        }
        states.push((!is_delete).then_some(serial));
    }
    for (id, states) in allowed {
        assert!(states.contains(&stored.remove(&id)), "key {id} should be one of {states:?}");
    }
    assert!(stored.is_empty());

    let mut feed = ChangeFeed::builder(TableLocation::local(work.path("lake/item")).unwrap())
        .open()
        .await
        .unwrap();
    let mut newest = BTreeMap::new();
    while let Some(batch) = feed.try_next().await.unwrap() {
        let changes = batch.rows[CHANGE_TYPE_COLUMN]
            .as_string_view()
            .iter()
            .zip(batch.rows["name"].as_string_view());
        for (_, name) in
            changes.filter(|(kind, _)| matches!(kind, Some("insert" | "update_postimage")))
        {
            let serial: usize = name.unwrap().parse().unwrap();
            assert!(
                newest.insert(published[serial].0, serial) < Some(serial),
                "change {serial} came twice or late"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn kills_lose_only_the_replies_in_flight() {
    let (work, shop) = (
        Workspace::new(),
        Shop::with(Simulator::builder().keep_ledger(true).queue_capacity(1 << 20)).await,
    );
    let rounds = if std::env::var("LONG_TESTS").is_ok() { 1000 } else { 15 };
    let published = interrupt(&work, &shop, "KILL", rounds).await;
    let in_flight: Vec<_> =
        shop.0.ledger().into_iter().filter(|reply| !reply.was_followed).collect();
    assert!(in_flight.len() <= 16 * rounds, "each kill has at most one reply for each lane");
    let may_be_lost: HashSet<_> = in_flight.into_iter().flat_map(|reply| reply.records).collect();
    println!("{} of {} changes were in flight at a kill", may_be_lost.len(), published.len());
    check(&work, &published, &may_be_lost).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn clean_stops_lose_nothing() {
    let (work, shop) =
        (Workspace::new(), Shop::with(Simulator::builder().queue_capacity(1 << 20)).await);
    check(&work, &interrupt(&work, &shop, "TERM", 6).await, &HashSet::new()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn signals_that_come_together_are_one_clean_stop() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let job = work.start(&shop.merge("--trigger-mode processing-time --trigger-interval 1h"));
    shop.insert(0..100, "a").await;
    shop.0.drained().await;
    // Two kinds, since the system may deliver two of one kind as one.
    job.signal("TERM INT").await.succeeded().printed(&["changes=100", "possible_gaps=0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_is_counted_once_as_a_possible_gap() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let job = work.start(&shop.merge("--trigger-mode processing-time"));
    until(async || shop.0.poll_count() > 0).await;
    job.signal("KILL").await;
    work.succeed(&shop.merge("")).await.printed(&["possible_gaps=1"]).logged(&["possible gap"]);
    work.succeed(&shop.merge("")).await.printed(&["possible_gaps=0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_job_outlasts_restarts_of_the_server() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let job = work.start(&shop.merge("--trigger-mode processing-time"));
    for round in 0..3 {
        shop.insert(round * 100..round * 100 + 100, "a").await;
        work.until_rows("lake/item", round as u64 * 100 + 100).await;
        shop.0.stop().await;
        sleep(Duration::from_millis(100)).await;
        shop.0.restart().await.unwrap();
    }
    job.signal("TERM").await.succeeded().printed(&["changes=300"]).logged(&["poll"]);
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn a_full_disk_pauses_polling_and_loses_nothing() {
    let (work, shop) =
        (Workspace::new(), Shop::with(Simulator::builder().max_reply_records(5)).await);
    let job = work.start(&shop.merge("--trigger-mode processing-time --checkpoint-location disk"));
    until(async || shop.0.poll_count() > 0).await;
    let segment = work.path("disk/spool/shop/item/segments/00000000000000000001.seg");
    std::fs::create_dir_all(segment.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/dev/full", &segment).unwrap();

    shop.insert(0..1000, "a").await;
    until(async || shop.0.queued_count() < 1000).await;
    sleep(Duration::from_millis(500)).await;
    assert!(shop.0.queued_count() >= 1000 - 16 * 5);
    std::fs::remove_file(segment).unwrap();
    work.until_rows("lake/item", 1000).await;
    job.signal("TERM").await.succeeded().printed(&["possible_gaps=0"]).logged(&["No space left"]);
}
