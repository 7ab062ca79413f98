//! What a source tells about changes to its columns, and what a sink is to do about them.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

const WHOLE_ROW: &str = "change_stream.whole_row";

/// The field metadata in which a source that has one gives a column's id. The id outlasts a rename,
/// and a column that is dropped and added again gets another.
pub const COLUMN_ID: &str = "change_stream.column_id";

/// What to do when the source's columns change in another way than by gaining one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnSchemaChange {
    /// Stop with an error that names the column.
    #[default]
    Stop,
    /// Change the table too, in the commit of the first rows that need it, as long as that takes no
    /// guess and loses no value.
    Follow,
}

/// Says that `rows` have all the columns that their source has now, in its order. A sink that follows
/// then takes a missing column for dropped, and one that comes back for new.
pub fn mark_whole(mut rows: RecordBatch) -> RecordBatch {
    rows.schema_metadata_mut().insert(WHOLE_ROW.to_owned(), "true".to_owned());
    rows
}

/// Whether a batch with this schema was [marked](mark_whole).
pub fn is_whole(schema: &Schema) -> bool {
    schema.metadata().contains_key(WHOLE_ROW)
}
