//! The Iceberg sink as a pipeline's sink.

use arrow::datatypes::{DataType, Field};
use change_stream::testing::{Keeps, check_against_model, check_following, check_sink, spelt_rows};
use change_stream::{
    Batch, ChangeBuilder, Commit, KeyShard, OnSchemaChange, Outcome, Run, Sink, Value, mark_whole,
};
use iceberg_sink::{IcebergSinkBuilder, OutputMode};

use crate::support::{Lake, quick_or_long};

fn in_update_mode(lake: &Lake, format_version: u64) -> IcebergSinkBuilder {
    lake.sink()
        .output_mode(OutputMode::Update)
        .table_property("format-version", format_version.to_string())
}

#[tokio::test(flavor = "multi_thread")]
async fn it_keeps_the_rules_of_a_sink() {
    let lake = Lake::new();
    check_sink(lake.sink(), Keeps::EveryChange, async || lake.batches().await).await;
    for version in [2, 3] {
        let lake = Lake::new();
        check_sink(in_update_mode(&lake, version), Keeps::LastOfKey, async || lake.batches().await)
            .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_equals_the_model_of_a_keyed_sink() {
    for seed in 0..quick_or_long(8, 400) {
        let (lake, has_sequence) = (Lake::new(), seed % 2 == 1);
        let sink = in_update_mode(&lake, 2 + seed / 4 % 2)
            .sequence_columns(has_sequence.then_some("sequence"))
            .partition_by((seed % 4 > 1).then_some("part"));
        check_against_model(sink, seed, has_sequence, async || lake.batches().await).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_follows_the_columns_of_its_source() {
    for version in [2, 3] {
        let lake = Lake::new();
        check_following(in_update_mode(&lake, version), async || lake.batches().await).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_that_is_behind_drops_no_column_of_the_others() {
    let (lake, columns) =
        (Lake::new(), ["id", "added"].map(|it| Field::new(it, DataType::Int64, true)));
    let mut run = Run::default();
    run.on_schema_change = OnSchemaChange::Follow;
    for (shard, column_count) in [(0, 2), (1, 1)] {
        let mut rows = ChangeBuilder::new(columns[..column_count].to_vec().into(), &[0]);
        let mut changes = ChangeBuilder::description(["id"]);
        changes.schema = Some(rows.table_schema());
        changes.shard = KeyShard::new(shard, 2, "unused", |_| Err("not asked for".into()));
        let mut writer = Sink::open(&in_update_mode(&lake, 2), &changes, &run).await.unwrap();
        rows.upsert(&[Value::Integer(shard.into()), Value::Integer(7)][..column_count], None);
        let commit = Commit::new(vec![Batch::new(mark_whole(rows.finish().unwrap()))]);
        assert!(matches!(writer.commit(&commit).await, Ok(Outcome::Committed(_))));
    }
    assert_eq!(spelt_rows(&lake.batches().await, &["id", "added"]), ["0,7", "1,_"]);
}
