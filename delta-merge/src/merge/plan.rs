//! What a commit does to one version of the table: the rows that come and the rows that go.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, TimestampMicrosecondArray,
};
use arrow::compute::{interleave, interleave_record_batch};
use key_index::{
    ChangeRows, ColumnSources, Folded, Keep, Operation, SequenceValues, Sequences, StoredState,
    deletes_to_remember, fold,
};

use super::row_ages::RowAges;
use super::rules::Rules;
use crate::feed::{ChangeType, with_change_types};
use crate::files::{DataFile, check_zone_is_known, load_vectors, time_of_unknown_zone};
use crate::log::{RememberedDeletes, Snapshot};
use crate::lookup::{Fetched, StoredRows};
use crate::protocol::PartitionValues;
use crate::task::blocking;
use crate::{MergeReport, Rejection, Result};

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) rules: Arc<Rules>,
    pub(super) changes: Arc<ChangeRows>,
    pub(super) stored: StoredRows,
    pub(super) folded: Folded,
    /// By stored row, whether it leaves the table.
    is_removed: Vec<bool>,
    /// The sequence values of the stored rows, by column.
    stored_sequences: Vec<ArrayRef>,
}

/// The values that a commit writes.
#[derive(Debug)]
pub(super) struct Values {
    pub(super) new_rows: RecordBatch,
    /// The rows for the change feed, if they were asked for, with their partition where it must be
    /// spelt as their file spells it.
    pub(super) feed_rows: Vec<(RecordBatch, Option<PartitionValues>)>,
}

impl Plan {
    pub(super) async fn new(
        rules: Arc<Rules>,
        changes: Arc<ChangeRows>,
        files: &[Arc<DataFile>],
        deletes: &RememberedDeletes,
        ages: Option<&RowAges>,
    ) -> Result<Self> {
        let compared = [&rules.key[..], &rules.sequence].concat();
        rules.context.trim_kept_rows(files);
        for file in files {
            check_zone_is_known(rules.layout(), &compared, &file.add.partition_values)?;
        }
        let mut stored = StoredRows::locate(&rules.context, files, &changes.keys).await?;
        if let Some(ages) = ages {
            ages.sort(&mut stored, &rules).await?;
        }
        let mut stored_state = StoredState {
            is_flagged: fetch_flags(&rules, &changes, &stored).await?,
            sequences: None,
        };
        let (mut stored_sequences, mut remembered) = (Vec::new(), None);
        if !rules.sequence.is_empty() {
            let fetched =
                stored.fetch(&rules.context, &rules.sequence, &vec![true; stored.len()]).await?;
            stored_sequences = fetched.values.columns().to_vec();
            remembered = Some(deletes.find(&rules, &changes.keys).await?);
        }
        blocking(move || {
            let stored_keys = Vec::from_iter(stored.hits().map(|hit| hit.key));
            if let Some((keys, of_deletes)) = remembered {
                let of_stored =
                    SequenceValues { keys: stored_keys.clone(), columns: stored_sequences.clone() };
                let of_deletes = SequenceValues { keys, columns: of_deletes.columns().to_vec() };
                stored_state.sequences =
                    Some(Sequences::new(&rules.roles, &changes, &of_stored, of_deletes)?);
            }
            let folded = fold(&rules.roles, &changes, &stored_keys, &stored_state);
            let is_removed =
                stored.hits().map(|hit| folded.outcomes[hit.key as usize].is_changed).collect();
            Ok(Self { rules, changes, stored, folded, is_removed, stored_sequences })
        })
        .await
    }

    /// Whether the plan, made for the files `then`, is what it would be for those of `now`: other
    /// writers have neither added any of its keys, nor changed the files that hold them but to delete
    /// other rows.
    pub(super) async fn holds_for(&self, then: &[Arc<DataFile>], now: &Snapshot) -> Result<bool> {
        if self.changes.has_truncate() {
            return Ok(false);
        }
        let mut known: HashSet<_> = then.iter().map(|file| Arc::as_ptr(file).addr()).collect();
        let (mut located, mut current) = (Vec::new(), Vec::new());
        for found in &self.stored.located {
            match now.files.get(&found.file.add.path) {
                Some(file) if known.contains(&Arc::as_ptr(file).addr()) => {}
                Some(file) => {
                    known.insert(Arc::as_ptr(file).addr());
                    located.push(found);
                    current.push(file.clone());
                }
                None => return Ok(false),
            }
        }
        let vectors = load_vectors(&self.rules.options.location, &current).await?;
        let has_lost_only_others = located.iter().zip(vectors).all(|(found, deleted)| {
            found.file.loaded_vector().is_some_and(|earlier| earlier.is_subset(&deleted))
                && found.hits.iter().all(|hit| !deleted.contains(hit.row))
        });
        if !has_lost_only_others {
            return Ok(false);
        }
        let is_new = |file: &&Arc<DataFile>| !known.contains(&Arc::as_ptr(file).addr());
        let changed: Vec<_> = now.files.values().filter(is_new).cloned().collect();
        Ok(StoredRows::locate(&self.rules.context, &changed, &self.changes.keys).await?.len() == 0)
    }

