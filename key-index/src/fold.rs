//! Plays a commit's changes, in arrival order, over the rows that their keys have.
//!
//! It moves no value. It works out where each value of each resulting row is to be found, so that
//! only those stored values that survive need to be read.

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::row::Row;
use change_stream::Rejection;

use crate::{ChangeRows, Keep, LACKS_NOT_NULL, Operation, Roles, Sequences};

/// The row that a value comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueSource {
    /// A change, by its number.
    Change(u32),
    /// A stored row, by its number among those that were found.
    Stored(u32),
    /// The flag and the time of a soft delete in this commit.
    SoftDelete,
}

/// What the fold must know about the table beyond which keys it has.
#[derive(Debug, Default)]
pub struct StoredState {
    /// By stored row, whether it is soft-deleted. Empty where no change depends on that.
    pub is_flagged: Vec<bool>,
    /// For a table with sequence columns.
    pub sequences: Option<Sequences>,
}

/// The net effect of a commit on one key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The stored row that counted, of possibly several.
    pub before: Option<u32>,
    /// Where the values of the key's row come from, but for the patchable columns.
    pub after: Option<ValueSource>,
    /// Whether the key's stored rows give way to `after`.
    pub is_changed: bool,
    has_duplicates: bool,
    /// Whether the row ends soft-deleted.
    pub is_flagged: bool,
}

/// The net effect of a commit.
#[derive(Debug, Default)]
pub struct Folded {
    /// By key number.
    pub outcomes: Vec<Outcome>,
    /// The columns in which a row may have a value from another source than the rest, ascending.
    patchable: Vec<usize>,
    /// For each key, the source of each patchable column.
    patches: Vec<ValueSource>,
    /// The keys whose delete is to be remembered, with the source of its sequence value.
    pub(crate) deletes: Vec<(u32, ValueSource)>,
    /// The upserts that need an old row and have none.
    pub rejections: Vec<Rejection>,
    /// The changes that were older than their key's row or delete.
    pub late_change_count: u64,
}

impl Folded {
    /// The keys that end with a new row, in the order of those rows.
    pub fn written(&self) -> impl Iterator<Item = (usize, &Outcome)> {
        self.outcomes.iter().enumerate().filter(|(_, it)| it.is_changed && it.after.is_some())
    }

    /// All the rows of `changes` that cannot be applied, in order.
    pub fn all_rejections(&self, changes: &ChangeRows) -> Vec<Rejection> {
        let mut rejections = [&changes.rejections[..], &self.rejections].concat();
        rejections.sort_by_key(|rejection| rejection.row);
        rejections
    }

    /// For each key that ends with a new row, where that row's value in `column` comes from.
    pub fn sources(&self, column: usize) -> Vec<ValueSource> {
        let patch = self.patchable.binary_search(&column).ok();
        let source = |(key, outcome): (usize, &Outcome)| {
            let whole = outcome.after.filter(|_| outcome.is_changed)?;
            Some(patch.map_or(whole, |at| self.patches[key * self.patchable.len() + at]))
        };
        self.outcomes.iter().enumerate().filter_map(source).collect()
    }

    /// Whether a new row may have its value in `column` from another source than the rest.
    pub fn is_patchable(&self, column: usize) -> bool {
        self.patchable.contains(&column)
    }
}

/// The newest sequence value that a key has been seen with.
#[derive(Clone, Copy)]
struct Newest<'a> {
    value: Row<'a>,
    /// `None` if it is that of a delete that is remembered already.
    source: Option<ValueSource>,
    is_to_remember: bool,
}

struct Fold<'a> {
    roles: &'a Roles,
    changes: &'a ChangeRows,
    sequences: Option<&'a Sequences>,
    /// What the changes do with each patchable column.
    keeps: Vec<Option<&'a [Keep]>>,
    flags: Option<&'a BooleanArray>,
    /// By key number. Empty without sequence columns.
    newest: Vec<Option<Newest<'a>>>,
    folded: Folded,
}

