//! What a source tells about changes to its columns, and what a sink is to do about them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};

use crate::Value;
use crate::column_builder::ColumnBuilder;

const INITIAL_VALUE: &str = "change_stream.initial_value";
const WHOLE_ROW: &str = "change_stream.whole_row";

/// The field metadata in which a source that has one gives a column's id. The id outlasts a rename,
/// and a column that is dropped and added again gets another.
pub const COLUMN_ID: &str = "change_stream.column_id";

/// The field metadata in which a source may note a column's type in its own terms.
pub const SOURCE_TYPE: &str = "change_stream.source_type";

/// A column of the source, as the table remembers it from the last [whole](mark_whole) batch.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceColumn {
    /// What the source called it.
    pub name: String,
    /// Its [`COLUMN_ID`].
    pub id: Option<String>,
    /// Its [`SOURCE_TYPE`].
    pub source_type: Option<String>,
    /// Whether only earlier batches had it.
    pub is_dropped: bool,
}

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

/// `field` with the value that old rows are to get if a pipeline's table gains the column. `None` for
/// a value that text does not spell exactly, such as a list.
pub fn with_initial_value(mut field: Field, value: &Value) -> Option<Field> {
    let mut builder = ColumnBuilder::new(field.data_type());
    builder.push(value);
    let value = builder.finish().ok()?;
    let text = cast(&value, &DataType::Utf8).ok()?.as_string::<i32>().iter().next()??.to_owned();
    field.metadata_mut().insert(INITIAL_VALUE.to_owned(), text);
    (initial_value(&field)?.to_data() == value.to_data()).then_some(field)
}

/// The [initial value](with_initial_value) of `field`, as an array of one.
pub fn initial_value(field: &Field) -> Option<ArrayRef> {
    let text = field.metadata().get(INITIAL_VALUE)?;
    let text: ArrayRef = Arc::new(StringArray::from(vec![text.as_str()]));
    cast(&text, field.data_type()).ok()
}

/// The [source's id](COLUMN_ID) of a column, if it has given one.
pub fn column_id(field: &Field) -> Option<&String> {
    field.metadata().get(COLUMN_ID)
}
