//! Work that needs all of a table's keys, under a budget that holds few of them.

use std::collections::BTreeMap;

use delta_merge::MemoryBudget;
use rand::Rng;
use serde_json::json;

use crate::support::{Change, Table, batch, random, sorted};

/// Rows with random ids, numbered in `seq`, and what is left of them if the last of each id counts.
fn repeating_rows(count: i64) -> (Vec<Change>, Vec<String>) {
    let mut random = random(0);
    let row = |seq: i64| Change {
        op: 'I',
        id: Some(random.random_range(0..count / 2)),
        day: Some((seq % 3).to_string()),
        seq: Some(seq),
        ..Change::default()
    };
    let rows: Vec<_> = (0..count).map(row).collect();
    let last: BTreeMap<_, _> = rows.iter().map(|row| (row.id.unwrap(), row.seq.unwrap())).collect();
    (rows, sorted(last.iter().map(|(id, seq)| format!("{id},{seq}")).collect()))
}

#[tokio::test]
async fn an_import_keeps_the_last_row_of_a_key_across_pieces_and_partitions() {
    let (table, (rows, expected)) = (Table::new(), repeating_rows(100_000));
    let batches = rows.chunks(5000).map(|rows| Ok::<_, std::io::Error>(batch(rows)));
    let sink = table.sink().partition_by(["day"]).memory_budget(MemoryBudget::new(0));
    let report = sink.replace(futures::stream::iter(batches)).await.unwrap();
    assert!(report.written_files > 6);
    assert_eq!(report.duplicate_count, (rows.len() - expected.len()) as u64);
    assert_eq!(table.rows(&["id", "seq"]).await, expected);
}

#[tokio::test]
async fn duplicates_are_counted_and_removed_in_one_commit() {
    for has_vectors in [true, false] {
        let (table, (rows, expected)) = (Table::new(), repeating_rows(60_000));
        let sink = table.sink().deletion_vectors(has_vectors).memory_budget(MemoryBudget::new(0));
        sink.clone().open().await.unwrap();
        // Appended as another engine would, from a table whose key lets ids repeat.
        for rows in rows.chunks(20_000) {
            let other = Table::new();
            let mut sink = other.sink().primary_key(["seq"]).open().await.unwrap();
            Table::commit(&mut sink, batch(rows)).await.unwrap();
            let add = other.actions(1, "add").await.remove(0);
            let path = add["path"].as_str().unwrap();
            table.put(path, other.get(path).await).await;
            table.append_entry([json!({"add": add})]).await;
        }
        let reader = table.reader().await;
        let whole = reader.check_key(&["id"]).await.unwrap();
        let bounded = reader.with_memory_budget(MemoryBudget::new(0));
        let bounded = bounded.check_key(&["id"]).await.unwrap();
        assert_eq!(bounded.distinct_key_count, expected.len() as u64);
        assert_eq!(bounded.duplicated_key_count, whole.duplicated_keys.num_rows() as u64);
        assert!(bounded.duplicated_keys.num_rows() < whole.duplicated_keys.num_rows());

        let report = sink.keep_index(false).open().await.unwrap().deduplicate().await.unwrap();
        assert!(report.written_files > 2);
        assert_eq!(report.version, Some(4));
        assert_eq!(report.deleted_rows, (rows.len() - expected.len()) as u64);
        assert_eq!(table.rows(&["id", "seq"]).await, expected);
    }
}
