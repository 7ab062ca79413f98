//! From settings to a pipeline, and from its errors back to settings.

use std::time::SystemTime;

use anyhow::{Result, anyhow};
use change_stream::{CancellationToken, Discard, OnBadRecord, Pipeline, Totals, Trigger};
use futures::TryStreamExt;
use pixels_cdc_source::{Replay, SpoolInfo};

use super::{Destination, SinkSettings};
use crate::pixels::{Definitions, SourceSettings};
use crate::process::describe;
use crate::settings::Settings;

/// What the tables of a job have in common.
#[derive(Debug)]
pub struct Job {
    pub database: String,
    pub definitions: Definitions,
    pub source: SourceSettings,
    pub sink: SinkSettings,
}

impl Job {
    pub fn read(settings: &Settings, database: &str, stop: &CancellationToken) -> Result<Self> {
        let (source, sink) =
            (SourceSettings::read(settings, None, None)?, SinkSettings::read(settings)?);
        let definitions =
            Definitions::new(settings, None, None)?.with_patience(source.patience(stop));
        Ok(Self { database: database.to_owned(), definitions, source, sink })
    }

    /// With no destination, changes are discarded.
    pub async fn pipeline(
        &self,
        name: &str,
        destination: Option<&Destination>,
    ) -> Result<Pipeline> {
        let source = self.source.builder_of(&self.definitions, &self.database, name).await?;
        let pipeline = match destination {
            Some(it) => Pipeline::new(
                source.spool_at(it.spool.clone()),
                self.sink.sink(&it.location, &self.database, name),
            ),
            None => Pipeline::new(source, Discard),
        };
        Ok(self.source.configure(pipeline))
    }

    /// Replays the dead letters of each of a table's spools, and returns how many records were set aside anew.
    pub async fn replay(
        &self,
        name: &str,
        destination: &Destination,
        replay: &Replay,
        stop: &CancellationToken,
    ) -> Result<u64> {
        let (mut settings, mut set_aside) = (self.source.clone(), 0);
        (settings.trigger, settings.on_bad_record) =
            (Trigger::AvailableNow, OnBadRecord::DeadLetter);
        let spools = destination.spool.inspect(&self.database, name).await?;
        if spools.iter().all(|it| it.dead_letter_count == 0) {
            return Ok(0);
        }
        let replay =
            replay.clone().written_by_others_at(last_write_of_others(destination, &spools).await?);
        for spool in spools.iter().filter(|it| it.dead_letter_count > 0) {
            settings.shard = spool.shard;
            let source = settings.builder_of(&self.definitions, &self.database, name).await?;
            let source = source.spool_at(destination.spool.clone()).replay(replay.clone());
            let pipeline =
                Pipeline::new(source, self.sink.sink(&destination.location, &self.database, name));
            let pipeline = settings.configure(pipeline).memory_budget(self.sink.memory.clone());
            set_aside += match pipeline.run(stop.clone()).await {
                Ok(totals) => totals,
                failure => self.review(name, Some(destination), failure)?,
            }
            .dead_letters;
        }
        Ok(set_aside)
    }

    /// Warns of a silent source, and adds to an error the settings that caused it or that resolve it.
    pub fn review(
        &self,
        name: &str,
        destination: Option<&Destination>,
        outcome: change_stream::Result<Totals>,
    ) -> Result<Totals> {
        let is_of_sink =
            |error: &change_stream::Error| error.find_cause::<delta_merge::Error>().is_some();
        match (outcome, destination) {
            (Err(error), Some(it)) if is_of_sink(&error) => {
                Err(anyhow!("{} (the target is from {})", describe(&error.into()), it.origin))
            }
            (outcome, _) => self.source.review(&self.definitions, &self.database, name, outcome),
        }
    }
}

/// As far back as the table's log reaches.
async fn last_write_of_others(
    destination: &Destination,
    spools: &[SpoolInfo],
) -> Result<Option<SystemTime>> {
    let mut commits = delta_merge::history(destination.location.clone()).await?;
    while let Some(commit) = commits.try_next().await? {
        if commit.changes_rows && spools.iter().all(|it| !commit.streams.contains(&it.id)) {
            return Ok(commit.time);
        }
    }
    Ok(None)
}
