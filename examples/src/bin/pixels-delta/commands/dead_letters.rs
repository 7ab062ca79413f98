//! `dead-letters`.

use anyhow::{Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use change_stream::CancellationToken;
use delta_merge::JobFiles;
use futures::TryStreamExt;
use pixels_cdc_source::Replay;
use pixels_examples::job::{Health, Inspected, Job};
use pixels_examples::output::rfc_3339;
use pixels_examples::process::stop_on_signal;
use pixels_examples::say;
use pixels_examples::settings::known::*;
use pixels_examples::settings::{Settings, flags, hidden_flags};
use serde_json::{Value, json};

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&TABLE_CHOICE, &POLLING_SERVICE, &DEFINITIONS, &DECODING, &EVOLUTION, &STORAGE]))]
// With these, a job's own command line serves for a replay.
#[command(args = hidden_flags(&[&POLLING, &FAULTS, &SHARDING, &TABLE_FORM, &MERGING, &MEMORY, &MONITORING, &REGISTERING]))]
pub(crate) struct DeadLetters {
    /// A Delta table, or a folder of them. The table flags of `merge` can stand in its place
    path: Option<String>,
    /// Apply those from Pixels that can now be read, unless their key has changed since. Stop the job
    /// first, and give its flags
    #[arg(long)]
    replay: bool,
    /// Also replay those for which that cannot be told, which can undo a newer change
    #[arg(long, requires = "replay")]
    force: bool,
    /// Move them all to where they no longer count, once you have seen to them
    #[arg(long, conflicts_with = "replay")]
    dismiss: bool,
}

impl DeadLetters {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let stop = self.replay.then(stop_on_signal).transpose()?;
        for table in Inspected::all(settings, self.path.as_deref()).await? {
            let opened = table.open().await?;
            ensure!(
                self.path.is_none() || opened.is_some(),
                "there is no Delta table at {}",
                table.destination.location
            );
            let sources = table.sources(opened.as_ref()).await?;
            match &stop {
                Some(stop) => self.replay(settings, &table, sources, stop).await?,
                None if self.dismiss => dismiss(&table, sources).await?,
                None => list(&table, sources).await?,
            }
        }
        Ok(())
    }

    async fn replay(
        &self,
        settings: &Settings,
        table: &Inspected,
        sources: Vec<(String, String)>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let (before, replay) = (Health::of(table).await?, Replay::new().forced(self.force));
        let (mut rejected, destination) = (0, &table.destination);
        if before.dead_letter_count > 0 && before.spools.iter().all(|it| it.dead_letter_count == 0)
        {
            bail!(
                "the dead letters of `{}` are not from Pixels, so they cannot be replayed; copy their \
                 rows again with `replicate --resnapshot` or a snapshot in Debezium, and then --dismiss them",
                table.name
            );
        }
        for (database, name) in sources.into_iter().filter(|_| before.table.is_some()) {
            let job = Job::read(settings, &database, stop)?;
            rejected += job.replay(&name, destination, &replay, stop).await?;
        }
        let report = replay.report();
        say!(
            "table={} replayed={} superseded={} remaining={} doubtful={}",
            table.name,
            report.requeued.saturating_sub(rejected),
            report.superseded,
            Health::of(table).await?.dead_letter_count,
            report.doubtful
        );
        Ok(())
    }
}

/// Prints a JSON object for each.
async fn list(table: &Inspected, sources: Vec<(String, String)>) -> Result<()> {
    for (database, name) in sources {
        for letter in table.destination.spool.dead_letters(&database, &name).await? {
            let line = json!({
                "table": table.name,
                "offset": letter.offset,
                "arrived_at": rfc_3339(letter.arrived_at),
                "column": letter.column,
                "cause": letter.cause,
                "record": letter.record.to_string(),
                "record_base64": BASE64_STANDARD.encode(letter.record.bytes()),
            });
            say!("{line}");
        }
    }
    let files = JobFiles::of(table.destination.location.clone());
    let mut letters = files.dead_letters().await?;
    while let Some(letter) = letters.try_next().await? {
        let mut letter: serde_json::Map<_, _> = serde_json::from_str(&letter)?;
        letter.insert("table".to_owned(), json!(table.name));
        say!("{}", Value::Object(letter));
    }
    Ok(())
}

async fn dismiss(table: &Inspected, sources: Vec<(String, String)>) -> Result<()> {
    let mut count = JobFiles::of(table.destination.location.clone()).dismiss_dead_letters().await?;
    for (database, name) in sources {
        count += table.destination.spool.dismiss_dead_letters(&database, &name).await?;
    }
    say!("table={} dismissed={count}", table.name);
    Ok(())
}
