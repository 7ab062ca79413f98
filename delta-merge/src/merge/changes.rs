//! A commit's batches as one run of checked changes, in the table's columns and types.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, concat_batches, filter};
use arrow::datatypes::{DataType, Field};

use super::binding::{Binding, bind};
use super::operation::Operation;
use super::row_rules::{NULL_IN_NOT_NULL, too_long};
use super::rules::Rules;
use super::{Commit, DeleteMode};
use crate::files::unstorable_partition_value;
use crate::keys::{DistinctKeys, Keys};
use crate::schema::{check_fits, conform, position_of};
use crate::task::blocking;
use crate::{Error, Rejection, Result};

/// Whether an upsert keeps the value that a column had.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    No,
    /// The batch lacks the column, so a new row has its default, or NULL.
    Absent,
    /// The column is insert-only, so it has the change's value under a new key.
    UnderSameKey,
    /// The change marks the column as unchanged, so there must be an old row.
    Unchanged,
}

#[derive(Debug)]
pub(super) struct ChangeRows {
    pub(super) rows: RecordBatch,
    pub(super) operations: Vec<Operation>,
    /// For each column that some change keeps, what each change does.
    pub(super) keeps: BTreeMap<usize, Vec<Keep>>,
    /// The key of each row, followed by each previous key.
    pub(super) keys: Arc<DistinctKeys>,
    /// The rows that have a previous key, ascending.
    pub(super) rekeyed_rows: Vec<usize>,
    /// The previous keys, by key column, in pieces.
    pub(super) previous_keys: Vec<Vec<ArrayRef>>,
    /// The rows that are wrong whatever the table holds. Their operation is `Skip`.
    pub(super) rejections: Vec<Rejection>,
    /// How many rows at the start are not the caller's.
    pub(super) touched_count: usize,
}

impl ChangeRows {
    /// Takes in `batches`, which `rules` were made for, after a `Touch` for each key in `touched`.
    pub(super) fn new(
        rules: &Rules,
        touched: &[RecordBatch],
        batches: &[RecordBatch],
        skipped_rows: &BTreeSet<usize>,
    ) -> Result<Self> {
        let mut intake = Intake {
            rules,
            row_count: touched.iter().chain(batches).map(RecordBatch::num_rows).sum(),
            touched_count: touched.iter().map(RecordBatch::num_rows).sum(),
            skipped_rows,
            conformed: Vec::new(),
            operations: Vec::new(),
            keeps: BTreeMap::new(),
            rekeyed_rows: Vec::new(),
            previous_keys: Vec::new(),
            rejections: Vec::new(),
        };
        for keys in touched {
            intake.conformed.push(conform_rows(
                rules,
                keys,
                &bind(&rules.options, rules.layout(), keys.schema_ref().fields(), false)?,
            )?);
            intake.operations.resize(intake.operations.len() + keys.num_rows(), Operation::Touch);
        }
        for (batch, binding) in
            batches.iter().zip(&rules.bindings).filter(|(it, _)| it.num_rows() > 0)
        {
            intake.take(batch, binding)?;
        }
        intake.finish()
    }

    /// Takes in the changes of `commit`, after the `touched` keys, and shows them to the sink's shard.
    pub(super) async fn admit(
        rules: &Arc<Rules>,
        touched: Vec<RecordBatch>,
        commit: &Commit,
    ) -> Result<Arc<Self>> {
        let (rules, commit) = (rules.clone(), commit.clone());
        blocking(move || {
            let changes = Self::new(&rules, &touched, &commit.batches, &commit.skipped_rows)?;
            if let Some(scope) = &rules.options.scope {
                scope.admit(changes.rows.project(&rules.key)?.columns())?;
                changes.previous_keys.iter().try_for_each(|previous| scope.admit(previous))?;
            }
            Ok(Arc::new(changes))
        })
        .await
    }

    pub(super) fn has_truncate(&self) -> bool {
        self.operations.contains(&Operation::Truncate)
    }
}

struct Intake<'a> {
    rules: &'a Rules,
    row_count: usize,
    touched_count: usize,
    skipped_rows: &'a BTreeSet<usize>,
    conformed: Vec<RecordBatch>,
    operations: Vec<Operation>,
    keeps: BTreeMap<usize, Vec<Keep>>,
    rekeyed_rows: Vec<usize>,
    previous_keys: Vec<Vec<ArrayRef>>,
    rejections: Vec<Rejection>,
}

