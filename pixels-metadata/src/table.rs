//! Table definitions.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{Field, Schema, SchemaRef};

use crate::{Error, PixelsType, Result};

/// The last column of every benchmark table, which a benchmark row may lack.
pub const FRESHNESS_COLUMN: &str = "freshness_ts";

/// A column's name and type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    name: String,
    pixels_type: PixelsType,
}

impl Column {
    /// Describes a column.
    pub fn new(name: impl Into<String>, pixels_type: PixelsType) -> Self {
        Self { name: name.into(), pixels_type }
    }

    /// The name, spelled as the catalog spells it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type.
    pub fn pixels_type(&self) -> PixelsType {
        self.pixels_type
    }
}

/// A table's columns and primary key, known to be consistent.
#[derive(Clone, Debug, PartialEq)]
pub struct TableDefinition {
    database: String,
    name: String,
    columns: Vec<Column>,
    schema: SchemaRef,
    primary_key: Vec<String>,
    key_positions: Vec<usize>,
}

impl TableDefinition {
    /// Describes a table. Column names are compared regardless of letter case.
    ///
    /// # Errors
    ///
    /// If there is no column or no key, a column or key column is repeated, a key column does not
    /// exist, or a decimal's precision or scale is out of range.
    pub fn new(
        database: impl Into<String>,
        name: impl Into<String>,
        columns: Vec<Column>,
        primary_key: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let (database, name): (String, String) = (database.into(), name.into());
        if columns.is_empty() {
            return Err(Error::NoColumns { database, table: name });
        }
        let key_positions = locate_key(&columns, primary_key).map_err(|reason| {
            Error::InvalidDefinition { table: format!("{database}.{name}"), reason }
        })?;
        if key_positions.is_empty() {
            return Err(Error::NoPrimaryKey { database, table: name });
        }
        if let Some(column) = columns.iter().find(|column| !column.pixels_type.is_valid()) {
            return Err(Error::UnsupportedType {
                table: format!("{database}.{name}"),
                column: column.name.clone(),
                declared: column.pixels_type.to_string(),
            });
        }

        let fields: Vec<Field> = columns
            .iter()
            .map(|column| Field::new(column.name(), column.pixels_type.to_arrow(), true))
            .collect();
        let primary_key = key_positions.iter().map(|&at| columns[at].name.clone()).collect();
        Ok(Self {
            database,
            name,
            columns,
            schema: Arc::new(Schema::new(fields)),
            primary_key,
            key_positions,
        })
    }

    /// The database, which Pixels calls a schema.
    pub fn database(&self) -> &str {
        &self.database
    }

    /// The table's name within its database.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The columns, in the order in which a record carries their values.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The columns as an Arrow schema. Every field is nullable, as Pixels records no constraint.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// The names of the key columns in key order, spelled as the columns are.
    pub fn primary_key(&self) -> &[String] {
        &self.primary_key
    }

    /// Where the key columns are in [`columns`](Self::columns), in key order.
    pub fn key_positions(&self) -> &[usize] {
        &self.key_positions
    }
}

fn locate_key(
    columns: &[Column],
    key: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<Vec<usize>, String> {
    let mut positions = HashMap::new();
    for (position, column) in columns.iter().enumerate() {
        if positions.insert(column.name.to_lowercase(), position).is_some() {
            return Err(format!("column `{}` appears twice", column.name));
        }
    }

    let mut key_positions = Vec::new();
    for name in key {
        let name = name.as_ref();
        let position = *positions
            .get(&name.to_lowercase())
            .ok_or_else(|| format!("key column `{name}` is not one of its columns"))?;
        if key_positions.contains(&position) {
            return Err(format!("column `{name}` appears twice in the key"));
        }
        key_positions.push(position);
    }
    Ok(key_positions)
}
