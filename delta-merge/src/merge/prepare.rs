//! Writes the files that a plan needs, and makes the transaction that names them.

use std::collections::HashMap;
use std::sync::Arc;

use key_index::ColumnSources;

use super::MergeReport;
use super::plan::Plan;
use super::rules::Rules;
use crate::Result;
use crate::files::{
    DataFile, FileWriter, Label, ShardScope, WrittenVectors, rewrite_without, write_vectors,
};
use crate::log::{Anchor, DELETES_TXN, RememberedDeletes, Snapshot, Table, Transaction};
use crate::protocol::{Cdc, properties};
use crate::read::count_rows;
use crate::task::in_order;

type Files = Vec<Arc<DataFile>>;
/// Files, each with the positions of some of its rows.
pub(super) type RowsOfFiles = Vec<(Arc<DataFile>, Vec<u32>)>;

/// What the attempts at one commit have written. A later one uses it again if it would write the same.
#[derive(Debug, Default)]
pub(super) struct Written {
    pub(super) new_files: Option<(Vec<ColumnSources>, Files)>,
    removal: Option<Removal>,
}

/// The files that take the place of those that lose rows.
#[derive(Debug)]
pub(super) struct Removal {
    rows: RowsOfFiles,
    pub(super) replacements: Files,
    /// The size of the vectors, if the replacements are the same files with new ones.
    vector_bytes: Option<u64>,
}

/// A commit whose files are all stored.
pub(super) struct Prepared {
    pub(super) transaction: Transaction,
    pub(super) anchor: Anchor,
    pub(super) report: MergeReport,
    /// The remembered deletes after the commit, if it adds to them.
    pub(super) deletes: Option<RememberedDeletes>,
    new_files: Files,
}

impl Written {
    pub(super) async fn prepare(
        &mut self,
        table: &Table,
        plan: &Arc<Plan>,
        mut txns: Vec<(String, i64)>,
        deletes: &RememberedDeletes,
    ) -> Result<Prepared> {
        let (snapshot, rules, mut report) = (&table.snapshot, &plan.rules, plan.report());
        let (mut removed_rows, mut removed) = if plan.drops_all_files() {
            report.inserted_rows += std::mem::take(&mut report.updated_rows);
            report.deleted_rows = count_rows(&rules.context.location, snapshot).await?;
            (Vec::new(), snapshot.live_files())
        } else {
            let rows = plan.removed_rows();
            let files = files_of(&rows);
            (rows, files)
        };
        if !removed.is_empty() {
            rules.definition.check_allows_removal()?;
        }
        // Whole files that come and go tell readers of the feed all there is.
        let mut with_feed = rules.definition.records_changes() && !removed_rows.is_empty();
        let mut data_change = true;
        if rules.outdates_files && !plan.drops_all_files() {
            data_change = !removed.is_empty() || report.inserted_rows > 0;
            with_feed = rules.definition.records_changes();
            removed_rows = with_all_files(removed_rows, snapshot);
            removed = files_of(&removed_rows);
            if data_change && !removed.is_empty() {
                rules.definition.check_allows_removal()?;
            }
        }
        // The files of a rehearsal's net effect must tell the feed, as its steps may undo each other.
        with_feed &= !table.is_rehearsal();
        let to_remember = plan.deletes_to_remember()?;
        let remember = async {
            match to_remember {
                Some(columns) => deletes.with(rules, columns).await.map(Some),
                None => Ok(None),
            }
        };
        let ((new_files, change_files), removal, deletes, anchor) = futures::try_join!(
            write_rows(plan, with_feed, &mut self.new_files),
            remove_rows(rules, removed_rows, &mut self.removal),
            remember,
            table.check_anchor(),
        )?;

        removal.count_in(&mut report, &new_files, &change_files);
        txns.extend(deletes.as_ref().map(RememberedDeletes::txn));
        let mut transaction = Transaction {
            operation: "MERGE",
            data_change,
            definition: plan.definition()?,
            txns,
            removed,
            added: [&new_files[..], &removal.replacements].concat(),
            change_files,
        };
        let has_expiring_txns = rules.layout().property(properties::TXN_RETENTION).is_some();
        if has_expiring_txns && deletes.is_none() && !transaction.is_empty() {
            // The first release wrote it without the date that keeps it from expiring.
            let stored = snapshot.txns.get(DELETES_TXN);
            transaction.txns.extend(stored.map(|&id| (DELETES_TXN.to_owned(), id)));
        }
        Ok(Prepared { transaction, anchor, report, deletes, new_files })
    }

