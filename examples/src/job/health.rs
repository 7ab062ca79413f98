//! A table's health, from the table, its job's reports and its spools.

use std::fmt;
use std::time::SystemTime;

use anyhow::Result;
use change_stream::{JobPhase, JobState};
use clap::ValueEnum;
use delta_merge::{JobFiles, TableReader};
use pixels_cdc_source::SpoolInfo;

use super::inspected::{Inspected, is_from_pixels};

/// What a monitor may want to hear of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Problem {
    /// There is no table
    Missing,
    /// The job has ended with an error
    Failed,
    /// The job has neither ended nor reported for two minutes
    Silent,
    /// The job has ended without an error, or has never run
    Stopped,
    /// The table is fed from Pixels, but its spool is not at the checkpoint location
    NoSpool,
    /// Replies from Pixels may have been lost
    Gap,
    /// Records have been set aside
    DeadLetters,
}

#[derive(Debug)]
pub struct Health {
    pub table: Option<TableReader>,
    pub spools: Vec<SpoolInfo>,
    pub workers: Vec<JobState>,
    pub dead_letter_count: u64,
}

impl Health {
    pub async fn of(inspected: &Inspected) -> Result<Self> {
        let (table, files) =
            (inspected.open().await?, JobFiles::of(inspected.destination.location.clone()));
        let spools = inspected.spools(table.as_ref()).await?;
        let in_spools: u64 = spools.iter().map(|it| it.dead_letter_count).sum();
        let dead_letter_count = in_spools + files.dead_letter_count().await?;
        Ok(Self { table, spools, workers: files.states().await?, dead_letter_count })
    }

    /// The worker that fares worst.
    pub fn job(&self) -> Option<&JobState> {
        self.workers.iter().max_by_key(|it| it.phase)
    }

    pub fn spooled_changes(&self) -> u64 {
        let committed = |spool: &SpoolInfo| self.table.as_ref()?.committed_offset(&spool.id);
        self.spools.iter().map(|spool| spool.pending_after(committed(spool))).sum()
    }

    pub fn possible_gaps(&self) -> u64 {
        self.spools.iter().map(|it| it.possible_gaps).sum()
    }

    pub fn last_gap_at(&self) -> Option<SystemTime> {
        self.spools.iter().filter_map(|it| it.last_gap_at).max()
    }

    pub fn problems(&self) -> Vec<Problem> {
        let any_is = |phase| self.workers.iter().any(|it| it.phase == phase);
        let worker_count = self.job().map_or(1, |it| it.worker.count as usize);
        let found = [
            (Problem::Missing, self.table.is_none()),
            (Problem::Failed, any_is(JobPhase::Failed)),
            (Problem::Silent, any_is(JobPhase::Silent)),
            (Problem::Stopped, any_is(JobPhase::Stopped) || self.workers.len() < worker_count),
            (
                Problem::NoSpool,
                self.spools.is_empty() && self.table.as_ref().is_some_and(is_from_pixels),
            ),
            (Problem::Gap, self.possible_gaps() > 0),
            (Problem::DeadLetters, self.dead_letter_count > 0),
        ];
        found.into_iter().filter_map(|(problem, is_there)| is_there.then_some(problem)).collect()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().iter().try_for_each(|it| f.write_str(it.get_name()))
    }
}
