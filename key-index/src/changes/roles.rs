//! The part that each column plays in a change.

use arrow::datatypes::Fields;

/// The problem of an upsert with a NULL that its column does not allow.
pub const NULL_IN_NOT_NULL: &str = "is NULL, but it is NOT NULL in the table";
/// The problem of a new row whose batch lacks such a column.
pub const LACKS_NOT_NULL: &str = "is NOT NULL in the table, but the source lacks it";

/// A table's columns, by their positions in `fields`, and the names of those that describe a change.
#[derive(Debug, Clone, Default)]
pub struct Roles {
    /// The table's columns.
    pub fields: Fields,
    /// Those that identify a row.
    pub key: Vec<usize>,
    /// Those that order a key's changes.
    pub sequence: Vec<usize>,
    /// Those that an update under the same key leaves as they are.
    pub insert_only: Vec<usize>,
    /// Those that the sink computes from others, and so never keeps.
    pub generated: Vec<usize>,
    /// Those that a new row gets a value in though its batch lacks them.
    pub filled_in: Vec<usize>,
    /// The columns of soft deletes, if the table has them.
    pub soft: Option<SoftColumns>,
    /// Whether a delete sets those, and keeps the row.
    pub deletes_softly: bool,
    /// Whether deletes and truncates are dropped.
    pub ignores_deletes: bool,
    /// As in [`Description`](change_stream::Description::op_column).
    pub op_column: Option<String>,
    /// As in [`Description`](change_stream::Description::previous_key_column).
    pub previous_key_column: Option<String>,
    /// As in [`Description`](change_stream::Description::unchanged_column).
    pub unchanged_column: Option<String>,
}

/// The two columns that tell of a soft delete.
#[derive(Debug, Clone, Copy)]
pub struct SoftColumns {
    /// Whether the row is deleted.
    pub flag: usize,
    /// Since when.
    pub time: usize,
}

impl Roles {
    /// The columns that soft deletes set, if deletes are soft.
    pub fn soft_deletes(&self) -> Option<SoftColumns> {
        self.soft.filter(|_| self.deletes_softly)
    }

    /// Whether a change says which row it is and how new, so that it cannot be left as it was.
    pub fn identifies_change(&self, column: usize) -> bool {
        self.key.contains(&column) || self.sequence.contains(&column)
    }

    pub(super) fn can_keep(&self, column: usize) -> bool {
        !self.identifies_change(column) && !self.generated.contains(&column)
    }
}
