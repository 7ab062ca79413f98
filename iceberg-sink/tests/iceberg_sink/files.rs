//! How rows are spread over data files.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use futures::{TryStreamExt, stream};
use iceberg::expr::Reference;
use iceberg::spec::{Datum, FormatVersion, Transform};
use iceberg_sink::Error;

use crate::support::{Lake, NO_OFFSETS, ids};

const FANOUT: &str = "write.spark.fanout.enabled";

#[tokio::test(flavor = "multi_thread")]
async fn fanout_keeps_a_file_open_for_each_partition_within_the_limit() {
    // Three batches, each with rows of four partitions. Without fanout the open file goes on.
    for (property, option, memory_limit, expected) in [
        (None, None, usize::MAX, 10..=10),
        (Some("true"), None, usize::MAX, 4..=4),
        (Some("true"), Some(false), usize::MAX, 10..=10),
        (Some("false"), Some(true), usize::MAX, 4..=4),
        (None, Some(true), 200_000, 5..=12),
    ] {
        let lake = Lake::new();
        lake.create(
            Transform::Bucket(4),
            FormatVersion::V2,
            Vec::from_iter(property.map(|it| (FANOUT, it))).as_slice(),
        )
        .await;
        let sink = option
            .into_iter()
            .fold(lake.sink().memory_limit(memory_limit), |sink, it| sink.fanout(it));
        let batches =
            stream::iter([0..100, 100..200, 200..300].map(|range| Ok::<_, Error>(ids(range))));
        let report = sink.open().await.unwrap().write_all(batches, NO_OFFSETS).await.unwrap();
        assert!(expected.contains(&report.written_files), "{property:?} {option:?}: {report:?}");
        assert_eq!(lake.ids().await, (0..300).collect::<Vec<_>>());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_bounds_of_a_file_never_hide_a_long_string() {
    let (lake, long) = (Lake::new(), "z".repeat(500));
    let rows = |text: &str| {
        RecordBatch::try_from_iter([("text", Arc::new(StringArray::from(vec![text])) as ArrayRef)])
    };
    let sink = lake
        .sink()
        .schema(rows("").unwrap().schema())
        .table_property("write.parquet.row-group-size-bytes", "1");
    let batches = stream::iter([rows("a"), rows(&long), rows("b")]);
    sink.open().await.unwrap().write_all(batches, NO_OFFSETS).await.unwrap();

    let table = lake.table().await;
    let scan = table
        .scan()
        .with_filter(Reference::new("text").equal_to(Datum::string(long)))
        .build()
        .unwrap();
    assert_eq!(scan.plan_files().await.unwrap().try_collect::<Vec<_>>().await.unwrap().len(), 1);
}
