//! Arithmetic, with the result types of Spark.

use arrow::array::timezone::Tz;
use arrow::array::{
    ArrayRef, AsArray, Datum, Decimal128Array, Float64Array, Int32Array, Int64Array,
};
use arrow::compute::kernels::{cmp, numeric};
use arrow::compute::nullif;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type};

use super::casts::{cast, digits, unified};
use super::logic::{case, compare};
use super::term::{Compiled, Term, Values, shared, strictly};
use crate::schema::type_name;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `DIV`.
    Quotient,
    Remainder,
}

/// The narrowest of `int`, `bigint` and `decimal` that holds it, or `double` if it has an exponent.
pub(super) fn literal(text: &str, is_long: bool) -> Compiled {
    let unsupported = || format!("the number {text} is not supported");
    if let (Ok(number), false) = (text.parse::<i32>(), is_long) {
        return Ok(Term::constant(Int32Array::from(vec![number])));
    }
    if let Ok(number) = text.parse::<i64>() {
        return Ok(Term::constant(Int64Array::from(vec![number])));
    }
    if text.contains(['e', 'E']) {
        let number = text.parse::<f64>().map_err(|_| unsupported())?;
        return Ok(Term::constant(Float64Array::from(vec![number])));
    }
    let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let unscaled: i128 = text.replace('.', "").parse().map_err(|_| unsupported())?;
    let precision = u8::try_from(digit_count(unscaled).max(scale)).map_err(|_| unsupported())?;
    let number =
        Decimal128Array::from(vec![unscaled]).with_precision_and_scale(precision, scale as i8);
    number.map(Term::constant).map_err(|_| unsupported())
}

fn digit_count(number: i128) -> usize {
    number.unsigned_abs().to_string().len()
}

fn numeric_only(term: &Term) -> Result<(), String> {
    match &term.data_type {
        number if number.is_numeric() => Ok(()),
        other => Err(format!("arithmetic on {} is not supported", type_name(other))),
    }
}

pub(super) fn calculate(a: Term, operator: Operator, b: Term, zone: Tz) -> Compiled {
    numeric_only(&a).and(numeric_only(&b))?;
    let is_decimal = |term: &Term| matches!(term.data_type, Decimal128(..));
    if let Some(shapes) = decimal_shape(&a).zip(decimal_shape(&b))
        && (is_decimal(&a) || is_decimal(&b))
    {
        return with_decimals(a, operator, b, shapes);
    }
    let operands = match operator {
        Operator::Divide => vec![cast(a, &Float64, zone)?, cast(b, &Float64, zone)?],
        Operator::Quotient => vec![cast(a, &Int64, zone)?, cast(b, &Int64, zone)?],
        _ => unified(vec![a, b], zone)?,
    };
    Term::of(operands, move |it| operator.apply(&it[0], &it[1]))
}

/// An integer literal counts with the digits that it has.
fn decimal_shape(term: &Term) -> Option<(i32, i32)> {
    let integer = term.constant.as_ref().filter(|it| it.data_type().is_integer());
    let value = integer.and_then(|it| strictly(it, &Int64).ok());
    let own =
        value.map(|it| (digit_count(it.as_primitive::<Int64Type>().value(0).into()) as i32, 0));
    own.or(digits(&term.data_type))
}

fn with_decimals(
    a: Term,
    operator: Operator,
    b: Term,
    shapes: ((i32, i32), (i32, i32)),
) -> Compiled {
    let ((a_digits, a_scale), (b_digits, b_scale)) = shapes;
    let (a_whole, b_whole) = (a_digits - a_scale, b_digits - b_scale);
    let (whole, scale) = match operator {
        Operator::Add | Operator::Subtract => (a_whole.max(b_whole) + 1, a_scale.max(b_scale)),
        Operator::Multiply => (a_whole + b_whole + 1, a_scale + b_scale),
        Operator::Divide => (a_whole + b_scale, 6.max(a_scale + b_digits + 1)),
        Operator::Remainder => (a_whole.min(b_whole), a_scale.max(b_scale)),
        Operator::Quotient => return Err("`DIV` of decimals is not supported".into()),
    };
    // Past 38 digits, places are given up down to six.
    let scale = scale.min((38 - whole).max(6));
    let result = Decimal128((whole + scale).clamp(1, 38) as u8, scale as i8);
    // Arrow cuts a quotient off four places after its dividend, and one more is needed to round.
    let a_scale = if operator == Operator::Divide { a_scale.max(scale - 3) } else { a_scale };
    let wide = |scale: i32| Decimal256(76, scale as i8);
    Term::of(vec![a, b], move |it| {
        let (a, b) = (strictly(&it[0], &wide(a_scale))?, strictly(&it[1], &wide(b_scale))?);
        strictly(&operator.apply(&a, &b)?, &result)
    })
}

