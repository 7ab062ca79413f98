//! Changes by key.

use iceberg::spec::{DataContentType, DataFileFormat, FormatVersion, Transform};
use iceberg_sink::OutputMode;

use crate::support::{Lake, NO_OFFSETS, assert_fails, changes, ids};

#[tokio::test(flavor = "multi_thread")]
async fn old_rows_are_deleted_by_position_in_the_form_of_the_version() {
    for (version, expected) in
        [(2, vec![(DataFileFormat::Parquet, 1); 2]), (3, vec![(DataFileFormat::Puffin, 2)])]
    {
        let lake = Lake::new();
        let mut sink = lake.keyed(version).upkeep(false).open().await.unwrap();
        sink.write(&changes((0..3).map(|id| ("INSERT", id, 0))), NO_OFFSETS).await.unwrap();
        sink.write(&changes([("UPDATE", 1, 5)]), NO_OFFSETS).await.unwrap();
        let report =
            sink.write(&changes([("DELETE", 2, 0), ("DELETE", 9, 0)]), NO_OFFSETS).await.unwrap();
        assert_eq!((report.change_count, report.removed_rows, report.row_count), (2, 1, 0));
        assert_eq!(lake.rows().await, ["0,0", "1,5"]);

        let mut deletes = lake.files().await;
        deletes.retain(|it| it.content_type() != DataContentType::Data);
        assert!(deletes.iter().all(|it| it.content_type() == DataContentType::PositionDeletes));
        assert_eq!(
            Vec::from_iter(deletes.iter().map(|it| (it.file_format(), it.record_count()))),
            expected
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_that_race_with_each_other_and_with_upkeep_leave_each_key_once() {
    for version in [2, 3] {
        let lake = Lake::new();
        let write = async |own_id: i64| {
            let mut sink = lake.keyed(version).open().await.unwrap();
            for number in 1..=30 {
                sink.write(&changes([("UPDATE", 0, 0), ("UPDATE", own_id, number)]), NO_OFFSETS)
                    .await
                    .unwrap();
                if number % 10 == own_id {
                    sink.tend().await.unwrap();
                }
            }
            sink.close().await.unwrap();
        };
        tokio::join!(write(1), write(2), write(3));
        assert_eq!(lake.rows().await, ["0,0", "1,30", "2,30", "3,30"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_that_was_appended_twice_ends_as_one_row() {
    let lake = Lake::new();
    lake.sink_of_ids().await.write(&ids([1, 1, 2]), NO_OFFSETS).await.unwrap();
    let sink = lake.sink().output_mode(OutputMode::Update);
    assert_fails(sink.clone().open().await, &["needs a key"]);
    sink.primary_key(["ID"]).open().await.unwrap().write(&ids([1]), NO_OFFSETS).await.unwrap();
    assert_eq!(lake.ids().await, [1, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_that_cannot_take_changes_is_refused() {
    let lake = Lake::new();
    assert_fails(lake.keyed(2).primary_key(["key"]).open().await, &["`key`"]);
    assert_fails(lake.keyed(2).partition_by(["week(id)"]).open().await, &["week(id)"]);
    lake.create(Transform::Identity, FormatVersion::V1, &[]).await;
    assert_fails(lake.keyed(2).open().await, &["format version 1"]);
}
