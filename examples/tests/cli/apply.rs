//! `apply`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, TimestampNanosecondArray};
use parquet::arrow::ArrowWriter;

use crate::support::Workspace;

pub(crate) const APPLY: &str = "apply --target-path t --key id --op-column op";

pub(crate) fn parquet<const N: usize>(columns: [(&str, ArrayRef); N]) -> Vec<u8> {
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

#[tokio::test]
async fn each_file_is_a_commit_in_any_format() {
    let work = Workspace::new();
    work.write("1.csv", "id,zip,price,op\n1,01067,1.5,INSERT\n2,10115,2,c\n3,\"\",3,R\n");
    work.write(
        "2.jsonl",
        "\u{feff}{\"OP\":\"u\",\"ID\":1,\"zip\":4109}\r\n\r\n{\"OP\":\"Delete\",\"ID\":\"2\"}",
    );
    let ids: ArrayRef = Arc::new(Int64Array::from(vec![3]));
    work.write("3.parquet", parquet([("id", ids), ("price", Arc::new(Int64Array::from(vec![9])))]));
    work.succeed(&format!("{APPLY} 1.csv 2.jsonl")).await.printed(&[
        "changes=5",
        "commits=2",
        "version=2",
    ]);
    work.succeed("apply --target-path t 3.parquet").await;
    assert_eq!(work.rows("t").await, ["1,4109,_", "3,,9.0"]);
}

#[tokio::test]
async fn a_bad_file_is_named_and_those_before_it_stand() {
    let work = Workspace::new();
    work.write("good.csv", "id,count,op\n1,1,c\n");
    let half: ArrayRef = Arc::new(Float64Array::from(vec![0.5]));
    for (name, content, words) in [
        ("op.csv", b"id,count,op\n2,2,c\n3,3,upsert\n".to_vec(), ["record 2", "upsert"]),
        ("key.csv", b"id,count,op\n,2,c\n".to_vec(), ["`id`", "key"]),
        ("value.csv", b"id,count,op\n2,two,c\n".to_vec(), ["line 2", "two"]),
        ("more.csv", b"id,count,size,op\n2,2,2,c\n".to_vec(), ["`size`", "--new-columns"]),
        ("half.jsonl", br#"{"id":2,"count":1.5,"op":"c"}"#.to_vec(), ["`count`", "1.5"]),
        ("cut.jsonl", b"{\"id\":2,\"op\":\"c\"}\n{\"id\":".to_vec(), ["line 2", "JSON"]),
        ("half.parquet", parquet([("id", half)]), ["`id`", "round"]),
        ("text.parquet", b"id,count\n".to_vec(), ["Parquet", "applied 1 of 2"]),
    ] {
        work.write(name, content);
        work.fail(&format!("{APPLY} good.csv {name}"), 1, &[&[name], &words[..]].concat()).await;
        assert_eq!(work.rows("t").await, ["1,1"]);
    }
    work.fail(&format!("{APPLY} good.csv gone.csv"), 1, &["gone.csv"]).await;
    work.fail("apply --target-path new good.csv", 2, &["--key"]).await;
}

#[tokio::test]
async fn nanoseconds_are_taken_if_none_is_lost() {
    let work = Workspace::new();
    for (name, nanos) in [("round.parquet", 1000), ("fine.parquet", 1001)] {
        let at = Arc::new(TimestampNanosecondArray::from(vec![nanos]).with_timezone("UTC"));
        work.write(name, parquet([("id", Arc::new(Int64Array::from(vec![1]))), ("at", at)]));
    }
    work.succeed("apply --target-path t --key id round.parquet").await;
    work.fail("apply --target-path t fine.parquet", 1, &["`at`", "round"]).await;
    assert_eq!(work.rows("t").await, ["1,1970-01-01T00:00:00.000001Z"]);
}

#[tokio::test]
async fn the_sinks_flags_apply() {
    let work = Workspace::new();
    work.write("1.csv", "id,seq,op\n1,5,c\n2,5,c\n");
    work.write("2.csv", "id,seq,size,op\n1,4,7,u\n2,6,,d\n3,1,8,c\n");
    let flags = "--sequence-column seq --delete-mode soft --new-columns add --memory-limit 256MiB";
    work.succeed(&format!("{APPLY} {flags} 1.csv 2.csv")).await;
    let rows = work.rows("t").await;
    assert_eq!([&rows[0], &rows[2]], ["1,5,false,_,_", "3,1,false,_,8"]);
    assert!(rows[1].starts_with("2,6,true,20"), "{rows:?}");
}

#[tokio::test]
async fn an_ambiguous_value_names_the_flag_that_settles_it() {
    let work = Workspace::new();
    work.write("1.csv", "id,day,op\n1,2024-01-31,c\n");
    work.write("2.csv", "id,day,op\n1,01/02/2024,u\n");
    work.fail(&format!("{APPLY} 1.csv 2.csv"), 1, &["01/02/2024", "--timestamp-format"]).await;
    work.succeed(&format!("{APPLY} --timestamp-format %d/%m/%Y 2.csv")).await;
    assert_eq!(work.rows("t").await, ["1,2024-02-01"]);
    work.fail(&format!("{APPLY} --time-zone Mars 2.csv"), 2, &["Mars", "--time-zone"]).await;
}

#[tokio::test]
async fn a_new_tables_key_keeps_its_digits() {
    for (content, expected) in
        [("id\n1.0\n2.0\n", ["1", "2"]), ("id\n1.10\n1.1\n", ["1.1", "1.10"])]
    {
        let work = Workspace::new();
        work.write("0.csv", "id\n");
        work.write("1.csv", content);
        work.fail("apply --target-path t --key id 0.csv 1.csv", 1, &["0.csv", "no rows"]).await;
        work.succeed("apply --target-path t --key id 1.csv 0.csv").await;
        assert_eq!(work.rows("t").await, expected);
    }
}
