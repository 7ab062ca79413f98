//! Several sinks that divide a table's keys among them.

use std::collections::BTreeSet;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use delta_merge::{MergeSink, MergeSinkBuilder, Shard};
use futures::future::join_all;
use rand::Rng;

use crate::support::{Change, Model, Shape, Table, batch, changes, inserts, random, seeds};

fn sharded(sink: MergeSinkBuilder, index: u32, count: u32) -> MergeSinkBuilder {
    let by_id = |key: &[arrow::array::ArrayRef]| {
        Ok(key[0].as_primitive::<Int64Type>().unary(|id| id as u32))
    };
    sink.shard(Shard::new(index, count, "id", by_id).unwrap()).upkeep(true)
}

fn of_shard(all: &[Change], index: u32, count: u32) -> Vec<Change> {
    all.iter()
        .filter(|change| change.id.unwrap() % i64::from(count) == i64::from(index))
        .cloned()
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn shards_of_any_number_keep_a_table_equal_to_the_model() {
    for seed in seeds(24) {
        let (mut random, shape, table) = (random(seed), Shape::number(seed), Table::new());
        let mut model = Model::new(shape);
        for _ in 0..3 {
            let count = random.random_range(1..5);
            let open = |index| sharded(shape.sink(&table.other_client()), index, count).open();
            let mut sinks: Vec<MergeSink> =
                join_all((0..count).map(open)).await.into_iter().map(Result::unwrap).collect();
            for _ in 0..6 {
                let mut all = Vec::new();
                while all.len() < 40 {
                    let mut next = model.clone();
                    let change = next.advance(&mut random, 1, 100).remove(0);
                    let shard_of = |id: Option<i64>| id.map(|id| id % i64::from(count));
                    // A key that moves between shards has no order that all of them see.
                    if shard_of(change.previous_id.or(change.id)) == shard_of(change.id) {
                        model = next;
                        all.push(change);
                    }
                }
                let commits = sinks
                    .iter_mut()
                    .zip(0..)
                    .map(|(sink, index)| Table::commit(sink, batch(&of_shard(&all, index, count))));
                join_all(commits).await.into_iter().for_each(|outcome| drop(outcome.unwrap()));
            }
            join_all(sinks.into_iter().map(MergeSink::close))
                .await
                .into_iter()
                .for_each(|it| assert!(it.is_ok(), "{it:?}"));
            assert_eq!(table.rows(model.columns()).await, model.rows(), "{shape:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_indexes_its_own_keys_until_it_is_handed_another() {
    let table = Table::new();
    // Far apart, so that they are not held as a bitmap.
    let ids = || (0..4000).map(|n| n * 101);
    Table::commit(&mut table.sink().open().await.unwrap(), inserts(ids())).await.unwrap();
    let mut sink = sharded(table.sink(), 1, 4).upkeep(false).open().await.unwrap();
    assert_eq!(sink.index_size().await.key_count, 1000);
    assert_eq!(Table::commit(&mut sink, changes("U(505,a) D(101)")).await.unwrap().updated_rows, 1);

    let mut other = sharded(table.sink(), 2, 4).upkeep(false).open().await.unwrap();
    Table::commit(&mut other, changes("I(2,b)")).await.unwrap();
    let report = Table::commit(&mut sink, changes("U(202,c) U(2,d) U(303>5,e)")).await.unwrap();
    assert_eq!((report.inserted_rows, report.updated_rows, report.deleted_rows), (1, 2, 1));
    // Its files are no longer tagged as holding only its keys, so the other still finds these.
    assert_eq!(Table::commit(&mut other, changes("U(2,f)")).await.unwrap().updated_rows, 1);
    let changed: Vec<_> =
        table.rows(&["id", "value"]).await.into_iter().filter(|row| !row.ends_with(",v")).collect();
    assert_eq!(changed, ["2,f", "202,c", "5,e", "505,a"]);
    assert_eq!(table.reader().await.row_count().await.unwrap(), 4000);
}

#[tokio::test(flavor = "multi_thread")]
async fn shards_end_up_sharing_only_the_log() {
    let table = Table::new();
    Table::commit(&mut table.sink().open().await.unwrap(), inserts(0..1000)).await.unwrap();
    let clients = [table.other_client(), table.other_client()];
    let open =
        async |index: u32| sharded(clients[index as usize].sink(), index, 2).open().await.unwrap();
    for index in [0, 1, 0] {
        let mut sink = open(index).await;
        Table::commit(&mut sink, inserts([i64::from(index)])).await.unwrap();
        sink.close().await.unwrap();
    }

    clients.iter().for_each(|client| drop(client.store.take_calls()));
    let mut sinks = [open(0).await, open(1).await];
    for id in 0..6 {
        Table::commit(&mut sinks[id as usize % 2], inserts([id])).await.unwrap();
    }
    let [first, second] = clients.each_ref().map(|client| {
        // Upkeep lists the folder in the background, and may or may not have got that far.
        let is_of_file = |call: &String| !call.contains("_delta_log") && !call.starts_with("list");
        let calls = client.store.take_calls().into_iter().filter(is_of_file);
        calls.filter_map(|call| Some(call.split_once(' ')?.1.to_owned())).collect::<BTreeSet<_>>()
    });
    assert!(
        !first.is_empty() && !second.is_empty() && first.is_disjoint(&second),
        "{first:?} {second:?}"
    );
    assert_eq!(table.reader().await.row_count().await.unwrap(), 1000);
}
