//! A table's files, as generators write them and as people save them.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use pixels_benchdefs::*;

use crate::support::{assert_fails, read_all, table};

const ACCOUNT: &str = "id:int,name:string,balance:double,ts:timestamp,freshness_ts:timestamp";
const ROWS: [&str; 2] = ["1|007|2000.5|2016-03-29T08:15:42Z|_", "2|Bo|_|_|_"];

async fn read_as(
    table: BenchmarkTable,
    content: impl AsRef<[u8]>,
    options: CsvOptions,
) -> Result<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t.csv"), content).unwrap();
    read_all(CsvReader::for_table(&table, [folder.path().join("t.csv")], &options)?).await
}

async fn read_value(declared: &str, field: &str, options: CsvOptions) -> Result<String> {
    let rows = read_as(
        table(&format!("id:int,value:{declared}")),
        format!("id;value\n1;{field}\n"),
        options,
    );
    Ok(rows.await?[0]["1|".len()..].to_owned())
}

#[tokio::test]
async fn the_forms_of_the_real_generators_are_read() {
    for (benchmark, name, line, expected) in [
        (
            "hybench",
            "savingaccount",
            "1,1,1.0E7,0,2016-03-09 08:15:42.107",
            "1|1|10000000.0|0|2016-03-09T08:15:42.107Z|_",
        ),
        (
            "hybench",
            "savingaccount",
            "1,1,2000.0,0,2016-03-09 08:15:42,",
            "1|1|2000.0|0|2016-03-09T08:15:42Z|_",
        ),
        (
            "hybench",
            "savingaccount",
            "1,1,2.5,0,,2020-01-01 00:00:00",
            "1|1|2.5|0|_|2020-01-01T00:00:00Z",
        ),
        (
            "hybench",
            "company",
            "7,Firm,retail,3,0.0,013800,Xinjiang,Ürümqi,0,0,0,0,2016-03-09 08:15:42.107,",
            "7|Firm|retail|3|0.0|013800|Xinjiang|Ürümqi|0|0|0|0|2016-03-09|_|_",
        ),
        (
            "chbenchmark",
            "order",
            "21|1|1|12|2026-01-15 09:30:00||9|1",
            "21|1|1|12|2026-01-15T09:30:00Z|_|9|1|_",
        ),
        (
            "chbenchmark",
            "nation",
            "75|OMAN|4| ships' sails, furled ",
            "75|OMAN|4| ships' sails, furled |_",
        ),
    ] {
        let benchmark = Benchmark::load(benchmark).unwrap();
        let rows = read_as(
            benchmark.find_table(name).unwrap().clone(),
            format!("{line}\n"),
            CsvOptions::new(),
        );
        assert_eq!(rows.await.unwrap(), [expected]);
    }
}

#[tokio::test]
async fn a_file_as_people_save_it_gives_the_same_rows() {
    let clean = "1,007,2000.5,2016-03-29 08:15:42\n2,Bo,,\n";
    let header = "id,name,balance,ts\n";
    let utf_16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.to_owned(),
        clean.trim_end().to_owned(),
        format!("\u{feff}{header}{clean}").replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\n{}", clean.replace('\n', "\n\n")),
        format!("Accounts, March\n\n{header}{clean},,,\n"),
        format!("{header}{clean}").replace(',', "\t"),
        format!("{header}{}", clean.replacen('\n', &format!("\n\u{feff}{header}"), 1)),
        "id, name, balance, ts\n1, 007,\"2000.5\", 2016-03-29 08:15:42\n2, Bo, , \n".to_owned(),
        format!("sep=;\n{}", clean.replace(',', ";").replace('.', ",")),
        "TS,Balance,note,NAME,Id\n2016-03-29T10:15:42+02:00,\"2,000.50\",x,\"007\",1\n,,y,Bo,2\n"
            .to_owned(),
        "id, name, balance, ts\n1, 007, 2.0005E3, 29/03/2016 08:15:42\n2, Bo, , \n".to_owned(),
    ];
    for content in texts.map(String::into_bytes).into_iter().chain([utf_16]) {
        let shown = String::from_utf8_lossy(&content).into_owned();
        let rows = read_as(table(ACCOUNT), content, CsvOptions::new()).await;
        assert_eq!(
            rows.map_err(|error| error.to_string()),
            Ok(ROWS.map(String::from).to_vec()),
            "{shown:?}"
        );
    }
}

