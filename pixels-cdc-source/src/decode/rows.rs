//! Records to the rows of a batch.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, NullBufferBuilder, RecordBatch, StructArray};
use pixels_metadata::Column;

use super::{
    Decoder, MAX_RECORD_BYTES, UNAVAILABLE_VALUE,
    column::{ByteStrings, ColumnBuilder, NameLists},
    protobuf::{Malformed, RowRecord, Slot, TransactionInfo, read_row},
    value::{self, Reason},
};
use crate::{Operation, Result, batch::key_fields, record::write_bytes};

/// Keeps a reply of tiny records from reserving much more memory than it has bytes.
const MAX_RESERVED_VALUES: usize = 1 << 20;

/// Why a record is bad.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) column: Option<String>,
    pub(crate) reason: String,
    /// Whether the record has a number of values that the table never had.
    pub(crate) is_column_count: bool,
}

impl Fault {
    pub(crate) fn malformed() -> Self {
        Self::of_record("its bytes are not a RowRecord message")
    }

    fn of_record(reason: impl Into<String>) -> Self {
        Self { column: None, reason: reason.into(), is_column_count: false }
    }

    fn of_column(column: &Column, reason: impl Into<String>) -> Self {
        Self { column: Some(column.name().to_owned()), ..Self::of_record(reason) }
    }

    #[cold]
    fn of_value(column: &Column, bytes: &[u8], reason: Reason) -> Self {
        let mut shown = String::new();
        write_bytes(&mut shown, bytes).ok();
        Self::of_column(
            column,
            format!("cannot read {shown} as {}: {reason}", column.pixels_type()),
        )
    }
}

impl From<Malformed> for Fault {
    fn from(_: Malformed) -> Self {
        Self::malformed()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Key,
    Value,
    /// Not asked for, so its builder stays empty.
    Skipped,
}

/// Gathers the rows of one batch from records that live for `'a`.
#[derive(Debug)]
pub(crate) struct RowsBuilder<'a> {
    decoder: &'a Decoder,
    row_count: usize,
    columns: Vec<ColumnBuilder>,
    roles: Vec<Role>,
    operations: ByteStrings,
    transaction_ids: ByteStrings,
    total_orders: Vec<i64>,
    data_collection_orders: Vec<i64>,
    has_transaction: NullBufferBuilder,
    previous_key: Vec<ColumnBuilder>,
    has_previous_key: NullBufferBuilder,
    unchanged: NameLists,
    /// The values of the record in hand, kept for their allocations.
    row: Vec<Slot<'a>>,
    row_before: Vec<Slot<'a>>,
}

impl<'a> RowsBuilder<'a> {
    pub(crate) fn new(decoder: &'a Decoder, expected_rows: usize) -> Result<Self> {
        let (columns, keys) = (decoder.table.columns(), decoder.table.key_positions());
        let rows = expected_rows.min(MAX_RESERVED_VALUES / columns.len());
        let builder =
            |column: &Column| ColumnBuilder::new(column.pixels_type(), decoder.options, rows);
        let role = |position| match () {
            () if keys.contains(&position) => Role::Key,
            () if decoder.is_chosen(position) => Role::Value,
            () => Role::Skipped,
        };
        Ok(Self {
            decoder,
            row_count: 0,
            columns: columns.iter().map(builder).collect::<Result<_>>()?,
            roles: (0..columns.len()).map(role).collect(),
            operations: ByteStrings::new(rows),
            transaction_ids: ByteStrings::new(rows),
            total_orders: Vec::with_capacity(rows),
            data_collection_orders: Vec::with_capacity(rows),
            has_transaction: NullBufferBuilder::new(rows),
            previous_key: keys.iter().map(|&at| builder(&columns[at])).collect::<Result<_>>()?,
            has_previous_key: NullBufferBuilder::new(rows),
            unchanged: NameLists::new(),
            row: Vec::new(),
            row_before: Vec::new(),
        })
    }

    /// Adds a row and returns its operation, or `None` for a delete that names no row. A bad record
    /// leaves no trace.
    pub(crate) fn push(&mut self, record: &'a [u8]) -> Result<Option<Operation>, Fault> {
        self.try_push(record).inspect_err(|_| {
            for column in self.columns.iter_mut().chain(&mut self.previous_key) {
                column.truncate(self.row_count);
            }
            self.operations.truncate(self.row_count);
            self.unchanged.abandon_row();
        })
    }

