//! Columns and their types.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Int8Type, Int32Type};

use crate::support::{Lake, NO_OFFSETS, assert_fails, ids};

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_arrow_type_is_stored_with_its_value() {
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int16Builder::new());
    map.keys().append_value("k");
    map.values().append_value(1);
    map.append(true).unwrap();
    let inner = (
        Arc::new(Field::new("x", DataType::UInt8, true)),
        Arc::new(UInt8Array::from(vec![2])) as ArrayRef,
    );
    let rows = batch([
        ("u64", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("view", Arc::new(StringViewArray::from(vec!["v"]))),
        ("dictionary", Arc::new(DictionaryArray::<Int8Type>::from_iter(["d"]))),
        ("bytes", Arc::new(BinaryArray::from(vec![&b"\x01"[..]]))),
        ("time", Arc::new(Time32MillisecondArray::from(vec![1500]))),
        ("instant", Arc::new(TimestampSecondArray::from(vec![60]).with_timezone("Asia/Shanghai"))),
        ("local", Arc::new(TimestampNanosecondArray::from(vec![1000]))),
        (
            "list",
            Arc::new(LargeListArray::from_iter_primitive::<Int32Type, _, _>([Some([
                Some(1),
                None,
            ])])),
        ),
        ("struct", Arc::new(StructArray::from(vec![inner]))),
        ("map", Arc::new(map.finish())),
    ]);
    let lake = Lake::new();
    lake.sink().schema(rows.schema()).open().await.unwrap().write(&rows, NO_OFFSETS).await.unwrap();
    let expected = "18446744073709551615,v,d,01,00:00:01.500,1970-01-01T00:01:00Z,1970-01-01T00:00:00.000001,[1, _],{x: 2},{k: 1}";
    assert_eq!(lake.rows().await, [expected]);
}

#[tokio::test(flavor = "multi_thread")]
async fn columns_match_by_name_and_a_missing_one_is_null() {
    let (number, text) = (
        |n| Arc::new(Int32Array::from(vec![n])) as ArrayRef,
        Arc::new(StringArray::from(vec!["a"])),
    );
    let lake = Lake::new();
    let schema =
        batch([("id", ids([1]).column(0).clone()), ("name", text.clone()), ("age", number(1))])
            .schema();
    let mut sink = lake.sink().schema(schema).open().await.unwrap();
    sink.write(&batch([("NAME", text), ("Id", number(7))]), NO_OFFSETS).await.unwrap();
    assert_eq!(lake.rows().await, ["7,a,_"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn data_that_does_not_fit_is_named_and_nothing_is_committed() {
    let lake = Lake::new();
    let mut sink = lake.sink_of_ids().await;
    let id = || ids([1]).column(0).clone();
    for (rows, words) in [
        (batch([("id", Arc::new(Float64Array::from(vec![1.0, 1.5])))]), ["`id`", "1.5"]),
        (
            batch([("id", Arc::new(UInt64Array::from(vec![u64::MAX])))]),
            ["`id`", "18446744073709551615"],
        ),
        (batch([("id", Arc::new(StringArray::from(vec!["1"])))]), ["`id`", "Utf8"]),
        (
            batch([("id", Arc::new(Int64Array::from(vec![Some(1), None])))]),
            ["`id`", "NULL in row 2"],
        ),
        (batch([("id", id()), ("extra", id())]), ["`extra`", "not in the table"]),
        (batch([("id", id()), ("ID", id())]), ["`id`", "twice"]),
    ] {
        assert_fails(sink.write(&rows, [("a", 1)]).await, &words);
    }
    assert_eq!(
        (lake.table().await.metadata().snapshots().len(), sink.committed_offset("a")),
        (0, None)
    );

    let durations = batch([("wait", Arc::new(DurationSecondArray::from(vec![1])))]);
    assert_fails(
        Lake::new().sink().schema(durations.schema()).open().await,
        &["`wait`", "Iceberg lacks"],
    );
}
