//! The change feed and in-commit timestamps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use delta_merge::*;
use futures::{StreamExt, TryStreamExt};
use rand::Rng;
use serde_json::json;
use tokio::sync::Barrier;

use crate::support::*;

const FEED: &str = "delta.enableChangeDataFeed";
const STAMPS: &str = "delta.enableInCommitTimestamps";
const CHANGE: &[&str] = &[COMMIT_VERSION_COLUMN, CHANGE_TYPE_COLUMN, "id", "value"];
const TIME: &[&str] = &[COMMIT_VERSION_COLUMN, COMMIT_TIMESTAMP_COLUMN];

fn recording(table: &Table) -> MergeSinkBuilder {
    table.sink().table_property(FEED, "true")
}

fn feed_of(table: &Table) -> ChangeFeedBuilder {
    ChangeFeed::builder(table.location())
}

async fn read(feed: ChangeFeedBuilder, columns: &[&str]) -> Result<Vec<String>> {
    let batches: Vec<_> = feed.open().await?.map_ok(|batch| batch.rows).try_collect().await?;
    Ok(sorted(render(&batches, columns)))
}

fn at(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis)
}

async fn stamp(table: &Table, version: u64) -> Option<i64> {
    table.actions(version, "commitInfo").await[0]["inCommitTimestamp"].as_i64()
}

