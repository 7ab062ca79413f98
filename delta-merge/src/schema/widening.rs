//! Which types hold every value of another.

use arrow::datatypes::DataType::{self, *};

/// The digits before and after the point.
fn digits(data_type: &DataType) -> Option<(i8, i8)> {
    match data_type {
        Int8 => Some((3, 0)),
        Int16 => Some((5, 0)),
        Int32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        Decimal128(precision, scale) => Some((precision.cast_signed() - scale, *scale)),
        _ => None,
    }
}

/// Whether `to` holds every value of `from`. Both are types that a table's columns are handled as.
pub(crate) fn widens(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (Int8, Int16 | Int32 | Int64) | (Int16, Int32 | Int64) | (Int32, Int64) => true,
        (Int8 | Int16, Float32) | (Int8 | Int16 | Int32 | Float32, Float64) => true,
        (Date32, Timestamp(_, None)) => true,
        (_, Decimal128(..)) => {
            digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
        _ => from == to,
    }
}

/// Whether the feature `typeWidening` lets files of the narrower type stay.
pub(crate) fn widens_in_place(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (_, Float32) => false,
        (Int8 | Int16, Decimal128(..)) => widens(&Int32, to),
        (Int64, Decimal128(..)) => widens(&Decimal128(20, 0), to),
        _ => widens(from, to),
    }
}

/// Whether a partition value is spelt the same in both types.
pub(crate) fn spells_alike(from: &DataType, to: &DataType) -> bool {
    digits(from).zip(digits(to)).is_some_and(|(from, to)| from.1 == to.1)
}

/// The narrowest type that holds the values of both, if there is one.
pub(crate) fn holding_both(a: &DataType, b: &DataType) -> Option<DataType> {
    let decimal = digits(a).zip(digits(b)).map(|(a, b)| (a.0.max(b.0), a.1.max(b.1)));
    let decimal = decimal.filter(|(whole, scale)| whole + scale <= 38);
    let decimal = decimal.map(|(whole, scale)| Decimal128((whole + scale).cast_unsigned(), scale));
    let mut candidates = [a.clone(), b.clone()].into_iter().chain(decimal).chain([Float64]);
    candidates.find(|it| widens(a, it) && widens(b, it))
}
