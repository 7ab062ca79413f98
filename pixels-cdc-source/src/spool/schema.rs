//! A table's definition as the manifest records it.

use change_stream::same_name;
use pixels_metadata::{Column, PixelsType, TableDefinition};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, columns::shortest_record};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Schema {
    /// Names and types.
    columns: Vec<(String, String)>,
    primary_key: Vec<String>,
}

impl Schema {
    pub(super) fn of(table: &TableDefinition) -> Self {
        let spelled = |it: &Column| (it.name().to_owned(), it.pixels_type().to_string());
        Self {
            columns: table.columns().iter().map(spelled).collect(),
            primary_key: table.primary_key().to_vec(),
        }
    }

    /// The definition that `table` had.
    pub(super) fn to_definition(&self, table: &TableDefinition) -> Result<TableDefinition> {
        let column = |(name, declared): &(String, String)| {
            declared.parse::<PixelsType>().map(|it| Column::new(name, it)).map_err(Error::internal)
        };
        let columns = self.columns.iter().map(column).collect::<Result<_>>()?;
        Ok(TableDefinition::new(table.database(), table.name(), columns, &self.primary_key)?)
    }

    pub(super) fn len(&self) -> usize {
        self.columns.len()
    }

    /// Whether both have the same name and type at `position`.
    pub(super) fn has_column_of(&self, other: &Self, position: usize) -> bool {
        self.columns.get(position) == other.columns.get(position)
    }

    pub(super) fn is_start_of(&self, longer: &Self) -> bool {
        self.len() <= longer.len()
            && self
                .columns
                .iter()
                .zip(&longer.columns)
                .all(|(own, other)| same_name(&own.0, &other.0))
    }

    /// How short a record could be under this schema, if `table` has grown from it.
    pub(super) fn shortest_record_in(&self, table: &TableDefinition) -> Option<usize> {
        let names = self.columns.iter().map(|(name, _)| name.as_str());
        self.is_start_of(&Self::of(table)).then(|| shortest_record(names))
    }
}
