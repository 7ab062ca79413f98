//! Keeps a Delta table current from Pixels until Ctrl-C.
//!
//! With `pixels-delta serve` running, try `cargo run --example pixels_to_delta -- lake`.

use std::path::PathBuf;

use anyhow::Context;
use delta_merge::{MergeSink, TableLocation};
use futures::TryStreamExt;
use pixels_cdc_source::{CdcSource, OP_COLUMN, PREVIOUS_KEY_COLUMN, UNCHANGED_COLUMN};
use pixels_metadata::{Catalog, MetadataClient};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let lake = PathBuf::from(arguments.next().context("usage: FOLDER [POLLING_URL METADATA_URL]")?);
    let polling = arguments.next().unwrap_or("http://localhost:9091".into());
    let metadata = arguments.next().unwrap_or("http://localhost:18888".into());

    let table = MetadataClient::new(&metadata)?.table("pixels_bench", "savingaccount").await?;
    let mut sink = MergeSink::builder(TableLocation::local(lake.join(table.name()))?)
        .schema(table.schema())
        .primary_key(table.primary_key())
        .op_column(OP_COLUMN)
        .previous_key_column(PREVIOUS_KEY_COLUMN)
        .unchanged_column(UNCHANGED_COLUMN)
        .ignore_columns(pixels_cdc_source::TRANSACTION_COLUMNS)
        .open()
        .await?;
    let source = CdcSource::builder(polling, table)
        .spool(lake.join("checkpoint"))
        .target(sink.table_id(), sink.generation().map(str::to_owned))
        .open()
        .await?;

    let (handle, stopper) = (source.handle(), source.handle());
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| stopper.stop()) });

    let mut changes = source.resume_after(sink.committed_offset(handle.id())).await?;
    while let Some(batch) = changes.try_next().await? {
        let report = sink.merge(&batch.rows, [(handle.id(), batch.last_offset)]).await?;
        handle.release(batch.last_offset).await?;
        println!("merged {} changes", report.change_count);
    }
    handle.close().await?;
    sink.close().await?;
    Ok(())
}
