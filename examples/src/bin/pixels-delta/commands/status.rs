//! `status` and `dead-letters`, which only read, and so can run beside the job.

use std::time::SystemTime;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use delta_merge::{Error, StorageReport, TableReader, TableUpkeep};
use pixels_examples::say;

use pixels_examples::job::{self, Destination};
use pixels_examples::pixels::Definitions;
use pixels_examples::settings::known::{
    CATALOG, DATABASE, POLLING_SERVICE, STORAGE, TABLE_CHOICE, TABLES,
};
use pixels_examples::settings::{Settings, flags};

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&TABLE_CHOICE, &POLLING_SERVICE, &CATALOG, &STORAGE]))]
pub(crate) struct Status {}

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&TABLE_CHOICE, &POLLING_SERVICE, &CATALOG, &STORAGE]))]
pub(crate) struct DeadLetters {}

impl Status {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let separator = if settings.get(&TABLES)?.is_some() { " " } else { "\n" };
        let database = settings.require(&DATABASE)?;
        for (name, target) in targets(settings).await? {
            let mut facts = vec![format!("table={name}")];
            let table = match TableReader::open(target.location.clone()).await {
                Err(Error::TableNotFound { .. }) => None,
                other => Some(other?),
            };
            match &table {
                Some(table) => facts.extend([
                    format!("version={}", table.version()),
                    format!(
                        "last_commit={}",
                        table.commit_time().map_or("unknown".into(), rfc_3339)
                    ),
                    format!("row_count={}", table.row_count().await?),
                    format!("files={}", table.file_count()),
                    format!("bytes={}", table.file_bytes()),
                ]),
                None => facts.push("version=none".into()),
            }
            let (mut pending, mut bytes, mut dead_letters) = (0, 0, 0);
            let spools = target.spool.inspect(&database, &name).await?;
            for spool in &spools {
                let committed = table.as_ref().and_then(|table| table.committed_offset(&spool.id));
                pending += spool.pending_after(committed);
                bytes += spool.bytes;
                dead_letters += spool.dead_letter_count;
            }
            if spools.is_empty() {
                tracing::warn!(
                    "there is no spool of `{database}.{name}` at this checkpoint location"
                );
            }
            facts.push(format!("spools={}", spools.len()));
            facts.push(format!("spooled_changes={pending}"));
            facts.push(format!("spool_bytes={bytes}"));
            facts.push(format!("dead_letters={dead_letters}"));
            if table.is_some() {
                match TableUpkeep::new(target.location).storage().await {
                    Ok(storage) => facts.extend(storage_facts(&storage)),
                    Err(error) => tracing::warn!(table = name, %error, "cannot measure storage"),
                }
            }
            say!("{}", facts.join(separator));
        }
        Ok(())
    }
}

fn storage_facts(storage: &StorageReport) -> [String; 8] {
    [
        format!("stored_files={}", storage.stored_files),
        format!("stored_bytes={}", storage.stored_bytes),
        format!("live_bytes={}", storage.live_bytes),
        format!("history_bytes={}", storage.history_bytes),
        format!("log_bytes={}", storage.log_bytes),
        format!("expected_bytes={}", storage.expected_bytes),
        format!("retention_seconds={}", storage.retention.as_secs()),
        format!("history_since={}", storage.history_since.map_or("unknown".into(), rfc_3339)),
    ]
}

impl DeadLetters {
    /// Prints a JSON object for each.
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let database = settings.require(&DATABASE)?;
        for (name, target) in targets(settings).await? {
            for letter in target.spool.dead_letters(&database, &name).await? {
                let line = serde_json::json!({
                    "table": name,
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
        Ok(())
    }
}

async fn targets(settings: &Settings) -> Result<Vec<(String, Destination)>> {
    let targets =
        job::destinations(settings, &Definitions::new(settings, None, None)?, true).await?;
    let usable = |(table, target): (String, Result<Option<Destination>>)| {
        let target = target.inspect_err(|error| tracing::warn!(table, "{error}"));
        Some((table, target.ok()??))
    };
    Ok(targets.into_iter().filter_map(usable).collect())
}

pub(super) fn rfc_3339(time: SystemTime) -> String {
    chrono::DateTime::<chrono::Utc>::from(time).to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}
