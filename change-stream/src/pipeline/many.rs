//! Many tables in one process.

use std::time::Duration;

use futures::stream::{FuturesUnordered, SelectAll};
use futures::{Stream, StreamExt};
use lake_store::ErrorKind;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Pipeline, Totals};
use crate::{Error, MemoryBudget, Result};

const NEW_TABLES_PAUSE: Duration = Duration::from_secs(2);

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

    /// Runs them until `stop` is cancelled, and every two seconds starts those that `find_more` gives.
    /// `on_end` gets each one's name and outcome.
    ///
    /// **Here one that fails stops them all,** since a mirror that went on without a table would look
    /// well while its source fills up.
    ///
    /// # Errors
    ///
    /// If `find_more` fails in a way that cannot pass.
    pub async fn run_and_follow(
        self,
        mut find_more: impl AsyncFnMut() -> Result<Self>,
        stop: &CancellationToken,
        mut on_end: impl FnMut(String, Result<Totals>),
    ) -> Result<()> {
        let (stop, mut failure) = (stop.child_token(), Ok(()));
        let mut running = SelectAll::from_iter([self.run(stop.clone())]);
        loop {
            tokio::select! {
                Some((table, outcome)) = running.next() => match outcome {
                    Err(error) if stop.is_cancelled() && error.kind() == ErrorKind::Unavailable => {
                        tracing::warn!(table, %error, "stopped; the next run goes on from the last commit");
                    }
                    outcome => {
                        if outcome.is_err() {
                            stop.cancel();
                        }
                        on_end(table, outcome);
                    }
                },
                _ = stop.run_until_cancelled(tokio::time::sleep(NEW_TABLES_PAUSE)), if !stop.is_cancelled() => {
                    match stop.run_until_cancelled(find_more()).await {
                        None => {}
                        Some(Ok(more)) => running.push(more.run(stop.clone())),
                        Some(Err(error)) if error.kind() == ErrorKind::Unavailable => {
                            tracing::warn!(%error, "cannot look for new tables");
                        }
                        Some(Err(error)) => {
                            failure = Err(error);
                            stop.cancel();
                        }
                    }
                }
                else => return failure,
            }
        }
    }
}
