//! `preview`.

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use delta_merge::{TableLocation, TableReader};
use futures::TryStreamExt;
use pixels_examples::output::{self, Format, RowPrinter, print_schema};
use pixels_examples::say;

use pixels_examples::settings::{Settings, flags, known};

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&known::STORAGE]))]
pub(crate) struct Preview {
    /// The Delta table
    path: String,
    /// How many rows to show, or `all`
    #[arg(default_value = "20", value_parser = parse_limit)]
    limit: usize,
    /// Ignored
    master: Option<String>,
    /// Show the table as it was at this version [default: the latest]
    #[arg(long, value_name = "N")]
    version: Option<u64>,
    /// As `jsonl` or `csv`, only the rows are printed
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub(super) fn parse_limit(text: &str) -> Result<usize, &'static str> {
    if text == "all" { Ok(usize::MAX) } else { text.parse().map_err(|_| "give a number or `all`") }
}

impl Preview {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let location = settings.location(&self.path)?;
        let table = match self.version {
            Some(version) => TableReader::open_version(location.clone(), version).await?,
            None => open_table(&location).await?,
        };
        if self.format == Format::Table {
            say!("delta_path={location}\nversion={}", table.version());
            say!("row_count={}", table.row_count().await?);
            print_schema(&table.schema());
        }
        print_rows(&table, self.limit, self.format).await
    }
}

pub(super) async fn open_table(location: &TableLocation) -> Result<TableReader> {
    match TableReader::open(location.clone()).await {
        Err(error @ delta_merge::Error::TableNotFound { .. }) => Err(error.into()),
        other => other.with_context(|| format!("cannot read {location}")),
    }
}

pub(super) async fn print_rows(
    table: &TableReader,
    mut limit: usize,
    format: Format,
) -> Result<()> {
    let (mut batches, mut printer) = (table.scan(), RowPrinter::new(format));
    let mut framed: Vec<RecordBatch> = Vec::new();
    while limit > 0
        && !output::is_closed()
        && let Some(batch) = batches.try_next().await?
    {
        let batch = batch.slice(0, limit.min(batch.num_rows()));
        limit -= batch.num_rows();
        match format {
            Format::Table => framed.push(batch),
            Format::Jsonl | Format::Csv => printer.print(&[batch])?,
        }
    }
    printer.print(&framed)
}
