//! A pipeline for each table of a database, also for those that appear later.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use lake_store::Patience;
use tokio_util::sync::CancellationToken;

use super::{Pipeline, Pipelines, Totals};
use crate::{MemoryBudget, OnBadRecord, OnSchemaChange, Result, Run, Source, TableName, Trigger};

/// A database, or a stream of its events, that has a source for each table.
#[async_trait]
pub trait TableFinder: Send {
    /// A source for each table that has had none.
    async fn find_new(&mut self) -> Result<Vec<(TableName, Box<dyn Source>)>>;

    /// Lets go of the database, once all its sources have ended.
    async fn close(self: Box<Self>) {}
}

/// Keeps all the tables of a database current. Its settings are those of a [`Pipeline`], for each table.
#[must_use]
pub struct Mirror {
    tables: Box<dyn TableFinder>,
    run: Run,
}

impl Mirror {
    /// A mirror that follows changes of schema, and runs until it is stopped.
    pub fn new(tables: impl TableFinder + 'static) -> Self {
        let run = Run { on_schema_change: OnSchemaChange::Follow, ..Run::default() };
        Self { tables: Box::new(tables), run }
    }

    /// A database has no batch at which one commit could end, so `Once` acts as `AvailableNow`.
    pub fn trigger(mut self, trigger: Trigger) -> Self {
        self.run.trigger = if trigger == Trigger::Once { Trigger::AvailableNow } else { trigger };
        self
    }

    /// See [`Pipeline::on_bad_record`].
    pub fn on_bad_record(mut self, policy: OnBadRecord) -> Self {
        self.run.on_bad_record = policy;
        self
    }

    /// See [`Pipeline::on_schema_change`].
    pub fn on_schema_change(mut self, policy: OnSchemaChange) -> Self {
        self.run.on_schema_change = policy;
        self
    }

    /// See [`Pipeline::give_up_after`].
    pub fn give_up_after(mut self, time: Duration) -> Self {
        self.run.give_up_after = time;
        self
    }

    /// Bounds the memory of all the tables together.
    pub fn memory_budget(mut self, budget: MemoryBudget) -> Self {
        self.run.memory = Some(budget);
        self
    }

    /// Runs the pipeline that `pipeline_of` makes for each table, and tells `on_end` of each outcome.
    /// If the trigger has no end, [one table that fails stops them all](Pipelines::run_and_follow).
    ///
    /// # Errors
    ///
    /// If the tables cannot be found, or `pipeline_of` fails.
    pub async fn run(
        self,
        pipeline_of: impl Fn(&TableName, Box<dyn Source>) -> Result<Pipeline>,
        stop: &CancellationToken,
        mut on_end: impl FnMut(String, Result<Totals>),
    ) -> Result<()> {
        let (Self { mut tables, run }, mut table_count) = (self, 0);
        let mut find = async || {
            let found = tables.find_new().await?;
            table_count += found.len();
            let pipeline =
                |(name, source)| Ok(configured(pipeline_of(&name, source)?, &run, table_count));
            found.into_iter().map(pipeline).collect::<Result<Vec<_>>>().map(Pipelines::new)
        };
        let running = async {
            let mut retries = Patience::new(run.give_up_after).until(stop).retries();
            let first = loop {
                match find().await {
                    Ok(pipelines) => break pipelines,
                    Err(error) => retries.wait_after("find the tables", error).await?,
                }
            };
            if run.is_continuous() {
                return first.run_and_follow(find, stop, on_end).await;
            }
            let mut ended = first.run(stop.clone());
            while let Some((table, outcome)) = ended.next().await {
                on_end(table, outcome);
            }
            Ok(())
        };
        let outcome = running.await;
        tables.close().await;
        outcome
    }
}

fn configured(pipeline: Pipeline, run: &Run, table_count: usize) -> Pipeline {
    let pipeline = pipeline
        .trigger(run.trigger)
        .on_bad_record(run.on_bad_record)
        .on_schema_change(run.on_schema_change)
        .give_up_after(run.give_up_after);
    run.memory.iter().fold(pipeline, |it, budget| it.share_of(budget.clone(), table_count))
}

impl fmt::Debug for Mirror {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mirror").field("run", &self.run).finish_non_exhaustive()
    }
}
