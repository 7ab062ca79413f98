//! The columns of a batch.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use change_stream::same_name;
use pixels_metadata::{FRESHNESS_COLUMN, TableDefinition};

/// `INSERT`, `UPDATE`, `DELETE` or `SNAPSHOT`, as `Utf8`. Never NULL.
pub const OP_COLUMN: &str = change_stream::ChangeBuilder::OP_COLUMN;

/// The source transaction's id, as `Utf8`. NULL where the server names no transaction.
pub const TXN_ID_COLUMN: &str = "_pixels_txn_id";

/// The change's position in its transaction, as `Int64`.
pub const TOTAL_ORDER_COLUMN: &str = "_pixels_total_order";

/// The change's position among its transaction's changes to this table, as `Int64`.
pub const DATA_COLLECTION_ORDER_COLUMN: &str = "_pixels_data_collection_order";

/// The three columns that place a change in its transaction, for a sink to leave out.
pub const TRANSACTION_COLUMNS: [&str; 3] =
    [TXN_ID_COLUMN, TOTAL_ORDER_COLUMN, DATA_COLLECTION_ORDER_COLUMN];

/// A struct of the key columns: the key that the row had before an update that changed it. NULL
/// otherwise.
pub const PREVIOUS_KEY_COLUMN: &str = change_stream::ChangeBuilder::PREVIOUS_KEY_COLUMN;

/// A `List<Utf8>` of the columns that the server left out because they did not change. They read
/// as NULL, but their old values must be kept. NULL if there is none.
pub const UNCHANGED_COLUMN: &str = change_stream::ChangeBuilder::UNCHANGED_COLUMN;

/// The schema of `table`'s change batches: its columns, then the six `_pixels_*` columns.
pub fn change_schema(table: &TableDefinition) -> SchemaRef {
    let added = [
        Field::new(OP_COLUMN, DataType::Utf8, false),
        Field::new(TXN_ID_COLUMN, DataType::Utf8, true),
        Field::new(TOTAL_ORDER_COLUMN, DataType::Int64, true),
        Field::new(DATA_COLLECTION_ORDER_COLUMN, DataType::Int64, true),
        Field::new(PREVIOUS_KEY_COLUMN, DataType::Struct(key_fields(table)), true),
        Field::new(UNCHANGED_COLUMN, DataType::List(column_name_field()), true),
    ];
    let own = table.schema();
    let fields: Fields = own.fields().iter().cloned().chain(added.map(Arc::new)).collect();
    Arc::new(Schema::new(fields))
}

pub(crate) fn key_fields(table: &TableDefinition) -> Fields {
    let schema = table.schema();
    table.key_positions().iter().map(|&at| schema.field(at).clone()).collect()
}

pub(crate) fn column_name_field() -> FieldRef {
    Arc::new(Field::new_list_field(DataType::Utf8, true))
}

/// The fewest values in a record of a table with these columns: a benchmark row may lack its last.
pub(crate) fn shortest_record<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> usize {
    let count = names.len();
    let may_lack_last =
        count > 1 && names.last().is_some_and(|last| same_name(last, FRESHNESS_COLUMN));
    count - usize::from(may_lack_last)
}
