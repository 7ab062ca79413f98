//! Commits Parquet change files to an Iceberg table, one each.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use arrow::array::RecordBatch;
use clap::Parser;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg_sink::{CatalogConfig, Error, IcebergSink, MemoryBudget, OutputMode};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use tokio::task::spawn_blocking;

const BATCH_ROWS: usize = 1 << 16;

/// A missing table is created with the columns of the first file.
#[derive(Debug, Parser)]
struct Upserts {
    #[arg(long)]
    catalog_uri: String,
    #[arg(long)]
    warehouse: String,
    #[arg(long)]
    table: String,
    #[arg(long)]
    format_version: String,
    #[arg(long)]
    key: String,
    #[arg(long)]
    op_column: Option<String>,
    #[arg(long)]
    memory_bytes: usize,
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let upserts = Upserts::parse();
    let catalog =
        CatalogConfig::new().with_uri(upserts.catalog_uri).with_warehouse(upserts.warehouse);
    let sink = IcebergSink::builder(catalog, upserts.table)
        .output_mode(OutputMode::Update)
        .schema(reader(&upserts.files[0])?.schema().clone())
        .table_property("format-version", upserts.format_version)
        .primary_key([upserts.key])
        .memory_budget(MemoryBudget::new(upserts.memory_bytes));
    let mut sink =
        upserts.op_column.into_iter().fold(sink, |sink, name| sink.op_column(name)).open().await?;
    let read = |path: PathBuf| async move {
        let read_all = move || -> Result<Vec<RecordBatch>> {
            Ok(reader(&path)?.build()?.collect::<Result<_, _>>()?)
        };
        spawn_blocking(read_all).await?
    };
    let (mut files, mut offset) = (
        stream::iter(upserts.files).map(read).buffered(2),
        sink.committed_offset("files").unwrap_or(0),
    );
    while let Some(batches) = files.try_next().await? {
        offset += 1;
        sink.write_all(stream::iter(batches).map(Ok::<_, Error>), [("files", offset)]).await?;
    }
    sink.close().await?;
    Ok(())
}

fn reader(path: &Path) -> Result<ParquetRecordBatchReaderBuilder<File>> {
    Ok(ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?.with_batch_size(BATCH_ROWS))
}
