//! The Iceberg sink as a pipeline's sink.

use change_stream::testing::{Keeps, check_sink, named_rows};

use crate::support::Lake;

#[tokio::test(flavor = "multi_thread")]
async fn it_keeps_the_rules_of_a_sink() {
    let lake = Lake::new();
    // Through text, as the `iceberg` crate reads with another version of Arrow.
    let batch_of = |row: String| {
        let (id, name) = row.split_once(',').unwrap();
        let id = id.parse().unwrap();
        named_rows(id..id + 1, name)
    };
    let read = async || lake.rows().await.into_iter().map(batch_of).collect();
    check_sink(lake.sink(), Keeps::EveryChange, read).await;
}
