//! Sinks that run through several retention periods, by a clock that the test moves.

use std::collections::BTreeMap;
use std::time::Duration;

use delta_merge::{MergeSink, MergeSinkBuilder, TableReader, VacuumOptions};
use futures::TryStreamExt;
use rand::Rng;

use crate::support::{Change, Table, TestClock, batch, random, render, seeds};

const KEYS: i64 = 3000;
const PERIODS: u32 = 6;

/// What one retention period took, and what it left.
#[derive(Debug)]
struct Period {
    commits: u64,
    calls: u64,
    listings: u64,
    stored_files: u64,
    stored_bytes: u64,
    expected_bytes: u64,
    checkpoint_actions: u64,
    calls_to_open: u64,
    indexed_keys: u64,
}

struct Simulation {
    table: Table,
    clock: TestClock,
    retention: Duration,
    has_extras: bool,
    rows: BTreeMap<i64, i64>,
    change_count: i64,
}

impl Simulation {
    fn sink(&self, table: &Table) -> MergeSinkBuilder {
        let sink = table.sink().upkeep(true).clock(self.clock.reader()).retention(self.retention);
        match self.has_extras {
            true => {
                sink.table_property("delta.enableChangeDataFeed", "true").sequence_columns(["seq"])
            }
            false => sink,
        }
    }

    async fn commit(&mut self, sink: &mut MergeSink, count: usize, random: &mut impl Rng) {
        let mut changes = Vec::new();
        for _ in 0..count {
            let (id, is_delete) = (random.random_range(0..KEYS), random.random_bool(0.2));
            self.change_count += 1;
            match is_delete {
                true => self.rows.remove(&id),
                false => self.rows.insert(id, self.change_count),
            };
            let (op, seq) = (if is_delete { 'D' } else { 'U' }, Some(self.change_count));
            changes.push(Change { op, id: Some(id), seq, ..Change::default() });
        }
        Table::commit(sink, batch(&changes)).await.unwrap();
    }

    fn rendered(&self) -> Vec<String> {
        crate::support::sorted(self.rows.iter().map(|(id, seq)| format!("{id},{seq}")).collect())
    }

    async fn period(
        &mut self,
        sink: &mut MergeSink,
        restarts: bool,
        random: &mut impl Rng,
    ) -> Period {
        let other = self.table.other_client();
        let mut rival = self.sink(&other).upkeep(false).open().await.unwrap();
        let restart_at = self.retention.mul_f64(random.random());
        let (mut elapsed, mut commits, mut first) = (Duration::ZERO, 0, None);
        self.table.store.take_calls();
        while elapsed < self.retention {
            self.commit(sink, 20, random).await;
            // This version is the latest for a moment, so it must open for the whole period.
            first.get_or_insert_with(|| (sink.version(), self.rendered()));
            let pause = sink.advised_pause().max(Duration::from_millis(20));
            assert!(pause <= Duration::from_millis(1700), "{pause:?}");
            let pause = pause.min(self.retention - elapsed);
            self.clock.advance(pause);
            if restarts && (elapsed..elapsed + pause).contains(&restart_at) {
                *sink = self.sink(&self.table).open().await.unwrap();
            }
            (elapsed, commits) = (elapsed + pause, commits + 1);
            if elapsed < self.retention {
                if random.random_ratio(1, 20) {
                    self.commit(&mut rival, 5, random).await;
                }
                sink.tend().await.unwrap();
            }
        }
        let calls = self.table.store.take_calls();
        let (version, rows) = first.unwrap();
        assert_eq!(self.table.rows_at(version, &["id", "seq"]).await, rows);
        assert_eq!(self.table.rows(&["id", "seq"]).await, self.rendered());

        let storage = other.upkeep().with_clock(self.clock.reader()).storage().await.unwrap();
        other.store.take_calls();
        TableReader::open(other.location()).await.unwrap();
        Period {
            commits,
            calls: calls.len() as u64,
            listings: calls.iter().filter(|call| call.starts_with("list")).count() as u64,
            stored_files: storage.stored_files,
            stored_bytes: storage.stored_bytes,
            expected_bytes: storage.expected_bytes,
            checkpoint_actions: checkpoint_actions(&self.table).await,
            calls_to_open: other.store.take_calls().len() as u64,
            indexed_keys: sink.index_size().await.key_count,
        }
    }
}

async fn checkpoint_actions(table: &Table) -> u64 {
    let hint = table.get("_delta_log/_last_checkpoint").await;
    serde_json::from_slice::<serde_json::Value>(&hint).unwrap()["size"].as_u64().unwrap()
}

