//! Casts, and the type in which two values meet.

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray, StringViewArray, new_null_array};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::Float64Type;

use super::clock;
use super::term::{Compiled, Term, Values, failure, strictly};
use crate::schema::type_name;

pub(super) fn cast(term: Term, to: &DataType, zone: Tz) -> Compiled {
    if term.data_type == *to {
        return Ok(term);
    }
    let to = to.clone();
    term.map(move |values| convert(values, &to, zone))
}

fn convert(values: &ArrayRef, to: &DataType, zone: Tz) -> Values {
    let of_text = |texts: StringViewArray| strictly(&(std::sync::Arc::new(texts) as _), to);
    let is_time = |it: &DataType| matches!(it, Date32 | Timestamp(..));
    match (values.data_type(), to) {
        (Null, _) => Ok(new_null_array(to, values.len())),
        // Spark rounds the shortest decimal spelling, not the binary value.
        (Float32 | Float64, Decimal128(..)) => {
            let numbers = strictly(values, &Float64)?;
            let numbers = numbers.as_primitive::<Float64Type>().iter();
            of_text(numbers.map(|it| it.map(|number| number.to_string())).collect())
        }
        (from, to) if from.is_numeric() && (to.is_numeric() || *to == Boolean) => {
            strictly(values, to)
        }
        (Boolean, to) if to.is_integer() => strictly(values, to),
        (Utf8View, to) if to.is_numeric() => {
            of_text(values.as_string_view().iter().map(|it| it.map(str::trim_ascii)).collect())
        }
        // With more places, Spark may write an exponent.
        (Boolean | Int8 | Int16 | Int32 | Int64 | Date32 | Decimal128(_, 0..=6), Utf8View) => {
            strictly(values, to)
        }
        (from @ (Utf8View | Date32 | Timestamp(..)), to) if is_time(to) && from != to => {
            clock::convert(values, to, zone)
        }
        (Timestamp(..), Utf8View | Int64) => clock::convert(values, to, zone),
        (from, to) => Err(failure(format!(
            "a cast from {} to {} is not supported",
            type_name(from),
            type_name(to)
        ))),
    }
}

/// `terms`, each cast to the type that holds them all.
pub(super) fn unified(terms: Vec<Term>, zone: Tz) -> Result<Vec<Term>, String> {
    // Text meets a number only as a literal, since Spark's ANSI mode changes how.
    let has_number = terms.iter().any(|it| it.data_type.is_numeric());
    let read_number = |term: Term| match term.constant_text() {
        Ok(text) if has_number && text.parse::<i64>().is_ok() => cast(term, &Int64, zone),
        _ => Ok(term),
    };
    let terms = terms.into_iter().map(read_number).collect::<Result<Vec<_>, _>>()?;
    let common = terms.iter().try_fold(Null, |common, term| {
        common_type(&common, &term.data_type).ok_or_else(|| {
            let (a, b) = (type_name(&common), type_name(&term.data_type));
            format!("mixing {a} and {b} is not supported")
        })
    })?;
    terms.into_iter().map(|term| cast(term, &common, zone)).collect()
}

fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    let of_ordered = |a: &DataType, b: &DataType| match (a, b) {
        _ if a.is_nested() || b.is_nested() => None,
        _ if a == b => Some(b.clone()),
        (Null, _) | (Utf8View | Date32, Date32 | Timestamp(..)) => Some(b.clone()),
        (Timestamp(_, None), Timestamp(..)) => Some(b.clone()),
        _ if a.is_integer() && b.is_integer() => {
            (a.primitive_width() < b.primitive_width()).then(|| b.clone())
        }
        (_, Float32 | Float64) if a.is_numeric() => Some(Float64),
        _ => {
            let ((a_digits, a_scale), (b_digits, b_scale)) = digits(a).zip(digits(b))?;
            let whole = (a_digits - a_scale).max(b_digits - b_scale);
            let scale = a_scale.max(b_scale).min(38 - whole);
            Some(Decimal128((whole + scale) as u8, scale as i8))
        }
    };
    of_ordered(a, b).or_else(|| of_ordered(b, a))
}

/// The precision and scale of the decimal that Spark takes a type for.
pub(super) fn digits(data_type: &DataType) -> Option<(i32, i32)> {
    Some(match data_type {
        Int8 => (3, 0),
        Int16 => (5, 0),
        Int32 => (10, 0),
        Int64 => (20, 0),
        Decimal128(precision, scale) => ((*precision).into(), (*scale).into()),
        _ => return None,
    })
}
