//! `replicate`.

use anyhow::Result;
use change_stream::{Pipeline, TableName, Trigger};
use pixels_examples::job::{self, SinkSettings, mirror_of, postgres_replication};
use pixels_examples::process::stop_on_signal;
use pixels_examples::settings::known::*;
use pixels_examples::settings::{Group, Settings, TriggerMode, flags};
use pixels_examples::{bail_usage, say};

use super::outcomes::Outcomes;

const SETTINGS: &[&Group] = &[
    &REPLICATING,
    &POSTGRES,
    &KAFKA,
    &TABLE_FORM,
    &MERGING,
    &MEMORY,
    &STORAGE,
    &MONITORING,
    &REGISTERING,
];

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
        let (root, sink) =
            (settings.location(&settings.require(&LAKE_ROOT)?)?, SinkSettings::read(settings)?);
        let trigger = match settings.require(&MIRROR_TRIGGER)? {
            TriggerMode::ProcessingTime => {
                Trigger::ProcessingTime(settings.require(&TRIGGER_INTERVAL)?)
            }
            TriggerMode::Once => Trigger::Once,
            TriggerMode::AvailableNow => Trigger::AvailableNow,
        };
        if let Some(address) = settings.get(&METRICS_ADDRESS)? {
            job::serve_metrics(&address)?;
        }
        let stop = stop_on_signal()?;
        let (source, replication) = (settings.require(&SOURCE)?, postgres_replication(settings)?);
        let mirror = mirror_of(&source, replication, settings, trigger, &stop).await?;
        let pipeline_of = |name: &TableName, source| {
            let location = root.child(&name.schema)?.child(&name.table)?;
            Ok(Pipeline::new(source, sink.sink(&location, &name.schema, &name.table)))
        };
        let mut outcomes = Outcomes::default();
        let ended = |table, outcome: change_stream::Result<_>| {
            outcomes.add(table, outcome.map_err(Into::into))
        };
        let search = mirror.memory_budget(sink.memory.clone()).run(pipeline_of, &stop, ended).await;
        outcomes.print().and(Ok(search?))
    }
}
