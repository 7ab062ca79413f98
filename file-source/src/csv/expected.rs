//! The columns that a file is expected to hold, and where it holds them.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use change_stream::same_name;

use super::CsvOptions;

/// A table whose rows are in CSV files.
#[derive(Clone, Debug)]
pub struct CsvTable {
    /// Its columns, in the order of a file without a header.
    pub schema: SchemaRef,
    /// The positions of its key columns, which every row must have a value in.
    pub key: Vec<usize>,
    /// The delimiter to try first.
    pub delimiter: u8,
}

/// What is known before a file is opened.
#[derive(Clone, Debug)]
pub(super) struct Expected {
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

impl Expected {
    pub(super) fn table(table: &CsvTable, options: &CsvOptions) -> Self {
        let expected = Self::changes(&table.schema, None, options);
        let optional = expected.optional.filter(|at| !table.key.contains(at));
        Self {
            is_open: false,
            key: table.key.clone(),
            delimiter: table.delimiter,
            optional,
            ..expected
        }
    }

    pub(super) fn changes(known: &Schema, op_column: Option<&str>, options: &CsvOptions) -> Self {
        let is_optional = |name: &str| {
            options.optional_last_column.as_ref().is_some_and(|it| same_name(it, name))
        };
        let fields: Vec<Field> =
            known.fields().iter().map(|field| Field::clone(field).with_nullable(true)).collect();
        let optional = fields
            .last()
            .filter(|last| fields.len() > 1 && is_optional(last.name()))
            .map(|_| fields.len() - 1);
        let mut expected = Self {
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
            let known = expected.fields.iter().position(|it| same_name(it.name(), name));
            expected.operation = known.or(Some(expected.fields.len()));
            if known.is_none() {
                expected.fields.push(Field::new(name, DataType::Utf8, true));
            }
        }
        for (index, field) in expected.fields.iter().enumerate().rev() {
            expected.by_name.insert(field.name().to_ascii_lowercase(), index);
            expected.by_letters.insert(letters(field.name()), index);
        }
        expected.by_letters.remove("");
        expected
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
