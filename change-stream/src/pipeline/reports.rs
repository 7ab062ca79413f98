//! Tells the table how its job fares. A report that fails never stops the job.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Totals;
use crate::{JobPhase, JobState, Result, Sink, Worker};

const REPORT_TIME: Duration = Duration::from_secs(5);

pub(super) struct Reports<'a> {
    pub(super) sink: &'a dyn Sink,
    pub(super) table: &'a str,
    pub(super) worker: Worker,
    /// Cancelled once the source is this run's. Until then another process may be the job.
    pub(super) claimed: CancellationToken,
}

impl Reports<'_> {
    pub(super) async fn during(self, run: impl Future<Output = Result<Totals>>) -> Result<Totals> {
        let (ended, run_id) = (CancellationToken::new(), rand::random());
        let run = async {
            let _ending = ended.drop_guard_ref();
            run.await
        };
        // A heartbeat is awaited rather than dropped, or it could land after the last report.
        let heartbeats = async {
            ended.run_until_cancelled(self.claimed.cancelled()).await;
            while self.claimed.is_cancelled() {
                self.report(JobState::now(self.worker, run_id, JobPhase::Running, None)).await;
                if ended.run_until_cancelled(sleep(JobState::HEARTBEAT)).await.is_none() {
                    break;
                }
            }
        };
        let (outcome, ()) = tokio::join!(run, heartbeats);
        let phase = match &outcome {
            Err(_) => JobPhase::Failed,
            Ok(_) if self.claimed.is_cancelled() => JobPhase::Stopped,
            Ok(_) => return outcome,
        };
        self.report(JobState::now(self.worker, run_id, phase, outcome.as_ref().err())).await;
        outcome
    }

    async fn report(&self, state: JobState) {
        let cause = match timeout(REPORT_TIME, self.sink.keep_job_state(&state)).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        tracing::warn!(table = self.table, cause, "cannot record that the job is {}", state.phase);
    }
}
