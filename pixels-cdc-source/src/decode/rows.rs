//! Records to the rows of a batch.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, NullBufferBuilder, RecordBatch, StructArray};
use change_stream::UNAVAILABLE_VALUE_BASE64;
use pixels_metadata::Column;

use super::{
    Decoder, Evidence, Fault, FaultKind, MAX_RECORD_BYTES, MAX_REPLY_BYTES, MAX_VALUE_BYTES,
    column::{ByteStrings, ColumnBuilder, NameLists},
    value,
};
use crate::{
    Error, Operation, Result, UNAVAILABLE_VALUE,
    columns::key_fields,
    wire::{RowRecord, Slot, TransactionInfo, read_row, records},
};

/// Keeps a reply of tiny records from reserving much more memory than it has bytes.
const MAX_RESERVED_VALUES: usize = 1 << 20;

impl Decoder {
    /// Decodes a `PollResponse` message. A delete that names no row gives no row.
    ///
    /// # Errors
    ///
    /// At the first record that is bad, or has a value whose form the reply does not settle. Its
    /// offset counts from 1 within the reply.
    pub fn decode(&self, reply: &[u8]) -> Result<RecordBatch> {
        if reply.len() > MAX_REPLY_BYTES {
            return Err(Error::invalid("reply", "it is larger than 1 GiB"));
        }
        let mut evidence = Vec::new();
        let mut rows = RowsBuilder::new(self, &mut evidence, records(reply).count())?;
        for (offset, record) in (1..).zip(records(reply)) {
            let pushed = record
                .map_err(|_| Fault::malformed())
                .and_then(|record| rows.push(record, || records(reply).flatten()));
            pushed.map_err(|fault| self.bad_record(offset, fault))?;
        }
        rows.finish()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Key,
    /// Read from a delete's row too.
    Sequence,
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
    evidence: &'a mut [Evidence],
    /// Whether the evidence covers the records that follow.
    has_surveyed: bool,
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
    /// `evidence` is what earlier records have shown, and gains what these show.
    pub(crate) fn new(
        decoder: &'a Decoder,
        evidence: &'a mut Vec<Evidence>,
        expected_rows: usize,
    ) -> Result<Self> {
        evidence.extend(decoder.first_evidence().skip(evidence.len()));
        let (columns, keys) = (decoder.table.columns(), decoder.table.key_positions());
        let rows = expected_rows.min(MAX_RESERVED_VALUES / columns.len());
        let builder = |at: usize| {
            ColumnBuilder::new(
                columns[at].pixels_type(),
                keys.contains(&at),
                decoder.options.trust_null_flag,
                rows,
            )
        };
        let role = |position| match () {
            () if keys.contains(&position) => Role::Key,
            () if !decoder.is_chosen(position) => Role::Skipped,
            () if decoder.sequence.contains(&position) => Role::Sequence,
            () => Role::Value,
        };
        Ok(Self {
            decoder,
            row_count: 0,
            evidence,
            has_surveyed: false,
            columns: (0..columns.len()).map(builder).collect::<Result<_>>()?,
            roles: (0..columns.len()).map(role).collect(),
            operations: ByteStrings::new(rows),
            transaction_ids: ByteStrings::new(rows),
            total_orders: Vec::with_capacity(rows),
            data_collection_orders: Vec::with_capacity(rows),
            has_transaction: NullBufferBuilder::new(rows),
            previous_key: keys.iter().copied().map(builder).collect::<Result<_>>()?,
            has_previous_key: NullBufferBuilder::new(rows),
            unchanged: NameLists::new(),
            row: Vec::new(),
            row_before: Vec::new(),
        })
    }

    /// Adds a row and returns its operation, or `None` for a delete that names no row. A bad record
    /// leaves no trace. At the first value that could be in several forms, the records that are
    /// `at_hand` are asked what they show.
    pub(crate) fn push<I: Iterator<Item = &'a [u8]>>(
        &mut self,
        record: &'a [u8],
        at_hand: impl FnOnce() -> I,
    ) -> Result<Option<Operation>, Fault> {
        match self.push_whole(record) {
            Err(Fault { kind: FaultKind::UnknownForm(_), .. }) if !self.has_surveyed => {
                at_hand().for_each(|record| self.note(record));
                self.has_surveyed = true;
                self.push_whole(record)
            }
            pushed => pushed,
        }
    }

