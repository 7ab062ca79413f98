//! Reads the columns that describe each change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, filter};
use arrow::datatypes::{DataType, Field};
use change_stream::{Rejection, position_of};

use super::{ChangeRows, Keep, NULL_IN_NOT_NULL, Operation, Roles};
use crate::{DistinctKeys, Error, Keys, Result};

/// What only a table's format knows about its columns.
pub trait TableColumns {
    /// The sink's error.
    type Error: From<Error>;

    /// The column that has or had this name.
    fn position_of(&self, name: &str) -> Option<usize>;

    /// The `values` of `source` in the type of `column`.
    fn conform(
        &self,
        source: &Field,
        values: &ArrayRef,
        column: usize,
    ) -> Result<ArrayRef, Self::Error>;
}

/// Takes in a commit's batches one by one. Rows are numbered through all of them, the touched keys first.
#[derive(Debug)]
pub struct Intake<'a> {
    roles: &'a Roles,
    row_count: usize,
    touched_count: usize,
    operations: Vec<Operation>,
    keeps: BTreeMap<usize, Vec<Keep>>,
    rekeyed_rows: Vec<usize>,
    previous_keys: Vec<Vec<ArrayRef>>,
    rejections: Vec<Rejection>,
}

impl<'a> Intake<'a> {
    /// For `touched_count` keys that are only [touched](Operation::Touch), and then `change_count` changes,
    /// of which those with the numbers `skipped` among them are left out.
    pub fn new(
        roles: &'a Roles,
        touched_count: usize,
        change_count: usize,
        skipped: &BTreeSet<usize>,
    ) -> Self {
        let mut operations = vec![Operation::Touch; touched_count];
        operations.resize(touched_count + change_count, Operation::Upsert);
        skipped
            .range(..change_count)
            .for_each(|row| operations[touched_count + row] = Operation::Skip);
        let (keeps, rekeyed_rows, previous_keys, rejections) = Default::default();
        Self {
            roles,
            row_count: touched_count,
            touched_count,
            operations,
            keeps,
            rekeyed_rows,
            previous_keys,
            rejections,
        }
    }

    /// Takes the next batch. `binding` says where it has each of the table's columns.
    pub fn take<T: TableColumns>(
        &mut self,
        batch: &RecordBatch,
        binding: &[Option<usize>],
        table: &T,
    ) -> Result<(), T::Error> {
        let start = self.row_count;
        self.row_count += batch.num_rows();
        self.read_operations(batch, start)?;
        self.note_kept_columns(binding, start)?;
        self.read_unchanged(batch, binding, start, table)?;
        self.read_previous_keys(batch, binding, start, table)
    }

    fn read_operations(&mut self, batch: &RecordBatch, start: usize) -> Result<()> {
        let roles = self.roles;
        let Some(name) = &roles.op_column else { return Ok(()) };
        let column = column_named(batch, name).ok_or_else(|| {
            Error::column(name, "should hold the operation, but the source has no such column")
        })?;
        let texts = cast(column, &DataType::Utf8View)
            .map_err(|_| Error::column(name, "holds the operation, so it must be text"))?;
        for (row, text) in (start..).zip(texts.as_string_view()) {
            match text.and_then(Operation::parse) {
                Some(Operation::Upsert) => {}
                Some(_) if roles.ignores_deletes => self.operations[row] = Operation::Skip,
                Some(_) if self.operations[row] == Operation::Skip => {}
                Some(operation) => self.operations[row] = operation,
                None => {
                    let found = text.map_or("NULL".to_owned(), |text| format!("`{text:.40}`"));
                    self.reject(
                        row,
                        name,
                        format!("is {found}, not one of {}", Operation::EXPECTED),
                    );
                }
            }
        }
        Ok(())
    }

