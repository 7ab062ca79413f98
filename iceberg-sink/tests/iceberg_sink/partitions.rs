//! The partition and the statistics that a file's rows give it.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, TimestampMicrosecondArray};
use iceberg::spec::{Literal, Struct};
use iceberg_sink::Result;

use crate::support::{Lake, NO_OFFSETS, assert_fails, ids};

async fn partitions(field: &str, values: ArrayRef) -> Result<Vec<Struct>> {
    let (lake, rows) = (Lake::new(), RecordBatch::try_from_iter([("c", values)]).unwrap());
    lake.sink()
        .schema(rows.schema())
        .partition_by([field])
        .open()
        .await?
        .write(&rows, NO_OFFSETS)
        .await?;
    Ok(lake.files().await.iter().map(|it| it.partition().clone()).collect())
}

fn time(micros: i64) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from(vec![micros]))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_time_before_1970_is_rounded_down() {
    // 1969-12-30 23:59:59.5
    for (field, expected) in [("day(c)", -2), ("hour(c)", -25), ("month(c)", -1), ("year(c)", -1)] {
        let found = partitions(field, time(-86_400_500_000)).await.unwrap();
        assert_eq!(found, [Struct::from_iter([Some(Literal::int(expected))])], "{field}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_time_with_no_partition_is_refused() {
    for field in ["day(c)", "hour(c)", "month(c)", "year(c)"] {
        assert_fails(partitions(field, time(i64::MAX)).await, &["`c`"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_two_zeros_are_two_partitions() {
    assert_eq!(
        partitions("c", Arc::new(Float64Array::from(vec![0.0, -0.0, 0.0]))).await.unwrap().len(),
        2
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_table_says_which_statistics_are_kept() {
    for (mode, expected) in [("none", (0, 0)), ("counts", (1, 0)), ("full", (1, 1))] {
        let lake = Lake::new();
        let sink = lake
            .sink()
            .schema(ids([]).schema())
            .table_property("write.metadata.metrics.default", mode);
        sink.open().await.unwrap().write(&ids([1]), NO_OFFSETS).await.unwrap();
        let file = lake.files().await.remove(0);
        assert_eq!((file.value_counts().len(), file.lower_bounds().len()), expected, "{mode}");
    }
}
