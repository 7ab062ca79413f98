//! Does ahead of its turn the part of a commit that does not depend on the table's rows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use key_index::ChangeRows;
use tokio::sync::watch;

use super::Commit;
use super::changes::admit;
use super::options::Options;
use super::plan::Plan;
use super::prepare::{Written, write_rows};
use super::rules::Rules;
use crate::files::batch_bytes;
use crate::log::RememberedDeletes;
use crate::protocol::{Definition, Layout};
use crate::{MemoryBudget, Result};

/// Our vacuum takes a file that no commit names for rubbish after an hour. Another engine's does so
/// after the table's retention, which may be shorter.
const FILES_KEEP_FOR: Duration = Duration::from_mins(10);

/// Gets commits ready while its [`MergeSink`](crate::MergeSink) is busy with an earlier one.
///
/// It checks and sorts the changes and, where no stored row can affect them, writes their data
/// files. Nothing shows in the table before [`commit_staged`](crate::MergeSink::commit_staged), and
/// the result is the same as without staging. It leaves all the work to the commit on one core,
/// under a memory budget of less than 512 MiB, and for changes larger than a
/// [piece](MemoryBudget::piece_bytes).
#[derive(Debug, Clone)]
pub struct Stager {
    pub(super) options: Arc<Options>,
    /// `None` until the table exists.
    pub(super) definition: watch::Receiver<Option<Definition>>,
}

/// A commit and the work that has been done for it. Dropping it leaves its files to the vacuum.
#[derive(Debug)]
#[must_use]
pub struct StagedCommit {
    pub(super) commit: Commit,
    head_start: HeadStart,
    staged_at: Instant,
}

/// What an attempt at a commit need not do again, as long as the table's definition stays.
#[derive(Debug, Default)]
pub(super) struct HeadStart {
    pub(super) intake: Option<TakenIn>,
    pub(super) written: Written,
}

/// A commit's changes, as they were taken in for one layout of the table.
#[derive(Debug)]
pub(super) struct TakenIn {
    pub(super) layout: Arc<Layout>,
    pub(super) rules: Arc<Rules>,
    pub(super) changes: Arc<ChangeRows>,
}

impl Stager {
    /// Never fails: whatever is wrong with `commit` comes up when it is committed.
    pub async fn stage(&self, commit: Commit) -> StagedCommit {
        let staged_at = Instant::now();
        let head_start = self.work_ahead(&commit).await.unwrap_or_default();
        StagedCommit { commit, head_start, staged_at }
    }

    async fn work_ahead(&self, commit: &Commit) -> Result<HeadStart> {
        // A shard notes the keys that it is sent, which it must do in order.
        let may_work = self.options.scope.is_none() && has_room(&self.options.memory, commit);
        let Some(definition) = self.definition.borrow().clone().filter(|_| may_work) else {
            return Ok(HeadStart::default());
        };
        let schemas = commit.batches.iter().map(|batch| batch.schema_ref().as_ref());
        let rules = Rules::new(&self.options, &definition, schemas)?;
        let changes = admit(&rules, Vec::new(), commit).await?;
        if rules.alters_table || changes.has_truncate() {
            return Ok(HeadStart::default());
        }
        let mut written = Written::default();
        let ignores_stored_rows = rules.sequence.is_empty()
            && rules.roles.soft_deletes().is_none()
            && changes.keeps.is_empty()
            && !rules.layout().keeps_row_ids();
        if ignores_stored_rows && changes.rejections.is_empty() {
            let deletes = RememberedDeletes::default();
            let plan = Plan::new(rules.clone(), changes.clone(), &[], &deletes, None).await?;
            write_rows(&Arc::new(plan), false, &mut written.new_files).await?;
        }
        Ok(HeadStart {
            intake: Some(TakenIn { layout: definition.layout, rules, changes }),
            written,
        })
    }
}

fn has_room(memory: &MemoryBudget, commit: &Commit) -> bool {
    let bytes: usize = commit.batches.iter().map(batch_bytes).sum();
    memory.workers() > 1 && bytes <= memory.piece_bytes()
}

impl StagedCommit {
    /// The work, if it was done for the sink with these `options` and is fresh.
    pub(super) fn take_head_start(&mut self, options: &Arc<Options>) -> HeadStart {
        let head_start = std::mem::take(&mut self.head_start);
        let is_usable = |intake: &TakenIn| {
            let retention = intake.layout.file_retention().unwrap_or(Duration::MAX);
            Arc::ptr_eq(&intake.rules.options, options)
                && self.staged_at.elapsed() < FILES_KEEP_FOR.min(retention / 2)
        };
        if head_start.intake.as_ref().is_some_and(is_usable) {
            head_start
        } else {
            HeadStart::default()
        }
    }
}
