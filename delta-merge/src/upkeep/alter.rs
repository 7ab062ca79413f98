//! Commits an alteration while others write, with the table's files rewritten if it needs that.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Alteration;
use super::compact::reconcile;
use crate::Result;
use crate::files::{Rewrite, RewriteInput, TableContext, load_vectors, rewrite_from};
use crate::log::{Races, Snapshot, Table, Transaction};
use crate::protocol::{Draft, Layout};
use crate::task::in_order;

/// What [`TableUpkeep::alter`](crate::TableUpkeep::alter) did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AlterReport {
    /// The table's version afterwards. It is the one from before if nothing had to change.
    pub version: u64,
    /// The data files that were written again.
    pub rewritten_files: u64,
    /// The table features that readers need from now on, such as `columnMapping`.
    pub new_reader_features: Vec<String>,
}

pub(super) async fn alter(
    mut table: Table,
    alteration: &Alteration,
    context_for: impl Fn(&Arc<Layout>) -> Result<TableContext>,
) -> Result<AlterReport> {
    let mut races = Races::default();
    loop {
        let current = table.snapshot.definition.clone();
        let had_rows = !table.snapshot.files.is_empty();
        let mut draft = Draft::of(&current)?.mapping_if_needed(true);
        alteration.apply_to(&mut draft, had_rows)?;
        let (outdates_files, Some(definition)) = (draft.outdates_files, draft.finish_if_changed()?)
        else {
            return Ok(AlterReport { version: table.snapshot.version, ..AlterReport::default() });
        };
        let old_files_as = definition.layout.clone();
        let unmapped = match current.layout.shuns_mapping() && !definition.layout.shuns_mapping() {
            true => Draft::unmapped(&definition, &current.protocol)?,
            false => None,
        };
        let (outdates_files, definition) =
            (outdates_files || unmapped.is_some(), unmapped.unwrap_or(definition));
        let new_reader_features = definition.protocol.new_reader_features(&current.protocol);
        let (context, mut copies) = (context_for(&definition.layout)?, HashMap::new());

        // Other writers' rows do not change the definition, so the copies last through lost races.
        while Arc::ptr_eq(table.snapshot.layout(), &current.layout)
            && (had_rows || table.snapshot.files.is_empty())
        {
            let mut transaction = match outdates_files {
                true => {
                    swap_all_files(&table.snapshot, &old_files_as, &context, &mut copies).await?
                }
                false => Transaction::default(),
            };
            (transaction.operation, transaction.definition) =
                ("CHANGE COLUMN", Some(definition.clone()));
            if table.try_commit(&transaction).await? {
                let (version, rewritten_files) =
                    (table.snapshot.version, transaction.removed.len() as u64);
                return Ok(AlterReport { version, rewritten_files, new_reader_features });
            }
            table.pause_or_ask_for_turn(&mut races).await?;
        }
    }
}

/// The commit that swaps each live file for its copy. `copies` has those made so far, by their source.
async fn swap_all_files(
    snapshot: &Snapshot,
    old_files_as: &Layout,
    context: &TableContext,
    copies: &mut HashMap<String, Arc<Rewrite>>,
) -> Result<Transaction> {
    loop {
        let transaction =
            reconcile(snapshot, context, &Vec::from_iter(copies.values().cloned())).await?;
        let swapped: HashSet<_> = transaction.removed.iter().map(|file| &file.add.path).collect();
        let mut left = snapshot.live_files();
        left.retain(|file| !swapped.contains(&file.add.path));
        if left.is_empty() {
            return Ok(transaction);
        }
        let vectors = load_vectors(&context.location, &left).await?;
        let rewrites = left.iter().cloned().zip(vectors).map(|(file, deleted)| {
            rewrite_from(old_files_as, context, vec![RewriteInput { file, deleted }], Ok)
        });
        let rewrites =
            in_order(context.memory.workers(), rewrites).await?.into_iter().map(Arc::new);
        copies.extend(left.iter().map(|file| file.add.path.clone()).zip(rewrites));
    }
}
