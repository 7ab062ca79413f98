//! The columns that a file is expected to hold, and where it holds them.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Schema};
use pixels_metadata::FRESHNESS_COLUMN;

use crate::BenchmarkTable;

/// What is known before a file is opened.
#[derive(Clone, Debug)]
pub(super) struct Target {
    /// The table's columns, and then the operation if it is not one of them.
    pub(super) fields: Vec<Field>,
    /// How many of `fields` are the table's.
    pub(super) table_width: usize,
    /// The table's last column, if a file may leave it out.
    pub(super) optional: Option<usize>,
    pub(super) operation: Option<usize>,
    /// The columns that every row must have a value in.
    pub(super) key: Vec<usize>,
    /// Whether a header decides which columns the batches have.
    pub(super) is_open: bool,
    pub(super) delimiter: u8,
    /// The first of `fields` with each name, in lower case and as [`letters`] leaves it.
    by_name: HashMap<String, usize>,
    by_letters: HashMap<String, usize>,
}

impl Target {
    pub(super) fn table(table: &BenchmarkTable) -> Self {
        let definition = table.definition();
        let target = Self::changes(&definition.schema(), None);
        let optional = target.optional.filter(|at| !definition.key_positions().contains(at));
        let key = definition.key_positions().to_vec();
        Self { is_open: false, key, delimiter: table.delimiter(), optional, ..target }
    }

    pub(super) fn changes(known: &Schema, op_column: Option<&str>) -> Self {
        let fields: Vec<Field> =
            known.fields().iter().map(|field| Field::clone(field).with_nullable(true)).collect();
        let optional = fields
            .last()
            .filter(|last| fields.len() > 1 && last.name().eq_ignore_ascii_case(FRESHNESS_COLUMN))
            .map(|_| fields.len() - 1);
        let mut target = Self {
            table_width: fields.len(),
            fields,
            optional,
            operation: None,
            key: Vec::new(),
            is_open: true,
            delimiter: b',',
            by_name: HashMap::new(),
            by_letters: HashMap::new(),
        };
        if let Some(name) = op_column {
            let known = target.fields.iter().position(|f| f.name().eq_ignore_ascii_case(name));
            target.operation = known.or(Some(target.fields.len()));
            if known.is_none() {
                target.fields.push(Field::new(name, DataType::Utf8, true));
            }
        }
        for (index, field) in target.fields.iter().enumerate().rev() {
            target.by_name.insert(field.name().to_ascii_lowercase(), index);
            target.by_letters.insert(letters(field.name()), index);
        }
        target.by_letters.remove("");
        target
    }

    /// The column that a header's field names. Letter case, spaces and punctuation count only
    /// where they tell two columns apart.
    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.by_name
            .get(&name.to_ascii_lowercase())
            .or_else(|| self.by_letters.get(&letters(name)))
            .copied()
    }

    pub(super) fn column(&self, index: usize, position: Option<usize>) -> Column {
        let field = &self.fields[index];
        Column { name: field.name().clone(), known: Some(field.clone()), position }
    }

    /// The names, for a message.
    pub(super) fn names(&self) -> String {
        self.fields.iter().map(|field| field.name().as_str()).collect::<Vec<_>>().join(", ")
    }
}

fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A column of the batches.
#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) name: String,
    /// Absent if the type has to be inferred.
    pub(super) known: Option<Field>,
    /// Which field of a record holds it. Without one it is NULL.
    pub(super) position: Option<usize>,
}

/// How the fields of a record become columns.
#[derive(Clone, Debug)]
pub(super) struct Columns {
    pub(super) list: Vec<Column>,
    /// How many fields a record must have.
    pub(super) required_count: usize,
    /// The fields from here on must be empty.
    pub(super) named_count: usize,
    /// Earlier fields that must be empty too.
    pub(super) unnamed: Vec<usize>,
}
