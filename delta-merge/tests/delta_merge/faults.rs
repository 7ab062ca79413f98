//! Storage that fails, and futures that are dropped.

use std::sync::Arc;

use delta_merge::{Commit, Error, Result, VacuumOptions};
use tokio::sync::Barrier;

use crate::support::{Fault, Model, Shape, Table, batch, changes, random, seeds};

/// Applies what the table lacks of `commits`, with all kinds of upkeep in between.
async fn run_job(table: &Table, shape: Shape, commits: &[Commit]) -> Result<()> {
    let sink = shape.sink(table).table_property("delta.enableChangeDataFeed", "true");
    let mut sink = sink.open().await?;
    let done = sink.committed_offset("stream").unwrap_or(0) as usize;
    for (number, commit) in commits.iter().enumerate().skip(done) {
        sink.commit(commit).await?;
        if number == 2 {
            table.upkeep().optimize().await?;
            table.upkeep().checkpoint().await?;
            table.upkeep().vacuum(&VacuumOptions::new().with_retention(Default::default())).await?;
        }
    }
    sink.close().await.map(drop)
}

/// Five commits, and the rows before the first and after each.
fn workload(seed: u64, shape: Shape) -> (Vec<Commit>, Vec<Model>) {
    let (mut random, mut models) = (random(seed), vec![Model::new(shape)]);
    let commit = |offset| {
        let mut model = models.last().unwrap().clone();
        let rows = batch(&model.advance(&mut random, 6, 8));
        models.push(model);
        Commit::new().with_batches([rows]).with_offset("stream", offset)
    };
    ((1..=5).map(commit).collect(), models)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_at_any_storage_call_leaves_whole_commits_and_a_restart_finishes() {
    for seed in seeds(3) {
        let shape = Shape::number(seed * 7 + 6);
        let (commits, models) = workload(seed, shape);
        for fault in [Fault::Before, Fault::After] {
            for fatal in 0.. {
                let (table, fault) = (Table::new(), fault.clone());
                table.store.script(move |number, _| match number.cmp(&fatal) {
                    std::cmp::Ordering::Less => None,
                    std::cmp::Ordering::Equal => Some(fault.clone()),
                    std::cmp::Ordering::Greater => Some(Fault::Before),
                });
                if run_job(&table, shape, &commits).await.is_ok()
                    && table.store.take_calls().len() <= fatal
                {
                    assert!(fatal > 30, "the job made only {fatal} calls");
                    break;
                }

                let table = table.other_client();
                if !table.files().await.is_empty() {
                    let model = &models
                        [table.reader().await.committed_offset("stream").unwrap_or(0) as usize];
                    assert_eq!(
                        table.rows(model.columns()).await,
                        model.rows(),
                        "killed at call {fatal}"
                    );
                }
                run_job(&table, shape, &commits).await.unwrap();
                assert_eq!(
                    table.rows(models[5].columns()).await,
                    models[5].rows(),
                    "killed at call {fatal}"
                );
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn after_any_failed_call_the_same_sink_goes_on_exactly_once() {
    for seed in seeds(4) {
        let shape = Shape::number(seed * 5);
        let (commits, models) = workload(seed, shape);
        for (fault, length) in [(Fault::Before, 1), (Fault::After, 1), (Fault::After, 3)] {
            for first in 0.. {
                let (table, fault) = (Table::new(), fault.clone());
                let mut sink = shape.sink(&table).open().await.unwrap();
                table.store.script(move |number, _| {
                    (first..first + length).contains(&number).then(|| fault.clone())
                });
                for commit in &commits {
                    while let Err(error) = sink.commit(commit).await {
                        assert!(error.is_retryable(), "call {first}: {error}");
                    }
                }
                assert_eq!(table.rows(models[5].columns()).await, models[5].rows(), "call {first}");
                assert_eq!(table.reader().await.version(), 5);
                if table.store.take_calls().len() <= first {
                    break;
                }
            }
        }
    }
}

#[tokio::test]
async fn a_misleading_reply_to_the_commit_gives_one_version() {
    for fault in [Fault::StoredButExists, Fault::ExistsButNotStored, Fault::After] {
        let table = Table::new();
        let mut sink = Table::play(table.sink(), "I(1,a)").await;
        table.store.once("put", ".json", fault);
        let report = Table::commit(&mut sink, changes("U(1,b)")).await.unwrap();
        assert_eq!((report.version, table.reader().await.version()), (Some(2), 2));
        assert_eq!(table.values().await, "1,b");
    }
}

#[tokio::test]
async fn a_commit_that_is_dropped_at_any_put_leaves_the_sink_right() {
    for (suffix, has_landed) in [(".parquet", false), (".bin", false), (".json", true)] {
        let table = Table::new();
        let mut sink = Table::play(table.sink(), "I(1,a) I(2,b)").await;
        let (barrier, rows) = (Arc::new(Barrier::new(2)), changes("U(1,c) I(3,d)"));
        table.store.once("put", suffix, Fault::Hang(barrier.clone()));
        tokio::select! {
            _ = sink.merge(&rows, [("a", 1)]) => panic!("the put hangs"),
            _ = barrier.wait() => {}
        }
        assert_eq!(sink.merge(&rows, [("a", 1)]).await.unwrap().is_replay, has_landed);
        sink.merge(&changes("U(1,e) D(3)"), [("a", 2)]).await.unwrap();
        assert_eq!(table.values().await, "1,e 2,b");
    }
}

#[tokio::test]
async fn a_table_that_is_dropped_under_a_sink_gets_no_commit_from_it() {
    let table = Table::new();
    let mut sink = Table::play(table.sink(), "I(1,a)").await;
    for name in table.files().await {
        table.delete(&name).await;
    }
    for successor in [None, Some("I(2,b)"), Some("I(3,c)")] {
        if let Some(commit) = successor {
            Table::play(table.sink(), commit).await;
        }
        let outcome = Table::commit(&mut sink, changes("U(1,x)")).await;
        assert!(matches!(outcome, Err(Error::TableReplaced { .. })), "{outcome:?}");
    }
    assert_eq!(table.values().await, "2,b 3,c");
}
