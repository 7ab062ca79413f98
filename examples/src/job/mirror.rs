//! A pipeline for each table of a database.

use std::time::Duration;

use anyhow::Result;
use change_stream::{
    CancellationToken, MemoryBudget, OnBadRecord, OnSchemaChange, Pipeline, Pipelines, Totals,
    Trigger,
};
use futures::StreamExt;
use lake_store::Patience;

use super::{Database, Found};
use crate::settings::{Settings, known};

/// What the pipelines have in common, whatever their sinks are.
#[derive(Debug)]
pub struct Mirror {
    trigger: Trigger,
    memory: MemoryBudget,
    on_bad_record: OnBadRecord,
    on_schema_change: OnSchemaChange,
    give_up_after: Duration,
}

impl Mirror {
    pub fn read(settings: &Settings, trigger: Trigger, memory: MemoryBudget) -> Result<Self> {
        Ok(Self {
            // A database has no batch at which one commit could end.
            trigger: if trigger == Trigger::Once { Trigger::AvailableNow } else { trigger },
            memory,
            on_bad_record: settings.require(&known::ON_BAD_RECORD)?,
            on_schema_change: settings.require(&known::MIRROR_SCHEMA_CHANGE)?,
            give_up_after: settings.require(&known::GIVE_UP_AFTER)?,
        })
    }

    pub fn is_continuous(&self) -> bool {
        self.trigger != Trigger::AvailableNow
    }

    pub fn patience(&self, stop: &CancellationToken) -> Patience {
        Patience::new(self.give_up_after).until(stop)
    }

    /// Tells `ended` of each table's outcome. It fails if the tables cannot be found.
    pub async fn run(
        &self,
        mut database: Database,
        pipeline_of: impl Fn(Found) -> change_stream::Result<Pipeline>,
        stop: &CancellationToken,
        mut ended: impl FnMut(String, change_stream::Result<Totals>),
    ) -> change_stream::Result<()> {
        let pipelines = |found: Vec<Found>| {
            let pipelines = found.into_iter().map(|it| Ok(self.configure(pipeline_of(it)?)));
            let pipelines = pipelines.collect::<change_stream::Result<Vec<_>>>()?;
            Ok(Pipelines::new(pipelines).memory_budget(self.memory.clone()))
        };
        let running = async {
            let mut retries = self.patience(stop).retries();
            let first: change_stream::Result<_> = loop {
                match database.new_tables().await {
                    Ok(found) => break pipelines(found),
                    Err(error) => retries.wait_after("find the tables", error).await?,
                }
            };
            if self.is_continuous() {
                let find_more = async || pipelines(database.new_tables().await?);
                return first?.run_and_follow(find_more, stop, ended).await;
            }
            let mut running = first?.run(stop.clone());
            while let Some((table, outcome)) = running.next().await {
                ended(table, outcome);
            }
            Ok(())
        };
        let outcome = running.await;
        database.close().await;
        outcome
    }

    fn configure(&self, pipeline: Pipeline) -> Pipeline {
        pipeline
            .trigger(self.trigger)
            .on_bad_record(self.on_bad_record)
            .on_schema_change(self.on_schema_change)
            .give_up_after(self.give_up_after)
    }
}
