//! Fills in the values that a table computes, and checks rows against its constraints.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array,
};
use arrow::compute::kernels::zip::zip;
use arrow::compute::take;
use arrow::datatypes::{DataType, Int64Type, Schema};
use arrow::util::display::array_value_to_string;
use chrono::DateTime;
use key_index::NULL_IN_NOT_NULL;

use crate::files::unstorable_partition_value;
use crate::protocol::declarations::{DEFAULT, GENERATION, Identity, constraints};
use crate::protocol::{Definition, Draft, Layout, properties};
use crate::sql::{Evaluated, Expression, Scope};
use crate::{Error, Rejection, Result};

#[derive(Debug)]
pub(super) struct RowRules {
    layout: Arc<Layout>,
    generated: BTreeMap<usize, Expression>,
    /// Each with its title.
    checks: Vec<(String, Expression)>,
    /// One value for each column that has a default and that some batch lacks.
    defaults: BTreeMap<usize, ArrayRef>,
    pub(super) identities: BTreeMap<usize, Identity>,
}

impl RowRules {
    /// For batches of which some `lack` a column, or some `have` it.
    pub(super) fn new(
        layout: &Arc<Layout>,
        now_millis: i64,
        lack: impl Fn(usize) -> bool,
        have: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let zone = layout.property(properties::PARTITION_TIME_ZONE).unwrap_or("UTC");
        let now = DateTime::from_timestamp_millis(now_millis).unwrap_or_default();
        let compile = |feature, owner: &str, text: &str, data_type: &DataType, columns: &Schema| {
            let scope = Scope { columns, zone: zone.parse()?, now };
            Expression::new(text, data_type, scope).map_err(|problem| {
                Error::UnsupportedExpression {
                    feature,
                    owner: owner.to_owned(),
                    expression: text.to_owned(),
                    problem,
                }
            })
        };
        let (generated, checks, defaults, identities) = Default::default();
        let mut rules = Self { layout: layout.clone(), generated, checks, defaults, identities };
        for (at, column) in layout.columns.children.iter().enumerate() {
            let (data_type, owner) =
                (layout.field(at).data_type(), || format!("column `{}`", column.name));
            if let Some(text) = column.text(GENERATION) {
                let expression =
                    compile("generatedColumns", &owner(), &text, data_type, &layout.rows_schema)?;
                rules.generated.insert(at, expression);
            }
            if let Some(text) = column.text(DEFAULT).filter(|_| lack(at)) {
                let expression =
                    compile("allowColumnDefaults", &owner(), &text, data_type, &Schema::empty())?;
                rules.defaults.insert(at, expression.evaluate(&one_empty_row()?)?.values);
            }
            if let Some(identity) = Identity::of(column)? {
                if have(at) && !identity.takes_values {
                    let problem = "is GENERATED ALWAYS AS IDENTITY (`identityColumns`), so it takes no values from the source; \
                                   leave it out, or merge into a table that has it BY DEFAULT";
                    return Err(Error::column(&column.name, problem));
                }
                rules.identities.insert(at, identity);
            }
        }
        for it in constraints(&layout.metadata.configuration, &layout.columns)? {
            let mut check = compile(
                it.feature,
                &it.title,
                &it.expression,
                &DataType::Boolean,
                &layout.rows_schema,
            )?;
            let behind = rules.generated.iter().filter(|(column, _)| check.inputs.contains(column));
            let behind: Vec<_> = behind.flat_map(|(_, it)| it.inputs.iter().copied()).collect();
            check.inputs.extend(behind);
            rules.checks.push((it.title, check));
        }
        Ok(rules)
    }

    pub(super) fn is_generated(&self, column: usize) -> bool {
        self.generated.contains_key(&column)
    }

