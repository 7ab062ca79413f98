//! From what a fold has worked out to the values that are to be written.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{concat, interleave, take};

use crate::{ChangeRows, Folded, Result, Roles, ValueSource};

/// Where the values of the new rows come from, for a group of columns.
#[derive(Debug, Clone, PartialEq)]
pub struct ColumnSources {
    /// The group.
    pub columns: Vec<usize>,
    sources: Vec<ValueSource>,
}

impl ColumnSources {
    /// The groups for a table of `column_count` columns. Those that no change patches are one group.
    pub fn of(folded: &Folded, column_count: usize) -> Vec<Self> {
        let (patchable, whole): (Vec<_>, Vec<_>) =
            (0..column_count).partition(|&column| folded.is_patchable(column));
        let mut groups: Vec<Self> = Vec::new();
        for columns in patchable.into_iter().map(|column| vec![column]).chain([whole]) {
            let Some(&first) = columns.first() else { continue };
            let sources = folded.sources(first);
            match groups.iter_mut().find(|group| group.sources == sources) {
                Some(group) => group.columns.extend(columns),
                None => groups.push(Self { columns, sources }),
            }
        }
        groups
    }

    /// Whether the values are the same whatever the table holds.
    pub fn is_from_changes(&self) -> bool {
        !self.sources.iter().any(|source| matches!(source, ValueSource::Stored(_)))
    }

    /// For each stored row, whether a new row keeps its values in these columns.
    pub fn stored_rows(&self, stored_count: usize) -> Vec<bool> {
        let mut is_wanted = vec![false; stored_count];
        for source in &self.sources {
            if let ValueSource::Stored(row) = *source {
                is_wanted[row as usize] = true;
            }
        }
        is_wanted
    }

    /// The places from which to [interleave] the changes, the stored rows that were fetched, and the one
    /// value of a soft delete. `fetched` are the [places](places_of) of the stored rows.
    pub fn places(&self, fetched: &[u32]) -> Vec<(usize, usize)> {
        let place = |source: &ValueSource| match *source {
            ValueSource::Change(row) => (0, row as usize),
            ValueSource::Stored(row) => (1, fetched[row as usize] as usize),
            ValueSource::SoftDelete => (2, 0),
        };
        self.sources.iter().map(place).collect()
    }
}

/// For each row that `is_wanted`, how many wanted ones come before it.
pub fn places_of(is_wanted: &[bool]) -> Vec<u32> {
    let next_place = |place: &mut u32, &is_wanted: &bool| {
        Some(std::mem::replace(place, *place + u32::from(is_wanted)))
    };
    is_wanted.iter().scan(0, next_place).collect()
}

/// Which of `stored_count` stored rows are replaced by a new row, and for each new row the place of the
/// one that it replaces among those. None is replaced if a TRUNCATE `drops_all_files`.
pub fn replaced_rows(
    folded: &Folded,
    stored_count: usize,
    drops_all_files: bool,
) -> (Vec<bool>, UInt32Array) {
    let replaced = || folded.written().map(|(_, it)| it.before.filter(|_| !drops_all_files));
    let mut is_replaced = vec![false; stored_count];
    replaced().flatten().for_each(|stored| is_replaced[stored as usize] = true);
    let places = places_of(&is_replaced);
    let places = replaced().map(|stored| Some(places[stored? as usize])).collect();
    (is_replaced, places)
}

/// The key columns and then the sequence columns of the deletes to remember, if there are any, so that a
/// late change cannot bring their rows back. `stored_sequences` are the values of all the stored rows.
pub fn deletes_to_remember(
    roles: &Roles,
    changes: &ChangeRows,
    folded: &Folded,
    stored_sequences: &[ArrayRef],
) -> Result<Option<Vec<ArrayRef>>> {
    let deletes = &folded.deletes;
    if deletes.is_empty() {
        return Ok(None);
    }
    let positions = deletes.iter().map(|&(key, _)| changes.keys.last_positions()[key as usize]);
    let (positions, mut columns) = (UInt32Array::from_iter_values(positions), Vec::new());
    for (at, &column) in roles.key.iter().enumerate() {
        let previous = changes.previous_keys.iter().map(|previous| previous[at].as_ref());
        let run: Vec<&dyn Array> =
            [changes.rows.column(column).as_ref()].into_iter().chain(previous).collect();
        columns.push(take(&concat(&run)?, &positions, None)?);
    }
    let place = |&(_, source): &(u32, ValueSource)| match source {
        ValueSource::Stored(row) => Some((1, row as usize)),
        ValueSource::Change(row) => Some((0, row as usize)),
        ValueSource::SoftDelete => None,
    };
    let places: Vec<_> = deletes.iter().filter_map(place).collect();
    for (&column, stored) in roles.sequence.iter().zip(stored_sequences) {
        columns
            .push(interleave(&[changes.rows.column(column).as_ref(), stored.as_ref()], &places)?);
    }
    Ok(Some(columns))
}
