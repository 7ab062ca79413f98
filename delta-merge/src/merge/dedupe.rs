//! Leaves one row of each key, in one commit that is planned and written a slice at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::changes::admit;
use super::options::Options;
use super::plan::Plan;
use super::prepare::{remove_rows, write_rows};
use super::row_ages::RowAges;
use super::rules::Rules;
use super::{Commit, MergeReport};
use crate::log::{Races, RememberedDeletes, Snapshot, Table, Transaction};
use crate::lookup::RepeatedRows;
use crate::read::count_rows;
use crate::{Error, Result};

/// Decoded rows are taken to be this many times their size in Parquet.
const EXPANSION: u64 = 4;
/// What a plan takes for each row that it finds, and Arrow for each value.
const PLAN_BYTES_PER_ROW: u64 = 100;
const BYTES_PER_VALUE: u64 = 16;

/// Which row of a key stays, where no sequence column tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Survivor {
    LastWritten,
    InNewestFile,
}

pub(super) async fn deduplicate(
    options: &Arc<Options>,
    table: &mut Table,
    deletes: &mut RememberedDeletes,
    survivor: Survivor,
) -> Result<MergeReport> {
    table.catch_up_if_stale().await?;
    let mut races = Races::default();
    loop {
        // Any other commit may bring new duplicates, so a lost race starts the search over.
        match attempt(options, table, deletes, survivor).await {
            Ok(Some(report)) => return Ok(MergeReport { retries: races.lost_count(), ..report }),
            Ok(None) => {}
            Err(Error::Storage(object_store::Error::NotFound { .. }))
                if table.catch_up().await? => {}
            Err(error) => return Err(error),
        }
        table.pause_or_ask_for_turn(&mut races).await?;
    }
}

async fn attempt(
    options: &Arc<Options>,
    table: &mut Table,
    deletes: &mut RememberedDeletes,
    survivor: Survivor,
) -> Result<Option<MergeReport>> {
    let (snapshot, files) = (&table.snapshot, table.snapshot.live_files());
    let mut rules = Rules::new(options, &snapshot.definition, None)?;
    let key_reader = rules.context.reader(&rules.key);
    let repeated = RepeatedRows::find(&key_reader, files.clone(), &options.memory).await?;
    if repeated.places.last.is_empty() {
        let has_moved_on = table.exists() && table.catch_up().await?;
        return Ok((!has_moved_on).then(MergeReport::default));
    }
    rules.definition.check_allows_removal()?;
    let slice_len = slice_len(&rules, snapshot, &repeated).await?;
    if repeated.places.last.len() > slice_len as u64 {
        // Without an index each slice would scan the table.
        let indexing = Arc::new(Options { keeps_index: true, ..Options::clone(options) });
        rules = Rules::new(&indexing, &snapshot.definition, None)?;
    }
    let mut ages = None;
    if !rules.sequence.is_empty() {
        deletes.follow(&options.location, snapshot).await?;
    } else if survivor == Survivor::LastWritten {
        ages = Some(RowAges::read(&table.log, snapshot).await?);
    }

    let (mut report, mut removed_rows) = (MergeReport::default(), BTreeMap::new());
    let mut transaction = Transaction {
        operation: "MERGE",
        data_change: true,
        definition: rules.alters_table.then(|| rules.definition.clone()),
        ..Transaction::default()
    };
    for rows in repeated.last_rows(slice_len) {
        let keys = vec![key_reader.read_positions(rows).await?];
        let changes = admit(&rules, keys, &Commit::new()).await?;
        let plan = Plan::new(rules.clone(), changes, &files, deletes, ages.as_ref()).await?;
        let (plan, with_feed) = (Arc::new(plan), rules.definition.records_changes());
        let (added, change_files) = write_rows(&plan, with_feed, &mut None).await?;
        transaction.added.extend(added);
        transaction.change_files.extend(change_files);
        for (file, rows) in plan.removed_rows() {
            removed_rows.entry(file.add.path.clone()).or_insert((file, Vec::new())).1.extend(rows);
        }
        let of_slice = plan.report();
        report.updated_rows += of_slice.updated_rows;
        report.deleted_rows += of_slice.deleted_rows;
    }
    removed_rows.values_mut().for_each(|(_, rows)| rows.sort_unstable());
    transaction.removed = removed_rows.values().map(|(file, _)| file.clone()).collect();
    let mut removal = None;
    let removal = remove_rows(&rules, removed_rows.into_values().collect(), &mut removal).await?;
    removal.count_in(&mut report, &transaction.added, &transaction.change_files);
    transaction.added.extend(removal.replacements.iter().cloned());
    let has_landed = table.try_commit(&transaction).await?;
    Ok(has_landed.then_some(MergeReport { version: Some(table.snapshot.version), ..report }))
}

/// How many keys have rows that fill a piece of work.
async fn slice_len(rules: &Rules, snapshot: &Snapshot, repeated: &RepeatedRows) -> Result<usize> {
    let row_count = count_rows(&rules.context.location, snapshot).await? + 1;
    let row_bytes = snapshot.file_bytes() * EXPANSION / row_count
        + rules.layout().schema.fields().len() as u64 * BYTES_PER_VALUE
        + PLAN_BYTES_PER_ROW;
    let rows_per_key = repeated.places.earlier.len().div_ceil(repeated.places.last.len());
    Ok((rules.context.memory.piece_bytes() as u64 / (row_bytes * rows_per_key)) as usize)
}
