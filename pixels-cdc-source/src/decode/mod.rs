//! Replies to Arrow batches, with no allocation per record or value.

mod column;
mod decimal;
mod decoder;
mod evidence;
mod fault;
mod limits;
mod options;
mod rows;
mod value;

pub use decoder::Decoder;
pub(crate) use evidence::Evidence;
pub(crate) use fault::{Fault, FaultKind};
pub use limits::{MAX_RECORD_BYTES, MAX_REPLY_BYTES, MAX_VALUE_BYTES};
pub use options::{DecimalForm, DecodeOptions};
pub(crate) use rows::{RowsBuilder, is_marker};