    /// Adds to the evidence. A delete is no witness, as its row may be filled with zeros.
    fn note(&mut self, record: &'a [u8]) {
        let Ok(RowRecord { after: Some(row), .. }) = RowRecord::read(record) else { return };
        let count = read_row(row, self.columns.len(), &mut self.row);
        if count.is_ok_and(|count| self.check_value_count(count).is_ok()) {
            for (evidence, slot) in self.evidence.iter_mut().zip(&self.row) {
                if let Some(bytes) = slot.filter(|it| !it.is_empty() && !is_marker(it)) {
                    evidence.note(bytes);
                }
            }
        }
    }

    fn push_whole(&mut self, record: &'a [u8]) -> Result<Option<Operation>, Fault> {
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
        // The sink sends this in place of an old row that was not logged.
        if is_delete && self.row.iter().all(|slot| slot.is_none_or(<[u8]>::is_empty)) {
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

    fn check_value_count(&self, count: usize) -> Result<(), Fault> {
        let column_count = self.columns.len();
        let fits = (self.decoder.min_column_count..=column_count).contains(&count);
        let kind = match self.decoder.earlier_for(count) {
            None if fits => return Ok(()),
            None if !self.decoder.is_earlier => FaultKind::ColumnCount,
            _ => FaultKind::OtherDefinition(count),
        };
        let reason = format!("it has {count} values, but the table has {column_count} columns");
        Err(Fault { kind, ..Fault::of_record(reason) })
    }

    fn push_values(&mut self, is_delete: bool) -> Result<(), Fault> {
        let is_absent = |&at: &usize| self.row[at].is_none_or(is_filler);
        let has_sequence = is_delete && !self.decoder.sequence.iter().all(is_absent);
        let columns =
            self.columns.iter_mut().zip(&mut *self.evidence).zip(self.decoder.table.columns());
        for (((builder, evidence), column), (&slot, &role)) in
            columns.zip(self.row.iter().zip(&self.roles))
        {
            let (is_key, is_decoded) = (role == Role::Key, role != Role::Skipped);
            match builder.non_null(slot) {
                value
                    if !is_decoded
                        && (is_delete || !value.is_some_and(|it| is_unavailable(builder, it))) => {}
                _ if is_delete && !is_key && !(role == Role::Sequence && has_sequence) => {
                    builder.push_null()
                }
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
                Some(bytes) => push_value(builder, evidence, self.has_surveyed, column, bytes)?,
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
        // A row that is all empty was not logged, even if the key could be the empty string.
        if keys.iter().all(|&at| old(at).is_some())
            && self.row_before.iter().flatten().any(|bytes| !bytes.is_empty())
            && keys.iter().any(|&at| old(at) != self.row[at])
        {
            // Other bytes may still be the same value in another width.
            let mut has_changed = false;
            for (builder, &at) in self.previous_key.iter_mut().zip(keys) {
                let (column, bytes) = (&table.columns()[at], old(at).unwrap_or_default());
                push_value(builder, &mut self.evidence[at], self.has_surveyed, column, bytes)?;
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
    is_marker(bytes) && column.holds_byte_strings()
}

#[inline]
pub(crate) fn is_marker(bytes: &[u8]) -> bool {
    bytes == UNAVAILABLE_VALUE.as_bytes() || bytes == UNAVAILABLE_VALUE_BASE64.as_bytes()
}

/// Where the source logs only the key of a delete, Debezium puts a zero or the start of 1970 in each
/// NOT NULL column, in the column's form.
fn is_filler(bytes: &[u8]) -> bool {
    let has_only = |text: &[u8], allowed: &[u8]| text.iter().all(|byte| allowed.contains(byte));
    has_only(bytes, b"\0")
        || (bytes.starts_with(b"0") && has_only(bytes, b"0."))
        || bytes.strip_prefix(b"1970-01-01").is_some_and(|time| has_only(time, b"0.:+ TZ"))
}

#[inline]
fn push_value(
    builder: &mut ColumnBuilder,
    evidence: &mut Evidence,
    has_surveyed: bool,
    column: &Column,
    bytes: &[u8],
) -> Result<(), Fault> {
    if bytes.len() > MAX_VALUE_BYTES {
        return Err(Fault::of_value(column, bytes, "it is larger than 128 MiB"));
    }
    let form = evidence.form_of(bytes, has_surveyed);
    let form = form.map_err(|forms| Fault::of_form(column, bytes, forms))?;
    builder.push(bytes, form).map_err(|reason| Fault::of_value(column, bytes, reason))
}
