//! Files that are too large to fetch at once.

use std::sync::atomic::Ordering;

use rand::distr::{Alphanumeric, SampleString};

use crate::support::{Change, Table, batch, changes, random, sorted};

#[tokio::test]
async fn a_large_row_group_is_read_in_stretches_and_keeps_its_positions() {
    let mut random = random(0);
    let values: Vec<_> = (0..6000).map(|_| Alphanumeric.sample_string(&mut random, 4000)).collect();
    let insert = |(id, value): (i64, &String)| Change {
        op: 'I',
        id: Some(id),
        value: Some(value.clone()),
        ..Change::default()
    };
    let table = Table::new();
    let mut sink = table.sink().open().await.unwrap();
    let rows = batch(&(0..).zip(&values).map(insert).collect::<Vec<_>>());
    Table::commit(&mut sink, rows).await.unwrap();
    assert!(table.actions(1, "add").await[0]["size"].as_u64().unwrap() > 24_000_000);

    // The stretches start at rows 0, 2000 and 4000.
    let edges = "D(0) U(1999,=)@1 D(2000) D(3999) U(4000,=)@1 U(5999,=)@1";
    Table::commit(&mut sink, changes(edges)).await.unwrap();
    table.upkeep().optimize().await.unwrap();

    let kept = (0..).zip(&values).filter(|(id, _)| ![0, 2000, 3999].contains(id));
    let expected = sorted(kept.map(|(id, value)| format!("{id},{value}")).collect());
    assert!(table.rows(&["id", "value"]).await == expected, "the rows differ");
    assert!(table.store.largest_read.load(Ordering::Relaxed) < 16_000_000);
}
