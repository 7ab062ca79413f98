//! `replicate`.

use std::time::Duration;

use anyhow::Result;
use change_stream::{CancellationToken, OnBadRecord, OnSchemaChange, Pipeline, Pipelines, Trigger};
use delta_merge::TableLocation;
use futures::StreamExt;
use lake_store::Patience;
use pixels_examples::job::{self, Database, Found, SinkSettings, postgres_replication};
use pixels_examples::process::stop_on_signal;
use pixels_examples::settings::known::*;
use pixels_examples::settings::{Group, Settings, TriggerMode, flags};
use pixels_examples::{bail_usage, say};

use super::outcomes::Outcomes;

const SETTINGS: &[&Group] =
    &[&REPLICATING, &POSTGRES, &KAFKA, &TABLE_FORM, &MERGING, &MEMORY, &STORAGE, &MONITORING];

#[derive(Debug, clap::Args)]
#[command(args = flags(SETTINGS))]
pub(crate) struct Replicate {
    /// Drop the slot and the publication, so that Postgres keeps no more WAL for this lake, and exit
    #[arg(long, help_heading = "Postgres")]
    drop_slot: bool,
}

impl Replicate {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        if self.drop_slot {
            let Some(replication) = postgres_replication(settings)? else {
                bail_usage!("--drop-slot is only for a postgres:// source")
            };
            say!("dropped_slot={}", replication.drop_slot().await?.unwrap_or_default());
            return Ok(());
        }
        let mirror = Mirror::read(settings)?;
        if let Some(address) = settings.get(&METRICS_ADDRESS)? {
            job::serve_metrics(&address)?;
        }
        let stop = stop_on_signal()?;
        let patience = Patience::new(mirror.give_up_after).until(&stop);
        let mut database = Database::open(settings, mirror.is_continuous(), &patience).await?;
        let outcome = mirror.run(&mut database, &stop).await;
        database.close().await;
        outcome
    }
}

struct Mirror {
    root: TableLocation,
    sink: SinkSettings,
    trigger: Trigger,
    on_bad_record: OnBadRecord,
    on_schema_change: OnSchemaChange,
    give_up_after: Duration,
}

impl Mirror {
    fn read(settings: &Settings) -> Result<Self> {
        Ok(Self {
            root: settings.location(&settings.require(&LAKE_ROOT)?)?,
            sink: SinkSettings::read(settings)?,
            trigger: match settings.require(&MIRROR_TRIGGER)? {
                TriggerMode::ProcessingTime => {
                    Trigger::ProcessingTime(settings.require(&TRIGGER_INTERVAL)?)
                }
                TriggerMode::Once | TriggerMode::AvailableNow => Trigger::AvailableNow,
            },
            on_bad_record: settings.require(&ON_BAD_RECORD)?,
            on_schema_change: settings.require(&MIRROR_SCHEMA_CHANGE)?,
            give_up_after: settings.require(&GIVE_UP_AFTER)?,
        })
    }

    fn is_continuous(&self) -> bool {
        self.trigger != Trigger::AvailableNow
    }

    fn pipelines(&self, found: Vec<Found>) -> change_stream::Result<Pipelines> {
        let pipeline = |Found { name, source }| {
            let location = self.root.child(&name.schema)?.child(&name.table)?;
            Ok(Pipeline::new(source, self.sink.builder(location))
                .trigger(self.trigger)
                .on_bad_record(self.on_bad_record)
                .on_schema_change(self.on_schema_change)
                .give_up_after(self.give_up_after))
        };
        let pipelines =
            found.into_iter().map(pipeline).collect::<change_stream::Result<Vec<_>>>()?;
        Ok(Pipelines::new(pipelines).memory_budget(self.sink.memory.clone()))
    }

    async fn run(&self, database: &mut Database, stop: &CancellationToken) -> Result<()> {
        let mut retries = Patience::new(self.give_up_after).until(stop).retries();
        let first = loop {
            match database.new_tables().await {
                Ok(found) => break self.pipelines(found)?,
                Err(error) => retries.wait_after("find the tables", error).await?,
            }
        };
        let (mut outcomes, mut failure) = (Outcomes::default(), Ok(()));
        let mut add = |table, outcome: change_stream::Result<_>| {
            outcomes.add(table, outcome.map_err(Into::into))
        };
        if self.is_continuous() {
            let find_more = async || self.pipelines(database.new_tables().await?);
            failure = first.run_and_follow(find_more, stop, add).await;
        } else {
            let mut running = first.run(stop.clone());
            while let Some((table, outcome)) = running.next().await {
                add(table, outcome);
            }
        }
        outcomes.print().and(Ok(failure?))
    }
}
