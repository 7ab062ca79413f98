//! `pixels-iceberg`. The checks in `examples/interop` read its tables with other engines.

use pixels_cdc_source::Operation::Insert;

use crate::support::{Shop, Workspace, record};

const JOB: &str = "
actor:
  type: iceberg-stream-writer
  properties:
    table: lake.shop.item
    view: item
    trigger:
      mode: once
    options:
      checkpointLocation: checkpoint
";

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_record_stops_the_job_until_it_is_set_aside() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    work.write("job.yaml", JOB);
    let records = [record(Insert, 1, &[&[0xff]]), record(Insert, 2, &[b"b"])];
    shop.0.publish_raw("shop", "item", 0, records).await;
    let (polling, metadata) = (shop.0.polling_address(), shop.0.metadata_address().port());
    let run = |more: &str| {
        let line = format!(
            "--config job.yaml --warehouse lake --view item=pixels://{polling}/shop/item \
             --metadata-port {metadata} {more}"
        );
        work.start_program(env!("CARGO_BIN_EXE_pixels-iceberg"), line.split_whitespace()).finish()
    };

    run("").await.logged(&["offset 1", "`name`", "--on-bad-record dead-letter"]);
    run("--on-bad-record dead-letter").await.succeeded().printed(&["rows=1"]);
    run("").await.succeeded().printed(&["rows=0"]);
}