/// Under `LONG_TESTS=1` the first seed runs at the default retention.
#[tokio::test]
async fn everything_levels_off_through_restarts_and_beside_another_writer() {
    for seed in seeds(2).take(6) {
        let (mut random, clock) = (random(seed), TestClock::in_the_past());
        let is_long = seed == 0 && std::env::var("LONG_TESTS").is_ok();
        let mut simulation = Simulation {
            table: Table::with_clock(&clock),
            clock,
            retention: Duration::from_mins(if is_long { 60 } else { 2 }),
            has_extras: seed % 2 == 1,
            rows: BTreeMap::new(),
            change_count: 0,
        };
        let mut sink = simulation.sink(&simulation.table).open().await.unwrap();
        simulation.commit(&mut sink, 3 * KEYS as usize, &mut random).await;
        let mut periods = Vec::new();
        for number in 0..PERIODS {
            // The log does not name the files of remembered deletes, so those from before a restart
            // stay for an hour more. This run is shorter than that.
            let restarts = number == 0 || !simulation.has_extras;
            periods.push(simulation.period(&mut sink, restarts, &mut random).await);
        }
        println!("{periods:#?}");
        let (seconds, settled) = (simulation.retention.as_secs(), &periods[1]);
        for period in &periods[2..] {
            // Two a second, and the few that a sink may make at once after its restart.
            assert!(period.commits <= 2 * seconds + 80);
            assert!(period.calls <= 30 * period.commits);
            // One for each checkpoint, and a few for clean-ups.
            assert!(period.listings <= 40 + period.commits / 8);
            assert!(period.stored_files <= settled.stored_files * 3 / 2);
            assert!(period.stored_bytes <= settled.stored_bytes * 3 / 2);
            assert!(period.expected_bytes.abs_diff(period.stored_bytes) <= period.stored_bytes / 3);
            assert!(period.checkpoint_actions <= settled.checkpoint_actions * 3 / 2);
            assert!(period.calls_to_open <= 130 && period.indexed_keys <= 4 * KEYS as u64);
        }

        // Once the stream ends, all but the latest version goes.
        for _ in 0..PERIODS {
            simulation.clock.advance(Duration::from_hours(12));
            sink.tend().await.unwrap();
        }
        let upkeep = simulation.table.upkeep().with_clock(simulation.clock.reader());
        let storage = upkeep.storage().await.unwrap();
        assert!(storage.history_bytes == 0 && storage.stored_files < 30, "{storage:?}");
        assert_eq!(simulation.table.rows(&["id", "seq"]).await, simulation.rendered());
    }
}

/// A table of 200 files, each of which loses a row in every commit.
async fn delete_everywhere(retention: Duration, span: Duration) -> (u64, Duration) {
    const FILES: i64 = 200;
    let clock = TestClock::in_the_past();
    let table = Table::with_clock(&clock);
    let sink = || table.sink().upkeep(true).clock(clock.reader()).partition_by(["day"]);
    let row = |op, id: i64| Change {
        op,
        id: Some(id),
        day: Some((id % FILES).to_string()),
        ..Change::default()
    };
    let mut open = sink().retention(retention).open().await.unwrap();
    let rows: Vec<_> = (0..FILES * 800).map(|id| row('I', id)).collect();
    Table::commit(&mut open, batch(&rows)).await.unwrap();
    let (mut elapsed, mut pause) = (Duration::ZERO, Duration::ZERO);
    for commit in 0.. {
        let rows: Vec<_> = (commit * FILES..(commit + 1) * FILES).map(|id| row('D', id)).collect();
        assert_eq!(
            Table::commit(&mut open, batch(&rows)).await.unwrap().deleted_rows,
            FILES as u64
        );
        pause = open.advised_pause();
        elapsed += pause;
        if elapsed >= span {
            break;
        }
        if commit == 150 {
            open = sink().open().await.unwrap();
        }
        clock.advance(pause);
        open.tend().await.unwrap();
    }
    table.upkeep().with_clock(clock.reader()).checkpoint().await.unwrap();
    (checkpoint_actions(&table).await, pause)
}

#[tokio::test]
async fn commits_slow_down_so_that_a_checkpoint_stays_within_100_000_actions() {
    let hour = Duration::from_hours(1);
    let (actions, pause) = delete_everywhere(hour, hour + hour / 20).await;
    assert!((80_000..=100_000).contains(&actions), "{actions}");
    assert!((7..10).contains(&pause.as_secs()), "{pause:?}");
}

#[tokio::test]
async fn a_long_retention_slows_commits_down_but_only_to_five_minutes() {
    let (actions, pause) =
        delete_everywhere(Duration::from_hours(7 * 24), Duration::from_hours(1)).await;
    assert!(actions < 10_000 && pause == Duration::from_mins(5), "{actions} {pause:?}");
}