    /// Whether a new row keeps a value of a stored row whose key the table has more than once.
    pub(super) fn keeps_value_of_duplicate(&self) -> bool {
        let outcomes = &self.folded.outcomes;
        if outcomes.iter().filter(|it| it.before.is_some()).count() == self.stored.len() {
            return false;
        }
        let mut row_counts = vec![0_u32; outcomes.len()];
        self.stored.hits().for_each(|hit| row_counts[hit.key as usize] += 1);
        self.column_sources().iter().any(|group| {
            let is_kept = group.stored_rows(self.stored.len());
            self.stored
                .hits()
                .zip(is_kept)
                .any(|(hit, is_kept)| is_kept && row_counts[hit.key as usize] > 1)
        })
    }

    /// Whether the commit truncates the table by dropping its files.
    pub(super) fn drops_all_files(&self) -> bool {
        self.changes.has_truncate() && !self.rules.truncates_row_by_row()
    }

    pub(super) fn rejections(&self) -> Vec<Rejection> {
        self.folded.all_rejections(&self.changes)
    }

    /// The rows that leave the table, file by file.
    pub(super) fn removed_rows(&self) -> Vec<(Arc<DataFile>, Vec<u32>)> {
        self.stored.positions(&self.is_removed)
    }

    pub(super) fn report(&self) -> MergeReport {
        let updated_rows =
            self.folded.written().filter(|(_, it)| it.before.is_some()).count() as u64;
        MergeReport {
            late_change_count: self.folded.late_change_count,
            inserted_rows: self.folded.written().count() as u64 - updated_rows,
            updated_rows,
            deleted_rows: self.is_removed.iter().filter(|&&is_removed| is_removed).count() as u64
                - updated_rows,
            added_columns: self.rules.column_changes.added.clone(),
            schema_changes: self.rules.column_changes.notes.clone(),
            ..MergeReport::default()
        }
    }

    pub(super) fn column_sources(&self) -> Vec<ColumnSources> {
        ColumnSources::of(&self.folded, self.rules.roles.fields.len())
    }

    /// Gathers the new rows, reading the stored values that they keep.
    pub(super) async fn values(
        self: &Arc<Self>,
        groups: Vec<ColumnSources>,
        with_feed: bool,
    ) -> Result<Values> {
        let context = &self.rules.context;
        let all_columns = context.layout.all_columns();
        // The feed needs every removed row, and any value that is kept is in one of those or, after
        // a key change whose delete was ignored, in a row that stays.
        let mut wanted: Vec<_> =
            groups.iter().map(|group| group.stored_rows(self.stored.len())).collect();
        for (group, is_wanted) in
            groups.iter().zip(&wanted).filter(|_| !context.layout.partition_columns.is_empty())
        {
            for (file, _) in self.stored.positions(is_wanted) {
                check_zone_is_known(&context.layout, &group.columns, &file.add.partition_values)?;
            }
        }
        let mut fetches = Vec::new();
        if with_feed {
            let is_wanted = |row| self.is_removed[row] || wanted.iter().any(|wanted| wanted[row]);
            let is_wanted: Vec<_> = (0..self.stored.len()).map(is_wanted).collect();
            fetches.push(self.stored.fetch(context, &all_columns, &is_wanted).await?);
        } else {
            for (group, is_wanted) in groups.iter().zip(wanted.drain(..)) {
                fetches.push(self.stored.fetch(context, &group.columns, &is_wanted).await?);
            }
        }
        let (plan, row_ids) = (self.clone(), self.inherited_row_ids().await?);
        blocking(move || {
            let context = &plan.rules.context;
            let now_micros = context.clock.now_millis().saturating_mul(1000);
            let mut columns = plan.changes.rows.columns().to_vec();
            for (number, group) in groups.iter().enumerate() {
                let fetched = &fetches[if with_feed { 0 } else { number }];
                let places = group.places(&fetched.places);
                for (at, &column) in group.columns.iter().enumerate() {
                    let stored = fetched.column(if with_feed { column } else { at });
                    columns[column] = plan.gather(column, stored, &places, now_micros)?;
                }
            }
            let new_rows =
                plan.complete(RecordBatch::try_new(context.layout.rows_schema.clone(), columns)?)?;
            let feed_rows = match with_feed {
                true => plan.with_partitions(plan.feed_rows(&fetches[0], &new_rows)?),
                false => Vec::new(),
            };
            Ok(Values { new_rows: plan.with_row_ids(new_rows, row_ids)?, feed_rows })
        })
        .await
    }

