//! Batches of changes and their columns.

use std::{sync::Arc, time::SystemTime};

use arrow::{
    array::RecordBatch,
    compute::concat_batches,
    datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef},
};
use pixels_metadata::TableDefinition;

use crate::{Result, spool::Frame};

/// `INSERT`, `UPDATE`, `DELETE` or `SNAPSHOT`, as `Utf8`. Never NULL.
pub const OP_COLUMN: &str = "_pixels_op";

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
pub const PREVIOUS_KEY_COLUMN: &str = "_pixels_previous_key";

/// A `List<Utf8>` of the columns that the server left out because they did not change. They read
/// as NULL, but their old values must be kept. NULL if there is none.
pub const UNCHANGED_COLUMN: &str = "_pixels_unchanged";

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

/// The changes at a contiguous range of offsets, in order.
///
/// Dead letters and deletes that name no row have an offset but no row, so `rows` may be shorter
/// than the range, or empty. Commit `last_offset` all the same.
#[derive(Clone, Debug)]
pub struct ChangeBatch {
    /// The changes, in the form of [`change_schema`].
    pub rows: RecordBatch,
    /// The offset of the first record.
    pub first_offset: u64,
    /// The offset of the last record.
    pub last_offset: u64,
    /// When the oldest record arrived from the server, which may be in an earlier run.
    pub arrived_at: SystemTime,
    /// The definition that the records were decoded with.
    pub table: Arc<TableDefinition>,
    pub(crate) row_offsets: Vec<u64>,
    /// The frames that hold the records, kept for the rows that become dead letters.
    pub(crate) frames: Vec<Frame>,
    pub(crate) wire_bytes: usize,
}

impl ChangeBatch {
    /// The offset of the record that became row number `row`, if there is such a row.
    pub fn offset_of(&self, row: usize) -> Option<u64> {
        self.row_offsets.get(row).copied()
    }

    pub(crate) fn record_count(&self) -> usize {
        (self.last_offset - self.first_offset + 1) as usize
    }

    /// Appends the batches that follow this one, which have its schema.
    pub(crate) fn join(mut self, later: Vec<Self>) -> Result<Self> {
        if later.is_empty() {
            return Ok(self);
        }
        let parts = std::iter::once(&self).chain(&later).map(|batch| &batch.rows);
        self.rows = concat_batches(self.rows.schema_ref(), parts)?;
        for batch in later {
            self.last_offset = batch.last_offset;
            self.row_offsets.extend(batch.row_offsets);
            self.frames.extend(batch.frames);
            self.wire_bytes += batch.wire_bytes;
        }
        self.frames.dedup_by_key(|frame| frame.first_offset);
        Ok(self)
    }
}