    /// The generated columns that read a column which `is_chosen`.
    pub(super) fn generated_from(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<usize> {
        let chosen =
            self.generated.iter().filter(|(_, it)| it.inputs.iter().any(|&at| is_chosen(at)));
        chosen.map(|(&column, _)| column).collect()
    }

    /// Whether a new row gets a value in `column` if its batch lacks it.
    pub(super) fn fills_in(&self, column: usize) -> bool {
        self.defaults.get(&column).is_some_and(|value| value.is_valid(0))
            || self.identities.contains_key(&column)
    }

    pub(super) fn default(&self, column: usize, len: usize) -> Option<Result<ArrayRef>> {
        let value = self.defaults.get(&column)?;
        Some(take(value, &UInt32Array::from_value(0, len), None).map_err(Error::from))
    }

    /// `rows` with their generated values, and the rejections of those that break a rule.
    ///
    /// `due` is given the columns that a rule reads, and answers with the rows that it is to be
    /// applied to now, if any.
    pub(super) fn apply(
        &self,
        mut rows: RecordBatch,
        due: impl Fn(&BTreeSet<usize>) -> Option<BooleanArray>,
    ) -> Result<(RecordBatch, Vec<Rejection>)> {
        let mut rejections = Vec::new();
        for (&column, expression) in &self.generated {
            let Some(is_due) = due(&expression.inputs) else { continue };
            let evaluated = expression.evaluate(&rows)?;
            let (schema, mut columns, _) = rows.into_parts();
            let given = &columns[column];
            let differs = evaluated.differs_from(given)?;
            for row in is_due.values().set_indices() {
                let problem = match evaluated.failure_at(row) {
                    Some(cause) => {
                        Some(format!("cannot be generated as `{}`: {cause}", expression.text))
                    }
                    None if given.is_valid(row) && differs.value(row) => Some(format!(
                        "is generated as `{}`, which gives `{:.40}`, not `{:.40}`",
                        expression.text,
                        array_value_to_string(&evaluated.values, row)?,
                        array_value_to_string(given, row)?,
                    )),
                    None => self.problem_with_value(column, &evaluated.values, row),
                };
                rejections.extend(
                    problem.map(|it| Rejection::new(row, self.layout.field(column).name(), it)),
                );
            }
            columns[column] = zip(&is_due, &evaluated.values, given)?;
            rows = RecordBatch::try_new(schema, columns)?;
        }
        for (title, check) in &self.checks {
            let Some(is_due) = due(&check.inputs) else { continue };
            rejections.extend(self.breaches(title, check, &check.evaluate(&rows)?, &is_due));
        }
        rejections.sort_by_key(|rejection| rejection.row);
        rejections.dedup_by_key(|rejection| rejection.row);
        Ok((rows, rejections))
    }

    fn problem_with_value(&self, column: usize, values: &ArrayRef, row: usize) -> Option<String> {
        if values.is_null(row) {
            return (!self.layout.field(column).is_nullable()).then(|| NULL_IN_NOT_NULL.to_owned());
        }
        let is_partition = self.layout.partition_columns.contains(&column);
        let as_partition = is_partition.then(|| unstorable_partition_value(values, row)).flatten();
        as_partition.map(str::to_owned).or_else(|| too_long(&self.layout, column, values, row))
    }

    /// As in Spark, a row for which the condition is NULL breaks it too.
    fn breaches(
        &self,
        title: &str,
        check: &Expression,
        holds: &Evaluated,
        is_due: &BooleanArray,
    ) -> Vec<Rejection> {
        let column = self.layout.field(check.inputs.first().copied().unwrap_or(0)).name();
        let truths = holds.values.as_boolean();
        let rows = is_due
            .values()
            .set_indices()
            .filter(|&row| !(truths.is_valid(row) && truths.value(row)));
        let rejection = |row| {
            let cause = holds.failure_at(row).map(|cause| format!(": {cause}")).unwrap_or_default();
            Rejection::new(row, column, format!("breaks {title}, `{:.200}`{cause}", check.text))
        };
        rows.map(rejection).collect()
    }

    /// `values` of the identity `column`, with those of the rows that `are_new` given out after
    /// `earlier_count` others.
    pub(super) fn numbered(
        &self,
        column: usize,
        values: &ArrayRef,
        are_new: impl IntoIterator<Item = bool>,
        earlier_count: usize,
    ) -> Result<ArrayRef> {
        let mut counts = earlier_count..;
        let numbered =
            values.as_primitive::<Int64Type>().iter().zip(are_new).map(|(value, is_new)| {
                match is_new {
                    true => {
                        self.identity_value(column, counts.next().unwrap_or(usize::MAX)).map(Some)
                    }
                    false => Ok(value),
                }
            });
        Ok(Arc::new(numbered.collect::<Result<arrow::array::Int64Array>>()?))
    }

    /// `table` once so many values of each identity column have been given out. `None` if none has.
    pub(super) fn after_numbering(
        &self,
        table: &Definition,
        counts: impl IntoIterator<Item = (usize, usize)>,
    ) -> Result<Option<Definition>> {
        let counts: Vec<_> = counts.into_iter().filter(|&(_, count)| count > 0).collect();
        if counts.is_empty() {
            return Ok(None);
        }
        let mut draft = Draft::of(table)?;
        for (column, count) in counts {
            draft.set_identity_mark(column, self.identity_value(column, count - 1)?);
        }
        draft.finish().map(Some)
    }

    fn identity_value(&self, column: usize, earlier_count: usize) -> Result<i64> {
        let value = self.identities.get(&column).and_then(|it| it.value_after(earlier_count));
        value.ok_or_else(|| {
            Error::column(self.layout.field(column).name(), "has run out of identity values")
        })
    }
}

/// The problem with a value that is longer than its `CHAR` or `VARCHAR` allows.
pub(super) fn too_long(
    layout: &Layout,
    column: usize,
    values: &ArrayRef,
    row: usize,
) -> Option<String> {
    let limit = layout.length_limits[column].as_ref()?.exceeded_by(values, row)?;
    Some(format!("has text longer than the {limit} characters that the table allows"))
}

fn one_empty_row() -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    Ok(RecordBatch::try_new_with_options(Schema::empty().into(), Vec::new(), &options)?)
}
