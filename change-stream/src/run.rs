//! The settings that a pipeline hands to its source and its sink.

use std::time::Duration;

use futures::{Stream, StreamExt};
use tokio_util::sync::CancellationToken;

use crate::dead_letters::Pending;
use crate::{
    Batch, BatchGroups, DeadLetter, MemoryBudget, OnBadRecord, OnSchemaChange, Result, Trigger,
};

/// The settings of one run. [`Pipeline`](crate::Pipeline)'s methods set and explain them.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Run {
    /// The table's name, for logs.
    pub name: String,
    /// When to commit, and when to end.
    pub trigger: Trigger,
    /// Asks the source to end.
    pub stop: CancellationToken,
    /// How long a service or a store may keep failing.
    pub give_up_after: Duration,
    /// What to do with a bad record.
    pub on_bad_record: OnBadRecord,
    /// What to do when the source's columns change.
    pub on_schema_change: OnSchemaChange,
    /// The budget for the sink, if the pipeline has one.
    pub memory: Option<MemoryBudget>,
    /// How much memory the changes that wait for their commit may take, if that is bounded.
    pub buffer_bytes: Option<usize>,
    pub(crate) dead_letters: Pending,
}

impl Default for Run {
    fn default() -> Self {
        Self {
            name: String::new(),
            trigger: Trigger::ProcessingTime(Duration::ZERO),
            stop: CancellationToken::new(),
            give_up_after: Duration::from_secs(300),
            on_bad_record: OnBadRecord::default(),
            on_schema_change: OnSchemaChange::default(),
            memory: None,
            buffer_bytes: None,
            dead_letters: Pending::default(),
        }
    }
}

impl Run {
    /// Groups `batches` into commits as the trigger says, until they end or the run is stopped.
    pub fn groups(
        &self,
        batches: impl Stream<Item = Result<Batch>> + Send + 'static,
    ) -> BatchGroups {
        self.trigger.groups(batches, self.stop.clone()).boxed()
    }

    /// Has the table keep a record that the source cannot decode, along with the next commit.
    ///
    /// # Errors
    ///
    /// With the letter's place and cause, if the run stops at bad records.
    pub fn set_aside(&self, letter: DeadLetter) -> Result<()> {
        self.dead_letters.lock().insert(letter.allowed_by(self.on_bad_record)?);
        Ok(())
    }

    /// Whether a source that has nothing more should wait for more. Otherwise it should end.
    pub fn is_continuous(&self) -> bool {
        matches!(self.trigger, Trigger::ProcessingTime(_))
    }
}
