//! The rows that the checks work with.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};

/// A row for each of `ids`, all with the same name.
pub fn named_rows(ids: Range<i64>, name: &str) -> RecordBatch {
    let names: ArrayRef = Arc::new(StringArray::from_iter_values(ids.clone().map(|_| name)));
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(ids));
    RecordBatch::try_from_iter_with_nullable([("id", ids, false), ("name", names, true)])
        .expect("both columns have one length")
}

/// Each row as its values in `columns`, joined by commas, with `_` for NULL. They are sorted.
pub fn spelt_rows(batches: &[RecordBatch], columns: &[&str]) -> Vec<String> {
    let (options, mut rows) = (FormatOptions::new().with_null("_"), Vec::new());
    for batch in batches {
        let formatter =
            |name: &&str| ArrayFormatter::try_new(&batch[name], &options).expect("it must print");
        let columns = Vec::from_iter(columns.iter().map(formatter));
        let row =
            |row| Vec::from_iter(columns.iter().map(|it| it.value(row).to_string())).join(",");
        rows.extend((0..batch.num_rows()).map(row));
    }
    rows.sort();
    rows
}

/// The id and name of each row, sorted by id. The rows of one id keep their order.
pub fn ids_and_names(batches: &[RecordBatch]) -> Vec<(i64, String)> {
    let mut rows = Vec::new();
    for batch in batches.iter().filter(|it| it.num_rows() > 0) {
        let names = cast(&batch["name"], &DataType::Utf8).expect("`name` must be text");
        let names = names.as_string::<i32>().iter().map(|name| name.unwrap_or_default().to_owned());
        rows.extend(batch["id"].as_primitive::<Int64Type>().values().iter().copied().zip(names));
    }
    rows.sort_by_key(|&(id, _)| id);
    rows
}
