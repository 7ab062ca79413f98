//! Keeps a table of each account's owner and balance band, through SQL, until Pixels is idle.
//!
//! With `pixels-delta serve` running, try
//! `cargo run --features datafusion --example sql_transform -- lake`.

use std::path::PathBuf;

use anyhow::Context;
use arrow::array::RecordBatch;
use datafusion::prelude::{SessionConfig, SessionContext};
use delta_merge::{Commit, MergeSink, TableLocation};
use futures::TryStreamExt;
use pixels_cdc_source::{CdcSource, OP_COLUMN, PREVIOUS_KEY_COLUMN};
use pixels_metadata::{Catalog, MetadataClient};

/// A blocked account must leave the table, so it becomes a delete and is not filtered out.
const TRANSFORM: &str = r#"
    SELECT "accountID", "userID", CAST(floor(balance / 1000) AS INT) AS band, _pixels_previous_key,
        CASE WHEN "Isblocked" = 1 THEN 'DELETE' ELSE _pixels_op END AS _pixels_op
    FROM changes"#;

/// SQL runs on each batch by itself, so that the result can be committed with the batch's offset.
async fn transform(changes: RecordBatch) -> anyhow::Result<datafusion::dataframe::DataFrame> {
    // One partition keeps the changes in order.
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    context.register_batch("changes", changes)?;
    Ok(context.sql(TRANSFORM).await?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let lake = PathBuf::from(arguments.next().context("usage: FOLDER [POLLING_URL METADATA_URL]")?);
    let polling = arguments.next().unwrap_or("http://localhost:9091".into());
    let metadata = arguments.next().unwrap_or("http://localhost:18888".into());

    let table = MetadataClient::new(&metadata)?.table("pixels_bench", "savingaccount").await?;
    let result =
        transform(RecordBatch::new_empty(pixels_cdc_source::change_schema(&table))).await?;
    let mut sink = MergeSink::builder(TableLocation::local(lake.join("bands"))?)
        .schema(result.schema().inner().clone())
        .primary_key(table.primary_key())
        .op_column(OP_COLUMN)
        .previous_key_column(PREVIOUS_KEY_COLUMN)
        .open()
        .await?;
    let source = CdcSource::builder(polling, table)
        .spool(lake.join("checkpoint"))
        .target(sink.table_id(), sink.generation().map(str::to_owned))
        .end_when_idle(true)
        .open()
        .await?;

    let handle = source.handle();
    let mut changes = source.resume_after(sink.committed_offset(handle.id())).await?;
    while let Some(batch) = changes.try_next().await? {
        let rows = transform(batch.rows).await?.collect().await?;
        let commit = Commit::new().with_batches(rows).with_offset(handle.id(), batch.last_offset);
        println!("merged {} changes", sink.commit(&commit).await?.change_count);
        handle.release(batch.last_offset).await?;
    }
    handle.close().await?;
    sink.close().await?;
    Ok(())
}
