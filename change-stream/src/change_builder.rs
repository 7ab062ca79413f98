//! Batches for a source that decodes its changes a row at a time.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};

use crate::column_builder::ColumnBuilder;
use crate::{Description, Result, Value};

/// Gathers changes to a table into one batch, which ends with the three columns that describe a change.
#[derive(Debug)]
pub struct ChangeBuilder {
    columns: Fields,
    key: Vec<usize>,
    schema: SchemaRef,
    builders: Vec<ColumnBuilder>,
    len: usize,
}

impl ChangeBuilder {
    /// The name of the [op column](Description::op_column).
    pub const OP_COLUMN: &str = "_pixels_op";
    /// The name of the [previous key's](Description::previous_key_column).
    pub const PREVIOUS_KEY_COLUMN: &str = "_pixels_previous_key";
    /// The name of the [list of unchanged columns](Description::unchanged_column).
    pub const UNCHANGED_COLUMN: &str = "_pixels_unchanged";

    /// For rows of the nullable `columns`, of which those at the positions `key` identify one.
    ///
    /// # Panics
    ///
    /// If there is no column at one of those positions.
    pub fn new(columns: Fields, key: &[usize]) -> Self {
        let bare =
            |&at: &usize| Field::new(columns[at].name(), columns[at].data_type().clone(), true);
        let own = [
            Field::new(Self::OP_COLUMN, DataType::Utf8, true),
            Field::new_struct(
                Self::PREVIOUS_KEY_COLUMN,
                Fields::from_iter(key.iter().map(bare)),
                true,
            ),
            Field::new(Self::UNCHANGED_COLUMN, DataType::new_list(DataType::Utf8, true), true),
        ];
        let fields: Fields = columns.iter().cloned().chain(own.map(Arc::new)).collect();
        let builders = fields.iter().map(|field| ColumnBuilder::new(field.data_type())).collect();
        Self { columns, key: key.to_vec(), schema: Arc::new(Schema::new(fields)), builders, len: 0 }
    }

    /// Describes such batches. It leaves their columns to be [inferred](crate::Source::infer_schema).
    pub fn description(key: impl IntoIterator<Item = impl Into<String>>) -> Description {
        Description {
            previous_key_column: Some(Self::PREVIOUS_KEY_COLUMN.to_owned()),
            unchanged_column: Some(Self::UNCHANGED_COLUMN.to_owned()),
            ..Description::default().with_key(key).with_op_column(Self::OP_COLUMN)
        }
    }

    /// The columns for a new table, with a key that is NOT NULL.
    pub fn table_schema(&self) -> SchemaRef {
        let fields = self.columns.iter().enumerate();
        let fields =
            fields.map(|(at, it)| it.as_ref().clone().with_nullable(!self.key.contains(&at)));
        Arc::new(Schema::new(fields.collect::<Fields>()))
    }

    /// Inserts or replaces `row`. If the row `before` it had another key, it moves from that one.
    pub fn upsert(&mut self, row: &[Value], before: Option<&[Value]>) {
        let has_moved =
            |before: &&[Value]| self.key.iter().any(|&at| before.get(at) != row.get(at));
        let previous_key = before.filter(has_moved).map_or(Value::Null, |before| {
            Value::Nested(self.key.iter().filter_map(|&at| before.get(at).cloned()).collect())
        });
        self.push("u", row, &previous_key);
    }

    /// Deletes the row with the key of `row`, whose other values may be NULL.
    pub fn delete(&mut self, row: &[Value]) {
        self.push("d", row, &Value::Null);
    }

    /// Deletes all rows.
    pub fn truncate(&mut self) {
        self.push("t", &vec![Value::Null; self.columns.len()], &Value::Null);
    }

    fn push(&mut self, op: &str, row: &[Value], previous_key: &Value) {
        let unchanged =
            row.iter().zip(&self.columns).filter(|(it, _)| matches!(it, Value::Unchanged));
        let names: Vec<_> = unchanged.map(|(_, field)| Value::Text(field.name().into())).collect();
        let names = if names.is_empty() { Value::Null } else { Value::Nested(names) };
        let op = Value::Text(op.into());
        let values = row.iter().chain([&op, previous_key, &names]);
        self.builders.iter_mut().zip(values).for_each(|(builder, value)| builder.push(value));
        self.len += 1;
    }

    /// How many changes it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Takes the changes so far. It fails if a row did not fit the columns.
    pub fn finish(&mut self) -> Result<RecordBatch> {
        let full = std::mem::replace(self, Self::new(self.columns.clone(), &self.key));
        let columns = full.builders.into_iter().map(ColumnBuilder::finish);
        Ok(RecordBatch::try_new(full.schema, columns.collect::<Result<_, _>>()?)?)
    }
}
