//! Appends Arrow IPC files to the table `lake.demo.rows`, a commit each, and exactly once.
//!
//! `cargo run -p iceberg-sink --example append -- WAREHOUSE FILE...`

use std::fs::File;

use iceberg_sink::arrow::ipc::reader::FileReader;
use iceberg_sink::{BoxError, CatalogConfig, IcebergSink};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [warehouse, first, ..] = &arguments[..] else {
        return Err("usage: WAREHOUSE FILE...".into());
    };
    let read =
        |path: &String| Ok::<_, BoxError>(FileReader::try_new_buffered(File::open(path)?, None)?);

    let catalog = CatalogConfig::new().with_warehouse(warehouse);
    let mut sink = IcebergSink::builder(catalog, "lake.demo.rows")
        .schema(read(first)?.schema())
        .open()
        .await?;
    for (offset, path) in (1..).zip(&arguments[1..]) {
        let report =
            sink.write_all(futures::stream::iter(read(path)?), [("arguments", offset)]).await?;
        println!("file={offset} rows={} micros={}", report.row_count, report.duration.as_micros());
    }
    Ok(())
}
