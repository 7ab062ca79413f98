//! The merge sink as a pipeline's sink.

use change_stream::testing::{Keeps, check_sink};
use delta_merge::{MergeSink, TableLocation, TableReader};
use futures::TryStreamExt;

#[tokio::test(flavor = "multi_thread")]
async fn it_keeps_the_rules_of_a_sink() {
    let folder = tempfile::tempdir().unwrap();
    let location = TableLocation::local(folder.path()).unwrap();
    let read = async || {
        TableReader::open(location.clone()).await.unwrap().scan().try_collect().await.unwrap()
    };
    check_sink(MergeSink::builder(location.clone()), Keeps::LastOfKey, read).await;
}
