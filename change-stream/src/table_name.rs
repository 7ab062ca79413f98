//! The names of a database's tables.

use std::fmt;

/// A table at a source that has many. It prints as `schema.table`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    /// Its schema, or its database where there are no schemas.
    pub schema: String,
    /// Its name there.
    pub table: String,
}

impl TableName {
    /// Whether a user's `name`, with or without the schema, means this table.
    pub fn is_called(&self, name: &str) -> bool {
        name == self.table || name == self.to_string()
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.table)
    }
}
