//! Which of a table's columns the stream means, when it names them but gives no numbers.
//!
//! The catalog has numbers, but is ahead of the stream. Whatever it cannot settle is left to a new copy.

use change_stream::{Error, ErrorKind, Result};

use crate::catalog::Attribute;
use crate::rows::Column;

/// The numbers of the `count` columns that come after those `known`, if only one set of them can be.
/// No number up to `highest_attnum` is new.
pub(crate) fn numbers_of(
    count: usize,
    known: &[Column],
    highest_attnum: i16,
    catalog: &[Attribute],
) -> Option<Vec<i16>> {
    let is_known = |it: &&Attribute| known.iter().any(|column| column.number == it.column.number);
    let old: Vec<_> = catalog.iter().filter(is_known).collect();
    let new: Vec<_> = catalog.iter().filter(|it| it.column.number > highest_attnum).collect();
    let mut found = None;
    for added_count in 0..=new.len() {
        // The last that was added is there. Any other that is dropped by now may be there or not.
        let (earlier, last) = new[..added_count].split_at(added_count.saturating_sub(1));
        let all = || old.iter().chain(earlier).chain(last).map(|it| it.column.number);
        let doubtful: Vec<_> = old
            .iter()
            .chain(earlier)
            .filter(|it| it.is_dropped)
            .map(|it| it.column.number)
            .collect();
        let numbers = match all().count().checked_sub(count) {
            Some(0) => all().collect(),
            Some(gone) if gone == doubtful.len() => {
                all().filter(|it| !doubtful.contains(it)).collect()
            }
            Some(gone) if gone < doubtful.len() => return None,
            _ => continue,
        };
        if found.replace(numbers).is_some() {
            return None;
        }
    }
    found
}

/// Fails unless `new` only adds to the `known` columns.
pub(crate) fn check_only_adds(known: &[Column], new: &[Column]) -> Result<()> {
    let change = |old: &Column| match new.iter().find(|it| it.number == old.number) {
        None => Some("has been dropped".to_owned()),
        Some(it) if it.name != old.name => Some(format!("has been renamed to `{}`", it.name)),
        Some(it) => (it.sql_type != old.sql_type).then(|| "has another type now".to_owned()),
    };
    match known.iter().find_map(|old| Some((&old.name, change(old)?))) {
        Some((name, change)) => Err(Error::new(
            ErrorKind::BadData,
            format!("column `{name}` {change}; to go on, follow changes to the schema"),
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows::SqlType;

    /// `catalog` has a letter for each number: `x` if it is dropped.
    fn numbers(count: usize, known_count: i16, catalog: &str) -> Option<Vec<i16>> {
        let column = |number| Column {
            name: String::new(),
            number,
            sql_type: SqlType { oid: 0, modifier: 0 },
        };
        let attribute = |(number, letter)| Attribute {
            column: column(number),
            is_dropped: letter == 'x',
            missing_value: None,
            may_be_filled: false,
            may_be_rewritten: false,
        };
        let catalog: Vec<_> = (1..).zip(catalog.chars()).map(attribute).collect();
        numbers_of(count, &Vec::from_iter((1..=known_count).map(column)), known_count, &catalog)
    }

    #[test]
    fn columns_are_told_only_where_one_answer_fits() {
        assert_eq!(numbers(3, 3, "ooooo"), Some(vec![1, 2, 3]));
        assert_eq!(numbers(4, 3, "ooooo"), Some(vec![1, 2, 3, 4]));
        assert_eq!(numbers(3, 3, "oxo"), Some(vec![1, 2, 3]));
        assert_eq!(numbers(2, 3, "oxo"), Some(vec![1, 3]));
        assert_eq!(numbers(4, 3, "ooxo"), Some(vec![1, 2, 3, 4]));
        assert_eq!(numbers(3, 3, "ooxo"), None, "the third, or the one that took its place");
        assert_eq!(numbers(2, 3, "oxx"), None, "either may have gone first");
        assert_eq!(numbers(4, 3, "ooo"), None);
    }
}