    fn gather(
        &self,
        column: usize,
        stored: &ArrayRef,
        places: &[(usize, usize)],
        now_micros: i64,
    ) -> Result<ArrayRef> {
        let changed = self.changes.rows.column(column);
        let soft_delete: ArrayRef = match self.rules.roles.soft_deletes() {
            Some(soft) if soft.flag == column => Arc::new(BooleanArray::from(vec![true])),
            Some(soft) if soft.time == column => {
                let now: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![now_micros]));
                crate::schema::conform(&now, self.rules.layout().field(column))?
            }
            _ => changed.slice(0, 0),
        };
        Ok(interleave(&[changed.as_ref(), stored.as_ref(), soft_delete.as_ref()], places)?)
    }

    fn feed_rows(&self, old_rows: &Fetched, new_rows: &RecordBatch) -> Result<RecordBatch> {
        let (mut places, mut types) = (Vec::new(), Vec::new());
        for (number, hit) in (0..).zip(self.stored.hits()) {
            let outcome = self.folded.outcomes[hit.key as usize];
            if outcome.is_changed {
                let is_updated = outcome.before == Some(number) && outcome.after.is_some();
                places.push((0, old_rows.place(number)));
                types.push(if is_updated { ChangeType::Preimage } else { ChangeType::Delete });
            }
        }
        for (row, (_, outcome)) in self.folded.written().enumerate() {
            places.push((1, row));
            types.push(if outcome.before.is_some() {
                ChangeType::Postimage
            } else {
                ChangeType::Insert
            });
        }
        with_change_types(&interleave_record_batch(&[&old_rows.values, new_rows], &places)?, types)
    }

    /// Sets the old rows, with which `feed_rows` start, apart by file if their partition cannot be
    /// spelt anew.
    fn with_partitions(
        &self,
        feed_rows: RecordBatch,
    ) -> Vec<(RecordBatch, Option<PartitionValues>)> {
        let (layout, mut start, mut runs) = (self.rules.layout(), 0, Vec::new());
        let has_unknown_zone = |file: &DataFile| {
            time_of_unknown_zone(layout, &layout.partition_columns, &file.add.partition_values)
                .is_some()
        };
        if self.stored.located.iter().any(|found| has_unknown_zone(&found.file)) {
            for (file, rows) in self.removed_rows() {
                runs.push((
                    feed_rows.slice(start, rows.len()),
                    Some(file.add.partition_values.clone()),
                ));
                start += rows.len();
            }
        }
        runs.push((feed_rows.slice(start, feed_rows.num_rows() - start), None));
        runs
    }

    /// The key columns and then the sequence columns of the deletes to remember, if there are any.
    pub(super) fn deletes_to_remember(&self) -> Result<Option<Vec<ArrayRef>>> {
        Ok(deletes_to_remember(
            &self.rules.roles,
            &self.changes,
            &self.folded,
            &self.stored_sequences,
        )?)
    }
}

/// Which stored rows are soft-deleted, read only for the keys where that matters.
async fn fetch_flags(
    rules: &Rules,
    changes: &ChangeRows,
    stored: &StoredRows,
) -> Result<Vec<bool>> {
    let Some(soft) = rules.roles.soft else { return Ok(Vec::new()) };
    let mut matters = vec![changes.has_truncate(); changes.keys.len()];
    let depends_on_flag = |&row: &usize| {
        changes.operations[row] == Operation::Delete && rules.roles.soft_deletes().is_some()
            || changes.keeps.values().any(|keeps| keeps[row] != Keep::No)
    };
    let row_count = changes.operations.len();
    let positions = (0..row_count)
        .filter(depends_on_flag)
        .chain(row_count..row_count + changes.rekeyed_rows.len());
    for key in positions.filter_map(|position| changes.keys.number_at(position)) {
        matters[key as usize] = true;
    }
    let is_wanted: Vec<_> = stored.hits().map(|hit| matters[hit.key as usize]).collect();
    let fetched = stored.fetch(&rules.context, &[soft.flag], &is_wanted).await?;
    let mut flags = fetched.column(0).as_boolean().iter();
    Ok(is_wanted
        .into_iter()
        .map(|is_wanted| is_wanted && flags.next() == Some(Some(true)))
        .collect())
}
