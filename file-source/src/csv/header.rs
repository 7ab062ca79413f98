//! Finding a header, and the columns that it names.

use std::cmp::Reverse;

use super::{
    column::Spelling,
    expected::{Column, Columns, Expected},
    headerless,
    sample::Row,
};
use change_stream::same_name;

/// How many rows may stand above a header, with the header itself.
const MAX_HEADER_ROW: usize = 30;

/// The row that names the most known columns before any data, and how many it names.
pub(super) fn find_by_names(
    rows: &[Row],
    expected: &Expected,
    spelling: &Spelling,
) -> Option<(usize, usize)> {
    let is_data = |row: &Row| {
        let columns = headerless::columns(std::slice::from_ref(row), expected);
        let (fitting, typed) = headerless::count_fitting(row, &columns, spelling);
        row.fields.len() >= columns.required_count && fitting * 2 > typed && row.extent() > 1
    };
    let candidates = rows.iter().take(MAX_HEADER_ROW).take_while(|row| !is_data(row)).enumerate();
    candidates
        .filter_map(|(index, row)| {
            let count = row.filled().filter(|name| expected.find(name).is_some()).count();
            // One match may be a value that happens to equal a name.
            let is_enough = count >= expected.fields.len().clamp(1, 2)
                || (index == 0 && count * 2 >= row.filled().count().max(1));
            is_enough.then_some((index, count))
        })
        .min_by_key(|&(_, count)| Reverse(count))
}

/// With no names to go by: the first row that fills more than half of a usual row's fields.
pub(super) fn find_by_shape(rows: &[Row]) -> Option<usize> {
    (0..rows.len().min(MAX_HEADER_ROW)).find(|&index| {
        let mut extents: Vec<usize> = rows[index + 1..].iter().map(Row::extent).collect();
        extents.sort_unstable();
        rows[index].filled().count() * 2 > extents.get(extents.len() / 2).copied().unwrap_or(0)
    })
}

/// The columns under `header`, or what is wrong with it.
pub(super) fn columns(header: &Row, expected: &Expected) -> Result<Columns, String> {
    let names = &header.fields[..header.extent()];
    let positions = locate(names, expected)?;
    let known_at = |position: usize| positions.iter().position(|&at| at == Some(position));

    let is_required = |index: usize| match expected.is_open {
        true => Some(index) == expected.operation,
        false => Some(index) != expected.optional,
    };
    let missing: Vec<String> = (0..positions.len())
        .filter(|&index| positions[index].is_none() && is_required(index))
        .map(|index| format!("`{}`", expected.fields[index].name()))
        .collect();
    if !missing.is_empty() {
        let (missing, names) = (missing.join(", "), names.join(", "));
        return Err(format!("the header lacks {missing}; add or rename columns (it has {names})"));
    }

    let last = names.len().saturating_sub(1);
    let may_end_early = expected.optional.is_some() && known_at(last) == expected.optional;
    let mut columns = Columns {
        list: Vec::new(),
        required_count: names.len() - usize::from(may_end_early),
        named_count: names.len(),
        unnamed: Vec::new(),
    };
    if !expected.is_open {
        let column = |(index, &position)| expected.column(index, position);
        columns.list = positions.iter().enumerate().map(column).collect();
        return Ok(columns);
    }
    for (position, name) in names.iter().enumerate() {
        if let Some(index) = known_at(position) {
            columns.list.push(expected.column(index, Some(position)));
        } else if columns.list.iter().any(|other| same_name(&other.name, name)) {
            return Err(repeated(name));
        } else if !name.is_empty() {
            columns.list.push(Column { name: name.clone(), known: None, position: Some(position) });
        } else if position > 0 {
            // The first is let through: data frames put their row numbers there.
            columns.unnamed.push(position);
        }
    }
    Ok(columns)
}

/// For each of the target's columns, its position among `names`.
fn locate(names: &[String], expected: &Expected) -> Result<Vec<Option<usize>>, String> {
    let mut positions: Vec<Option<usize>> = vec![None; expected.fields.len()];
    for (position, name) in names.iter().enumerate() {
        let Some(index) = expected.find(name) else { continue };
        let is_exact = |at: usize| same_name(&names[at], expected.fields[index].name());
        match positions[index] {
            Some(earlier) if is_exact(earlier) == is_exact(position) => return Err(repeated(name)),
            Some(earlier) if is_exact(earlier) => {}
            _ => positions[index] = Some(position),
        }
    }
    Ok(positions)
}

fn repeated(name: &str) -> String {
    format!("the header names column `{name}` twice; remove or rename one")
}