impl Intake<'_> {
    fn take(&mut self, batch: &RecordBatch, binding: &Binding) -> Result<()> {
        let start = self.operations.len();
        self.conformed.push(conform_rows(self.rules, batch, binding)?);
        self.read_operations(batch, start)?;
        self.note_kept_columns(binding, start)?;
        self.read_unchanged(batch, binding, start)?;
        self.read_previous_keys(batch, binding, start)
    }

    fn read_operations(&mut self, batch: &RecordBatch, start: usize) -> Result<()> {
        self.operations.resize(start + batch.num_rows(), Operation::Upsert);
        let first = start - self.touched_count;
        for row in self.skipped_rows.range(first..first + batch.num_rows()) {
            self.operations[self.touched_count + row] = Operation::Skip;
        }
        let options = &self.rules.options;
        let Some(name) = &options.op_column else { return Ok(()) };
        let column = column_named(batch, name).ok_or_else(|| {
            Error::column(name, "should hold the operation, but the source has no such column")
        })?;
        let texts = cast(column, &DataType::Utf8View)
            .map_err(|_| Error::column(name, "holds the operation, so it must be text"))?;
        for (row, text) in (start..).zip(texts.as_string_view()) {
            match text.and_then(Operation::parse) {
                Some(Operation::Upsert) => {}
                Some(_) if options.delete_mode == DeleteMode::Ignore => {
                    self.operations[row] = Operation::Skip
                }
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

    fn note_kept_columns(&mut self, binding: &Binding, start: usize) -> Result<()> {
        let rules = self.rules;
        let is_soft =
            |column| rules.soft.is_some_and(|soft| column == soft.flag || column == soft.time);
        let only_truncates = || {
            self.operations[start..]
                .iter()
                .all(|op| matches!(op, Operation::Truncate | Operation::Skip))
        };
        let needs_key = !only_truncates();
        for (column, field) in rules.layout().schema.fields().iter().enumerate() {
            let keep = match binding[column] {
                None if needs_key && rules.key.contains(&column) => {
                    return Err(Error::column(
                        field.name(),
                        "is in the key, but the source has no such column",
                    ));
                }
                _ if rules.identifies_change(column)
                    || is_soft(column)
                    || rules.rows.is_generated(column) =>
                {
                    continue;
                }
                None => Keep::Absent,
                Some(_) if rules.insert_only.contains(&column) => Keep::UnderSameKey,
                Some(_) => continue,
            };
            let end = self.operations.len();
            self.keeps_of(column)[start..end].fill(keep);
        }
        Ok(())
    }

    fn read_unchanged(
        &mut self,
        batch: &RecordBatch,
        binding: &Binding,
        start: usize,
    ) -> Result<()> {
        let rules = self.rules;
        let Some((name, lists)) = column_in_use(batch, &rules.options.unchanged_column) else {
            return Ok(());
        };
        let list_of_text =
            Field::new_list(name, Field::new_list_field(DataType::Utf8View, true), true);
        check_fits(&Field::new(name, lists.data_type().clone(), true), &list_of_text).map_err(
            |_| Error::column(name, "names the unchanged columns, so it must be a list of text"),
        )?;
        for (row, list) in (start..).zip(conform(lists, &list_of_text)?.as_list::<i32>().iter()) {
            let Some(list) = list.filter(|_| self.operations[row] == Operation::Upsert) else {
                continue;
            };
            for unchanged in list.as_string_view().iter().flatten() {
                let column = match position_of(batch.schema_ref().fields(), unchanged) {
                    Some(at) => binding.iter().position(|it| *it == Some(at)),
                    None => rules.layout().find(unchanged),
                };
                match column {
                    Some(column)
                        if rules.identifies_change(column) || rules.rows.is_generated(column) => {}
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

    fn read_previous_keys(
        &mut self,
        batch: &RecordBatch,
        binding: &Binding,
        start: usize,
    ) -> Result<()> {
        let rules = self.rules;
        let Some((name, column)) = column_in_use(batch, &rules.options.previous_key_column) else {
            return Ok(());
        };
        let malformed = || {
            Error::column(name, "holds the previous key, so it must be a struct of the key columns")
        };
        let is_set = BooleanBuffer::collect_bool(column.len(), |row| column.is_valid(row));
        self.rekeyed_rows.extend(is_set.set_indices().map(|row| start + row));
        let previous = filter(column, &BooleanArray::new(is_set, None))?;
        let previous = previous.as_struct_opt().ok_or_else(malformed)?;
        let key_column = |&column: &usize| {
            let field = rules.layout().field(column);
            let name = binding[column].map_or(field, |at| batch.schema_ref().field(at)).name();
            let at = position_of(previous.fields(), name).ok_or_else(malformed)?;
            check_fits(&previous.fields()[at], field)?;
            conform(previous.column(at), field)
        };
        self.previous_keys.push(rules.key.iter().map(key_column).collect::<Result<_>>()?);
        Ok(())
    }

    fn finish(mut self) -> Result<ChangeRows> {
        let rules = self.rules;
        let rows =
            concat_batches(&rules.layout().rows_schema, &std::mem::take(&mut self.conformed))?;
        for (column, values) in rows.columns().iter().enumerate() {
            if !rules.rows.is_generated(column) || rules.identifies_change(column) {
                self.check_values(column, values);
                self.check_lengths(column, values);
            }
        }
        let (rows, breaches) = rules.rows.apply(rows, |inputs| Some(self.rows_that_set(inputs)))?;
        for Rejection { row, column, problem, .. } in breaches {
            self.reject(row, &column, problem);
        }
        let mut keys = Keys::of(&rows, &rules.key)?;
        for previous in &self.previous_keys {
            keys.append(previous)?;
        }
        let keys = DistinctKeys::new(keys);
        for (position, row) in (rows.num_rows()..).zip(self.rekeyed_rows.clone()) {
            if keys.number_at(position).is_none() && self.operations[row] == Operation::Upsert {
                let name = rules.options.previous_key_column.as_deref().unwrap_or_default();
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
            keys: Arc::new(keys),
            rekeyed_rows,
            previous_keys,
            rejections,
            touched_count,
        })
    }

    /// The upserts that keep none of `columns`.
    fn rows_that_set(&self, columns: &BTreeSet<usize>) -> BooleanArray {
        let keeps: Vec<_> = columns.iter().filter_map(|column| self.keeps.get(column)).collect();
        let sets_all = |row: usize| {
            self.operations[row] == Operation::Upsert && keeps.iter().all(|it| it[row] == Keep::No)
        };
        BooleanBuffer::collect_bool(self.row_count, sets_all).into()
    }

    fn check_values(&mut self, column: usize, values: &ArrayRef) {
        let rules = self.rules;
        let field = rules.layout().field(column);
        let is_key = rules.key.contains(&column);
        let null_problem = match () {
            () if is_key => Some("is NULL, but it is in the key"),
            () if rules.sequence.contains(&column) => {
                Some("is NULL, but an upsert needs a sequence value")
            }
            () if rules.rows.identities.contains_key(&column) => {
                Some("is NULL, but it is an identity column")
            }
            () => (!field.is_nullable()).then_some(NULL_IN_NOT_NULL),
        };
        let null_problem = null_problem.filter(|_| values.null_count() > 0);
        let is_partition = rules.layout().partition_columns.contains(&column);
        if null_problem.is_none() && !is_partition {
            return;
        }
        for row in 0..values.len() {
            let is_kept = || {
                self.keeps
                    .get(&column)
                    .is_some_and(|keeps| matches!(keeps[row], Keep::Absent | Keep::Unchanged))
            };
            let problem = match self.operations[row] {
                Operation::Delete if is_key && values.is_null(row) => null_problem,
                Operation::Upsert if values.is_null(row) => null_problem.filter(|_| !is_kept()),
                Operation::Upsert if is_partition => unstorable_partition_value(values, row),
                _ => None,
            };
            if let Some(problem) = problem {
                self.reject(row, field.name(), problem);
            }
        }
    }

    fn check_lengths(&mut self, column: usize, values: &ArrayRef) {
        let layout = self.rules.layout();
        if layout.length_limits[column].is_none() {
            return;
        }
        for row in 0..values.len() {
            let is_unchanged =
                self.keeps.get(&column).is_some_and(|keeps| keeps[row] == Keep::Unchanged);
            if self.operations[row] == Operation::Upsert
                && !is_unchanged
                && let Some(problem) = too_long(layout, column, values, row)
            {
                self.reject(row, layout.field(column).name(), problem);
            }
        }
    }

    fn keeps_of(&mut self, column: usize) -> &mut [Keep] {
        self.keeps.entry(column).or_insert_with(|| vec![Keep::No; self.row_count])
    }

    fn reject(&mut self, row: usize, column: &str, problem: impl Into<String>) {
        if std::mem::replace(&mut self.operations[row], Operation::Skip) != Operation::Skip {
            let (row, column) = (row - self.touched_count, column.to_owned());
            self.rejections.push(Rejection::new(row, column, problem));
        }
    }
}

/// `batch` with exactly the table's columns. Those that it lacks have their default or NULL, and the
/// soft-delete flag is `false` wherever it has no value.
fn conform_rows(rules: &Rules, batch: &RecordBatch, binding: &Binding) -> Result<RecordBatch> {
    let schema = &rules.layout().rows_schema;
    let is_flag = |at| rules.soft.is_some_and(|soft| soft.flag == at);
    let column = |(at, field): (usize, &Arc<Field>)| match binding[at].map(|it| batch.column(it)) {
        Some(values) if is_flag(at) => {
            let flags = conform(values, field)?;
            Ok(Arc::new(BooleanArray::from_iter(
                flags.as_boolean().iter().map(|it| Some(it == Some(true))),
            )) as _)
        }
        Some(values) => conform(values, field),
        None if is_flag(at) => Ok(all_false(batch.num_rows())),
        None => rules
            .rows
            .default(at, batch.num_rows())
            .unwrap_or_else(|| Ok(new_null_array(field.data_type(), batch.num_rows()))),
    };
    Ok(RecordBatch::try_new(
        schema.clone(),
        schema.fields().iter().enumerate().map(column).collect::<Result<_>>()?,
    )?)
}

pub(super) fn all_false(len: usize) -> ArrayRef {
    Arc::new(BooleanArray::new(BooleanBuffer::new_unset(len), None))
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