#[tokio::test]
async fn a_lone_change_never_waits_and_a_stream_does() {
    let clock = TestClock::in_the_past();
    let table = Table::with_clock(&clock);
    let mut sink = table.sink().upkeep(true).clock(clock.reader()).open().await.unwrap();
    for (commits, apart, is_paced) in [(200, 2000, false), (100, 10, true), (5, 60_000, false)] {
        for id in 0..commits {
            clock.advance(Duration::from_millis(apart));
            Table::commit(&mut sink, crate::support::inserts([id])).await.unwrap();
        }
        assert_eq!(sink.advised_pause().is_zero(), !is_paced, "{apart} ms apart");
    }
}

#[tokio::test]
async fn a_quiet_table_becomes_clean_but_a_trickle_rewrites_little() {
    let clock = TestClock::in_the_past();
    let table = Table::with_clock(&clock);
    let mut sink = table.sink().upkeep(true).clock(clock.reader()).open().await.unwrap();
    let update = |ids: std::ops::Range<i64>| crate::support::inserts(ids);
    for ids in [0..60_000, 0..3000, 20_000..23_000] {
        Table::commit(&mut sink, update(ids)).await.unwrap();
    }
    let state_after = async |sink: &MergeSink, seconds| {
        clock.advance(Duration::from_secs(seconds));
        sink.tend().await.unwrap();
        let reader = table.reader().await;
        (reader.file_count(), reader.hidden_row_count())
    };
    assert_eq!(state_after(&sink, 10).await, (3, 6000));
    assert_eq!(state_after(&sink, 20).await, (1, 0));

    // A change a minute leaves the large file alone.
    let is_large = async |name: &String| table.get(name).await.len() > 100_000;
    let before = table.files().await;
    for id in 0..200 {
        Table::commit(&mut sink, update(id..id + 1)).await.unwrap();
        assert!(state_after(&sink, 60).await.0 < 10);
    }
    for name in table.files().await.iter().filter(|name| !before.contains(name)) {
        assert!(!is_large(name).await, "{name}");
    }
    assert_eq!(table.reader().await.row_count().await.unwrap(), 60_000);
}

#[tokio::test]
async fn a_slow_stream_is_not_tidied_between_its_commits() {
    let clock = TestClock::in_the_past();
    let table = Table::with_clock(&clock);
    let mut sink = table.sink().upkeep(true).clock(clock.reader()).open().await.unwrap();
    for ids in [0..60_000, 0..1, 1..2, 10_000..25_000] {
        Table::commit(&mut sink, crate::support::inserts(ids)).await.unwrap();
        clock.advance(Duration::from_mins(1));
        sink.tend().await.unwrap();
    }
    assert!(table.reader().await.hidden_row_count() >= 15_000);
    clock.advance(Duration::from_mins(2));
    sink.tend().await.unwrap();
    assert_eq!(table.reader().await.hidden_row_count(), 0);
}

#[tokio::test]
async fn a_deleted_value_leaves_storage_within_the_purge_time_and_twice_the_retention() {
    // The greatest value, so that the log's statistics have it too.
    const SECRET: &str = "zq7Xw";
    let minute = Duration::from_mins(1);
    for purge_after in [None, Some(10 * minute)] {
        let clock = TestClock::in_the_past();
        let table = Table::with_clock(&clock);
        let sink = table.sink().upkeep(true).clock(clock.reader()).retention(2 * minute);
        let sink = sink.table_property("delta.enableChangeDataFeed", "true");
        let sink = purge_after.into_iter().fold(sink, MergeSinkBuilder::purge_after);
        let sink = Table::play(sink, &format!("I(1,a) I(2,{SECRET}) I(3,b) / D(2)")).await;
        for _ in 0..14 * 12 {
            clock.advance(minute / 12);
            sink.tend().await.unwrap();
        }
        let mut holders = Vec::new();
        for name in table.files().await {
            let content = table.get(&name).await;
            if content.windows(SECRET.len()).any(|bytes| bytes == SECRET.as_bytes()) {
                holders.push(name);
            }
        }
        assert_eq!(holders.is_empty(), purge_after.is_some(), "{holders:?}");
        let rows: Vec<_> = table.reader().await.scan().try_collect().await.unwrap();
        assert_eq!(render(&rows, &["id", "value"]), ["1,a", "3,b"]);
        let upkeep = table.upkeep().with_clock(clock.reader());
        assert_eq!(upkeep.vacuum(&VacuumOptions::new()).await.unwrap().files, [""; 0]);
    }
}
