//! Snapshots, offsets and other writers.

use std::time::Duration;

use futures::future::join_all;
use futures::stream;
use iceberg::Catalog;
use iceberg::spec::{FormatVersion, Transform};
use iceberg::transaction::{ApplyTransactionAction, Transaction};
use iceberg_sink::{CatalogConfig, Error, IcebergSink, OutputMode};

use crate::support::{Lake, NO_OFFSETS, assert_fails, ids, name};

#[tokio::test(flavor = "multi_thread")]
async fn offsets_outlive_the_sink_and_the_snapshot() {
    let lake = Lake::new();
    let mut sink = lake.sink_of_ids().await;
    sink.write(&ids(0..2), [("a", 1), ("b", 7)]).await.unwrap();
    sink.write(&ids([]), [("a", 2)]).await.unwrap();
    sink.write(&ids(2..3), NO_OFFSETS).await.unwrap();
    let transaction = Transaction::new(&lake.table().await);
    let expiry = transaction.expire_snapshots().expire_older_than_ms(i64::MAX).retain_last(1);
    let expired = expiry.apply(transaction).unwrap().commit(&lake.catalog().await).await.unwrap();
    assert_eq!(expired.metadata().snapshots().len(), 1);

    let mut sink = lake.sink_of_ids().await;
    assert_eq!(["a", "b", "c"].map(|it| sink.committed_offset(it)), [Some(2), Some(7), None]);
    assert!(sink.write(&ids(0..2), [("a", 1), ("b", 7)]).await.unwrap().is_replay);
    assert_fails(sink.write(&ids(0..2), [("a", 1), ("b", 8)]).await, &["`a`", "after offset 2"]);
    assert_eq!(lake.ids().await, [0, 1, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stale_writer_is_fenced_and_a_dropped_table_is_noticed() {
    let lake = Lake::new();
    let (mut stale, mut newer) = (lake.sink_of_ids().await, lake.sink_of_ids().await);
    newer.write(&ids([1]), [("a", 1)]).await.unwrap();
    assert!(matches!(
        stale.write(&ids([2]), [("a", 2)]).await,
        Err(Error::Fenced { committed: 1, .. })
    ));
    stale.refresh().await.unwrap();
    stale.write(&ids([2]), [("a", 2)]).await.unwrap();
    assert_eq!(lake.ids().await, [1, 2]);

    lake.catalog().await.drop_table(&name()).await.unwrap();
    lake.sink_of_ids().await;
    assert!(matches!(stale.write(&ids([3]), [("a", 3)]).await, Err(Error::TableReplaced { .. })));
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_that_create_and_append_at_once_all_succeed() {
    let lake = Lake::new();
    let write = async |writer: i64| {
        let mut sink = lake.sink_of_ids().await;
        for n in 0..10 {
            sink.write(&ids([writer * 10 + n]), [(writer.to_string(), n as u64)]).await.unwrap();
        }
    };
    join_all((0..4).map(write)).await;
    assert_eq!(lake.ids().await, (0..40).collect::<Vec<_>>());
    assert_eq!(lake.summary("total-records").await, "40");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_is_dropped_and_repeated_applies_once() {
    let lake = Lake::new();
    let mut sink = lake.sink_of_ids().await;
    for n in 0..30 {
        let rows = ids([n]);
        let _ = tokio::time::timeout(
            Duration::from_millis(n as u64),
            sink.write(&rows, [("a", n as u64)]),
        )
        .await;
        sink.write(&rows, [("a", n as u64)]).await.unwrap();
    }
    assert_eq!(lake.ids().await, (0..30).collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread")]
async fn complete_mode_replaces_every_row_when_the_result_changes() {
    for version in [FormatVersion::V1, FormatVersion::V2, FormatVersion::V3] {
        let lake = Lake::new();
        lake.create(Transform::Bucket(2), version, &[]).await;
        let mut other = lake.sink_of_ids().await;
        other.write(&ids(100..110), NO_OFFSETS).await.unwrap();
        let mut sink = lake.sink().output_mode(OutputMode::Complete).open().await.unwrap();
        sink.write(&ids(0..3), NO_OFFSETS).await.unwrap();
        assert_eq!(lake.ids().await, [0, 1, 2]);
        assert_eq!(
            [lake.summary("total-records").await, lake.summary("deleted-records").await],
            ["3", "10"]
        );

        assert_eq!(sink.write(&ids(0..3), NO_OFFSETS).await.unwrap().snapshot_id, None);
        other.write(&ids([100]), NO_OFFSETS).await.unwrap();
        sink.write(&ids(0..3), NO_OFFSETS).await.unwrap();
        assert_eq!(lake.ids().await, [0, 1, 2]);

        let failing = stream::iter([Ok(ids([5])), Err("the source failed")]);
        assert_fails(sink.write_all(failing, NO_OFFSETS).await, &["the source failed"]);
        assert_eq!(lake.ids().await, [0, 1, 2]);
        sink.write(&ids([]), NO_OFFSETS).await.unwrap();
        assert_eq!(
            (lake.ids().await, lake.summary("total-data-files").await),
            (vec![], "0".into())
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn manifests_and_metadata_files_level_off() {
    let lake = Lake::new();
    let sink = lake
        .sink()
        .schema(ids([]).schema())
        .table_property("write.metadata.previous-versions-max", "5");
    let mut sink = sink.open().await.unwrap();
    for n in 0..300 {
        sink.write(&ids([n]), NO_OFFSETS).await.unwrap();
    }
    assert!(lake.manifests().await.len() <= 33);
    assert_eq!(lake.ids().await, (0..300).collect::<Vec<_>>());
    assert_eq!(lake.summary("total-data-files").await, "300");
    let files = std::fs::read_dir(lake.0.path().join("web/clicks/metadata")).unwrap();
    let is_metadata = |name: String| name.ends_with(".metadata.json");
    assert_eq!(
        files.filter(|it| is_metadata(it.as_ref().unwrap().path().display().to_string())).count(),
        6
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_offset_of_this_release_is_read_and_a_newer_one_refused() {
    let property = "iceberg-sink.offset.a";
    let (lake, newer) = (Lake::new(), Lake::new());
    lake.create(
        Transform::Void,
        FormatVersion::V2,
        &[(property, r#"{"version":1,"offset":7,"writer":"w"}"#)],
    )
    .await;
    assert_eq!(lake.sink_of_ids().await.committed_offset("a"), Some(7));
    newer.create(Transform::Void, FormatVersion::V2, &[(property, r#"{"version":2}"#)]).await;
    assert_fails(newer.sink().open().await, &[property, "format version 2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_be_opened_says_why() {
    let lake = Lake::new();
    assert_fails(lake.sink().open().await, &["no Iceberg table", "lake.web.clicks"]);
    for table in ["clicks", "web.clicks", "lake..clicks", "lake.web./etc/passwd"] {
        assert_fails(
            IcebergSink::builder(lake.config(), table).open().await,
            &["catalog.namespace.table"],
        );
    }
    for (config, words) in [
        (CatalogConfig::new(), "warehouse"),
        (lake.config().with_uri("thrift://host"), "sqlite:///"),
        (lake.config().with_uri("sqlite:///no/such/folder.db"), "four slashes"),
        (lake.config().with_uri("http://user:secret@127.0.0.1"), "credentials"),
    ] {
        assert_fails(IcebergSink::builder(config, "a.b.c").open().await, &[words]);
    }
}
