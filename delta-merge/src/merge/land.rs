//! Gets a prepared commit into the log, past other writers whose commits do not concern it.

use std::sync::Arc;

use object_store::ObjectStoreExt;

use super::Commit;
use super::plan::Plan;
use super::prepare::{Prepared, Written};
use crate::files::DataFile;
use crate::log::{DELETES_TXN, Races, Snapshot, Table};
use crate::protocol::{Definition, properties};
use crate::task::{STORAGE_CONCURRENCY, in_order};
use crate::{Error, Result};

/// The table as a plan assumes it to be.
pub(super) struct PlanBasis {
    definition: Definition,
    txns: Vec<(String, Option<i64>)>,
    files: Vec<Arc<DataFile>>,
}

impl PlanBasis {
    pub(super) fn of(table: &Snapshot, commit: &Commit) -> Self {
        let streams = commit.offsets.iter().map(|(stream, _)| stream).chain([DELETES_TXN]);
        let txns = streams.map(|stream| (stream.to_owned(), table.txns.get(stream).copied()));
        Self {
            definition: table.definition.clone(),
            txns: txns.collect(),
            files: table.live_files(),
        }
    }

    /// Whether `plan` is still right for the table as it is `now`. If so, that is its basis.
    async fn move_to(&mut self, now: &Snapshot, plan: &Plan) -> Result<bool> {
        let holds = Arc::ptr_eq(&self.definition.layout, now.layout())
            && self.definition.protocol == now.definition.protocol
            && self.txns.iter().all(|(stream, offset)| now.txns.get(stream) == offset.as_ref())
            && plan.holds_for(&self.files, now).await?;
        self.files = now.live_files();
        Ok(holds)
    }
}

/// False if the commit must be planned again.
///
/// Planning again for each of a busy rival's commits would starve a large commit, so it is avoided
/// wherever the plan still holds.
pub(super) async fn land(
    table: &mut Table,
    plan: &Plan,
    mut basis: PlanBasis,
    prepared: &mut Prepared,
    written: &mut Written,
    races: &mut Races,
) -> Result<bool> {
    if table.try_commit_at(prepared.anchor, &prepared.transaction).await? {
        return Ok(true);
    }
    loop {
        let (snapshot, checked_version) = (&table.snapshot, table.snapshot.version);
        // A rival has deleted other rows of the same files, so its vectors and ours must be united.
        let shares_files = prepared.transaction.removed.iter().any(|file| {
            !snapshot.files.get(&file.add.path).is_some_and(|it| Arc::ptr_eq(it, file))
        });
        if plan.rules.outdates_files
            || (shares_files && !plan.rules.definition.allows_vectors())
            || !basis.move_to(snapshot, plan).await?
        {
            return Ok(false);
        }
        if shares_files {
            table.pause_or_ask_for_turn(races).await?;
            if table.snapshot.version != checked_version {
                // Asking for a turn has brought in commits that the plan was not checked against.
                continue;
            }
            let as_now = |(file, rows): (Arc<DataFile>, _)| {
                Some((table.snapshot.files.get(&file.add.path)?.clone(), rows))
            };
            let rows = plan.removed_rows().into_iter().filter_map(as_now).collect();
            written.remove_again(&plan.rules, rows, prepared).await?;
        } else {
            races.pause().await?;
        }
        if table.try_commit(&prepared.transaction).await? {
            return Ok(true);
        }
    }
}

/// Another engine's vacuum deletes files that have waited for their commit for longer than the
/// table's retention.
pub(super) async fn check_still_stored(table: &Table, files: &[Arc<DataFile>]) -> Result<()> {
    let (location, retention) = (&table.log.location, table.snapshot.layout().file_retention());
    let cutoff = table.clock.millis_before_now(retention.unwrap_or_default());
    let old = files.iter().filter(|file| file.add.modification_time <= cutoff);
    let checks = old.map(|file| async {
        match location.store().head(&location.resolve(&file.add.path)?).await {
            Err(object_store::Error::NotFound { .. }) => Err(Error::InvalidOption(format!(
                "a vacuum has deleted the new files, which took longer to write than `{}`; \
                 lengthen it, or let no vacuum run meanwhile",
                properties::FILE_RETENTION
            ))),
            found => Ok(found.map(drop)?),
        }
    });
    in_order(STORAGE_CONCURRENCY, checks).await.map(drop)
}
