//! Commits that other writers overtake, starve or make obsolete.

use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array};
use arrow::datatypes::Int64Type;
use delta_merge::{Commit, Error, Shard};
use tokio::sync::Barrier;

use crate::support::{Fault, Table, changes, inserts};

#[tokio::test]
async fn a_put_that_lands_behind_a_cleaned_log_is_not_taken_for_a_commit() {
    let (table, barrier) = (Table::new(), Arc::new(Barrier::new(2)));
    let sink = table.sink().table_property("delta.logRetentionDuration", "0 seconds");
    let mut sink = Table::play(sink, "I(1,a)").await;
    table.store.once("put", "2.json", Fault::Pause(barrier.clone()));
    let overtake = async {
        barrier.wait().await;
        let other = table.other_client();
        Table::play(other.sink(), "I(2,b) / I(3,c)").await;
        other.upkeep().checkpoint().await.unwrap();
        assert_eq!(other.upkeep().clean_log().await.unwrap(), 3);
        barrier.wait().await;
    };
    let late = changes("I(9,z)");
    let (report, ()) = tokio::join!(sink.merge(&late, [("s", 1)]), overtake);
    assert_eq!(
        (report.unwrap().version, table.values().await.as_str()),
        (Some(4), "1,a 2,b 3,c 9,z")
    );
}

#[tokio::test]
async fn deletes_from_one_file_are_united_without_planning_again() {
    for (rival, expected, is_read_again) in
        [("D(2)", "1,a 3,v", false), ("D(1)", "1,a 2,v 3,v", true)]
    {
        let (table, barrier) = (Table::new(), Arc::new(Barrier::new(2)));
        let mut sink = table.sink().keep_index(false).open().await.unwrap();
        Table::commit(&mut sink, inserts(1..4)).await.unwrap();
        table.store.once("put", "2.json", Fault::Pause(barrier.clone()));
        let overtake = async {
            barrier.wait().await;
            Table::play(table.other_client().sink(), rival).await;
            table.store.take_calls();
            barrier.wait().await;
        };
        tokio::join!(Table::commit(&mut sink, changes("U(1,a)")), overtake).0.unwrap();
        assert_eq!(table.values().await, expected);
        let calls = table.store.take_calls();
        let reads_data = |call: &String| call.starts_with("get") && call.ends_with(".parquet");
        assert_eq!(calls.iter().any(reads_data), is_read_again, "{calls:?}");
    }
}

#[tokio::test]
async fn a_writer_that_keeps_losing_asks_for_a_turn_and_gets_it() {
    let table = Table::new();
    let (mut slow, other) =
        (Table::play(table.sink(), "I(1,a) I(2,a)").await, table.other_client());
    let mut busy = other.sink().open().await.unwrap();
    let delay = |millis| Some(Fault::Slow(std::time::Duration::from_millis(millis)));
    table.store.script(move |_, call| delay(100).filter(|_| call.ends_with(".parquet")));
    other.store.script(move |_, call| delay(5).filter(|_| call.starts_with("put")));
    let keep_committing = async {
        // Only so that starvation fails the test.
        for _ in 0..2000 {
            Table::commit(&mut busy, changes("U(1,busy)")).await.unwrap();
        }
    };
    tokio::select! {
        report = Table::commit(&mut slow, changes("U(1,slow) U(2,slow)")) => {
            assert!(report.unwrap().retries > 0)
        }
        () = keep_committing => panic!("the slow writer never got a turn"),
    }
    assert!(table.values().await.ends_with("2,slow"));
}

#[tokio::test]
async fn changes_for_an_earlier_generation_are_refused() {
    let table = Table::new();
    let mut sink = Table::play(table.sink(), "I(1,a)").await;
    let commit =
        Commit::new().with_batches([changes("U(1,old)")]).with_generation(sink.generation());
    table
        .sink()
        .replace(futures::stream::iter([Ok::<_, Error>(changes("I(1,new)"))]))
        .await
        .unwrap();
    assert!(matches!(sink.commit(&commit).await, Err(Error::GenerationChanged { .. })));
    assert_eq!(table.values().await, "1,new");
    assert!(sink.replaced_at().is_some());
    sink.commit(&commit.with_generation(sink.generation())).await.unwrap();
}

#[tokio::test]
async fn a_shard_truncates_only_its_own_keys() {
    let table = Table::new();
    let by_parity = |index| {
        let shard = Shard::new(index, 2, "parity", |keys| {
            let ids = keys[0].as_primitive::<Int64Type>().iter();
            Ok(UInt32Array::from_iter(ids.map(|id| id.map(|id| id as u32))))
        });
        table.sink().shard(shard.unwrap())
    };
    Table::play(table.sink(), "I(1,a) I(2,a) I(3,a)").await;
    Table::play(by_parity(0), "T(_) I(4,b)").await;
    assert_eq!(table.values().await, "1,a 3,a 4,b");
    Table::play(by_parity(1), "T(_) I(5,b)").await;
    assert_eq!(table.values().await, "4,b 5,b");
}

#[tokio::test]
async fn a_checkpoint_that_is_cut_short_is_passed_over_and_written_again() {
    for length in [0, 100] {
        let table = Table::new();
        Table::play(
            table.sink().table_property("delta.logRetentionDuration", "0 days"),
            "I(1,a) / I(2,b)",
        )
        .await;
        table.upkeep().checkpoint().await.unwrap();
        let name = "_delta_log/00000000000000000002.checkpoint.parquet";
        table.put(name, table.get(name).await.slice(..length)).await;
        assert_eq!(table.upkeep().clean_log().await.unwrap(), 0);
        assert_eq!(table.values().await, "1,a 2,b");
        table.upkeep().checkpoint().await.unwrap();
        assert_eq!(table.upkeep().clean_log().await.unwrap(), 2);
        assert_eq!(table.values().await, "1,a 2,b");
    }
}