#[tokio::test]
async fn a_commit_records_its_net_changes_and_compaction_none() {
    let table = Table::new();
    Table::play(recording(&table), "I(1,a) I(2,b) I(3,c) / U(2,z) D(3) D(3) I(4,d)").await;
    assert_eq!(table.upkeep().optimize().await.unwrap().version, 3);
    assert_eq!(
        read(feed_of(&table).starting_version(2), CHANGE).await.unwrap(),
        ["2,delete,3,c", "2,insert,4,d", "2,update_postimage,2,z", "2,update_preimage,2,b"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn replaying_the_feed_rebuilds_every_version_and_mirrors_the_table() {
    for seed in seeds(24) {
        let (mut random, shape, table) = (random(seed), Shape::number(seed), Table::new());
        let mut model = Model::new(shape);
        let sink = shape.sink(&table).table_property(FEED, "true").table_property(STAMPS, "true");
        let mut sink = sink.upkeep(true).open().await.unwrap();
        for _ in 0..14 {
            let count = random.random_range(1..15);
            Table::commit(&mut sink, batch(&model.advance(&mut random, count, 20))).await.unwrap();
        }
        let (schema, last) = (sink.schema(), sink.close().await.unwrap());

        let mirror = Table::new();
        let sink = MergeSink::builder(mirror.location()).schema(schema).primary_key(["id"]);
        let sink = sink.op_column(CHANGE_TYPE_COLUMN).ignore_columns(TIME);
        let mut sink = sink.open().await.unwrap();
        let batches: Vec<_> = feed_of(&table).open().await.unwrap().try_collect().await.unwrap();
        let (columns, mut rows) = (model.columns(), Vec::new());
        for version in 1..=last {
            let own: Vec<_> =
                batches.iter().filter(|b| b.version == version).map(|b| b.rows.clone()).collect();
            let typed = render(&own, &[CHANGE_TYPE_COLUMN]).into_iter().zip(render(&own, columns));
            let (gone, come): (Vec<_>, Vec<_>) =
                typed.partition(|(kind, _)| kind == "delete" || kind == "update_preimage");
            for (_, row) in gone {
                rows.remove(
                    rows.iter().position(|other| *other == row).expect("an old row that was there"),
                );
            }
            rows.extend(come.into_iter().map(|(_, row)| row));
            assert_eq!(
                sorted(rows.clone()),
                table.rows_at(version, columns).await,
                "version {version}"
            );
            assert!(stamp(&table, version).await > stamp(&table, version - 1).await);
            sink.commit(&Commit::new().with_feed_rows(&own).unwrap()).await.unwrap();
        }
        assert_eq!(mirror.rows(columns).await, model.rows());
    }
}

#[tokio::test]
async fn a_commit_without_change_files_is_read_from_its_pairs_of_vectors() {
    let table = Table::new();
    Table::play(recording(&table), "I(1,a) I(2,b) I(3,c) / D(1) / U(2,z)").await;
    let entry = "_delta_log/00000000000000000003.json";
    let lines = String::from_utf8(table.get(entry).await.to_vec()).unwrap();
    table
        .put(entry, lines.lines().filter(|line| !line.starts_with("{\"cdc\"")).collect::<String>())
        .await;
    assert_eq!(
        read(feed_of(&table).starting_version(3), CHANGE).await.unwrap(),
        ["3,delete,2,b", "3,insert,2,z"]
    );
}

#[tokio::test]
async fn timestamps_rise_whatever_the_clock_does_and_survive_a_copy() {
    let (table, clock) = (Table::new(), TestClock::new());
    clock.set_millis(1000);
    let sink = || recording(&table).table_property(STAMPS, "true").clock(clock.reader());
    Table::play(sink(), "I(1,a)").await;
    clock.set_millis(900);
    Table::play(sink(), "I(2,b)").await;
    table.upkeep().with_clock(clock.reader()).optimize().await.unwrap();
    for version in 0..=3 {
        assert_eq!(stamp(&table, version).await, Some(1000 + version as i64));
    }

    let expected = ["1,1970-01-01T00:00:01.001Z", "2,1970-01-01T00:00:01.002Z"];
    for table in [table.copy().await, table] {
        assert_eq!(read(feed_of(&table), TIME).await.unwrap(), expected);
        assert_eq!(
            read(feed_of(&table).starting_timestamp(at(1002)), TIME).await.unwrap(),
            expected[1..]
        );
        assert_eq!(
            read(feed_of(&table).ending_timestamp(at(1001)), TIME).await.unwrap(),
            expected[..1]
        );
    }
}

#[tokio::test]
async fn a_retry_gets_a_timestamp_after_the_winners() {
    let (table, barrier) = (Table::new(), Arc::new(Barrier::new(2)));
    let mut sink =
        table.sink().table_property(STAMPS, "true").clock(|| at(1000)).open().await.unwrap();
    table.store.once("put", ".json", Fault::Pause(barrier.clone()));
    let rival = async {
        barrier.wait().await;
        Table::play(table.other_client().sink().clock(|| at(5000)), "I(2,b)").await;
        barrier.wait().await;
    };
    tokio::join!(Table::commit(&mut sink, changes("I(1,a)")), rival).0.unwrap();
    assert_eq!(stamp(&table, 2).await, Some(5001));
}

#[tokio::test]
async fn file_times_count_only_before_timestamps_are_switched_on() {
    // In the year 2096, which no file's time is.
    const LATER: u64 = 4_000_000_000_000;
    let table = Table::new();
    Table::play(recording(&table).clock(|| at(7)), "I(1,a) / I(2,a) / I(3,a) / I(4,a)").await;
    Table::play(table.sink().table_property(STAMPS, "true").clock(|| at(LATER)), "I(6,a)").await;
    let properties = table.reader().await.properties().clone();
    assert_eq!(properties["delta.inCommitTimestampEnablementVersion"], "5");
    assert_eq!(properties["delta.inCommitTimestampEnablementTimestamp"], LATER.to_string());

    let times = read(feed_of(&table), TIME).await.unwrap();
    assert!(
        times[..4].iter().all(|time| !time.contains(",1970") && !time.contains(",2096")),
        "{times:?}"
    );
    assert_eq!(times[4], "6,2096-10-02T07:06:40.001Z");
    assert_eq!(
        read(feed_of(&table).starting_timestamp(at(LATER - 1)), TIME).await.unwrap(),
        times[4..]
    );
    assert_eq!(
        read(feed_of(&table).ending_timestamp(at(LATER - 1)), TIME).await.unwrap(),
        times[..4]
    );
}

#[tokio::test]
async fn in_commit_timestamps_cost_no_extra_read() {
    let mut counts = Vec::new();
    for has_stamps in ["false", "true"] {
        let table = Table::new();
        Table::play(recording(&table).table_property(STAMPS, has_stamps), "I(1,a) / U(1,b) / D(1)")
            .await;
        table.store.take_calls();
        let feed = feed_of(&table).open().await.unwrap();
        let to_open = table.store.take_calls().len();
        assert_eq!(feed.count().await, 3);
        let calls = table.store.take_calls();
        assert_eq!(calls.iter().filter(|call| call.contains("_delta_log")).count(), 4, "{calls:?}");
        counts.push((to_open, calls.len()));
    }
    assert_eq!(counts[0], counts[1]);
}

#[tokio::test]
async fn following_and_resuming_give_the_same_rows_as_one_read() {
    let table = Table::new();
    let sink = recording(&table).partition_by(["day"]).open().await.unwrap();
    let following =
        feed_of(&table).follow(Duration::from_millis(1)).ending_version(3).open().await.unwrap();
    let commits = "I(1,a,Mon) I(2,b,Tue) / U(1,c,Tue) D(2) / I(3,d,Mon)";
    drop(sink);
    let (followed, _) =
        tokio::join!(following.try_collect::<Vec<_>>(), Table::play(table.sink(), commits));
    let whole: Vec<_> = feed_of(&table).open().await.unwrap().try_collect().await.unwrap();
    let rows =
        |batches: &[FeedBatch]| batches.iter().map(|batch| batch.rows.clone()).collect::<Vec<_>>();
    assert_eq!((rows(&followed.unwrap()), whole.len()), (rows(&whole), 5));

    for (done, batch) in whole.iter().enumerate() {
        let rest = feed_of(&table).resume_after(batch.position).open().await.unwrap();
        assert_eq!(rows(&rest.try_collect::<Vec<_>>().await.unwrap()), rows(&whole[done + 1..]));
    }
}

#[tokio::test]
async fn a_range_that_cannot_be_read_says_why() {
    let table = Table::new();
    Table::play(table.sink(), "I(1,a)").await;
    Table::play(recording(&table), "U(1,b) / U(1,c)").await;
    let from = |version| feed_of(&table).starting_version(version);
    assert_fails(read(from(1), CHANGE).await, &["not enabled at version 1"]);
    assert_fails(read(from(9), CHANGE).await, &["versions 0 to 4, not 9"]);
    assert_fails(read(from(3).ending_version(9), CHANGE).await, &["not 9"]);
    assert_fails(read(from(4).ending_version(3), CHANGE).await, &["ends before"]);
    assert_fails(
        read(feed_of(&table).starting_timestamp(at(1 << 42)), CHANGE).await,
        &["after the table's last"],
    );
    assert_eq!(read(from(2), CHANGE).await.unwrap().len(), 4);

    table.upkeep().vacuum(&VacuumOptions::new().with_retention(Duration::ZERO)).await.unwrap();
    assert_fails(read(from(3), CHANGE).await, &["version 3", "vacuumed"]);
}

#[derive(Debug, Default)]
struct Catalog(BTreeMap<u64, Bytes>);

#[async_trait]
impl CatalogCommits for Catalog {
    async fn commit(&self, version: u64) -> Result<Option<Bytes>, BoxError> {
        Ok(self.0.get(&version).cloned())
    }
}

#[tokio::test]
async fn a_catalogs_table_is_read_with_the_commits_that_it_has_not_backfilled() {
    let table = Table::new();
    let commits: Vec<_> = (1..=25).map(|id| format!("I({id},a) U({},b)", id - 1)).collect();
    Table::play(recording(&table).table_property(STAMPS, "true"), &commits.join("/")).await;
    let columns = [CHANGE, &TIME[1..]].concat();
    let entry = |version: u64| format!("_delta_log/{version:020}.json");
    let feature = json!("deletionVectors").to_string();
    let creation = String::from_utf8(table.get(&entry(0)).await.to_vec()).unwrap();

    for latest in [9, 10, 13, 25] {
        let (managed, mut catalog) = (table.copy().await, Catalog::default());
        managed
            .put(&entry(0), creation.replace(&feature, &format!("{feature},\"catalogManaged\"")))
            .await;
        for version in latest / 10 * 10 + 1..=25 {
            catalog
                .0
                .extend((version <= latest).then_some((version, table.get(&entry(version)).await)));
            managed.delete(&entry(version)).await;
        }
        assert_fails(read(feed_of(&managed), CHANGE).await, &["catalogManaged"]);
        let feed = feed_of(&managed).catalog(Arc::new(catalog));
        let expected = feed_of(&table).ending_version(latest);
        assert_eq!(
            read(feed.clone(), &columns).await.unwrap(),
            read(expected.clone(), &columns).await.unwrap()
        );
        let since = at(stamp(&table, latest - 1).await.unwrap() as u64);
        assert_eq!(
            read(feed.starting_timestamp(since), &columns).await.unwrap(),
            read(expected.starting_version(latest - 1), &columns).await.unwrap()
        );
    }
}
