//! The last steps for a plan's new rows, once the values that they keep are known: identity values,
//! generated columns, constraints and row ids.

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::{nullif, take};
use arrow::datatypes::DataType;
use key_index::{Keep, Operation, ValueSource, replaced_rows};

use super::plan::Plan;
use crate::files::fetch_row_ids;
use crate::protocol::Definition;
use crate::{Error, Rejection, Result};

impl Plan {
    /// The definition that the commit writes, if any.
    pub(super) fn definition(&self) -> Result<Option<Definition>> {
        let rules = &self.rules;
        let count = |&column: &usize| {
            (column, self.needs_number(column).into_iter().filter(|&it| it).count())
        };
        let numbered = rules
            .rows
            .after_numbering(&rules.definition, rules.rows.identities.keys().map(count))?;
        Ok(numbered.or_else(|| rules.alters_table.then(|| rules.definition.clone())))
    }

    /// For each new row, whether the identity `column` is to give it a value.
    fn needs_number(&self, column: usize) -> Vec<bool> {
        let Some(keeps) = self.changes.keeps.get(&column) else { return Vec::new() };
        let lacks_value = |source| matches!(source, ValueSource::Change(row) if keeps[row as usize] == Keep::Absent);
        self.folded.sources(column).into_iter().map(lacks_value).collect()
    }

    /// Applies the rules that read a value which some row may keep. The others were applied to the changes.
    pub(super) fn complete(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let (rules, (schema, mut columns, len)) = (&self.rules.rows, rows.into_parts());
        for &column in rules.identities.keys().filter(|it| self.changes.keeps.contains_key(it)) {
            columns[column] =
                rules.numbered(column, &columns[column], self.needs_number(column), 0)?;
        }
        // The values of a soft-deleted row are not the change's, so they are generated anew.
        let is_flagged = || self.folded.written().map(|(_, it)| Some(it.is_flagged)).collect();
        for column in rules.generated_from(|input| self.folded.is_patchable(input)) {
            columns[column] = nullif(&columns[column], &is_flagged())?;
        }
        let (rows, rejections) = rules.apply(RecordBatch::try_new(schema, columns)?, |inputs| {
            inputs
                .iter()
                .any(|&column| self.folded.is_patchable(column))
                .then(|| BooleanArray::from(vec![true; len]))
        })?;
        if rejections.is_empty() {
            return Ok(rows);
        }
        let (keys, causes): (Vec<_>, _) =
            (self.folded.written().map(|(key, _)| key).collect(), self.last_changes());
        let of_change =
            |it: Rejection| Some(Rejection::new(causes[keys[it.row]]?, it.column, it.problem));
        let mut rejections: Vec<_> = rejections.into_iter().filter_map(of_change).collect();
        rejections.sort_by_key(|rejection| rejection.row);
        if rejections.is_empty() { Ok(rows) } else { Err(Error::RejectedRows(rejections)) }
    }

    /// By key, the caller's number of the change that made its row what it is.
    fn last_changes(&self) -> Vec<Option<usize>> {
        let changes = &self.changes;
        let mut last = vec![None; changes.keys.len()];
        for (row, operation) in changes.operations.iter().enumerate().skip(changes.touched_count) {
            match (operation, changes.keys.number_at(row)) {
                (Operation::Upsert | Operation::Delete, Some(key)) => {
                    last[key as usize] = Some(row)
                }
                (Operation::Truncate, _) => last.fill(Some(row)),
                _ => {}
            }
        }
        for (key, outcome) in self.folded.written() {
            if let (Some(ValueSource::Change(row)), false) = (outcome.after, outcome.is_flagged) {
                last[key] = Some(row as usize);
            }
        }
        last.into_iter().map(|row| Some(row? - changes.touched_count)).collect()
    }

    /// Under row tracking, the id that each new row takes over from the row that it replaces.
    pub(super) async fn inherited_row_ids(&self) -> Result<Option<ArrayRef>> {
        if !self.rules.layout().keeps_row_ids() {
            return Ok(None);
        }
        let (is_wanted, places) =
            replaced_rows(&self.folded, self.stored.len(), self.drops_all_files());
        let ids = fetch_row_ids(&self.rules.context, self.stored.positions(&is_wanted)).await?;
        Ok(Some(take(&ids, &places, None)?))
    }

    /// `rows` as a data file is to have them. Their commit version is left to the file's.
    pub(super) fn with_row_ids(
        &self,
        rows: RecordBatch,
        ids: Option<ArrayRef>,
    ) -> Result<RecordBatch> {
        let Some(ids) = ids else { return Ok(rows) };
        let columns =
            [rows.columns(), &[ids, new_null_array(&DataType::Int64, rows.num_rows())]].concat();
        Ok(RecordBatch::try_new(self.rules.layout().copied_schema.clone(), columns)?)
    }
}
