//! Generated rows and changes.

use std::collections::{HashMap, HashSet};

use arrow::array::RecordBatch;
use pixels_benchdefs::*;

use crate::support::{assert_fails, built_in_tables, read_all, render, table};

const EVERY_TYPE: &str = "id:string,a:tinyint,b:smallint,c:long,d:float,e:double,f:boolean,\
                          g:decimal(38,10),h:date,i:time,j:timestamp,k:varbinary(4)";

fn keys(table: &BenchmarkTable, rows: &RecordBatch) -> Vec<String> {
    render(&rows.project(table.definition().key_positions()).unwrap())
}

#[tokio::test]
async fn every_tables_file_reads_back_as_its_rows() {
    let folder = tempfile::tempdir().unwrap();
    for table in built_in_tables().chain([table(EVERY_TYPE)]) {
        let rows = RowGenerator::new(&table, 3);
        let count = rows.row_count(1.0).min(300);
        rows.write_file(folder.path().join(table.file_name()), 0..count).unwrap();
        let options = CsvOptions::new().with_chunk_size(1000);
        let reader =
            CsvReader::for_table(&table, table.find_files(folder.path()).unwrap(), &options);
        assert_eq!(
            read_all(reader.unwrap()).await.unwrap(),
            render(&rows.rows(0..count).unwrap()),
            "{}",
            table.name()
        );
        std::fs::remove_file(folder.path().join(table.file_name())).unwrap();
    }
}

#[test]
fn rows_depend_only_on_the_seed_and_their_number() {
    let table = table(EVERY_TYPE);
    let rows = |seed, range| RowGenerator::new(&table, seed).rows(range).unwrap();
    assert_eq!(rows(1, 0..100).slice(40, 60), rows(1, 40..100));
    assert_ne!(rows(1, 0..100), rows(2, 0..100));
}

#[test]
fn every_tables_changes_are_valid_in_their_order() {
    for table in built_in_tables().chain([table(EVERY_TYPE), table("id:tinyint,a:int")]) {
        let rows = RowGenerator::new(&table, 1);
        let mut live: HashSet<_> = keys(&table, &rows.rows(0..50).unwrap()).into_iter().collect();
        assert_eq!(live.len(), 50);
        let mut changes =
            rows.changes(50).with_mix(1, 2, 1).with_distinct_keys(true).build().unwrap();
        for _ in 0..20 {
            let batch = changes.next_batch(40).unwrap();
            let (keys, operations) =
                (keys(&table, &batch), render(&batch.project(&[batch.num_columns() - 1]).unwrap()));
            assert_eq!(keys.iter().collect::<HashSet<_>>().len(), keys.len());
            for (key, operation) in keys.into_iter().zip(operations) {
                let is_valid = match operation.as_str() {
                    "INSERT" => live.insert(key),
                    "DELETE" => live.remove(&key),
                    _ => live.contains(&key),
                };
                assert!(is_valid, "{operation} on {}", table.name());
            }
        }
        assert_eq!(changes.row_count(), live.len() as u64);
    }
}

#[test]
fn the_mix_and_the_skew_are_as_asked() {
    let table = table("id:int,a:int");
    let most_common = |distribution, column| {
        let changes = RowGenerator::new(&table, 1).changes(100_000).with_distribution(distribution);
        let changes = if column == 0 { changes.with_mix(1, 0, 0) } else { changes };
        let mut counts = HashMap::<_, u32>::new();
        for value in render(
            &changes.build().unwrap().next_batch(10_000).unwrap().project(&[column]).unwrap(),
        ) {
            *counts.entry(value).or_default() += 1;
        }
        counts.into_values().max().unwrap()
    };
    assert!((7800..8200).contains(&most_common(KeyDistribution::Uniform, 2)));
    assert!(most_common(KeyDistribution::Uniform, 0) < 10);
    assert!(most_common(KeyDistribution::Skewed, 0) > 300);
}

#[test]
fn an_impossible_workload_is_refused() {
    let rows = RowGenerator::new(&table("id:tinyint,a:int"), 1);
    assert_fails(rows.rows(0..1000), &["room for"]);
    assert_fails(rows.changes(1).with_mix(0, 0, 0).build(), &["mix"]);

    let rows = RowGenerator::new(&table("id:bigint,a:int"), 1);
    assert_fails(rows.rows(0..1 << 60), &["a batch holds at most"]);
    assert_fails(
        rows.changes(1).build().unwrap().next_batch(usize::MAX),
        &["a batch holds at most"],
    );
}
