//! A commit's batches as one run of checked changes, in the table's columns and types.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat_batches;
use arrow::datatypes::Field;
use key_index::{ChangeRows, Intake, Keep, TableColumns};

use super::Commit;
use super::binding::{Binding, bind};
use super::row_rules::too_long;
use super::rules::Rules;
use crate::files::unstorable_partition_value;
use crate::schema::{check_fits, conform};
use crate::task::blocking;
use crate::{Error, Rejection, Result};

/// Takes in `batches`, which `rules` were made for, after a `Touch` for each key in `touched`.
pub(super) fn read_changes(
    rules: &Rules,
    touched: &[RecordBatch],
    batches: &[RecordBatch],
    skipped_rows: &BTreeSet<usize>,
) -> Result<ChangeRows> {
    let count = |batches: &[RecordBatch]| batches.iter().map(RecordBatch::num_rows).sum();
    let mut intake = Intake::new(&rules.roles, count(touched), count(batches), skipped_rows);
    let mut conformed = Vec::new();
    for keys in touched {
        let binding = bind(&rules.options, rules.layout(), keys.schema_ref().fields(), false)?;
        conformed.push(conform_rows(rules, keys, &binding)?);
    }
    for (batch, binding) in batches.iter().zip(&rules.bindings).filter(|(it, _)| it.num_rows() > 0)
    {
        conformed.push(conform_rows(rules, batch, binding)?);
        intake.take(batch, binding, rules)?;
    }
    let rows = concat_batches(&rules.layout().rows_schema, &std::mem::take(&mut conformed))?;
    for (column, values) in rows.columns().iter().enumerate() {
        if !rules.rows.is_generated(column) || rules.roles.identifies_change(column) {
            check_values(rules, &mut intake, column, values);
        }
    }
    let row_count = rows.num_rows();
    let (rows, breaches) = rules.rows.apply(rows, |inputs| {
        let sets_all = |row| {
            intake.is_upsert(row) && inputs.iter().all(|it| intake.keep(row, *it) == Keep::No)
        };
        Some(BooleanBuffer::collect_bool(row_count, sets_all).into())
    })?;
    for Rejection { row, column, problem, .. } in breaches {
        intake.reject(row, &column, problem);
    }
    Ok(intake.finish(rows)?)
}

/// Takes in the changes of `commit`, after the `touched` keys, and shows them to the sink's shard.
pub(super) async fn admit(
    rules: &Arc<Rules>,
    touched: Vec<RecordBatch>,
    commit: &Commit,
) -> Result<Arc<ChangeRows>> {
    let (rules, commit) = (rules.clone(), commit.clone());
    blocking(move || {
        let changes = read_changes(&rules, &touched, &commit.batches, &commit.skipped_rows)?;
        if let Some(scope) = &rules.options.scope {
            scope.admit(changes.rows.project(&rules.key)?.columns())?;
            changes.previous_keys.iter().try_for_each(|previous| scope.admit(previous))?;
        }
        Ok(Arc::new(changes))
    })
    .await
}

impl TableColumns for Rules {
    type Error = Error;

    fn position_of(&self, name: &str) -> Option<usize> {
        self.layout().find(name)
    }

    fn conform(&self, source: &Field, values: &ArrayRef, column: usize) -> Result<ArrayRef> {
        let field = self.layout().field(column);
        check_fits(source, field).and_then(|()| conform(values, field))
    }
}

fn check_values(rules: &Rules, intake: &mut Intake, column: usize, values: &ArrayRef) {
    let layout = rules.layout();
    if rules.rows.identities.contains_key(&column) && !rules.roles.identifies_change(column) {
        intake.reject_nulls(column, values, "is NULL, but it is an identity column");
    }
    intake.check_nulls(column, values);
    let (is_partition, has_limit) =
        (layout.partition_columns.contains(&column), layout.length_limits[column].is_some());
    for row in (0..values.len()).take_while(|_| is_partition || has_limit) {
        if !intake.is_upsert(row) || values.is_null(row) {
            continue;
        }
        if is_partition && let Some(problem) = unstorable_partition_value(values, row) {
            intake.reject(row, layout.field(column).name(), problem);
        }
        if has_limit
            && intake.keep(row, column) != Keep::Unchanged
            && let Some(problem) = too_long(layout, column, values, row)
        {
            intake.reject(row, layout.field(column).name(), problem);
        }
    }
}

/// `batch` with exactly the table's columns. Those that it lacks have their default or NULL, and the
/// soft-delete flag is `false` wherever it has no value.
fn conform_rows(rules: &Rules, batch: &RecordBatch, binding: &Binding) -> Result<RecordBatch> {
    let schema = &rules.layout().rows_schema;
    let is_flag = |at| rules.roles.soft.is_some_and(|soft| soft.flag == at);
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
