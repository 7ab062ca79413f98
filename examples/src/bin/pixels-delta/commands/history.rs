//! `history`.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use delta_merge::CommitSummary;
use futures::{StreamExt, TryStreamExt};
use pixels_examples::output::{Format, RowPrinter, rfc_3339};
use pixels_examples::settings::{Settings, flags, known};

use super::preview::parse_limit;

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&known::STORAGE]))]
pub(crate) struct History {
    /// The Delta table
    path: String,
    /// How many commits to show, or `all`
    #[arg(default_value = "20", value_parser = parse_limit)]
    limit: usize,
    /// How to print them
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl History {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let commits = delta_merge::history(settings.location(&self.path)?).await?;
        let commits: Vec<_> = commits.take(self.limit).try_collect().await?;
        let number = |of: fn(&CommitSummary) -> u64| {
            Arc::new(UInt64Array::from_iter_values(commits.iter().map(of))) as ArrayRef
        };
        let text = |of: fn(&CommitSummary) -> Option<String>| {
            Arc::new(StringArray::from_iter(commits.iter().map(of))) as ArrayRef
        };
        let rows = RecordBatch::try_from_iter([
            ("version", number(|it| it.version)),
            ("time", text(|it| it.time.map(rfc_3339))),
            ("operation", text(|it| it.operation.clone())),
            ("added_files", number(|it| it.added_files)),
            ("removed_files", number(|it| it.removed_files)),
            ("engine", text(|it| it.engine.clone())),
        ])?;
        RowPrinter::new(self.format).print(&[rows])
    }
}
