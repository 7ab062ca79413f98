//! Arrow rows as the records that a server sends.

use std::{num::NonZeroU32, sync::Arc};

use arrow::array::RecordBatch;
use bytes::Bytes;
use pixels_metadata::{TableDefinition, bucket_of};
use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint},
};

use super::forms::Encoding;
use crate::{Error, Operation, Result, proto, wire::put_field};

/// Changes that are ready to be [published](crate::Simulator::publish_encoded), any number of
/// times.
#[derive(Clone, Debug)]
pub struct EncodedChanges {
    pub(super) table: Arc<TableDefinition>,
    /// Each with its bucket.
    pub(super) records: Vec<(i32, Bytes)>,
}

impl EncodedChanges {
    pub(super) fn new(
        table: Arc<TableDefinition>,
        rows: &RecordBatch,
        operations: &[Operation],
        bucket_count: NonZeroU32,
        transaction_id: u64,
        encoding: &Encoding,
    ) -> Result<Self> {
        if operations.len() != rows.num_rows() {
            return Err(Error::invalid("operations", "give one for each row"));
        }
        let key_positions = table.key_positions();
        if key_positions.iter().any(|&at| at >= rows.num_columns()) {
            return Err(Error::invalid("rows", "they lack a key column"));
        }

        let mut forms = vec![None; rows.num_columns()];
        for (form, column) in forms.iter_mut().zip(table.columns()) {
            *form = encoding.form_of(table.name(), column.name());
            form.map(|form| form.check_suits(column.name(), column.pixels_type())).transpose()?;
        }
        let mut transaction =
            proto::TransactionInfo { id: transaction_id.to_string(), ..Default::default() };
        let (mut value, mut slot, mut message) = (Vec::new(), Vec::new(), Vec::new());
        let (mut all, mut spans) = (Vec::new(), Vec::with_capacity(operations.len()));
        for (row, &operation) in operations.iter().enumerate() {
            let start = all.len();
            let is_delete = operation == Operation::Delete;
            message.clear();
            for (position, column) in rows.columns().iter().enumerate() {
                value.clear();
                slot.clear();
                if !is_delete || encoding.is_real_sink || key_positions.contains(&position) {
                    encoding.write(column.as_ref(), row, forms[position], &mut value)?;
                }
                if !value.is_empty() {
                    put_field(1, &value, &mut slot);
                }
                put_field(1, &slot, &mut message);
            }
            put_field(if is_delete { 1 } else { 2 }, &message, &mut all);

            transaction.total_order += 1;
            transaction.data_collection_order += 1;
            message.clear();
            transaction.encode(&mut message).map_err(Error::internal)?;
            put_field(4, &message, &mut all);
            encode_key(5, WireType::Varint, &mut all);
            encode_varint(operation as u64, &mut all);

            value.clear();
            for &at in key_positions {
                encoding.write(rows.column(at).as_ref(), row, forms[at], &mut value)?;
            }
            spans.push((bucket_of(&value, bucket_count), start..all.len()));
        }

        let all = Bytes::from(all);
        let records = spans.into_iter().map(|(bucket, span)| (bucket, all.slice(span))).collect();
        Ok(Self { table, records })
    }

    /// The number of changes.
    pub fn record_count(&self) -> usize {
        self.records.len()
    }

    /// All of the changes as one reply, for a [`Decoder`](crate::Decoder).
    pub fn to_reply(&self) -> Bytes {
        let records = self.records.iter().map(|(_, record)| record.clone()).collect();
        proto::PollResponse { records }.encode_to_vec().into()
    }
}
