//! Replies as they came from the server.

mod frame;
mod protobuf;

pub(crate) use frame::{Frame, from_micros, to_micros};
pub(crate) use protobuf::{
    Malformed, RowRecord, Slot, TransactionInfo, put_field, read_row, records,
};
