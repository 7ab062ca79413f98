//! The sink that keeps nothing.

use arrow::datatypes::Schema;
use async_trait::async_trait;

use crate::{
    Commit, CommitReport, Description, Offsets, Outcome, Result, Run, Sink, Target, Writer,
};

/// Counts changes and throws them away, to measure a source or to drain it.
#[derive(Debug, Clone, Copy)]
pub struct Discard;

#[async_trait]
impl Sink for Discard {
    async fn open(&self, _: &Description, _: &Run) -> Result<Box<dyn Writer>> {
        Ok(Box::new(Self))
    }
}

#[async_trait]
impl Writer for Discard {
    fn target(&self) -> Target {
        Target::new(None, Schema::empty().into(), Offsets::default())
    }

    async fn refresh(&mut self) -> Result<()> {
        Ok(())
    }

    async fn commit(&mut self, commit: &Commit) -> Result<Outcome> {
        let row_count = commit.rows().await?.iter().map(|rows| rows.num_rows() as u64).sum();
        Ok(Outcome::Committed(CommitReport::new(false, row_count)))
    }
}
