//! `optimize` and `vacuum`.

use std::time::Duration;

use anyhow::{Result, anyhow};
use delta_merge::{Error, MergeSink, TableUpkeep, VacuumOptions};
use pixels_examples::say;

use pixels_examples::settings::known::{MEMORY, MEMORY_LIMIT, STORAGE};
use pixels_examples::settings::{Settings, flags, names};

use pixels_examples::job::memory_budget;

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&MEMORY, &STORAGE]))]
pub(crate) struct Optimize {
    /// The Delta table
    path: String,
    /// First leave only the last-written row of each value of these columns
    #[arg(long, value_name = "A,B", value_parser = names)]
    dedupe: Option<std::vec::Vec<String>>,
    /// With --dedupe, keep any one row where the last-written cannot be told
    #[arg(long, requires = "dedupe")]
    keep_any: bool,
}

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&STORAGE]))]
pub(crate) struct Vacuum {
    /// The Delta table
    path: String,
    /// Keep what versions of this age need [default: the table's retention]
    #[arg(long, value_name = "H", value_parser = parse_hours)]
    retain_hours: Option<Duration>,
    /// List the files, and delete none
    #[arg(long)]
    dry_run: bool,
}

fn parse_hours(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().map(|hours: f64| hours * 3600.0);
    seconds
        .and_then(|s| Duration::try_from_secs_f64(s).ok())
        .ok_or("give a number of hours, 0 or more")
}

impl Optimize {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let location = settings.location(&self.path)?;
        let memory = memory_budget(settings.get(&MEMORY_LIMIT)?);
        if let Some(key) = self.dedupe {
            let sink =
                MergeSink::builder(location.clone()).primary_key(key).memory_budget(memory.clone());
            let mut sink = sink.keep_index(false).upkeep(false).open().await?;
            let report = match sink.deduplicate().await {
                Err(Error::OrderLost { .. }) if self.keep_any => {
                    sink.deduplicate_in_any_order().await?
                }
                Err(error @ Error::OrderLost { .. }) => {
                    return Err(anyhow!("{error} (--keep-any)"));
                }
                report => report?,
            };
            say!("removed_duplicates={}", report.deleted_rows);
        }
        let report = TableUpkeep::new(location).with_memory_budget(memory).optimize().await?;
        say!("removed_files={}\nremoved_bytes={}", report.removed_files, report.removed_bytes);
        say!("written_files={}\nwritten_bytes={}", report.written_files, report.written_bytes);
        say!("version={}", report.version);
        Ok(())
    }
}

impl Vacuum {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let options = VacuumOptions::new().with_dry_run(self.dry_run);
        let options = self.retain_hours.into_iter().fold(options, VacuumOptions::with_retention);
        let report = TableUpkeep::new(settings.location(&self.path)?).vacuum(&options).await?;
        for file in report.files.iter().filter(|_| self.dry_run) {
            say!("file={file}");
        }
        say!("files={}\nbytes={}\ndry_run={}", report.files.len(), report.bytes, self.dry_run);
        Ok(())
    }
}
