//! Change files that could be misread, and input past the limits.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int64Array, StringArray};
use flate2::{Compression, write::GzEncoder};
use parquet::data_type::{Int64Type, Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::apply::{APPLY, parquet};
use crate::support::{Finished, Workspace};

async fn apply(work: &Workspace, name: &str, content: impl AsRef<[u8]>, flags: &str) -> Finished {
    work.write(name, content);
    work.start(&format!("{APPLY} {flags} {name}")).finish().await
}

#[track_caller]
fn refused(finished: Finished, words: &[&str]) {
    assert_eq!(finished.logged(words).status, Some(1));
}

#[tokio::test]
async fn rows_above_the_header_are_dropped_only_if_they_cannot_be_data() {
    for has_table in [false, true] {
        let work = Workspace::new();
        if has_table {
            apply(&work, "0.csv", "op,id,v\nc,k0,z\n", "").await.succeeded();
        }
        for above in ["d,k0,\nc,k1,a", "d,k0", "c;k1;a", "x,k1,a", "c:k1:a", "TRUNCATE", "id\nk1"] {
            refused(
                apply(&work, "1.csv", format!("{above}\nop,id,v\nc,k3,c\n"), "").await,
                &["1.csv, line 1"],
            );
        }
        let titled = apply(&work, "1.csv", "Changes of May,,\nop,id,v\nc,k3,c\n", "").await;
        titled.succeeded().printed(&["changes=1"]).logged(&["title", "Changes of May"]);
        refused(apply(&work, "1.csv", "c;k1;a\nc,k2,b\n", "").await, &["1.csv, line 1"]);
    }
}

#[tokio::test]
async fn blank_rows_are_counted() {
    let work = Workspace::new();
    let finished =
        apply(&work, "1.csv", "op,id,v\nI,1,a\n,,\n\n\"\",\"\",\"\"\nU,2,b\nD,1,\n", "").await;
    finished.succeeded().printed(&["changes=3", "blank_rows=2", "version=1"]);
    assert_eq!(work.rows("t").await, ["2,b"]);
}

#[tokio::test]
async fn a_failed_first_run_leaves_no_table() {
    let work = Workspace::new();
    refused(apply(&work, "1.csv", "op,id,v\nX,1,a\n", "").await, &["`X`"]);
    refused(apply(&work, "1.jsonl", "\n", "").await, &["1.jsonl", "no rows"]);
    refused(
        apply(&work, "1.csv", "op,id,v\nd,1,\n", "--sequence-column v").await,
        &["`v`", "no value"],
    );
    assert!(!work.path("t").exists());
}

#[tokio::test]
async fn sequence_numbers_in_text_are_not_compared_as_text() {
    let work = Workspace::new();
    let line = |version| format!(r#"{{"op":"u","id":1,"v":"{version}"}}"#);
    apply(&work, "1.jsonl", line("9"), "--sequence-column v").await.succeeded();
    refused(apply(&work, "2.jsonl", line("10"), "").await, &["`v`", "`9`", "`10`"]);
    apply(&work, "3.jsonl", line("8"), "").await.succeeded().printed(&["late_changes=1"]);
    assert_eq!(work.rows("t").await, ["1,9"]);
}

#[tokio::test]
async fn other_text_whose_order_is_not_its_meaning_is_refused_too() {
    for (older, newer) in [
        ("0/FF00000", "0/10000028"),
        ("1.9.0", "1.10.0"),
        ("99999999999999999999", "100000000000000000000"),
        ("2024-01-01T10:00:00Z", "2024-01-01T10:00:00.500Z"),
    ] {
        let work = Workspace::new();
        let (ids, versions) = (Int64Array::from(vec![1, 1]), StringArray::from(vec![older, newer]));
        work.write(
            "1.parquet",
            parquet([("id", Arc::new(ids) as ArrayRef), ("v", Arc::new(versions))]),
        );
        work.fail(
            "apply --target-path t --key id --sequence-column v 1.parquet",
            1,
            &[older, newer],
        )
        .await;
    }
}

#[tokio::test]
async fn no_part_of_a_time_is_dropped_from_a_key_or_a_sequence_value() {
    let work = Workspace::new();
    let row = |id: &str, at: &str| format!("op,id,at\nc,{id},{at}\n");
    let (day, time) = ("2024-01-01", "2024-01-01 10:00:00.123456");
    apply(&work, "1.csv", row(day, time), "--sequence-column at").await.succeeded();
    refused(apply(&work, "2.csv", row(time, time), "").await, &["`id`", "time of day"]);
    refused(
        apply(&work, "2.csv", row(day, &format!("{time}7")), "").await,
        &["`at`", "microseconds"],
    );
    apply(&work, "2.csv", row("2024-01-01 00:00:00", &format!("{time}000")), "").await.succeeded();
}

#[tokio::test]
async fn a_later_file_must_fit_the_inferred_types_exactly() {
    let work = Workspace::new();
    apply(&work, "1.csv", "op,id,v\nc,7,19.99\n", "").await.succeeded();
    refused(apply(&work, "2.csv", "op,id,v\nc,007,1\n", "").await, &["`id`", "`007`"]);
    refused(apply(&work, "2.jsonl", r#"{"op":"c","id":"007"}"#, "").await, &["`id`", "`007`"]);
    for value in ["1234567890123456.78", "9007199254740993", "1e-400"] {
        refused(
            apply(&work, "2.csv", format!("op,id,v\nc,8,{value}\n"), "").await,
            &["`v`", value],
        );
    }
    apply(
        &work,
        "2.csv",
        "op,id,v\nc,8,0.10000000000000001\nc,9,0.30000000000000004\nc,0,0.0\n",
        "",
    )
    .await
    .succeeded();
    assert_eq!(work.rows("t").await, ["0,0.0", "7,19.99", "8,0.1", "9,0.30000000000000004"]);
}

#[tokio::test]
async fn an_unavailable_value_is_kept_also_through_a_key_change() {
    let work = Workspace::new();
    let flags = "--previous-key old_id --delete-mode soft";
    apply(&work, "1.csv", "op,id,n,doc,old_id\nc,1,1,large,\nc,2,1,huge,\n", flags)
        .await
        .succeeded();
    let marker = pixels_cdc_source::UNAVAILABLE_VALUE;
    let changes =
        format!("op,id,n,doc,old_id,_pixels_is_deleted\nu,1,2,{marker},,\nu,3,2,{marker},2,\n");
    apply(&work, "2.csv", changes, flags).await.succeeded();
    let rows = work.rows("t").await;
    assert_eq!([&rows[0], &rows[2]], ["1,2,large,false,_", "3,2,huge,false,_"]);
    assert!(rows[1].starts_with("2,1,huge,true,"), "{rows:?}");
}

#[tokio::test]
async fn parquet_values_that_fit_are_taken_whatever_their_type() {
    let work = Workspace::new();
    let price = |precision, unscaled: i128| {
        let prices = Decimal128Array::from(vec![unscaled]).with_precision_and_scale(precision, 2);
        parquet([
            ("id", Arc::new(Int64Array::from(vec![1])) as ArrayRef),
            ("price", Arc::new(prices.unwrap())),
        ])
    };
    work.write("1.parquet", price(5, 1));
    work.write("2.parquet", price(10, 150));
    work.write("3.parquet", price(10, 100_000));
    work.fail(
        "apply --target-path t --key id 1.parquet 2.parquet 3.parquet",
        1,
        &["3.parquet", "`price`"],
    )
    .await;
    assert_eq!(work.rows("t").await, ["1,1.50"]);

    let schema = parse_message_type("message m { required int64 id; required int96 at; }").unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut ids = group.next_column().unwrap().unwrap();
    ids.typed::<Int64Type>().write_batch(&[1], None, None).unwrap();
    ids.close().unwrap();
    let (mut times, last_julian_day) = (group.next_column().unwrap().unwrap(), 5_373_484);
    times
        .typed::<Int96Type>()
        .write_batch(&[Int96::from(vec![0, 0, last_julian_day])], None, None)
        .unwrap();
    times.close().unwrap();
    group.close().unwrap();
    work.write("4.parquet", file.into_inner().unwrap());
    work.succeed("apply --target-path old --key id 4.parquet").await;
    assert_eq!(work.rows("old").await, ["1,9999-12-31T00:00:00Z"]);
}

#[tokio::test]
async fn clocks_change_after_2099_too() {
    let work = Workspace::new();
    let rows = "op,id,at\nc,1,2100-07-01 12:00:00\nc,2,9999-12-31 12:00:00\n";
    apply(&work, "1.csv", rows, "--time-zone America/New_York").await.succeeded();
    assert_eq!(work.rows("t").await, ["1,2100-07-01T16:00:00Z", "2,9999-12-31T17:00:00Z"]);
}

/// A Parquet footer alone, whose schema is `depth` groups around one column.
fn nested_parquet(depth: u16) -> Vec<u8> {
    let count = depth + 1;
    let version_and_list = [0x15, 2, 0x19, 0xfc, count as u8 | 0x80, (count >> 7) as u8];
    let (group, leaf) = (b"\x35\x02\x18\x01a\x15\x02\x00", b"\x15\x02\x25\x02\x18\x01a\x00");
    let footer =
        [&version_and_list[..], &group.repeat(depth.into()), leaf, b"\x16\x00\x19\x0c\x00"]
            .concat();
    [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

#[tokio::test]
async fn input_past_a_limit_is_refused_by_that_limit() {
    let work = Workspace::new();
    let nested = |open: &str, close: &str, depth| {
        format!(r#"{{"op":"c","id":1,"v":{}1{}}}"#, open.repeat(depth), close.repeat(depth))
    };
    for json in [nested("[", "]", 10_000), nested(r#"{"a":"#, "}", 10_000)] {
        refused(apply(&work, "1.jsonl", json, "").await, &["nested more than 40"]);
    }
    refused(apply(&work, "1.parquet", nested_parquet(10_000), "").await, &["nested more than 40"]);
    let fields: String = (0..20_000).map(|n| format!("{{\"id\":{n},\"f{n}\":1}}\n")).collect();
    refused(apply(&work, "1.jsonl", fields, "").await, &["10000 different fields"]);
    let columns: String = (0..30_000).map(|n| format!(",c{n}")).collect();
    refused(apply(&work, "1.csv", format!("op,id{columns}\nc,1\n"), "").await, &["10000 columns"]);
    for (name, start) in [("1.csv.gz", "op,id\nc,1\n"), ("1.jsonl.gz", "{\"id\":1}\n")] {
        let gzip = |text: &[u8]| {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(text).unwrap();
            encoder.finish().unwrap()
        };
        let two_gib_of_lines =
            [gzip(start.as_bytes()), gzip(&[b'\n'; 1 << 20]).repeat(2048)].concat();
        refused(apply(&work, name, two_gib_of_lines, "").await, &["empty lines"]);
    }
    apply(&work, "1.jsonl", nested(r#"{"a":"#, "}", 40), "").await.succeeded();
    work.succeed("preview t --format jsonl").await;
}
