//! Staged commits and rows kept in memory, which must change nothing but the time.

use delta_merge::{Commit, DeleteMode, Error, MemoryBudget, NewColumns};
use rand::Rng;

use crate::support::{Model, Shape, Table, batch, changes, inserts, random, seeds};

fn commit(text: &str) -> Commit {
    Commit::new().with_batches([changes(text)])
}

/// The calls of one kind on data files since this was last asked.
fn data_calls(table: &Table, verb: &str) -> usize {
    let calls = table.store.take_calls();
    calls.iter().filter(|call| call.starts_with(verb) && call.contains("part-")).count()
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_that_are_all_staged_before_the_first_lands_equal_the_model() {
    for seed in seeds(24) {
        let (mut random, shape, table) = (random(seed), Shape::number(seed), Table::new());
        let mut model = Model::new(shape);
        let mut sink = shape.sink(&table).upkeep(true).open().await.unwrap();
        let mut staged = Vec::new();
        for _ in 0..20 {
            let count = random.random_range(0..6);
            let rows = batch(&model.advance(&mut random, count, 12));
            staged.push(sink.stager().stage(Commit::new().with_batches([rows])).await);
        }
        assert!(table.rows(&["id"]).await.is_empty());
        for commit in staged {
            sink.commit_staged(commit).await.unwrap();
        }
        sink.close().await.unwrap();
        assert_eq!(table.rows(model.columns()).await, model.rows(), "{shape:?}");
    }
}

#[tokio::test]
async fn a_staged_file_is_written_once() {
    let table = Table::new();
    let mut sink = Table::play(table.sink(), "I(1,a) I(2,b)").await;
    table.store.take_calls();
    let staged = sink.stager().stage(commit("U(1,c) D(2)")).await;
    let written_ahead = data_calls(&table, "put");
    assert_eq!(written_ahead, usize::from(MemoryBudget::unlimited().workers() > 1));
    sink.commit_staged(staged).await.unwrap();
    assert_eq!(written_ahead + data_calls(&table, "put"), 1);
    assert_eq!(table.values().await, "1,c");
}

#[tokio::test]
async fn a_staged_file_that_has_outlived_the_retention_is_written_again() {
    let table = Table::new();
    let sink =
        table.sink().table_property("delta.deletedFileRetentionDuration", "interval 0 seconds");
    let mut sink = sink.open().await.unwrap();
    let staged = sink.stager().stage(commit("I(1,a)")).await;
    // As another engine's vacuum may.
    for name in table.files().await.iter().filter(|name| name.starts_with("part-")) {
        table.delete(name).await;
    }
    sink.commit_staged(staged).await.unwrap();
    assert_eq!(table.values().await, "1,a");
}

#[tokio::test]
async fn staged_work_is_done_again_for_another_table_or_definition() {
    let (table, other) = (Table::new(), Table::new());
    let narrow = changes("I(1,a)").project(&[0, 1, 4]).unwrap();
    let sink = table.sink().schema(narrow.schema()).new_columns(NewColumns::Add);
    let mut sink = sink.open().await.unwrap();
    let stager = sink.stager();
    let before_alter = stager.stage(Commit::new().with_batches([narrow])).await;
    sink.commit(&commit("I(1,b,Mon)")).await.unwrap();
    sink.commit_staged(before_alter).await.unwrap();
    assert_eq!(table.rows(&["id", "value", "day"]).await, ["1,a,Mon"]);

    let mut other_sink = other.sink().open().await.unwrap();
    other_sink.commit_staged(stager.stage(commit("I(5,e)")).await).await.unwrap();
    assert_eq!(other.values().await, "5,e");
    let rejected = sink.commit_staged(stager.stage(commit("I(2,b) I(_,c)")).await).await;
    assert!(matches!(rejected, Err(Error::RejectedRows(rows)) if rows[0].row == 1));
}

#[tokio::test]
async fn a_file_that_is_fetched_from_often_is_read_once_if_there_is_room() {
    for (memory, has_room) in
        [(MemoryBudget::unlimited(), true), (MemoryBudget::new(1 << 20), false)]
    {
        let table = Table::new();
        let sink = table.sink().delete_mode(DeleteMode::Soft).memory_budget(memory.clone());
        Table::commit(&mut sink.clone().open().await.unwrap(), inserts(0..20_000)).await.unwrap();
        let mut sink = sink.open().await.unwrap();
        for id in 0..12 {
            table.store.take_calls();
            sink.commit(&commit(&format!("D({})", id * 1500))).await.unwrap();
        }
        assert_eq!(data_calls(&table, "get") == 0, has_room);
        let rows = table.rows(&["_is_deleted", "id", "value"]).await;
        let flagged = rows.iter().filter(|row| row.starts_with("true")).cloned();
        let expected = (0..12).map(|id| format!("true,{},v", id * 1500)).collect();
        assert_eq!(flagged.collect::<Vec<_>>(), crate::support::sorted(expected));
        drop(sink);
        assert_eq!(memory.index_bytes(), 0);
    }
}