    fn note_kept_columns(&mut self, binding: &[Option<usize>], start: usize) -> Result<()> {
        let (roles, rows) = (self.roles, start..self.row_count);
        let is_soft =
            |column| roles.soft.is_some_and(|soft| column == soft.flag || column == soft.time);
        let needs_key = self.operations[rows.clone()]
            .iter()
            .any(|op| !matches!(op, Operation::Truncate | Operation::Skip));
        for (column, field) in roles.fields.iter().enumerate() {
            let keep = match binding[column] {
                None if needs_key && roles.key.contains(&column) => {
                    return Err(Error::column(
                        field.name(),
                        "is in the key, but the source has no such column",
                    ));
                }
                _ if !roles.can_keep(column) || is_soft(column) => continue,
                None => Keep::Absent,
                Some(_) if roles.insert_only.contains(&column) => Keep::UnderSameKey,
                Some(_) => continue,
            };
            self.keeps_of(column)[rows.clone()].fill(keep);
        }
        Ok(())
    }

    fn read_unchanged(
        &mut self,
        batch: &RecordBatch,
        binding: &[Option<usize>],
        start: usize,
        table: &impl TableColumns,
    ) -> Result<()> {
        let roles = self.roles;
        let Some((name, lists)) = column_in_use(batch, &roles.unchanged_column) else {
            return Ok(());
        };
        let lists = Some(lists)
            .filter(|it| is_list_of_text(it.data_type()))
            .and_then(|it| cast(it, &DataType::new_list(DataType::Utf8View, true)).ok())
            .ok_or_else(|| {
                Error::column(name, "names the unchanged columns, so it must be a list of text")
            })?;
        for (row, list) in (start..).zip(lists.as_list::<i32>().iter()) {
            let Some(list) = list.filter(|_| self.operations[row] == Operation::Upsert) else {
                continue;
            };
            for unchanged in list.as_string_view().iter().flatten() {
                let column = match position_of(batch.schema_ref().fields(), unchanged) {
                    Some(at) => binding.iter().position(|it| *it == Some(at)),
                    None => table.position_of(unchanged),
                };
                match column {
                    Some(column) if !roles.can_keep(column) => {}
                    Some(column) => self.keeps_of(column)[row] = Keep::Unchanged,
                    // A column that is left out of the table.
                    None if column_named(batch, unchanged).is_some() => {}
                    None => self.reject(
                        row,
                        unchanged,
                        "is marked as unchanged, but there is no such column",
                    ),
                }
            }
        }
        Ok(())
    }

    fn read_previous_keys<T: TableColumns>(
        &mut self,
        batch: &RecordBatch,
        binding: &[Option<usize>],
        start: usize,
        table: &T,
    ) -> Result<(), T::Error> {
        let roles = self.roles;
        let Some((name, column)) = column_in_use(batch, &roles.previous_key_column) else {
            return Ok(());
        };
        let malformed = || {
            Error::column(name, "holds the previous key, so it must be a struct of the key columns")
        };
        let is_set = BooleanBuffer::collect_bool(column.len(), |row| column.is_valid(row));
        self.rekeyed_rows.extend(is_set.set_indices().map(|row| start + row));
        let previous = filter(column, &BooleanArray::new(is_set, None)).map_err(Error::from)?;
        let previous = previous.as_struct_opt().ok_or_else(malformed)?;
        let key_column = |&column: &usize| {
            let name = binding[column]
                .map_or(&*roles.fields[column], |at| batch.schema_ref().field(at))
                .name();
            let at = position_of(previous.fields(), name).ok_or_else(malformed)?;
            table.conform(&previous.fields()[at], previous.column(at), column)
        };
        self.previous_keys.push(roles.key.iter().map(key_column).collect::<Result<_, _>>()?);
        Ok(())
    }