    /// Makes `prepared` remove `rows`, which are its own in files that have since got other vectors.
    pub(super) async fn remove_again(
        &mut self,
        rules: &Rules,
        rows: RowsOfFiles,
        prepared: &mut Prepared,
    ) -> Result<()> {
        prepared.transaction.removed = files_of(&rows);
        let removal = remove_rows(rules, rows, &mut self.removal).await?;
        prepared.transaction.added = [&prepared.new_files[..], &removal.replacements].concat();
        Ok(())
    }
}

impl Removal {
    /// Puts in `report` what a commit writes that has this removal and these other files.
    pub(super) fn count_in(&self, report: &mut MergeReport, new: &[Arc<DataFile>], feed: &[Cdc]) {
        let rewritten = self.replacements.iter().filter(|_| self.vector_bytes.is_none());
        let sizes: Vec<_> = new.iter().chain(rewritten).map(|file| file.add.size).collect();
        report.written_files = sizes.len() as u64;
        let other_sizes = feed.iter().map(|file| file.size).chain(self.vector_bytes);
        report.written_bytes = sizes.into_iter().chain(other_sizes).sum();
    }
}

fn files_of(rows: &RowsOfFiles) -> Files {
    rows.iter().map(|(file, _)| file.clone()).collect()
}

/// `rows`, and the other files of `table` with none.
fn with_all_files(rows: RowsOfFiles, table: &Snapshot) -> RowsOfFiles {
    let mut rows: HashMap<_, _> =
        rows.into_iter().map(|(file, rows)| (file.add.path.clone(), rows)).collect();
    table
        .files
        .iter()
        .map(|(path, file)| (file.clone(), rows.remove(path).unwrap_or_default()))
        .collect()
}

pub(super) async fn write_rows(
    plan: &Arc<Plan>,
    with_feed: bool,
    written: &mut Option<(Vec<ColumnSources>, Files)>,
) -> Result<(Files, Vec<Cdc>)> {
    let sources = plan.column_sources();
    let reusable =
        written.as_ref().filter(|(earlier, _)| *earlier == sources).map(|(_, files)| files.clone());
    if let Some(files) = reusable.clone().filter(|_| !with_feed) {
        return Ok((files, Vec::new()));
    }
    let is_reusable =
        sources.iter().all(ColumnSources::is_from_changes) && !plan.rules.layout().keeps_row_ids();
    let kept_sources = is_reusable.then(|| sources.clone());
    let (context, values) = (&plan.rules.context, plan.values(sources, with_feed).await?);
    let (files, workers) = (FileWriter(context), context.memory.workers());
    let data_files = async {
        if let Some(files) = reusable {
            return Ok(files);
        }
        let pieces = context.pieces(&values.new_rows);
        // Joining again what was cut for its size would only write it twice.
        let label = Label {
            is_full: pieces.len() > 1,
            shard: context.strict_scope().map(ShardScope::index),
            is_bulk: false,
        };
        let writes = pieces.into_iter().map(|rows| files.write(rows, label));
        Ok(in_order(workers, writes).await?.concat())
    };
    let pieces = values.feed_rows.iter().flat_map(|(rows, partition)| {
        context.pieces(rows).into_iter().map(move |piece| (piece, partition.clone()))
    });
    let change_files = in_order(workers, pieces.map(|(rows, at)| files.write_changes(rows, at)));
    let (data_files, change_files) = futures::try_join!(data_files, change_files)?;
    *written = kept_sources.map(|sources| (sources, data_files.clone()));
    Ok((data_files, change_files.concat()))
}

pub(super) async fn remove_rows<'a>(
    rules: &Rules,
    rows: RowsOfFiles,
    written: &'a mut Option<Removal>,
) -> Result<&'a Removal> {
    let is_same = |earlier: &Removal| {
        earlier.rows.len() == rows.len()
            && earlier.rows.iter().zip(&rows).all(|(a, b)| Arc::ptr_eq(&a.0, &b.0) && a.1 == b.1)
    };
    let removal = match written.take().filter(is_same) {
        Some(earlier) => earlier,
        None if rules.definition.allows_vectors() && !rules.outdates_files => {
            let WrittenVectors { files, bytes } =
                write_vectors(&rules.context.location, rows.clone()).await?;
            Removal { rows, replacements: files, vector_bytes: Some(bytes) }
        }
        None => Removal {
            replacements: rewrite_without(&rules.context, rows.clone()).await?,
            rows,
            vector_bytes: None,
        },
    };
    Ok(written.insert(removal))
}
