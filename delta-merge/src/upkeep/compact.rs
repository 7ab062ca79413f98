//! Rewrites groups of files while commits go on, and carries over the deletes that land meanwhile.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::policy::Group;
use crate::Result;
use crate::files::{
    DataFile, Rewrite, RewriteInput, TableContext, load_vectors, rewrite, write_vectors,
};
use crate::log::{Races, Snapshot, Table, Transaction};
use crate::schema::stored_name;
use crate::task::{blocking, in_order};

/// What compaction did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OptimizeReport {
    /// The table's version afterwards.
    pub version: u64,
    /// The data files that were replaced.
    pub removed_files: u64,
    /// Their size.
    pub removed_bytes: u64,
    /// The data files that replaced them.
    pub written_files: u64,
    /// Their size.
    pub written_bytes: u64,
}

#[derive(Debug, Clone)]
pub(super) struct Compactor {
    pub(super) table: Arc<Mutex<Table>>,
    /// As of some earlier version. `context_for` finds its key columns again in each later one.
    pub(super) context: TableContext,
}

impl Compactor {
    pub(super) fn new(table: Arc<Mutex<Table>>, context: TableContext) -> Self {
        Self { table, context }
    }

    /// Compacts, a commit at a time, until `choose` has nothing more.
    pub(super) async fn run(
        &self,
        choose: impl Fn(&Snapshot) -> Vec<Group>,
    ) -> Result<OptimizeReport> {
        let mut report = OptimizeReport::default();
        let mut races = Races::default();
        loop {
            let mut table = self.table.lock().await;
            table.catch_up_if_stale().await?;
            let groups = choose(&table.snapshot);
            if groups.is_empty() {
                return Ok(OptimizeReport { version: table.snapshot.version, ..report });
            }
            let context = self.context_for(&table.snapshot)?;
            // Without vectors a commit can undo all the work, so after that it has to wait.
            let held = (races.lost_count() > 0 && !table.snapshot.definition.allows_vectors())
                .then_some(table);
            let rewrites = rewrite_groups(&context, groups).await?;
            let mut table = match held {
                Some(table) => table,
                None => self.table.lock().await,
            };
            let landed = commit(&mut table, &context, &rewrites).await?;
            drop(table);
            match landed {
                Some(transaction) => {
                    report.count(&transaction);
                    races = Races::default();
                }
                None => races.pause().await?,
            }
        }
    }

    fn context_for(&self, snapshot: &Snapshot) -> Result<TableContext> {
        let (earlier, layout) = (&self.context.layout, snapshot.layout().clone());
        let present_name = |&at: &usize| {
            let same = layout.stored_position(stored_name(earlier.field(at)));
            same.map_or(earlier.field(at), |at| layout.field(at)).name()
        };
        let names: Vec<_> = self.context.key.iter().map(present_name).collect();
        let key = layout.positions(&names, "a key column")?.into();
        Ok(TableContext { key, layout, ..self.context.clone() })
    }
}

impl OptimizeReport {
    fn count(&mut self, transaction: &Transaction) {
        let bytes = |files: &[Arc<DataFile>]| files.iter().map(|file| file.add.size).sum::<u64>();
        let (removed, added) = (&transaction.removed, &transaction.added);
        tracing::debug!(removed_files = removed.len(), written_bytes = bytes(added), "compacted");
        self.removed_files += removed.len() as u64;
        self.removed_bytes += bytes(removed);
        self.written_files += added.len() as u64;
        self.written_bytes += bytes(added);
    }
}

async fn rewrite_groups(context: &TableContext, groups: Vec<Group>) -> Result<Vec<Arc<Rewrite>>> {
    let mut vectors = load_vectors(&context.location, &groups.concat()).await?.into_iter();
    let rewrites = groups.into_iter().map(|group| {
        let sources = group
            .into_iter()
            .zip(&mut vectors)
            .map(|(file, deleted)| RewriteInput { file, deleted });
        rewrite(context, sources.collect())
    });
    Ok(in_order(context.memory.workers(), rewrites).await?.into_iter().map(Arc::new).collect())
}

/// Commits those of `rewrites` that still hold. `None` if none does.
async fn commit(
    table: &mut Table,
    context: &TableContext,
    rewrites: &[Arc<Rewrite>],
) -> Result<Option<Transaction>> {
    let mut races = Races::default();
    while table.snapshot.layout().stores_like(&context.layout) {
        let transaction = reconcile(&table.snapshot, context, rewrites).await?;
        if transaction.is_empty() {
            break;
        }
        if table.try_commit(&transaction).await? {
            return Ok(Some(transaction));
        }
        table.pause_or_ask_for_turn(&mut races).await?;
    }
    Ok(None)
}

/// The commit that swaps the sources, as `snapshot` has them, for their copies.
pub(super) async fn reconcile(
    snapshot: &Snapshot,
    context: &TableContext,
    rewrites: &[Arc<Rewrite>],
) -> Result<Transaction> {
    let as_now = |source: &RewriteInput| snapshot.files.get(&source.file.add.path).cloned();
    let current: Vec<Vec<_>> =
        rewrites.iter().map(|rewrite| rewrite.sources.iter().map(as_now).collect()).collect();
    load_vectors(
        &context.location,
        &current.iter().flatten().flatten().cloned().collect::<Vec<_>>(),
    )
    .await?;

    let (allows_vectors, rewrites) = (snapshot.definition.allows_vectors(), rewrites.to_vec());
    let (mut transaction, deletions) = blocking(move || {
        let mut transaction = Transaction { operation: "OPTIMIZE", ..Transaction::default() };
        let mut deletions = Vec::new();
        for (rewrite, current) in rewrites.iter().zip(current) {
            let Some(deleted) = deleted_since(rewrite, &current) else { continue };
            if !allows_vectors && deleted.iter().any(|rows| !rows.is_empty()) {
                continue;
            }
            transaction.removed.extend(current.into_iter().flatten());
            for (file, rows) in rewrite.files().zip(deleted) {
                if rows.is_empty() {
                    transaction.added.push(file)
                } else {
                    deletions.push((file, rows))
                }
            }
        }
        Ok((transaction, deletions))
    })
    .await?;
    transaction.added.extend(write_vectors(&context.location, deletions).await?.files);
    Ok(transaction)
}

/// For each new file, the ascending rows whose originals have gone since they were copied. `None`
/// if the copy is of no use: all its sources have gone, or a row that it lacks has been restored.
fn deleted_since(rewrite: &Rewrite, current: &[Option<Arc<DataFile>>]) -> Option<Vec<Vec<u32>>> {
    current.iter().flatten().next()?;
    let mut deleted = vec![Vec::new(); rewrite.files().count()];
    for (at, (source, current)) in rewrite.sources.iter().zip(current).enumerate() {
        let mut gone = match current {
            Some(file) => {
                file.loaded_vector().filter(|now| now.is_superset(&source.deleted))?.clone()
            }
            // Its rows were deleted, or live on in another writer's file.
            None => (0..u32::try_from(source.file.row_count()?).ok()?).collect(),
        };
        gone -= source.deleted.as_ref();
        for (output, row) in rewrite.moved(at, gone.into_iter()) {
            deleted[output].push(row);
        }
    }
    deleted.iter_mut().for_each(|rows| rows.sort_unstable());
    Some(deleted)
}