impl Operator {
    fn apply(self, a: &ArrayRef, b: &ArrayRef) -> Values {
        let divided = |divide: fn(&dyn Datum, &dyn Datum) -> Values| {
            let divisors = strictly(b, &Float64)?;
            let divisors = divisors.as_primitive::<Float64Type>().iter();
            divide(a, &nullif(b, &divisors.map(|it| Some(it == Some(0.0))).collect())?)
        };
        match self {
            Self::Add => numeric::add(a, b),
            Self::Subtract => numeric::sub(a, b),
            Self::Multiply => numeric::mul(a, b),
            Self::Divide | Self::Quotient => divided(numeric::div),
            Self::Remainder => divided(numeric::rem),
        }
    }
}

pub(super) fn negate(term: Term) -> Compiled {
    numeric_only(&term)?;
    term.map(|it| numeric::neg(it))
}

fn is_negative(term: Term, zone: Tz) -> Compiled {
    compare(term, cmp::lt, literal("0", false)?, zone)
}

pub(super) fn abs(term: Term, zone: Tz) -> Compiled {
    case(vec![is_negative(term.clone(), zone)?], vec![negate(term.clone())?, term], zone)
}

pub(super) fn positive_remainder(a: Term, b: Term, zone: Tz) -> Compiled {
    let rest = calculate(a, Operator::Remainder, b.clone(), zone)?;
    let raised = calculate(rest.clone(), Operator::Add, b.clone(), zone)?;
    let raised = calculate(raised, Operator::Remainder, b, zone)?;
    case(vec![is_negative(rest.clone(), zone)?], vec![raised, rest], zone)
}

/// `ceil` if `is_up`, else `floor`.
pub(super) fn to_whole(term: Term, is_up: bool) -> Compiled {
    numeric_only(&term)?;
    term.map(move |values| match *values.data_type() {
        Decimal128(_, 0) => Ok(values.clone()),
        Decimal128(precision, scale) => {
            let unit = 10_i128.pow(scale as u32);
            let whole = |it: i128| it.div_euclid(unit) + i128::from(is_up && it % unit != 0);
            let wholes: Decimal128Array = values.as_primitive::<Decimal128Type>().unary(whole);
            shared(wholes.with_precision_and_scale(precision - scale as u8 + 1, 0)?)
        }
        Float32 | Float64 => {
            let whole = |it: f64| if is_up { it.ceil() } else { it.floor() } as i64;
            let numbers = strictly(values, &Float64)?;
            shared(numbers.as_primitive::<Float64Type>().unary::<_, Int64Type>(whole))
        }
        _ => strictly(values, &Int64),
    })
}

/// Rounds half away from zero.
pub(super) fn round(term: Term, places: Option<&Term>, zone: Tz) -> Compiled {
    numeric_only(&term)?;
    let constant = |term: &Term| {
        let places = strictly(term.constant.as_ref()?, &Int64).ok()?;
        places.as_primitive::<Int64Type>().iter().next()?.filter(|it| (0..=18).contains(it))
    };
    let places = places.map_or(Some(0), constant).ok_or("`round` takes 0 to 18 places")? as i8;
    let own: DataType = term.data_type.clone();
    match own {
        Decimal128(precision, scale) => {
            let kept = scale.min(places);
            cast(term, &Decimal128((precision - (scale - kept) as u8 + 1).min(38), kept), zone)
        }
        Float32 | Float64 => cast(cast(term, &Decimal128(38, places), zone)?, &own, zone),
        _ => Ok(term),
    }
}

pub(super) fn is_nan(term: Term, zone: Tz) -> Compiled {
    cast(term, &Float64, zone)?.map(|values| {
        let numbers = values.as_primitive::<Float64Type>().iter();
        shared(
            numbers.map(|it| it.is_some_and(f64::is_nan)).collect::<arrow::array::BooleanArray>(),
        )
    })
}
