//! Key changes that arrive as a delete and an insert.

use std::collections::HashMap;

use arrow::{
    array::{Array, ArrayRef, AsArray, StructArray, UInt32Array},
    compute::{interleave, take_record_batch},
    datatypes::Int64Type,
    record_batch::RecordBatch,
    row::{RowConverter, SortField},
};

use crate::{
    ChangeBatch, OP_COLUMN, Operation, PREVIOUS_KEY_COLUMN, Result, TOTAL_ORDER_COLUMN,
    TXN_ID_COLUMN, UNCHANGED_COLUMN, columns::key_fields,
};

/// Gives inserts that lack a value the key that their row had before.
///
/// Debezium sends a key change as a delete and an insert, and leaves a large value that did not
/// change out of both. A sink then rejects the insert. For each of the `rejected` rows, numbered
/// through `group`, this looks for the delete before it in its transaction. It returns the group as
/// one batch, in which those inserts have a [previous key](PREVIOUS_KEY_COLUMN) and come right
/// before their deletes. Changes to one key keep their order.
///
/// `None` if no such delete is in the group.
pub fn join_key_changes(group: &[ChangeBatch], rejected: &[usize]) -> Result<Option<ChangeBatch>> {
    let Some((first, later)) = group.split_first() else { return Ok(None) };
    let lacks_values =
        |batch: &ChangeBatch| batch.rows[UNCHANGED_COLUMN].null_count() < batch.rows.num_rows();
    if !group.iter().any(lacks_values) || later.iter().any(|it| it.table != first.table) {
        return Ok(None);
    }
    let mut batch = first.clone().join(later.to_vec())?;
    let delete_of = find_deletes(&batch.rows, rejected);
    if delete_of.is_empty() {
        return Ok(None);
    }
    let keys = batch.table.primary_key().iter().map(|name| batch.rows[name].clone());
    let keys = StructArray::try_new(key_fields(&batch.table), keys.collect(), None)?;
    let Some(order) = order_with_pairs(&keys, &batch.rows[PREVIOUS_KEY_COLUMN], &delete_of)? else {
        return Ok(None);
    };

    let (schema, mut columns, row_count) = batch.rows.into_parts();
    let previous = schema.index_of(PREVIOUS_KEY_COLUMN)?;
    let place = |row| delete_of.get(&row).map_or((0, row), |&delete| (1, delete));
    let places: Vec<_> = (0..row_count).map(place).collect();
    columns[previous] = interleave(&[columns[previous].as_ref(), &keys], &places)?;
    batch.row_offsets = order.iter().map(|&row| batch.row_offsets[row]).collect();
    let order = UInt32Array::from_iter_values(order.into_iter().map(|row| row as u32));
    batch.rows = take_record_batch(&RecordBatch::try_new(schema, columns)?, &order)?;
    Ok(Some(batch))
}

/// For each of `inserts` that is half of a key change, the row of the other half.
fn find_deletes(rows: &RecordBatch, inserts: &[usize]) -> HashMap<usize, usize> {
    let (operations, ids) = (rows[OP_COLUMN].as_string::<i32>(), &rows[TXN_ID_COLUMN]);
    let orders = rows[TOTAL_ORDER_COLUMN].as_primitive::<Int64Type>();
    let place = |row: usize, operation: Operation| {
        let id = ids.as_string::<i32>().value(row);
        (operations.value(row) == operation.as_str() && !id.is_empty())
            .then(|| (id, orders.value(row)))
    };
    // `None` where two deletes claim one place, as when a recording is replayed in a loop.
    let mut deletes = HashMap::new();
    for row in 0..rows.num_rows() {
        if let Some(place) = place(row, Operation::Delete) {
            deletes.entry(place).and_modify(|found| *found = None).or_insert(Some(row));
        }
    }
    let is_incomplete = |&row: &usize| {
        row < rows.num_rows()
            && rows[UNCHANGED_COLUMN].is_valid(row)
            && rows[PREVIOUS_KEY_COLUMN].is_null(row)
    };
    let with_delete = |row| {
        let (id, order) = place(row, Operation::Insert)?;
        // The halves share their place if it was Pixels that split the change.
        let delete = deletes.remove(&(id, order));
        Some((row, delete.or_else(|| deletes.remove(&(id, order.checked_sub(1)?)))??))
    };
    inserts.iter().copied().filter(is_incomplete).filter_map(with_delete).collect()
}

/// An order of the rows in which each insert stands right before its delete, and each row after
/// the earlier ones of its key. `None` if there is no such order.
fn order_with_pairs(
    keys: &StructArray,
    previous_keys: &ArrayRef,
    delete_of: &HashMap<usize, usize>,
) -> Result<Option<Vec<usize>>> {
    let converter = RowConverter::new(vec![SortField::new(keys.data_type().clone())])?;
    let own = converter.convert_columns(&[std::sync::Arc::new(keys.clone())])?;
    let previous = converter.convert_columns(std::slice::from_ref(previous_keys))?;
    let insert_of: HashMap<_, _> =
        delete_of.iter().map(|(&insert, &delete)| (delete, insert)).collect();

    // A pair is one step, which goes by the row of its insert.
    let mut followers = vec![Vec::new(); keys.len()];
    let mut awaited_counts = vec![0_u32; keys.len()];
    let mut last_steps = HashMap::new();
    for row in 0..keys.len() {
        let step = insert_of.get(&row).copied().unwrap_or(row);
        let previous = previous_keys.is_valid(row).then(|| previous.row(row));
        for key in [own.row(row)].into_iter().chain(previous) {
            if let Some(last) = last_steps.insert(key, step).filter(|&last| last != step) {
                followers[last].push(step);
                awaited_counts[step] += 1;
            }
        }
    }
    let is_ready = |step: &usize| awaited_counts[*step] == 0 && !insert_of.contains_key(step);
    let mut ready: Vec<_> = (0..keys.len()).rev().filter(is_ready).collect();
    let mut order = Vec::with_capacity(keys.len());
    while let Some(step) = ready.pop() {
        order.push(step);
        order.extend(delete_of.get(&step));
        for &follower in &followers[step] {
            awaited_counts[follower] -= 1;
            ready.extend((awaited_counts[follower] == 0).then_some(follower));
        }
    }
    Ok((order.len() == keys.len()).then_some(order))
}
