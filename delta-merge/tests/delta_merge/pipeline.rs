//! The merge sink as a pipeline's sink.

use arrow::array::RecordBatch;
use change_stream::testing::{Keeps, check_against_model, check_following, check_sink};
use delta_merge::{MergeSink, TableLocation, TableReader};
use futures::TryStreamExt;

#[tokio::test(flavor = "multi_thread")]
async fn it_keeps_the_rules_of_a_sink() {
    let folder = tempfile::tempdir().unwrap();
    let location = TableLocation::local(folder.path()).unwrap();
    check_sink(MergeSink::builder(location.clone()), Keeps::LastOfKey, async || {
        read(&location).await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_equals_the_model_of_a_keyed_sink() {
    for seed in crate::support::seeds(8) {
        let folder = tempfile::tempdir().unwrap();
        let (location, has_sequence) =
            (TableLocation::local(folder.path()).unwrap(), seed % 2 == 1);
        let sink = MergeSink::builder(location.clone())
            .sequence_columns(has_sequence.then_some("sequence"))
            .partition_by((seed % 4 > 1).then_some("part"));
        check_against_model(sink, seed, has_sequence, async || read(&location).await).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_follows_the_columns_of_its_source() {
    let folder = tempfile::tempdir().unwrap();
    let location = TableLocation::local(folder.path()).unwrap();
    check_following(MergeSink::builder(location.clone()), async || read(&location).await).await;
}

async fn read(location: &TableLocation) -> Vec<RecordBatch> {
    TableReader::open(location.clone()).await.unwrap().scan().try_collect().await.unwrap()
}