/// Plays `changes` over the live rows that have their keys. `stored_keys` has the key of each such row,
/// oldest first.
pub fn fold(
    roles: &Roles,
    changes: &ChangeRows,
    stored_keys: &[u32],
    stored_state: &StoredState,
) -> Folded {
    let mut fold = Fold::new(roles, changes, stored_state.sequences.as_ref());
    fold.start_from(stored_keys, stored_state);
    if fold.heeds_only_last_changes() {
        // Going by key, not by arrival, spares a large commit a cache miss for each change.
        for (key, &row) in changes.keys.last_positions().iter().enumerate() {
            match changes.operations[row as usize] {
                Operation::Upsert => fold.upsert(row as usize, key, None),
                _ => _ = fold.delete(row as usize, key),
            }
        }
        return fold.finish();
    }
    let mut previous_keys = changes.rekeyed_rows.iter().zip(changes.operations.len()..).peekable();
    for (row, operation) in changes.operations.iter().enumerate() {
        let previous = previous_keys.next_if(|(rekeyed, _)| **rekeyed == row);
        let previous = previous.and_then(|(_, position)| changes.keys.number_at(position));
        match (operation, changes.keys.number_at(row)) {
            (Operation::Upsert, Some(key)) => {
                fold.upsert(row, key as usize, previous.map(|key| key as usize))
            }
            (Operation::Delete, Some(key)) => {
                let is_late = !fold.delete(row, key as usize);
                fold.folded.late_change_count += u64::from(is_late);
            }
            (Operation::Touch, Some(key)) => fold.touch(key as usize),
            (Operation::Truncate, _) => fold.truncate(row),
            _ => {}
        }
    }
    fold.finish()
}

impl<'a> Fold<'a> {
    fn new(roles: &'a Roles, changes: &'a ChangeRows, sequences: Option<&'a Sequences>) -> Self {
        let mut patchable: Vec<_> = changes.keeps.keys().copied().collect();
        if let Some(soft) = roles.soft_deletes() {
            patchable.extend([soft.flag, soft.time].iter().chain(&roles.sequence));
        }
        patchable.sort_unstable();
        patchable.dedup();
        let key_count = changes.keys.len();
        Self {
            roles,
            changes,
            sequences,
            keeps: patchable
                .iter()
                .map(|column| changes.keeps.get(column).map(Vec::as_slice))
                .collect(),
            flags: roles.soft.map(|soft| changes.rows.column(soft.flag).as_boolean()),
            newest: vec![None; if sequences.is_some() { key_count } else { 0 }],
            folded: Folded {
                outcomes: vec![Outcome::default(); key_count],
                patches: vec![ValueSource::SoftDelete; key_count * patchable.len()],
                patchable,
                ..Folded::default()
            },
        }
    }

    /// Whether each key's last change says all that becomes of it.
    fn heeds_only_last_changes(&self) -> bool {
        let is_plain = |it: &Operation| matches!(it, Operation::Upsert | Operation::Delete);
        self.keeps.is_empty()
            && self.sequences.is_none()
            && self.changes.rekeyed_rows.is_empty()
            && self.changes.operations.iter().all(is_plain)
    }

    fn start_from(&mut self, stored_keys: &[u32], stored_state: &StoredState) {
        for (number, &key) in (0..).zip(stored_keys) {
            let (key, source) = (key as usize, ValueSource::Stored(number));
            let outcome = &mut self.folded.outcomes[key];
            outcome.has_duplicates = outcome.before.is_some();
            let value = self.sequences.map(|sequences| sequences.of_stored.row(number as usize));
            if self.advance(key, value, Some(source)) {
                let outcome = &mut self.folded.outcomes[key];
                (outcome.before, outcome.after) = (Some(number), Some(source));
                outcome.is_flagged = stored_state.is_flagged.get(number as usize) == Some(&true);
                self.patches_of(key).fill(source);
            }
        }
        let Some(sequences) = self.sequences else { return };
        for (&key, value) in sequences.deleted_keys.iter().zip(&sequences.of_deletes) {
            // A row that is there was written after any delete of its key.
            if self.folded.outcomes[key as usize].before.is_none() {
                self.advance(key as usize, Some(value), None);
            }
        }
    }

    fn upsert(&mut self, row: usize, key: usize, previous: Option<usize>) {
        let previous = previous.filter(|&previous| previous != key);
        let sequence = self.sequence_of(row);
        let is_late = self.is_late(key, sequence);
        if is_late {
            self.folded.late_change_count += 1;
        } else {
            let is_live = |key: &usize| {
                self.folded.outcomes[*key].after.is_some() && !self.folded.outcomes[*key].is_flagged
            };
            let own = Some(key).filter(is_live);
            let old = previous.filter(is_live).or(own);
            if old.is_none() && self.reject_if_incomplete(row) {
                return;
            }
            let (source, width) = (ValueSource::Change(row as u32), self.keeps.len());
            for (at, keeps) in self.keeps.iter().enumerate() {
                let kept_from = match keeps.map_or(Keep::No, |keeps| keeps[row]) {
                    Keep::No => None,
                    Keep::UnderSameKey => own,
                    Keep::Absent | Keep::Unchanged => old,
                };
                self.folded.patches[key * width + at] =
                    kept_from.map_or(source, |old| self.folded.patches[old * width + at]);
            }
            self.advance(key, sequence, Some(source));
            let outcome = &mut self.folded.outcomes[key];
            (outcome.after, outcome.is_changed) = (Some(source), true);
            outcome.is_flagged =
                self.flags.is_some_and(|flags| flags.is_valid(row) && flags.value(row));
        }
        self.touch(key);
        if let Some(previous) = previous.filter(|_| !self.roles.ignores_deletes) {
            self.delete(row, previous);
        }
    }

