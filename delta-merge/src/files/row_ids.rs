//! Row tracking: the id and the commit version that stay with a row when it moves to another file.
//!
//! A file holds them only for rows that came from elsewhere. For the others they follow from its
//! `add` action.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;

use super::{DataFile, TableContext, fetch};
use crate::Result;

/// `rows`, which end with the two columns as `file` stores them, with the values that it implies.
pub(super) fn with_implied(
    rows: RecordBatch,
    file: &DataFile,
    positions: impl Iterator<Item = u32>,
) -> Result<RecordBatch> {
    let (schema, mut columns, len) = rows.into_parts();
    if let [.., ids, versions] = &mut columns[..] {
        let fresh = positions.take(len).map(|row| fresh_id(file, row));
        *ids = or_else(ids, fresh);
        *versions = or_else(versions, std::iter::repeat(file.add.default_row_commit_version));
    }
    Ok(RecordBatch::try_new(schema, columns)?)
}

/// The ids of the given ascending rows of each file, in that order.
pub(crate) async fn fetch_row_ids(
    context: &TableContext,
    positions: Vec<(Arc<DataFile>, Vec<u32>)>,
) -> Result<ArrayRef> {
    let column = context.layout.schema.fields().len();
    let (mut ids, mut to_read, mut places) = (Vec::new(), Vec::new(), Vec::new());
    let reader = context.reader(&[column]);
    for (file, rows) in positions {
        let start = ids.len();
        ids.extend(rows.iter().map(|&row| fresh_id(&file, row)));
        if reader.may_find_any_in(&file) {
            places.extend(start..ids.len());
            to_read.push((file, rows));
        }
    }
    let stored = fetch(context, &[column], to_read).await?;
    for (place, id) in places.into_iter().zip(stored.column(0).as_primitive::<Int64Type>()) {
        ids[place] = id.or(ids[place]);
    }
    Ok(Arc::new(Int64Array::from(ids)))
}

fn fresh_id(file: &DataFile, row: u32) -> Option<i64> {
    file.add.base_row_id?.checked_add(row.into())
}

fn or_else(stored: &ArrayRef, implied: impl Iterator<Item = Option<i64>>) -> ArrayRef {
    let pairs = stored.as_primitive::<Int64Type>().iter().zip(implied);
    Arc::new(pairs.map(|(stored, implied)| stored.or(implied)).collect::<Int64Array>())
}
