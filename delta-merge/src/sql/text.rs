//! Functions of text. Positions and lengths count characters.

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, Int32Array, StringViewArray};
use arrow::compute::kernels::comparison;
use arrow::datatypes::{DataType, Int32Type};

use super::casts::cast;
use super::logic::Comparison;
use super::term::{Compiled, Term, shared};

/// Padding makes as much text as a number asks for.
const LONGEST_PADDING: i32 = 1 << 16;

fn texts(terms: Vec<Term>, zone: Tz) -> Result<Vec<Term>, String> {
    terms.into_iter().map(|term| cast(term, &DataType::Utf8View, zone)).collect()
}

/// `apply` to each row's `strings` and `numbers`. It is NULL if any of them is.
pub(super) fn by_row(
    strings: Vec<Term>,
    numbers: Vec<Term>,
    zone: Tz,
    apply: impl Fn(&[&str], &[i32]) -> String + Send + Sync + 'static,
) -> Compiled {
    let (string_count, mut operands) = (strings.len(), texts(strings, zone)?);
    for number in numbers {
        operands.push(cast(number, &DataType::Int32, zone)?);
    }
    Term::of(operands, move |values| {
        let (strings, numbers) = values.split_at(string_count);
        let of_row = |row| {
            let strings: Vec<_> = strings.iter().map(|it| it.as_string_view().value(row)).collect();
            let number = |it: &ArrayRef| it.as_primitive::<Int32Type>().value(row);
            let numbers: Vec<_> = numbers.iter().map(number).collect();
            values.iter().all(|it| it.is_valid(row)).then(|| apply(&strings, &numbers))
        };
        shared((0..values[0].len()).map(of_row).collect::<StringViewArray>())
    })
}

/// `start` counts from 1, or from the end if it is negative.
pub(super) fn substring(text: &str, start: i32, length: i32) -> String {
    let start = match i64::from(start) {
        from_end @ ..0 => text.chars().count() as i64 + from_end,
        start => (start - 1).max(0),
    };
    let (start, end) = (start.max(0), start + i64::from(length));
    text.chars().skip(start as usize).take((end - start).max(0) as usize).collect()
}

pub(super) fn pad(strings: Vec<Term>, length: Term, is_left: bool, zone: Tz) -> Compiled {
    let length = cast(length, &DataType::Int32, zone)?;
    let constant = length.constant.as_ref().map(|it| it.as_primitive::<Int32Type>().value(0));
    if constant.is_none_or(|length| length > LONGEST_PADDING) {
        return Err(format!("a padded length must be a number of up to {LONGEST_PADDING}"));
    }
    by_row(strings, vec![length], zone, move |strings, numbers| {
        let text = substring(strings[0], 1, numbers[0]);
        let missing = numbers[0].max(0) as usize - text.chars().count();
        let filling: String =
            strings.get(1).unwrap_or(&" ").chars().cycle().take(missing).collect();
        if is_left { filling + &text } else { text + &filling }
    })
}

/// The first of `terms` goes between the others, of which NULLs are left out.
pub(super) fn join(terms: Vec<Term>, zone: Tz) -> Compiled {
    Term::of(texts(terms, zone)?, |values| {
        let of_row = |(row, separator): (usize, Option<&str>)| {
            let present = values[1..].iter().filter(|it| it.is_valid(row));
            let parts: Vec<_> = present.map(|it| it.as_string_view().value(row)).collect();
            Some(parts.join(separator?))
        };
        shared(
            values[0].as_string_view().iter().enumerate().map(of_row).collect::<StringViewArray>(),
        )
    })
}

pub(super) fn length(term: Term, zone: Tz) -> Compiled {
    if term.data_type == DataType::BinaryView {
        return term.map(|it| arrow::compute::kernels::length::length(it));
    }
    cast(term, &DataType::Utf8View, zone)?.map(|values| {
        let lengths = values.as_string_view().iter().map(|it| Some(it?.chars().count() as i32));
        shared(lengths.collect::<Int32Array>())
    })
}

pub(super) fn test(text: Term, holds: Comparison, other: Term, zone: Tz) -> Compiled {
    Term::of(texts(vec![text, other], zone)?, move |it| shared(holds(&it[0], &it[1])?))
}

pub(super) fn like(text: Term, pattern: Term, ignores_case: bool, zone: Tz) -> Compiled {
    let fold = |term| match ignores_case {
        true => by_row(vec![term], Vec::new(), zone, |it, _| it[0].to_lowercase()),
        false => Ok(term),
    };
    test(fold(text)?, comparison::like, fold(pattern)?, zone)
}