    fn try_push(&mut self, record: &'a [u8]) -> Result<Option<Operation>, Fault> {
        if record.len() > MAX_RECORD_BYTES {
            return Err(Fault::of_record("it is larger than 512 MiB"));
        }
        let record = RowRecord::read(record)?;
        let code = record.operation_code;
        let operation = Operation::from_code(code)
            .ok_or_else(|| Fault::of_record(format!("its operation code {code} is unknown")))?;
        let transaction = record.transaction.map(TransactionInfo::read).transpose()?;

        let is_delete = operation == Operation::Delete;
        let row = match record.after {
            _ if is_delete => record.before.unwrap_or_default(),
            Some(row) => row,
            None => return Err(Fault::of_record(format!("this {operation} carries no row"))),
        };
        let value_count = read_row(row, self.columns.len(), &mut self.row)?;
        if is_delete && self.is_row_empty() {
            return Ok(None);
        }
        self.check_value_count(value_count)?;
        self.row.resize(self.columns.len(), None);

        let before = record.before.filter(|_| operation == Operation::Update);
        read_row(before.unwrap_or_default(), self.columns.len(), &mut self.row_before)?;
        self.push_values(is_delete)?;
        let has_previous_key = self.push_previous_key()?;

        self.operations.push(operation.as_str().as_bytes()).map_err(Fault::of_record)?;
        let has_transaction = transaction.is_some();
        let transaction = transaction.unwrap_or_default();
        value::text(transaction.id)
            .and_then(|id| self.transaction_ids.push(id))
            .map_err(|reason| Fault::of_record(format!("its transaction id is bad: {reason}")))?;

        // Nothing fails from here on, so none of this needs taking back.
        self.total_orders.push(transaction.total_order);
        self.data_collection_orders.push(transaction.data_collection_order);
        self.has_transaction.append(has_transaction);
        self.has_previous_key.append(has_previous_key);
        self.unchanged.end_row();
        self.row_count += 1;
        Ok(Some(operation))
    }

    fn is_row_empty(&self) -> bool {
        self.columns.iter().zip(&self.row).all(|(column, &slot)| column.non_null(slot).is_none())
    }

    fn check_value_count(&self, count: usize) -> Result<(), Fault> {
        let column_count = self.columns.len();
        if (self.decoder.min_column_count..=column_count).contains(&count) {
            return Ok(());
        }
        let reason = format!("it has {count} values, but the table has {column_count} columns");
        Err(Fault { is_column_count: true, ..Fault::of_record(reason) })
    }

    fn push_values(&mut self, is_delete: bool) -> Result<(), Fault> {
        let columns = self.columns.iter_mut().zip(self.decoder.table.columns());
        for ((builder, column), (&slot, &role)) in columns.zip(self.row.iter().zip(&self.roles)) {
            let (is_key, is_decoded) = (role == Role::Key, role != Role::Skipped);
            match builder.non_null(slot) {
                value
                    if !is_decoded
                        && (is_delete || !value.is_some_and(|it| is_unavailable(builder, it))) => {}
                // Only the key of a delete can be trusted.
                _ if is_delete && !is_key => builder.push_null(),
                None if is_key => return Err(Fault::of_column(column, "a key cannot be NULL")),
                None => builder.push_null(),
                Some(bytes) if is_unavailable(builder, bytes) => {
                    if is_key {
                        return Err(Fault::of_column(column, "the server left out this key value"));
                    }
                    let named = self.unchanged.push_name(column.name());
                    named.map_err(|reason| Fault::of_column(column, reason))?;
                    builder.push_null();
                }
                Some(bytes) => {
                    builder.push(bytes).map_err(|reason| Fault::of_value(column, bytes, reason))?;
                }
            }
        }
        Ok(())
    }

    /// Returns whether the row had another key before.
    fn push_previous_key(&mut self) -> Result<bool, Fault> {
        let table = &self.decoder.table;
        let keys = table.key_positions();
        let old = |at: usize| {
            let column = &self.columns[at];
            column
                .non_null(*self.row_before.get(at)?)
                .filter(|bytes| !is_unavailable(column, bytes))
        };
        if keys.iter().all(|&at| old(at).is_some())
            && keys.iter().any(|&at| old(at) != self.row[at])
        {
            // Other bytes may still be the same value in another width.
            let mut has_changed = false;
            for (builder, &at) in self.previous_key.iter_mut().zip(keys) {
                let (column, bytes) = (&table.columns()[at], old(at).unwrap_or_default());
                builder.push(bytes).map_err(|reason| Fault::of_value(column, bytes, reason))?;
                has_changed |= !builder.ends_like(&self.columns[at]);
            }
            if has_changed {
                return Ok(true);
            }
            self.previous_key.iter_mut().for_each(|builder| builder.truncate(self.row_count));
        }
        self.previous_key.iter_mut().for_each(ColumnBuilder::push_null);
        Ok(false)
    }

    pub(crate) fn finish(mut self) -> Result<RecordBatch> {
        let finish_all = |builders: Vec<ColumnBuilder>| -> Result<Vec<ArrayRef>> {
            builders.into_iter().map(ColumnBuilder::finish).collect()
        };
        let has_transaction = self.has_transaction.finish();
        let orders = |orders: Vec<i64>| -> Result<ArrayRef> {
            Ok(Arc::new(Int64Array::try_new(orders.into(), has_transaction.clone())?))
        };
        let previous_key = StructArray::try_new(
            key_fields(&self.decoder.table),
            finish_all(self.previous_key)?,
            self.has_previous_key.finish(),
        )?;
        let decoded =
            self.columns.into_iter().zip(self.roles).filter(|(_, role)| *role != Role::Skipped);
        let mut arrays = finish_all(decoded.map(|(builder, _)| builder).collect())?;
        arrays.extend([
            self.operations.into_strings(None)?,
            self.transaction_ids.into_strings(has_transaction.clone())?,
            orders(self.total_orders)?,
            orders(self.data_collection_orders)?,
            Arc::new(previous_key),
            self.unchanged.finish()?,
        ]);
        Ok(RecordBatch::try_new(self.decoder.schema(), arrays)?)
    }
}

#[inline]
fn is_unavailable(column: &ColumnBuilder, bytes: &[u8]) -> bool {
    bytes == UNAVAILABLE_VALUE.as_bytes() && column.holds_byte_strings()
}
