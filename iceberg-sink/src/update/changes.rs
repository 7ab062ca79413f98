//! Batches with one schema as checked changes, in the table's columns and types.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat_batches, take};
use arrow::datatypes::{Field, FieldRef, Fields, Schema};
use change_stream::Rejection;
use key_index::{ChangeRows, Intake, Roles, TableColumns};

use crate::data::{Layout, NO_PARTITION, misfits, position_of, unpartitionable};
use crate::format::field_id;
use crate::options::Options;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(super) struct Piece {
    pub(super) batches: Vec<RecordBatch>,
    /// For each column of the batches, the id of the table's that it goes into.
    pub(super) destinations: Vec<Option<i32>>,
    pub(super) skipped_rows: BTreeSet<usize>,
}

pub(super) fn roles(layout: &Layout, options: &Options) -> Result<Roles> {
    let (fields, columns) =
        (layout.schema.fields(), layout.definition.current_schema().as_struct().fields());
    let sequence: Option<_> =
        options.sequence.iter().map(|id| layout.position_of_id(*id)).collect();
    Ok(Roles {
        fields: fields.clone(),
        key: layout.key.clone(),
        sequence: sequence
            .ok_or_else(|| Error::invalid("a sequence column has been dropped from the table"))?,
        insert_only: options
            .insert_only_columns
            .iter()
            .filter_map(|name| position_of(fields, name))
            .collect(),
        filled_in: (0..columns.len()).filter(|at| columns[*at].write_default.is_some()).collect(),
        op_column: options.op_column.clone(),
        previous_key_column: options.previous_key_column.clone(),
        unchanged_column: options.unchanged_column.clone(),
        ..Roles::default()
    })
}

impl Piece {
    /// `touched` are key columns, whose rows are brought into the fold before the changes.
    pub(super) fn read(
        &self,
        layout: &Layout,
        roles: &Roles,
        touched: &[RecordBatch],
    ) -> Result<ChangeRows> {
        let count = |batches: &[RecordBatch]| batches.iter().map(RecordBatch::num_rows).sum();
        let mut intake =
            Intake::new(roles, count(touched), count(&self.batches), &self.skipped_rows);
        // A delete has NULL even in a required column.
        let nullable = roles.fields.iter().map(|it| it.as_ref().clone().with_nullable(true));
        let (schema, mut conformed) =
            (Arc::new(Schema::new(Fields::from_iter(nullable))), Vec::new());
        for keys in touched {
            let column = |it: &FieldRef| {
                keys.column_by_name(it.name())
                    .cloned()
                    .unwrap_or_else(|| new_null_array(it.data_type(), keys.num_rows()))
            };
            conformed.push(RecordBatch::try_new(
                schema.clone(),
                schema.fields().iter().map(column).collect(),
            )?);
        }
        let binding = Vec::from_iter(
            roles
                .fields
                .iter()
                .map(|it| self.destinations.iter().position(|id| *id == field_id(it))),
        );
        let mut first_row = count(touched);
        for batch in self.batches.iter().filter(|it| it.num_rows() > 0) {
            intake.take(batch, &binding, layout)?;
            let mut columns = Vec::new();
            for (field, at) in roles.fields.iter().zip(&binding) {
                let (values, rejections) =
                    conform(layout, field, at.map(|at| batch.column(at)), batch.num_rows())?;
                rejections
                    .into_iter()
                    .for_each(|it| intake.reject(first_row + it.row, &it.column, it.problem));
                columns.push(values);
            }
            conformed.push(RecordBatch::try_new(schema.clone(), columns)?);
            first_row += batch.num_rows();
        }
        let rows = concat_batches(&schema, &std::mem::take(&mut conformed))?;
        rows.columns()
            .iter()
            .enumerate()
            .for_each(|(column, values)| intake.check_nulls(column, values));
        for (row, column) in unpartitionable(layout, &rows)? {
            if intake.is_upsert(row) {
                intake.reject(row, column, NO_PARTITION);
            }
        }
        Ok(intake.finish(rows)?)
    }
}

/// A value that the column cannot hold is rejected, and is NULL meanwhile.
fn conform(
    layout: &Layout,
    field: &Field,
    values: Option<&ArrayRef>,
    len: usize,
) -> Result<(ArrayRef, Vec<Rejection>)> {
    let Some(values) = values else {
        let default = layout.conformer().default(field, |it| &it.write_default, len)?;
        return Ok((default.unwrap_or_else(|| new_null_array(field.data_type(), len)), Vec::new()));
    };
    let convert =
        |values: &ArrayRef| layout.conformer().convert(values, field.data_type(), field.name());
    if let Ok(converted) = convert(values) {
        return Ok((converted, Vec::new()));
    }
    let rejections = misfits(len, |rows| convert(&take(values, rows, None)?).map(drop))?;
    let mut rejected = rejections.iter().map(|it| it.row).peekable();
    let others: UInt32Array =
        (0..len).map(|row| rejected.next_if_eq(&row).is_none().then_some(row as u32)).collect();
    Ok((convert(&take(values, &others, None)?)?, rejections))
}

impl TableColumns for Layout {
    type Error = Error;

    fn position_of(&self, name: &str) -> Option<usize> {
        position_of(self.schema.fields(), name)
    }

    fn conform(&self, _: &Field, values: &ArrayRef, column: usize) -> Result<ArrayRef> {
        conform(self, self.schema.field(column), Some(values), values.len()).map(|it| it.0)
    }
}
