//! `changes`.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use delta_merge::ChangeFeed;
use futures::TryStreamExt;
use pixels_examples::output::{self, Format, RowPrinter};
use pixels_examples::process::stop_on_signal;

use pixels_examples::settings::{Settings, flags, known};

const FOLLOW_PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&known::STORAGE]))]
pub(crate) struct Changes {
    /// The Delta table
    path: String,
    /// The first version
    #[arg(long, value_name = "N", required_unless_present = "starting_timestamp")]
    starting_version: Option<u64>,
    /// The earliest commit time, such as 2026-01-31T12:00:00Z. With no zone it is in UTC
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "starting_version")]
    starting_timestamp: Option<SystemTime>,
    /// The last version [default: the latest]
    #[arg(long, value_name = "N")]
    ending_version: Option<u64>,
    /// The latest commit time
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "ending_version")]
    ending_timestamp: Option<SystemTime>,
    /// Wait for new commits, until the range ends or Ctrl-C
    #[arg(long)]
    follow: bool,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let time = string_to_datetime(&chrono::Utc, text.trim());
    time.map(SystemTime::from).map_err(|_| "give a time such as 2026-01-31T12:00:00Z")
}

impl Changes {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let feed = ChangeFeed::builder(settings.location(&self.path)?);
        let feed = self.starting_version.into_iter().fold(feed, |f, v| f.starting_version(v));
        let feed = self.starting_timestamp.into_iter().fold(feed, |f, t| f.starting_timestamp(t));
        let feed = self.ending_version.into_iter().fold(feed, |f, v| f.ending_version(v));
        let feed = self.ending_timestamp.into_iter().fold(feed, |f, t| f.ending_timestamp(t));
        let mut feed = if self.follow { feed.follow(FOLLOW_PAUSE) } else { feed }.open().await?;

        let (stop, mut printer) = (stop_on_signal()?, RowPrinter::new(self.format));
        let mut of_commit: Vec<RecordBatch> = Vec::new();
        while !output::is_closed()
            && let Some(batch) =
                stop.run_until_cancelled(feed.try_next()).await.transpose()?.flatten()
        {
            of_commit.push(batch.rows);
            if batch.ends_commit || self.format != Format::Table {
                printer.print(&std::mem::take(&mut of_commit))?;
            }
        }
        anyhow::ensure!(self.follow || !stop.is_cancelled(), "stopped before the end of the range");
        Ok(())
    }
}
