//! Many tables in one process.

use futures::Stream;
use futures::stream::FuturesUnordered;
use lake_store::ErrorKind;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Pipeline, Totals};
use crate::{Error, MemoryBudget, Result};

/// Pipelines that run side by side. One that fails does not stop the others.
#[derive(Debug)]
#[must_use]
pub struct Pipelines(Vec<Pipeline>);

impl Pipelines {
    /// Each commits on its own.
    pub fn new(pipelines: impl IntoIterator<Item = Pipeline>) -> Self {
        Self(pipelines.into_iter().collect())
    }

    /// Bounds the memory of them all together.
    pub fn memory_budget(self, budget: MemoryBudget) -> Self {
        let count = self.0.len();
        Self::new(self.0.into_iter().map(|pipeline| pipeline.share_of(budget.clone(), count)))
    }

    /// Starts a task for each, and yields each one's name and [outcome](Pipeline::run) as it ends.
    /// Dropping the stream is like a crash of those that still run.
    pub fn run(
        self,
        stop: CancellationToken,
    ) -> impl Stream<Item = (String, Result<Totals>)> + Send + Unpin {
        let start = |pipeline: Pipeline| {
            let name = pipeline.name();
            let task = AbortOnDropHandle::new(tokio::spawn(pipeline.run(stop.clone())));
            async {
                (
                    name,
                    task.await.unwrap_or_else(|panic| Err(Error::new(ErrorKind::Internal, panic))),
                )
            }
        };
        self.0.into_iter().map(start).collect::<FuturesUnordered<_>>()
    }
}
