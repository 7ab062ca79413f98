//! Keeps a Delta table current from Pixels until Ctrl-C, with all that `pixels-delta merge` guarantees.
//!
//! With `pixels-delta serve` running, try `cargo run --example pixels_to_delta -- lake`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use change_stream::{CancellationToken, OnBadRecord, Pipeline};
use delta_merge::{MergeSink, TableLocation};
use pixels_cdc_source::CdcSource;
use pixels_metadata::MetadataClient;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let lake = PathBuf::from(arguments.next().context("usage: FOLDER [POLLING_URL METADATA_URL]")?);
    let polling = arguments.next().unwrap_or("http://localhost:9091".into());
    let metadata = arguments.next().unwrap_or("http://localhost:18888".into());
    let stop = CancellationToken::new();
    let on_signal = stop.clone();
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| on_signal.cancel()) });

    let catalog = Arc::new(MetadataClient::new(metadata)?);
    let source = CdcSource::for_table(polling, catalog, "pixels_bench", "savingaccount")
        .spool(lake.join("checkpoint"));
    let sink = MergeSink::builder(TableLocation::local(lake.join("savingaccount"))?);
    let totals =
        Pipeline::new(source, sink).on_bad_record(OnBadRecord::DeadLetter).run(stop).await?;
    println!("merged {} changes", totals.changes);
    Ok(())
}
