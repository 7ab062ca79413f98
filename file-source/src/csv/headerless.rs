//! Files whose fields are the table's columns in order.

use arrow::datatypes::DataType;

use super::{
    column::{self, Spelling},
    expected::{Columns, Expected},
    records::Field,
    sample::Row,
};

const OPERATIONS: [&str; 11] =
    ["insert", "update", "delete", "snapshot", "truncate", "i", "c", "u", "d", "r", "t"];

pub(super) fn is_operation(text: &str) -> bool {
    OPERATIONS.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// The columns of `rows`. An operation that is not the table's own column is first or last.
pub(super) fn columns(rows: &[Row], expected: &Expected) -> Columns {
    let width = expected.table_width;
    let least = expected.optional.unwrap_or(width);
    let placed = |shift: usize, count: usize| {
        (0..width)
            .map(move |index| expected.column(index, (index < count).then_some(index + shift)))
    };
    let (list, required_count, named_count) = if expected.fields.len() == width {
        (placed(0, width).collect(), least, width)
    } else {
        let operation_count = |position: usize| {
            let fields = rows.iter().filter_map(|row| row.fields.get(position));
            // A `t` is more often a boolean.
            fields.filter(|field| is_operation(field) && !field.eq_ignore_ascii_case("t")).count()
        };
        let last = if operation_count(least) > operation_count(width) { least } else { width };
        let operation = |position| [expected.column(width, Some(position))];
        if operation_count(0) > operation_count(last) {
            (operation(0).into_iter().chain(placed(1, width)).collect(), least + 1, width + 1)
        } else {
            (placed(0, last).chain(operation(last)).collect(), last + 1, last + 1)
        }
    };
    Columns { list, required_count, named_count, unnamed: Vec::new() }
}

/// Of the row's values in columns other than text: how many are of their column's kind, and how
/// many there are.
pub(super) fn count_fitting(row: &Row, columns: &Columns, spelling: &Spelling) -> (usize, usize) {
    let fits = columns.list.iter().filter_map(|column| {
        let text = row.fields.get(column.position?).filter(|text| !text.is_empty())?;
        let data_type = column.known.as_ref()?.data_type();
        if matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View) {
            return None;
        }
        let outcome =
            column::builder(data_type, spelling, 1)?.push(Field { text, is_quoted: false });
        Some(outcome.err().is_none_or(|refusal| refusal.is_ambiguous))
    });
    fits.fold((0, 0), |(fitting, typed), fits| (fitting + usize::from(fits), typed + 1))
}

/// How many rows at the top are a title or notes. The test is narrow, because a damaged first row
/// has to be reported and not dropped.
pub(super) fn count_titles(rows: &[Row], columns: &Columns, spelling: &Spelling) -> usize {
    let is_title = |index: usize| {
        let row = &rows[index];
        let (fitting, typed) = count_fitting(row, columns, spelling);
        let is_short = row.fields.len() < columns.required_count;
        if row.fields[0].starts_with('#') && fitting == 0 && is_short {
            return true;
        }
        let is_set_apart = rows.get(index + 1).is_some_and(|next| next.line > row.line + 1);
        let is_lone_phrase = row.extent() == 1
            && columns.required_count > 1
            && !row.fields[0].starts_with(|first: char| first.is_ascii_digit());
        is_lone_phrase && fitting == 0 && (typed > 0 || is_short || is_set_apart)
    };
    (0..rows.len()).take_while(|&index| is_title(index)).count()
}
