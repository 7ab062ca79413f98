//! The Pixels stream as a pipeline's source.

use std::sync::Arc;
use std::time::Duration;

use change_stream::Pipeline;
use change_stream::testing::{MemorySink, check_source, named_rows};
use pixels_cdc_source::arrow::array::RecordBatch;
use pixels_cdc_source::object_store::memory::InMemory;
use pixels_cdc_source::pixels_metadata::MetadataClient;
use pixels_cdc_source::*;

use crate::support::table;

async fn serve() -> (Simulator, CdcSourceBuilder) {
    let item = table(&[("id", "bigint"), ("name", "string")]);
    let server = Simulator::builder().table(item).start().await.unwrap();
    let catalog = Arc::new(MetadataClient::new(server.metadata_endpoint()).unwrap());
    let source = CdcSource::for_table(server.polling_endpoint(), catalog, "shop", "item");
    (server, source.max_wait(Duration::from_millis(300)))
}

async fn publish(server: &Simulator, rows: RecordBatch) {
    server.publish("shop", "item", &rows, &vec![Operation::Update; rows.num_rows()]).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn it_keeps_the_rules_of_a_source_with_either_kind_of_spool() {
    let folder = tempfile::tempdir().unwrap();
    for spool in [
        SpoolLocation::local(folder.path()),
        SpoolLocation::in_store(Arc::new(InMemory::new()), "checkpoint"),
    ] {
        let (server, source) = serve().await;
        check_source(
            || source.clone().spool_at(spool.clone()),
            async |rows| publish(&server, rows).await,
        )
        .await;
    }
}

#[tokio::test]
async fn without_a_spool_nothing_is_polled() {
    let (server, source) = serve().await;
    publish(&server, named_rows(0..3, "a")).await;
    let error = Pipeline::new(source, MemorySink::default())
        .run(CancellationToken::new())
        .await
        .unwrap_err();
    assert_eq!((error.kind(), server.queued_count()), (ErrorKind::Invalid, 3));
}

#[test]
fn a_batch_can_be_made_by_hand() {
    let batch =
        ChangeBatch::new(table(&[("id", "bigint"), ("name", "string")]), named_rows(0..3, "a"), 5);
    assert_eq!((batch.offset_of(1), batch.last_offset), (Some(6), 7));
}