    /// Rejects an upsert that needs an old row, given that there is none.
    fn reject_if_incomplete(&mut self, row: usize) -> bool {
        let rejection = self.changes.keeps.iter().find_map(|(&column, keeps)| {
            let field = &self.roles.fields[column];
            let problem = match keeps[row] {
                Keep::Unchanged => "is marked as unchanged, but the table has no row with that key",
                Keep::Absent if !field.is_nullable() && !self.roles.filled_in.contains(&column) => {
                    LACKS_NOT_NULL
                }
                _ => return None,
            };
            Some(Rejection::new(row - self.changes.touched_count, field.name(), problem))
        });
        let is_rejected = rejection.is_some();
        self.folded.rejections.extend(rejection);
        is_rejected
    }

    /// False if the delete comes too late.
    fn delete(&mut self, row: usize, key: usize) -> bool {
        self.touch(key);
        let (sequence, source) = (self.sequence_of(row), ValueSource::Change(row as u32));
        if !self.advance(key, sequence, Some(source)) {
            return false;
        }
        let outcome = self.folded.outcomes[key];
        match self.roles.soft_deletes().filter(|_| outcome.after.is_some()) {
            Some(soft) => {
                if !outcome.is_flagged {
                    self.patch(key, &[soft.flag, soft.time], ValueSource::SoftDelete);
                }
                // The flagged row is what remembers the delete.
                if sequence.is_some() {
                    self.patch(key, &self.roles.sequence, source);
                }
                self.folded.outcomes[key].is_flagged = true;
            }
            None => {
                self.folded.outcomes[key] = Outcome { after: None, is_changed: true, ..outcome };
                if let Some(Some(newest)) = self.newest.get_mut(key) {
                    newest.is_to_remember = true;
                }
            }
        }
        true
    }

    fn truncate(&mut self, row: usize) {
        for key in 0..self.folded.outcomes.len() {
            if self.folded.outcomes[key].after.is_some() {
                self.delete(row, key);
            }
        }
    }

    /// Any change to a key that the table has twice leaves one row.
    fn touch(&mut self, key: usize) {
        let outcome = &mut self.folded.outcomes[key];
        outcome.is_changed |= outcome.has_duplicates;
    }

    fn patch(&mut self, key: usize, columns: &[usize], source: ValueSource) {
        for at in 0..self.keeps.len() {
            if columns.contains(&self.folded.patchable[at]) {
                self.patches_of(key)[at] = source;
            }
        }
        self.folded.outcomes[key].is_changed = true;
    }

    fn patches_of(&mut self, key: usize) -> &mut [ValueSource] {
        let width = self.keeps.len();
        &mut self.folded.patches[key * width..][..width]
    }

    fn sequence_of(&self, row: usize) -> Option<Row<'a>> {
        let is_complete = || {
            self.roles.sequence.iter().all(|&column| self.changes.rows.column(column).is_valid(row))
        };
        self.sequences.filter(|_| is_complete()).map(|sequences| sequences.of_changes.row(row))
    }

    fn is_late(&self, key: usize, sequence: Option<Row<'_>>) -> bool {
        sequence.is_some_and(|value| self.newest[key].is_some_and(|newest| value < newest.value))
    }

    /// Notes that `key` has been seen with `sequence`. False if it has been seen with a newer one.
    fn advance(
        &mut self,
        key: usize,
        sequence: Option<Row<'a>>,
        source: Option<ValueSource>,
    ) -> bool {
        let is_late = self.is_late(key, sequence);
        if let Some(value) = sequence.filter(|_| !is_late) {
            self.newest[key] = Some(Newest { value, source, is_to_remember: false });
        }
        !is_late
    }

    fn finish(mut self) -> Folded {
        let to_remember = |(key, newest): (u32, &Option<Newest<'_>>)| {
            Some((key, newest.filter(|newest| newest.is_to_remember)?.source?))
        };
        self.folded.deletes = (0..).zip(&self.newest).filter_map(to_remember).collect();
        self.folded
    }
}
