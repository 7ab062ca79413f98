//! One table's pipeline: opening both ends, and starting over when that can help.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lake_store::{ErrorKind, Patience};
use tokio_util::sync::CancellationToken;

use super::commits::{Commits, Ending};
use super::reports::Reports;
use super::{Totals, metrics};
use crate::{
    Error, IntoSource, MemoryBudget, OnBadRecord, OnSchemaChange, Result, Run, Sink, Source,
    Trigger, Writer,
};

/// The changes that wait for their commits may take one part in this many of a memory budget.
const BUFFER_SHARE: usize = 6;

/// Keeps one table current from one source.
///
/// Metrics go to the recorder that the program has installed for the `metrics` crate, if any.
#[must_use]
pub struct Pipeline {
    source: Box<dyn Source>,
    sink: Arc<dyn Sink>,
    run: Run,
    /// Cancelled once the source has been claimed.
    claimed: CancellationToken,
}

impl Pipeline {
    /// A pipeline that commits as often as the table can bear, until it is stopped.
    pub fn new(source: impl IntoSource, sink: impl Sink + 'static) -> Self {
        Self {
            source: source.into_source(),
            sink: Arc::new(sink),
            run: Run::default(),
            claimed: CancellationToken::new(),
        }
    }

    /// When to commit, and when to end.
    pub fn trigger(mut self, trigger: Trigger) -> Self {
        self.run.trigger = trigger;
        self
    }

    /// What to do with a record that cannot be decoded, or that the table rejects. By default the
    /// run fails.
    pub fn on_bad_record(mut self, policy: OnBadRecord) -> Self {
        self.run.on_bad_record = policy;
        self
    }

    /// What to do when the source's columns change in another way than by gaining one. By default the
    /// run fails.
    pub fn on_schema_change(mut self, policy: OnSchemaChange) -> Self {
        self.run.on_schema_change = policy;
        self
    }

    /// How long a service or a store may keep failing, at the start or later. Five minutes by default.
    pub fn give_up_after(mut self, time: Duration) -> Self {
        self.run.give_up_after = time;
        self
    }

    /// Bounds the memory of both the sink and the source.
    pub fn memory_budget(self, budget: MemoryBudget) -> Self {
        self.share_of(budget, 1)
    }

    pub(super) fn share_of(mut self, budget: MemoryBudget, pipeline_count: usize) -> Self {
        self.run.buffer_bytes = Some(budget.limit() / BUFFER_SHARE / pipeline_count);
        self.run.memory = Some(budget);
        self
    }

    /// The [source's name](Source::name).
    pub fn name(&self) -> String {
        self.source.name()
    }

    /// Runs until the trigger or the source ends it, or until `stop` is cancelled.
    ///
    /// Cancelling `stop` is the clean way to end: all that the source cannot read again is committed
    /// first. Dropping the future is like a crash, which the next run recovers from.
    ///
    /// # Errors
    ///
    /// At a failure that cannot pass, or has lasted too long. What was committed stands, and the next
    /// run goes on after it.
    pub async fn run(mut self, stop: CancellationToken) -> Result<Totals> {
        let name = self.name();
        (self.run.name, self.run.stop) = (name.clone(), stop);
        metrics::record_failure(&name, false);
        let (sink, claimed) = (Arc::clone(&self.sink), self.claimed.clone());
        let outcome = match self.source.worker() {
            Some(worker) => {
                let reports = Reports { sink: sink.as_ref(), table: &name, worker, claimed };
                reports.during(self.open_and_run()).await
            }
            None => self.open_and_run().await,
        };
        metrics::record_failure(&name, outcome.is_err());
        outcome
    }

    async fn open_and_run(mut self) -> Result<Totals> {
        let patience = Patience::new(self.run.give_up_after).until(&self.run.stop);
        let (mut retries, mut totals) = (patience.retries(), Totals::default());
        let mut writer = loop {
            match self.open().await {
                Ok(Some(writer)) => break writer,
                Ok(None) => return Ok(totals),
                Err(error) => retries.wait_after("start", error).await?,
            }
        };
        match writer.count_dead_letters().await {
            Ok(count) => metrics::record_earlier_dead_letters(&self.name(), count),
            Err(error) => {
                tracing::warn!(table = self.name(), %error, "cannot count the dead letters")
            }
        }
        retries = patience.retries();
        loop {
            let (earlier_commits, started) = (totals.commits, Instant::now());
            let outcome = self.feed(writer.as_mut(), &mut totals).await;
            let closed = self.source.close().await.map(|report| totals.add_source(&report));
            // After a commit or a long quiet time, a failure starts a new outage.
            if totals.commits > earlier_commits || started.elapsed() > self.run.give_up_after {
                retries = patience.retries();
            }
            match outcome.and_then(|ending| closed.map(|()| ending)) {
                Ok(Ending::Finished) => break,
                Ok(Ending::Overtaken(why)) => {
                    tracing::info!(table = self.name(), "{why}; starting the source again");
                }
                Err(error) => retries.wait_after("go on", error).await?,
            }
        }
        let closed = writer.close().await;
        totals.table =
            closed.map_err(|error| error.context("all is committed, but upkeep failed"))?;
        Ok(totals)
    }

    /// `None` if the run has ended before the columns of a new table could be told.
    async fn open(&mut self) -> Result<Option<Box<dyn Writer>>> {
        let mut changes = self.source.describe(&self.run).await?;
        match self.sink.open(&changes, &self.run).await {
            Err(error) if error.kind() == ErrorKind::NotFound && changes.schema.is_none() => {}
            opened => return opened.map(Some),
        }
        changes.schema = self.source.infer_schema(&self.run).await?;
        match changes.schema {
            Some(_) => self.sink.open(&changes, &self.run).await.map(Some),
            None => Ok(None),
        }
    }

    /// Commits what other workers left, and then the source's own changes.
    async fn feed(&mut self, writer: &mut dyn Writer, totals: &mut Totals) -> Result<Ending> {
        let (run, target) = (&self.run, writer.target());
        let (generation, patience) =
            (&target.generation, Patience::new(run.give_up_after).until(&run.stop));
        let leftovers = self.source.claim(&target, run).await?;
        self.claimed.cancel();
        for mut left in leftovers {
            let run = &Run { trigger: Trigger::AvailableNow, ..run.clone() };
            let (changes, sink) = (left.describe(run).await?, &self.sink);
            let opened = patience.retry("open the table", || sink.open(&changes, run)).await;
            let mut writer = opened.map_err(Error::after_retries)?;
            let (source, writer) = (left.as_mut(), writer.as_mut());
            let ending = Commits { source, writer, run, generation, totals }.make_all().await;
            totals.add_source(&left.close().await?);
            if let overtaken @ Ending::Overtaken(_) = ending? {
                return Ok(overtaken);
            }
        }
        // Until the claim, another worker may have been committing the same streams.
        let mut retries = patience.retries();
        while let Err(error) = writer.refresh().await {
            retries.wait_after("read the table", error).await.map_err(Error::after_retries)?;
        }
        Commits { source: self.source.as_mut(), writer, run, generation, totals }.make_all().await
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline")
            .field("name", &self.name())
            .field("run", &self.run)
            .finish_non_exhaustive()
    }
}