#[tokio::test]
async fn quotes_hold_separators_and_line_breaks_wherever_a_chunk_ends() {
    let content =
        "1,\"a,b\"\n2,\"line\r\n\n3,break\"\n4,\"\"\n5,\n6,\"say \"\"hi\"\"\"\n7,5\" nail\n";
    for chunk_size in 1..=content.len() {
        let rows = read_as(
            table("id:int,text:string"),
            content,
            CsvOptions::new().with_chunk_size(chunk_size),
        );
        let expected = ["1|a,b", "2|line\r\n\n3,break", "4|", "5|_", "6|say \"hi\"", "7|5\" nail"];
        assert_eq!(rows.await.unwrap(), expected, "chunks of {chunk_size}");
    }
}

#[tokio::test]
async fn what_could_mean_two_things_names_the_option_that_settles_it() {
    let plain = CsvOptions::new;
    for (declared, field, hint, options, expected) in [
        (
            "date",
            "01/02/2024",
            CsvOption::TimestampFormat,
            plain().with_timestamp_format("%d/%m/%Y"),
            "2024-02-01",
        ),
        (
            "timestamp",
            "1700000000",
            CsvOption::TimestampFormat,
            plain().with_timestamp_format("epoch-seconds"),
            "2023-11-14T22:13:20Z",
        ),
        ("double", "1,234", CsvOption::DecimalMark, plain().with_decimal_mark(","), "1.234"),
    ] {
        assert_eq!(
            read_value(declared, field, plain()).await.unwrap_err().hint(),
            Some(hint),
            "{field}"
        );
        assert_eq!(read_value(declared, field, options.unwrap()).await.unwrap(), expected);
    }
    let shanghai = plain().with_time_zone("Asia/Shanghai").unwrap();
    assert_eq!(
        read_value("timestamp", "2024-01-01 08:00:00", shanghai).await.unwrap(),
        "2024-01-01T00:00:00Z"
    );

    let (names, latin) = (table("id:int,name:string"), b"1,caf\xe9\n");
    assert_eq!(
        read_as(names.clone(), latin, plain()).await.unwrap_err().hint(),
        Some(CsvOption::Encoding)
    );
    assert_eq!(
        read_as(names.clone(), latin, plain().with_encoding("windows-1252").unwrap())
            .await
            .unwrap(),
        ["1|café"]
    );
}

#[tokio::test]
async fn a_value_is_never_bent_to_fit() {
    for (declared, field) in [
        ("int", "1.5"),
        ("int", "2147483648"),
        ("float", "1e39"),
        ("decimal(4,2)", "100.00"),
        ("boolean", "maybe"),
        ("date", "2023-02-30"),
    ] {
        assert_fails(
            read_value(declared, field, CsvOptions::new()).await,
            &["t.csv", "line 2", "`value`", field],
        );
    }
}

#[tokio::test]
async fn a_fault_is_reported_with_its_line_in_any_chunk() {
    let good = "1,\"two\nlines\",2.5,\n".repeat(500);
    for (bad, words) in [
        ("2,b,lots,\n", ["`balance`", "lots"]),
        (",b,1,\n", ["`id`", "key"]),
        ("2,b\n", ["found 2", "t.csv"]),
        ("2,\"open,1,\n", ["quote", "t.csv"]),
    ] {
        let rows =
            read_as(table(ACCOUNT), format!("{good}{bad}"), CsvOptions::new().with_chunk_size(700));
        assert_fails(rows.await, &[&["line 1001"], &words[..]].concat());
    }
    assert_fails(
        read_as(table(ACCOUNT), "id,name,ts\n1,a,\n", CsvOptions::new()).await,
        &["balance"],
    );
    assert_fails(read_as(table(ACCOUNT), "", CsvOptions::new()).await, &["empty"]);
}

#[tokio::test]
async fn parts_are_read_in_order_plain_or_gzip() {
    let (root, table) = (tempfile::tempdir().unwrap(), table("id:int,name:string"));
    assert_fails(table.find_files(root.path()), &["t.csv"]);
    let parts = root.path().join("T");
    fs::create_dir(&parts).unwrap();
    let mut zipped = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(b"id,name\n10,c\n").unwrap();
    let zipped = zipped.finish().unwrap();
    for (name, content) in [
        ("part-2.csv", &b"2,b\n"[..]),
        ("part-10.csv.gz", &zipped),
        ("part-1.csv", b"1,a\n"),
        ("part-3.csv", b""),
        ("_SUCCESS", b"x"),
        (".part-1.csv.crc", b"x"),
    ] {
        fs::write(parts.join(name), content).unwrap();
    }
    let read = || {
        read_all(
            CsvReader::for_table(
                &table,
                table.find_files(root.path()).unwrap(),
                &CsvOptions::new(),
            )
            .unwrap(),
        )
    };
    assert_eq!(read().await.unwrap(), ["1|a", "2|b", "10|c"]);

    fs::write(parts.join("part-10.csv.gz"), &zipped[..zipped.len() - 9]).unwrap();
    assert_fails(read().await, &["part-10.csv.gz"]);
}
