//! Entry points for fuzzing. They may change in any release.

use std::sync::Arc;

use arrow::array::RecordBatch;
use change_stream::{Result, Run};

use crate::rows::{Column, Decoder, Kind, Shape, SqlType};
use crate::stream::Message;
use crate::wire::Reader;

/// Reads `bytes` as a message of `pgoutput` and as lines of `COPY`, for a table whose one column has a
/// type that `choice` picks.
pub fn decode(choice: u8, bytes: &[u8]) -> Result<[Result<RecordBatch>; 2]> {
    let kinds = [
        Kind::Integer,
        Kind::Decimal(38, 2),
        Kind::Instant,
        Kind::Timestamp,
        Kind::Time,
        Kind::Bytes,
        Kind::Date,
        Kind::Text,
    ];
    let kind = kinds[usize::from(choice) % kinds.len()].clone();
    let kind = if choice < 128 { kind } else { Kind::List(Box::new(kind)) };
    let column =
        Column { name: "id".into(), number: 1, sql_type: SqlType { oid: 0, modifier: -1 } };
    let shape = Arc::new(Shape::new(1, vec![column], vec![kind], &[1], None)?);
    let decoder = Decoder { shape, run: Run::default() };
    Message::parse(Reader(bytes)).ok();
    let message = [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    Ok([decoder.changes(&message), decoder.copied_rows(bytes)])
}
