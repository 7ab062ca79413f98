//! What a table records of the job that feeds it, so that it can be judged from outside.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lake_store::ErrorKind;
use serde_json::{Value, json};

use crate::{Error, Result};

const VERSION: u64 = 1;
/// Four heartbeats, which leaves room for a slow store and for clocks that differ.
const SILENT_AFTER: Duration = Duration::from_secs(120);
const MAX_ERROR_BYTES: usize = 2000;

/// One of the processes that share a table's changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Worker {
    /// Its number, from zero.
    pub index: u32,
    /// How many there are.
    pub count: u32,
}

/// How a worker fares, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobPhase {
    /// It has reported within the last two minutes.
    Running,
    /// It has ended without an error.
    Stopped,
    /// It has neither ended nor reported. It was killed, or cannot reach the table.
    Silent,
    /// It has ended with an error.
    Failed,
}

/// A worker's last report.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobState {
    /// Who has reported.
    pub worker: Worker,
    /// How it fares.
    pub phase: JobPhase,
    /// When it reported.
    pub reported_at: SystemTime,
    /// Why it has failed.
    pub error: Option<String>,
    /// Random, and the same in all the reports of one run.
    run_id: u32,
}

impl Worker {
    /// The only worker.
    pub const SOLE: Self = Self { index: 0, count: 1 };
}

impl JobState {
    /// The folder within a table that has their files.
    pub const FOLDER: &str = "_jobs";
    pub(crate) const HEARTBEAT: Duration = Duration::from_secs(30);

    pub(crate) fn now(worker: Worker, run_id: u32, phase: JobPhase, error: Option<&Error>) -> Self {
        let error = error.map(Error::to_string).map(|mut text| {
            text.truncate(text.floor_char_boundary(MAX_ERROR_BYTES));
            text
        });
        Self { worker, phase, reported_at: SystemTime::now(), error, run_id }
    }

    /// Whether it may take the place of the `stored` report.
    ///
    /// A run that ends does not speak for another that is running. And a job that has never run at a
    /// table leaves no trace of failing there, since it may have been given a wrong folder.
    pub fn replaces(&self, stored: Option<&Self>) -> bool {
        match (self.phase, stored) {
            (JobPhase::Running, _) => true,
            (_, Some(stored)) => stored.phase != JobPhase::Running || stored.run_id == self.run_id,
            (phase, None) => phase != JobPhase::Failed,
        }
    }

    /// The path of its file within the table.
    pub fn path(&self) -> String {
        format!("{}/{}-of-{}.json", Self::FOLDER, self.worker.index, self.worker.count)
    }

    /// The text of its file.
    pub fn content(&self) -> String {
        let since_epoch = self.reported_at.duration_since(UNIX_EPOCH).unwrap_or_default();
        let state = json!({
            "version": VERSION,
            "worker": self.worker.index,
            "workers": self.worker.count,
            "run": self.run_id,
            "phase": self.phase.to_string(),
            "reported_at_millis": since_epoch.as_millis() as u64,
            "error": self.error,
        });
        format!("{state}\n")
    }

    /// Reads a file, and judges by `now` whether a running worker has fallen silent.
    ///
    /// # Errors
    ///
    /// If it is damaged, or of a later format.
    pub fn parse(content: &[u8], now: SystemTime) -> Result<Self> {
        let state: Value =
            serde_json::from_slice(content).map_err(|e| Error::new(ErrorKind::Damaged, e))?;
        if let Some(version) = state["version"].as_u64().filter(|&it| it != VERSION) {
            let message = format!("it has format version {version}, which needs a later release");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Self::from_fields(&state, now)
            .ok_or_else(|| Error::new(ErrorKind::Damaged, "it lacks a field"))
    }

    fn from_fields(state: &Value, now: SystemTime) -> Option<Self> {
        let number = |name| state[name].as_u64()?.try_into().ok();
        let reported_at =
            UNIX_EPOCH.checked_add(Duration::from_millis(state["reported_at_millis"].as_u64()?))?;
        let is_overdue = now.duration_since(reported_at).is_ok_and(|age| age > SILENT_AFTER);
        let phase = match state["phase"].as_str()? {
            "running" if is_overdue => JobPhase::Silent,
            "running" => JobPhase::Running,
            "stopped" => JobPhase::Stopped,
            "failed" => JobPhase::Failed,
            _ => return None,
        };
        let worker = Worker { index: number("worker")?, count: number("workers")? };
        Some(Self {
            worker,
            phase,
            reported_at,
            error: state["error"].as_str().map(str::to_owned),
            run_id: number("run")?,
        })
    }

    /// Leaves out the reports from before the number of workers last changed.
    pub fn of_present_workers(mut states: Vec<Self>) -> Vec<Self> {
        // A worker that is refused for having another number fails later than those that run.
        let latest = states.iter().max_by_key(|it| (it.phase == JobPhase::Running, it.reported_at));
        let count = latest.map(|it| it.worker.count);
        states.retain(|it| Some(it.worker.count) == count);
        states.sort_by_key(|it| it.worker);
        states
    }
}

impl fmt::Display for JobPhase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Running => "running",
            Self::Stopped => "stopped",
            Self::Silent => "silent",
            Self::Failed => "failed",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"{"version":1,"worker":1,"workers":2,"run":7,"phase":"running","reported_at_millis":1000,"error":null}"#;

    fn at(seconds: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(seconds)
    }

    #[test]
    fn a_running_worker_is_silent_two_minutes_after_its_last_report() {
        let phase = |seconds| JobState::parse(SAMPLE.as_bytes(), at(seconds)).unwrap().phase;
        assert_eq!(
            [0, 121, 122].map(phase),
            [JobPhase::Running, JobPhase::Running, JobPhase::Silent]
        );
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let error = JobState::parse(br#"{"version":2}"#, at(0)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
    }

    #[test]
    fn a_killed_worker_is_forgotten_once_another_number_of_workers_has_run() {
        let state = |index, count, phase, seconds| JobState {
            worker: Worker { index, count },
            phase,
            reported_at: at(seconds),
            error: None,
            run_id: 0,
        };
        let present = vec![state(0, 2, JobPhase::Stopped, 9), state(1, 2, JobPhase::Failed, 2)];
        let all = [vec![state(0, 1, JobPhase::Silent, 1)], present.clone()].concat();
        assert_eq!(JobState::of_present_workers(all), present);
    }
}