    /// Rejects the changes with a NULL that `column` cannot have. `values` are those of all rows.
    pub fn check_nulls(&mut self, column: usize, values: &ArrayRef) {
        let roles = self.roles;
        match () {
            () if roles.key.contains(&column) => {
                self.reject_nulls(column, values, "is NULL, but it is in the key")
            }
            () if roles.sequence.contains(&column) => {
                self.reject_nulls(column, values, "is NULL, but an upsert needs a sequence value");
            }
            () if !roles.fields[column].is_nullable() => {
                self.reject_nulls(column, values, NULL_IN_NOT_NULL)
            }
            () => {}
        }
    }

    /// Rejects the changes that set `column` to NULL, or that need it to name their row.
    pub fn reject_nulls(&mut self, column: usize, values: &ArrayRef, problem: &str) {
        let (roles, Some(nulls)) = (self.roles, values.nulls()) else { return };
        for row in (!nulls.inner()).set_indices() {
            if self.sets(row, column)
                || self.operations[row] == Operation::Delete && roles.key.contains(&column)
            {
                self.reject(row, roles.fields[column].name(), problem);
            }
        }
    }

    /// Whether `row` is an upsert that gives its own value for `column`.
    #[inline]
    fn sets(&self, row: usize, column: usize) -> bool {
        self.is_upsert(row) && !matches!(self.keep(row, column), Keep::Absent | Keep::Unchanged)
    }

    /// Whether `row` is an upsert that is not rejected.
    #[inline]
    pub fn is_upsert(&self, row: usize) -> bool {
        self.operations[row] == Operation::Upsert
    }

    /// What `row` does with the old value of `column`.
    #[inline]
    pub fn keep(&self, row: usize, column: usize) -> Keep {
        self.keeps.get(&column).map_or(Keep::No, |keeps| keeps[row])
    }

    /// Leaves `row` out, with the first problem that is found in it.
    pub fn reject(&mut self, row: usize, column: &str, problem: impl Into<String>) {
        if std::mem::replace(&mut self.operations[row], Operation::Skip) != Operation::Skip {
            self.rejections.push(Rejection::new(row - self.touched_count, column, problem));
        }
    }

    /// `rows` are the touched keys and all the batches, in the table's columns and types.
    pub fn finish(mut self, rows: RecordBatch) -> Result<ChangeRows> {
        let roles = self.roles;
        let mut keys = Keys::of(&rows, &roles.key)?;
        for previous in &self.previous_keys {
            keys.append(previous)?;
        }
        let keys = Arc::new(DistinctKeys::new(keys));
        for (position, row) in (rows.num_rows()..).zip(self.rekeyed_rows.clone()) {
            if keys.number_at(position).is_none() && self.is_upsert(row) {
                let name = roles.previous_key_column.as_deref().unwrap_or_default();
                self.reject(row, name, "holds a previous key with a NULL in it");
            }
        }
        let Self {
            operations, keeps, rekeyed_rows, previous_keys, rejections, touched_count, ..
        } = self;
        Ok(ChangeRows {
            rows,
            operations,
            keeps,
            keys,
            rekeyed_rows,
            previous_keys,
            rejections,
            touched_count,
        })
    }

    fn keeps_of(&mut self, column: usize) -> &mut [Keep] {
        self.keeps.entry(column).or_insert_with(|| vec![Keep::No; self.operations.len()])
    }
}

fn is_list_of_text(data_type: &DataType) -> bool {
    let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) =
        data_type
    else {
        return false;
    };
    match item.data_type() {
        DataType::Dictionary(_, values) => values.is_string(),
        other => other.is_string() || other.is_null(),
    }
}

fn column_named<'a>(batch: &'a RecordBatch, name: &str) -> Option<&'a ArrayRef> {
    position_of(batch.schema_ref().fields(), name).map(|at| batch.column(at))
}

/// An optional column and its name, if the batch has it and it is not all NULL.
fn column_in_use<'a>(
    batch: &'a RecordBatch,
    name: &'a Option<String>,
) -> Option<(&'a str, &'a ArrayRef)> {
    let name = name.as_deref()?;
    let column =
        column_named(batch, name).filter(|column| column.logical_null_count() < column.len())?;
    Some((name, column))
}
