//! The whole job loses no row to a fault of its spool's store or its table's. `SEED=7` repeats one
//! case, and `LONG_TESTS=1` runs ten times as many.

#[allow(dead_code)]
#[path = "../../../delta-merge/tests/delta_merge/support/store.rs"]
mod store;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use change_stream::Pipeline;
use delta_merge::{MergeSink, TableLocation, TableReader};
use futures::{StreamExt, stream};
use pixels_cdc_source::{CancellationToken, CdcSource, Operation, Trigger};
use pixels_metadata::MetadataClient;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use tokio::time::sleep;

use crate::support::{Shop, rows_of};
use store::{Fault, TestStore};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Trouble {
    /// Takes no new file until the job has given up.
    Full,
    Away,
    Slow,
    RepliesLost,
}

#[derive(Debug, Clone, Copy)]
struct Case {
    seed: u64,
    trouble: Trouble,
    is_in_spool: bool,
    trigger: Trigger,
    /// Whether the job is asked to stop, as SIGTERM does, while the trouble lasts.
    is_stopped: bool,
}

impl Case {
    /// Each 48 seeds in a row have every combination.
    fn of(seed: u64) -> Self {
        use {Trigger::*, Trouble::*};
        Self {
            seed,
            trouble: [Full, Away, Slow, RepliesLost][seed as usize % 4],
            is_in_spool: (seed / 4).is_multiple_of(2),
            trigger: [Once, AvailableNow, ProcessingTime(Duration::ZERO)][seed as usize / 8 % 3],
            is_stopped: (seed / 24).is_multiple_of(2),
        }
    }

    /// Starts the trouble, which passes after `length` unless the store is full.
    fn disturb(self, store: &TestStore, length: Duration) {
        let (mut random, end) = (Random::seed_from_u64(self.seed), Instant::now() + length);
        store.script(move |_, call| match self.trouble {
            Trouble::Full => {
                (call.starts_with("put") && !call.ends_with("lease.json")).then_some(Fault::Before)
            }
            _ if Instant::now() > end => None,
            Trouble::Away => Some(Fault::Before),
            Trouble::Slow => Some(Fault::Slow(Duration::from_millis(random.random_range(0..1500)))),
            Trouble::RepliesLost => random.random_ratio(2, 3).then_some(Fault::After),
        });
    }
}

fn pipeline(shop: &Shop, trigger: Trigger, table: &TableLocation, spool: &TestStore) -> Pipeline {
    let catalog = Arc::new(MetadataClient::new(shop.0.metadata_endpoint()).unwrap());
    let source = CdcSource::for_table(shop.0.polling_endpoint(), catalog, "shop", "item")
        .max_wait(Duration::from_millis(300))
        .spool_in_store(Arc::new(spool.clone()), "checkpoint");
    Pipeline::new(source, MergeSink::builder(table.clone())).trigger(trigger)
}

/// Half of the changes have a key of their own, so that the loss of any shows.
async fn publish(
    shop: &Shop,
    random: &mut Random,
    model: &mut BTreeMap<i64, String>,
    count: usize,
) {
    for _ in 0..count {
        let id = if random.random() {
            random.random_range(0..20)
        } else {
            random.random_range(20..i64::MAX)
        };
        let name = random.random::<u32>().to_string();
        if random.random_ratio(1, 5) {
            shop.send(Operation::Delete, id, &[b""]).await;
            model.remove(&id);
        } else {
            shop.send(Operation::Update, id, &[name.as_bytes()]).await;
            model.insert(id, name);
        }
    }
}

async fn run(case: Case) {
    let (shop, mut random) = (Shop::start().await, Random::seed_from_u64(case.seed));
    let (table_store, spool_store) = (TestStore::default(), TestStore::default());
    let table = TableLocation::in_store(Arc::new(table_store.clone()), "item".into());
    let troubled = if case.is_in_spool { &spool_store } else { &table_store };
    let is_lasting = case.trouble == Trouble::Full;
    let (stop, patience) =
        (CancellationToken::new(), Duration::from_secs(if is_lasting { 2 } else { 120 }));
    let in_trouble = pipeline(&shop, case.trigger, &table, &spool_store).give_up_after(patience);

    let (mut model, length) =
        (BTreeMap::new(), Duration::from_millis(random.random_range(200..2500)));
    publish(&shop, &mut random, &mut model, 50).await;
    let has_ended = CancellationToken::new();
    let disturb = async {
        // Every other case is hit at its start.
        if random.random() {
            while shop.0.poll_count() == 0 && !has_ended.is_cancelled() {
                sleep(Duration::from_millis(5)).await;
            }
        }
        case.disturb(troubled, length);
        let stop_round = random.random_range(2..20);
        for round in 0..20 {
            publish(&shop, &mut random, &mut model, 15).await;
            sleep(Duration::from_millis(20)).await;
            if case.is_stopped && round == stop_round {
                stop.cancel();
            }
        }
        if let Trigger::ProcessingTime(_) = case.trigger {
            has_ended.run_until_cancelled(shop.0.drained()).await;
            stop.cancel();
        }
    };
    let run = async {
        let outcome = in_trouble.run(stop.clone()).await;
        has_ended.cancel();
        outcome
    };
    let (outcome, ()) = tokio::join!(run, disturb);
    troubled.script(|_, _| None);
    // A job that is stopped before it has started, or whose upkeep meets the trouble, may say so.
    let is_excused = |error: &change_stream::Error| {
        is_lasting || shop.0.poll_count() == 0 || error.to_string().contains("all is committed")
    };
    assert!(outcome.as_ref().err().is_none_or(is_excused), "{case:?}: {outcome:?}");

    let last = pipeline(&shop, Trigger::AvailableNow, &table, &spool_store)
        .run(CancellationToken::new())
        .await;
    last.unwrap_or_else(|error| panic!("{case:?}: {error:?}"));
    let mut expected: Vec<_> = model.iter().map(|(id, name)| format!("{id},{name}")).collect();
    expected.sort();
    assert_eq!(rows_of(&TableReader::open(table).await.unwrap()).await, expected, "{case:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_row_is_lost_to_any_trouble_with_any_trigger() {
    let seeds = match std::env::var("SEED").map(|seed| seed.parse().unwrap()) {
        Ok(seed) => seed..seed + 1,
        Err(_) => 0..if std::env::var("LONG_TESTS").is_ok() { 480 } else { 48 },
    };
    let cases = stream::iter(seeds).map(|seed| tokio::spawn(run(Case::of(seed))));
    cases.buffer_unordered(8).for_each(async |case| case.unwrap()).await;
}
