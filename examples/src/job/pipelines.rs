//! From settings to a pipeline, and from its errors back to settings.

use anyhow::{Result, anyhow};
use change_stream::{Discard, Pipeline, Totals};

use super::{Destination, SinkSettings};
use crate::pixels::{Definitions, SourceSettings};
use crate::process::describe;

/// What the tables of a job have in common.
#[derive(Debug)]
pub struct Job {
    pub database: String,
    pub definitions: Definitions,
    pub source: SourceSettings,
    pub sink: SinkSettings,
}

impl Job {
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
                self.sink.builder(it.location.clone()),
            ),
            None => Pipeline::new(source, Discard),
        };
        Ok(self.source.configure(pipeline))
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
