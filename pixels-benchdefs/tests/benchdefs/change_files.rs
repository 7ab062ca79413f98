//! CSV files of changes, whose table may not exist yet.

use arrow::datatypes::Schema;
use pixels_benchdefs::{CsvOptions, CsvReader, Result};

use crate::support::{assert_fails, read_all, table};

/// The columns with their types, and the rows.
async fn read(known: &Schema, content: &str) -> Result<(String, Vec<String>)> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("changes.csv");
    std::fs::write(&path, content).unwrap();
    let reader = CsvReader::for_changes(path, known, Some("op"), &CsvOptions::new()).await?;
    let schema = reader.schema();
    let columns: Vec<_> =
        schema.fields().iter().map(|f| format!("{}:{}", f.name(), f.data_type())).collect();
    Ok((columns.join(" "), read_all(reader).await?))
}

#[tokio::test]
async fn a_new_tables_types_lose_nothing_of_any_value() {
    let content = "op,id,zip,price,ok,day,huge,none\n\
                   c,1,10115,2,true,2024-01-31,1,\n\
                   u,2,01067,2.5,FALSE,,12345678901234567890123,\n";
    let (columns, rows) = read(&Schema::empty(), content).await.unwrap();
    assert_eq!(
        columns,
        "op:Utf8 id:Int64 zip:Utf8 price:Float64 ok:Boolean day:Date32 huge:Utf8 none:Utf8"
    );
    assert_eq!(rows[1], "u|2|01067|2.5|false|_|12345678901234567890123|_");
}

#[tokio::test]
async fn known_columns_keep_their_names_and_types_with_or_without_a_header() {
    let known = table("id:int,code:string").definition().schema();
    let (columns, rows) = read(&known, "CODE,Op,ID\n5,c,1\n,d,2\n").await.unwrap();
    assert_eq!(
        (columns.to_lowercase().as_str(), rows),
        ("code:utf8 op:utf8 id:int32", vec!["5|c|1".into(), "_|d|2".into()])
    );
    assert_eq!(read(&known, "1,a,INSERT\n").await.unwrap().1, ["1|a|INSERT"]);
    assert_eq!(read(&known, "d,1,\n").await.unwrap().1, ["d|1|_"]);
    assert_fails(read(&Schema::empty(), "1,a,INSERT\n2,b,INSERT\n").await, &["header"]);
}
