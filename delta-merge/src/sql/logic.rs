//! Comparisons, and choices between values.

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum, new_null_array};
use arrow::compute::kernels::cmp;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{and_kleene, is_not_null, is_null, nullif, or_kleene};
use arrow::datatypes::{DataType, Float64Type};
use arrow::error::ArrowError;

use super::casts::{cast, unified};
use super::term::{Compiled, Term, Values, shared, strictly};
use crate::schema::type_name;

pub(super) type Comparison = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;

/// In Spark the two zeros are equal, and all NaNs are one value above the others.
fn comparable(values: &ArrayRef) -> Values {
    if !values.data_type().is_floating() {
        return Ok(values.clone());
    }
    let canonical = |number: f64| if number.is_nan() { f64::NAN } else { number + 0.0 };
    let numbers = strictly(values, &DataType::Float64)?;
    shared(numbers.as_primitive::<Float64Type>().unary::<_, Float64Type>(canonical))
}

pub(super) fn compare_values(
    a: &ArrayRef,
    comparison: Comparison,
    b: &ArrayRef,
) -> Result<BooleanArray, ArrowError> {
    comparison(&comparable(a)?, &comparable(b)?)
}

pub(super) fn compare(a: Term, comparison: Comparison, b: Term, zone: Tz) -> Compiled {
    Term::of(unified(vec![a, b], zone)?, move |it| {
        shared(compare_values(&it[0], comparison, &it[1])?)
    })
}

/// Whether the first of `terms` equals any other.
pub(super) fn is_among(terms: Vec<Term>, zone: Tz) -> Compiled {
    Term::lazy(DataType::Boolean, unified(terms, zone)?, |terms, rows| {
        let (value, mut found) = (terms[0].values(rows)?, vec![false; rows.num_rows()].into());
        for other in &terms[1..] {
            found = or_kleene(&found, &compare_values(&value, cmp::eq, &other.values(rows)?)?)?;
        }
        shared(found)
    })
}

pub(super) fn condition(term: Term, zone: Tz) -> Compiled {
    match &term.data_type {
        DataType::Boolean | DataType::Null => cast(term, &DataType::Boolean, zone),
        other => Err(format!("{} stands where a condition should", type_name(other))),
    }
}

pub(super) fn not(term: Term, zone: Tz) -> Compiled {
    condition(term, zone)?.map(|it| shared(arrow::compute::not(it.as_boolean())?))
}

/// `AND` if `deciding` is false, and `OR` if it is true. `b` is not computed if `a` decides all rows.
pub(super) fn connect(a: Term, deciding: bool, b: Term, zone: Tz) -> Compiled {
    let operands = vec![condition(a, zone)?, condition(b, zone)?];
    Term::lazy(DataType::Boolean, operands, move |operands, rows| {
        let a = operands[0].values(rows)?;
        if a.as_boolean().iter().all(|it| it == Some(deciding)) {
            return Ok(a);
        }
        let join = if deciding { or_kleene } else { and_kleene };
        shared(join(a.as_boolean(), operands[1].values(rows)?.as_boolean())?)
    })
}

pub(super) fn null_test(term: Term, wants_null: bool) -> Compiled {
    term.map(move |it| shared(if wants_null { is_null(it) } else { is_not_null(it) }?))
}

/// The result of the first condition that holds, or else the last of `results` if there is one more.
pub(super) fn case(conditions: Vec<Term>, results: Vec<Term>, zone: Tz) -> Compiled {
    let (count, results) = (conditions.len(), unified(results, zone)?);
    let data_type = results.first().ok_or("it has no result")?.data_type.clone();
    let conditions = conditions.into_iter().map(|it| condition(it, zone));
    let operands = conditions.chain(results.into_iter().map(Ok)).collect::<Result<_, _>>()?;
    Term::lazy(data_type.clone(), operands, move |operands, rows| {
        let (conditions, results) = operands.split_at(count);
        let mut chosen = new_null_array(&data_type, rows.num_rows());
        let mut is_open = arrow::buffer::BooleanBuffer::new_set(rows.num_rows());
        for (at, result) in results.iter().enumerate() {
            let takes = match conditions.get(at) {
                _ if is_open.count_set_bits() == 0 => break,
                Some(condition) => {
                    let holds = condition.values(rows)?;
                    &is_open & &holds.as_boolean().iter().map(|it| it == Some(true)).collect()
                }
                None => is_open.clone(),
            };
            if takes.count_set_bits() > 0 {
                is_open = &is_open ^ &takes;
                chosen = zip(&takes.into(), &result.values(rows)?, &chosen)?;
            }
        }
        Ok(chosen)
    })
}

pub(super) fn coalesce(terms: Vec<Term>, zone: Tz) -> Compiled {
    let conditions = terms.iter().map(|it| null_test(it.clone(), false));
    case(conditions.collect::<Result<_, _>>()?, terms, zone)
}

pub(super) fn null_if(a: Term, b: Term, zone: Tz) -> Compiled {
    let is_equal = compare(a.clone(), cmp::eq, b, zone)?;
    Term::of(vec![a, is_equal], |it| nullif(&it[0], it[1].as_boolean()))
}

/// The value that `beats` the others, NULLs aside.
pub(super) fn extreme(terms: Vec<Term>, beats: Comparison, zone: Tz) -> Compiled {
    Term::of(unified(terms, zone)?, move |values| {
        values[1..].iter().try_fold(values[0].clone(), |best, next| {
            let is_better = or_kleene(&is_null(&best)?, &compare_values(next, beats, &best)?)?;
            zip(&is_better, next, &best)
        })
    })
}
