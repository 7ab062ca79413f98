//! The sequence values that decide whether a change comes too late.

use arrow::array::ArrayRef;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};

use crate::text_sequences::check_order;
use crate::{ChangeRows, Result, Roles};

/// Some rows' values in the sequence columns.
#[derive(Debug, Clone)]
pub struct SequenceValues {
    /// The [number](crate::DistinctKeys) of each row's key.
    pub keys: Vec<u32>,
    /// By sequence column.
    pub columns: Vec<ArrayRef>,
}

/// Sequence values in a form that compares as they do.
#[derive(Debug)]
pub struct Sequences {
    pub(crate) of_changes: Rows,
    pub(crate) of_stored: Rows,
    pub(crate) of_deletes: Rows,
    /// The key of each of the remembered deletes.
    pub(crate) deleted_keys: Vec<u32>,
}

impl Sequences {
    /// Those of `changes`, of all the `stored` rows, and of the `deletes` that are remembered for their keys.
    ///
    /// # Errors
    ///
    /// If a text column would order two values of one key against their meaning, as `10` before `9`.
    pub fn new(
        roles: &Roles,
        changes: &ChangeRows,
        stored: &SequenceValues,
        deletes: SequenceValues,
    ) -> Result<Self> {
        let of_changes = changes.rows.project(&roles.sequence)?;
        for (at, field) in of_changes.schema_ref().fields().iter().enumerate() {
            if field.data_type().is_string() {
                let changed = Vec::from_iter(
                    (0..of_changes.num_rows()).map(|row| changes.keys.number_at(row)),
                );
                let mut runs = vec![(cast(of_changes.column(at), &DataType::Utf8View)?, changed)];
                for rows in [stored, &deletes] {
                    let keys = rows.keys.iter().copied().map(Some).collect();
                    runs.push((cast(&rows.columns[at], &DataType::Utf8View)?, keys));
                }
                check_order(field.name(), &runs)?;
            }
        }
        let fields = of_changes.columns().iter().map(|it| SortField::new(it.data_type().clone()));
        let converter = RowConverter::new(fields.collect())?;
        Ok(Self {
            of_changes: converter.convert_columns(of_changes.columns())?,
            of_stored: converter.convert_columns(&stored.columns)?,
            of_deletes: converter.convert_columns(&deletes.columns)?,
            deleted_keys: deletes.keys,
        })
    }
}
