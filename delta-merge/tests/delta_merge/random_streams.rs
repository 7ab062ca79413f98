//! Random changes, cut at random, against a plain map.

use delta_merge::{Commit, Error, MemoryBudget};
use rand::Rng;

use crate::support::{Model, Shape, Table, batch, random, seeds};

#[tokio::test(flavor = "multi_thread")]
async fn every_shape_of_table_equals_the_model() {
    for seed in seeds(48) {
        let (mut random, shape, table) = (random(seed), Shape::number(seed), Table::new());
        let mut model = Model::new(shape);
        let key_count = random.random_range(2..40);
        for _ in 0..3 {
            let sink =
                shape.sink(&table).upkeep(random.random()).keep_index(random.random_ratio(3, 4));
            let mut sink =
                sink.table_property("delta.checkpointInterval", "7").open().await.unwrap();
            for _ in 0..random.random_range(1..14) {
                let mut commit = Commit::new();
                for _ in 0..random.random_range(1..4) {
                    let count = random.random_range(0..12);
                    commit =
                        commit.with_batches([batch(&model.advance(&mut random, count, key_count))]);
                }
                sink.commit(&commit).await.unwrap();
                if random.random_ratio(1, 10) {
                    table.upkeep().optimize().await.unwrap();
                }
            }
            sink.close().await.unwrap();
            assert_eq!(table.rows(model.columns()).await, model.rows(), "{shape:?}");
            assert_eq!(table.reader().await.row_count().await.unwrap(), model.rows().len() as u64);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_index_in_temporary_files_gives_the_same_rows() {
    for seed in seeds(1) {
        let (mut random, shape, table) = (random(seed), Shape::number(0), Table::new());
        let mut model = Model::new(shape);
        let memory = MemoryBudget::new(0);
        let base = model.insert_all(&mut random, 100_000, 300_000);
        let sink = || shape.sink(&table).memory_budget(memory.clone()).upkeep(true);
        let pieces = base.chunks(20_000).map(|changes| Ok::<_, Error>(batch(changes)));
        sink().replace(futures::stream::iter(pieces)).await.unwrap();

        let mut sink = sink().open().await.unwrap();
        let index = sink.index_size().await;
        assert!(index.memory_bytes < 2 * index.key_count as usize, "{index:?}");
        for _ in 0..12 {
            let changes = model.advance(&mut random, 500, 300_000);
            Table::commit(&mut sink, batch(&changes)).await.unwrap();
        }
        sink.close().await.unwrap();
        assert_eq!(table.rows(model.columns()).await, model.rows());
    }
}
