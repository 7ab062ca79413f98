//! Commits a source's groups, through outages and rejected rows.

use std::time::Instant;

use lake_store::{ErrorKind, Patience};

use super::pacing::PacedGroups;
use super::{Totals, metrics};
use crate::{
    Batch, Commit, DeadLetter, DeadLetterFile, Error, OffsetConflict, Outcome, Rejection, Result,
    Run, Source, Writer,
};

pub(super) enum Ending {
    Finished,
    /// The table has moved on in a way that the source can account for once it starts again.
    Overtaken(&'static str),
}

pub(super) struct Commits<'a> {
    pub(super) source: &'a mut dyn Source,
    pub(super) writer: &'a mut dyn Writer,
    pub(super) run: &'a Run,
    /// The table's generation when the source was claimed.
    pub(super) generation: &'a Option<String>,
    pub(super) totals: &'a mut Totals,
}

impl Commits<'_> {
    pub(super) async fn make_all(mut self) -> Result<Ending> {
        let groups = self.source.start(&self.writer.target(), self.run).await?;
        let mut groups = PacedGroups::new(groups, self.run);
        let (started, earlier_duration) = (Instant::now(), self.totals.duration);
        while let Some(group) = groups.next().await? {
            self.keep_undecoded().await?;
            if let overtaken @ Ending::Overtaken(_) = self.commit(&group).await? {
                return Ok(overtaken);
            }
            // Rows that are read on demand were decoded only now.
            self.keep_undecoded().await?;
            self.source.acknowledge(&group).await?;
            groups.pause(self.writer.advised_pause());
            self.totals.duration = earlier_duration + started.elapsed();
        }
        Ok(Ending::Finished)
    }

    async fn commit(&mut self, group: &[Batch]) -> Result<Ending> {
        let name = self.source.name();
        let mut commit =
            Commit { generation: self.generation.clone(), ..Commit::new(group.to_vec()) };
        // A stop does not end these retries, as the source may hold the only copy of the changes.
        let mut retries = Patience::new(self.run.give_up_after).retries();
        let mut may_have_landed = false;
        loop {
            self.source.confirm().await?;
            let started = Instant::now();
            match self.writer.commit(&commit).await {
                Ok(Outcome::Committed(report)) => {
                    metrics::record_commit(&name, &report, started.elapsed());
                    self.totals.add_commit(&report);
                    return Ok(Ending::Finished);
                }
                Ok(Outcome::Rejected(rejections)) => self.mend(&mut commit, &rejections).await?,
                Ok(Outcome::Replaced) => {
                    return Ok(Ending::Overtaken("the table was imported again"));
                }
                Ok(Outcome::Conflict(OffsetConflict::Fenced { stream, committed }))
                    if self.source.has_inherited(&stream, committed)
                        || (may_have_landed && commit.offsets.get(&stream) == Some(committed)) =>
                {
                    return Ok(Ending::Overtaken(
                        "an earlier commit of these changes has landed late",
                    ));
                }
                Ok(Outcome::Conflict(conflict)) => {
                    return Err(gave_up(&name, Error::new(ErrorKind::Conflict, conflict)));
                }
                // Without an offset, nothing could tell whether the failed commit has landed.
                Err(error) if commit.offsets.is_empty() => return Err(gave_up(&name, error)),
                Err(error) => {
                    retries.wait_after("commit", error).await.map_err(|it| gave_up(&name, it))?;
                    metrics::record_commit_retries(&name, 1);
                    may_have_landed = true;
                }
            }
        }
    }

    /// Has the source amend the rejected rows or set them aside, so that `commit` can be tried again.
    async fn mend(&mut self, commit: &mut Commit, rejections: &[Rejection]) -> Result<()> {
        let mut batches = Vec::new();
        for batch in &commit.batches {
            batches.extend(batch.load().await?);
        }
        // Amending moves rows, so it must come before any is skipped by its number.
        if commit.skipped_rows.is_empty()
            && let Some(amended) = self.source.amend(&batches, rejections)?
        {
            commit.batches = amended;
            return Ok(());
        }
        let (mut first_row, earlier_count, mut letters) =
            (0, commit.skipped_rows.len(), Vec::new());
        for batch in &batches {
            let rows = first_row..first_row + batch.rows_in_memory().map_or(0, |it| it.num_rows());
            let own = rejections.iter().filter(|rejection| rows.contains(&rejection.row));
            let own: Vec<_> =
                own.map(|it| Rejection { row: it.row - first_row, ..it.clone() }).collect();
            if !own.is_empty() {
                letters.extend(self.source.reject(batch, &own, self.run.on_bad_record).await?);
            }
            commit.skipped_rows.extend(own.iter().map(|rejection| first_row + rejection.row));
            first_row = rows.end;
        }
        commit.batches = batches;
        match commit.skipped_rows.len() - earlier_count {
            0 => {
                Err(Error::new(ErrorKind::Internal, "the sink rejects rows that it was not given"))
            }
            count => {
                self.totals.dead_letters += count as u64;
                self.keep(&letters).await
            }
        }
    }

    async fn keep_undecoded(&mut self) -> Result<()> {
        let letters = Vec::from_iter(std::mem::take(&mut *self.run.dead_letters.lock()));
        self.totals.dead_letters += letters.len() as u64;
        self.keep(&letters).await
    }

    async fn keep(&mut self, letters: &[DeadLetter]) -> Result<()> {
        if letters.is_empty() {
            return Ok(());
        }
        let (table, file) = (self.source.name(), DeadLetterFile::new(letters));
        for DeadLetter { place, cause, .. } in letters {
            tracing::warn!(table, place, cause, "set a record aside as a dead letter");
        }
        let mut retries = Patience::new(self.run.give_up_after).retries();
        while let Err(error) = self.writer.keep_dead_letters(&file).await {
            retries
                .wait_after("store dead letters", error)
                .await
                .map_err(|it| gave_up(&table, it))?;
        }
        metrics::record_dead_letters(&table, letters.len());
        Ok(())
    }
}

fn gave_up(table: &str, error: Error) -> Error {
    error
        .context(format!("cannot commit to `{table}`; the source keeps its changes"))
        .after_retries()
}
