//! The rows above a file's header or first record, which are dropped only if they cannot be data.

use std::path::Path;

use arrow::datatypes::Field;

use super::{
    candidates::Candidates,
    column::Spelling,
    expected::{Columns, Expected},
    headerless::{self, is_operation},
    options::USUAL_DELIMITERS,
    sample::{Row, Sample},
};
use crate::{Error, Result};

/// Refuses any of `titles` that could be a record. `data` are some of the records, and `text` is
/// what both were read from.
pub(super) fn check(
    path: &Path,
    text: &str,
    (titles, data): (&[Row], &[Row]),
    columns: &Columns,
    expected: &Expected,
    spelling: &Spelling,
) -> Result<()> {
    if titles.is_empty() {
        return Ok(());
    }
    let columns = with_likely_types(columns, data, spelling);
    let operation = expected.operation.map(|index| expected.fields[index].name());
    let operation =
        columns.list.iter().find(|it| Some(&it.name) == operation).and_then(|it| it.position);
    let could_be_data = |row: &Row| {
        let (mut fitting, mut typed) = headerless::count_fitting(row, &columns, spelling);
        if let Some(word) = operation.and_then(|at| row.fields.get(at)).filter(|it| !it.is_empty())
        {
            (fitting, typed) = (fitting + usize::from(is_operation(word)), typed + 1);
        }
        let filled_count = row.filled().count();
        let texts = || row.fields.iter().filter(|it| !it.is_empty());
        let is_header = filled_count > 0 && texts().all(|name| expected.find(name).is_some());
        if is_header || (filled_count == 1 && texts().all(|it| it.eq_ignore_ascii_case("truncate")))
        {
            return true;
        }
        match row.fields.len() >= columns.required_count {
            true => {
                fitting == typed || (filled_count > 1 && filled_count * 2 > columns.required_count)
            }
            false => fitting == typed && fitting > 0 && filled_count > 1,
        }
    };
    for title in titles {
        // A row of another file may have been put in front, with that file's delimiter.
        let line = &text[title.span.clone()];
        let mut resplit: Vec<_> =
            USUAL_DELIMITERS.map(|delimiter| Sample::read(path, line, 1, delimiter).rows).into();
        // Titles have colons too, but then a space follows.
        resplit.extend((!line.contains(' ')).then(|| Sample::read(path, line, 1, b':').rows));
        if resplit.iter().flatten().chain([title]).any(could_be_data) {
            let reason = "the row could be a title or data; remove it, or move it below the header \
                          and give it the same delimiter";
            return Err(Error::layout(path, title.line, reason, None));
        }
    }
    Ok(())
}

/// `columns`, with the types that `data` suggests for those that are not known.
fn with_likely_types(columns: &Columns, data: &[Row], spelling: &Spelling) -> Columns {
    let mut columns = columns.clone();
    for column in columns.list.iter_mut().filter(|column| column.known.is_none()) {
        let mut candidates = Candidates::ALL;
        let values = data.iter().filter_map(|row| row.fields.get(column.position?));
        values.for_each(|text| candidates.narrow(text, spelling));
        column.known = Some(Field::new(&column.name, candidates.narrowest(), true));
    }
    columns
}
