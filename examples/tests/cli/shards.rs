//! `--shard`.

use futures::future::join_all;
use pixels_cdc_source::Operation;

use crate::support::{Finished, Shop, Workspace, record, until};

async fn run_shards(work: &Workspace, shop: &Shop, count: u32) -> Vec<Finished> {
    let run = async |index| work.succeed(&shop.merge(&format!("--shard {index}/{count}"))).await;
    join_all((0..count).map(run)).await
}

fn rows(ids: std::ops::Range<i64>, name: &str) -> Vec<String> {
    let mut rows: Vec<_> = ids.map(|id| format!("{id},{name}")).collect();
    rows.sort();
    rows
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_create_and_keep_one_table_as_their_number_changes() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    for count in [4, 1, 3] {
        shop.insert(0..500, &count.to_string()).await;
        for finished in run_shards(&work, &shop, count).await {
            assert!(!finished.log.contains("another shard's"), "{}", finished.log);
        }
        assert_eq!(work.rows("lake/item").await, rows(0..500, &count.to_string()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_the_old_workers_left_spooled_is_applied_first() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    // After its first commit a worker waits, so the second round stays in its spool.
    let slow = |index| {
        work.start(&shop.merge(&format!(
            "--shard {index}/2 --trigger-mode processing-time --trigger-interval 1h"
        )))
    };
    shop.insert(0..100, "first").await;
    let workers = [slow(0), slow(1)];
    until(async || {
        shop.0.queued_count() == 0
            && work.table("lake/item").await.is_ok_and(|it| it.version() >= 2)
    })
    .await;
    shop.insert(0..300, "old").await;
    let status = format!("status {} --table item --target-path lake/item", shop.flags());
    until(async || {
        let printed = work.succeed(&status).await.out;
        let number = |name| {
            printed
                .lines()
                .find_map(|line| line.strip_prefix(name))
                .unwrap()
                .parse::<u64>()
                .unwrap()
        };
        number("spooled_changes=") + number("row_count=") == 400
    })
    .await;
    work.fail(&shop.merge("--shard 0/3"), 1, &["overlaps shard 0/3"]).await;
    join_all(workers.map(|worker| worker.signal("KILL"))).await;
    // Polls that the dead workers had sent are still in the server's sockets, and would take records.
    shop.0.restart().await.unwrap();

    shop.insert(0..200, "new").await;
    run_shards(&work, &shop, 3).await;
    let mut expected = [rows(0..200, "new"), rows(200..300, "old")].concat();
    expected.sort();
    assert_eq!(work.rows("lake/item").await, expected);
    work.succeed(&status).await.printed(&["spooled_changes=0"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_hashes_keys_otherwise_costs_only_a_warning() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.insert(0..100, "a").await;
    work.succeed(&shop.merge("")).await;
    for name in ["b", "c"] {
        for id in 0..100 {
            shop.0
                .publish_raw(
                    "shop",
                    "item",
                    id as i32,
                    [record(Operation::Update, id, &[name.as_bytes()])],
                )
                .await;
        }
        run_shards(&work, &shop, 2)
            .await
            .into_iter()
            .for_each(|it| drop(it.logged(&["indexing all keys"])));
        assert_eq!(work.rows("lake/item").await, rows(0..100, name));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn import_deals_its_tables_among_the_workers() {
    let work = Workspace::new();
    work.succeed("generate --scale 0.0001 --out csv").await;
    let mut tables = Vec::new();
    for shard in ["0/3", "1/3", "2/3"] {
        let printed = work
            .succeed(&format!("import --csv-root csv --target-root lake --shard {shard}"))
            .await
            .out;
        assert!((2..=3).contains(&printed.lines().count()));
        tables.extend(printed.lines().map(|line| line.split(' ').next().unwrap().to_owned()));
    }
    tables.sort();
    tables.dedup();
    assert_eq!(tables.len(), 8);
    work.fail("import --csv-root csv --target-root lake --shard 4/3", 2, &["--shard", "4/3"]).await;
}
