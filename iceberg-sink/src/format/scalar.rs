//! A single value: of a partition, a bound or a default.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array, Int64Array,
    LargeBinaryArray, new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use iceberg::spec::{PrimitiveLiteral, PrimitiveType};

use crate::Result;

/// It stays the same when its column is widened. The two zeros differ, as Iceberg has it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Scalar {
    Null,
    /// Also a boolean, a date, a time, or the digits of a decimal.
    Integer(i128),
    /// The bits of a double.
    Float(u64),
    /// Also text.
    Bytes(Vec<u8>),
}

impl Scalar {
    pub(crate) fn float(value: f64) -> Self {
        Self::Float(if value.is_nan() { f64::NAN } else { value }.to_bits())
    }

    pub(crate) fn is_nan(&self) -> bool {
        *self == Self::float(f64::NAN)
    }

    /// From the big-endian bytes of a decimal.
    pub(crate) fn decimal(bytes: &[u8]) -> Self {
        let sign = -i128::from(bytes.first().is_some_and(|it| *it >= 0x80));
        Self::Integer(bytes.iter().fold(sign, |digits, byte| digits << 8 | i128::from(*byte)))
    }

    pub(crate) fn of_literal(literal: &PrimitiveLiteral) -> Self {
        match literal {
            PrimitiveLiteral::Boolean(value) => Self::Integer((*value).into()),
            PrimitiveLiteral::Int(value) => Self::Integer((*value).into()),
            PrimitiveLiteral::Long(value) => Self::Integer((*value).into()),
            PrimitiveLiteral::Int128(value) => Self::Integer(*value),
            PrimitiveLiteral::Float(value) => Self::float(value.0.into()),
            PrimitiveLiteral::Double(value) => Self::float(value.0),
            PrimitiveLiteral::String(text) => Self::Bytes(text.clone().into()),
            PrimitiveLiteral::Binary(bytes) => Self::Bytes(bytes.clone()),
            PrimitiveLiteral::UInt128(uuid) => Self::Bytes(uuid.to_be_bytes().into()),
            PrimitiveLiteral::AboveMax | PrimitiveLiteral::BelowMin => Self::Null,
        }
    }

    /// Each value of a column that has one of a table's types.
    pub(crate) fn all_of(column: &ArrayRef) -> Result<Vec<Self>> {
        fn all<T>(
            values: impl IntoIterator<Item = Option<T>>,
            scalar: impl Fn(T) -> Scalar,
        ) -> Vec<Scalar> {
            values.into_iter().map(|value| value.map_or(Scalar::Null, &scalar)).collect()
        }
        Ok(match column.data_type() {
            DataType::Decimal128(..) => all(column.as_primitive::<Decimal128Type>(), Self::Integer),
            kind if kind.is_floating() => {
                all(cast(column, &DataType::Float64)?.as_primitive::<Float64Type>(), Self::float)
            }
            kind if kind.is_string() || kind.is_binary() => {
                all(cast(column, &DataType::LargeBinary)?.as_binary::<i64>(), |it| {
                    Self::Bytes(it.into())
                })
            }
            _ => all(cast(column, &DataType::Int64)?.as_primitive::<Int64Type>(), |it| {
                Self::Integer(it.into())
            }),
        })
    }

    pub(crate) fn repeated(&self, data_type: &DataType, len: usize) -> Result<ArrayRef> {
        let array: ArrayRef = match (self, data_type) {
            (Self::Null, _) => new_null_array(data_type, len),
            (Self::Integer(value), DataType::Boolean) => {
                Arc::new(BooleanArray::from(vec![*value != 0; len]))
            }
            (Self::Integer(digits), DataType::Decimal128(..)) => Arc::new(
                Decimal128Array::from_value(*digits, len).with_data_type(data_type.clone()),
            ),
            (Self::Integer(value), _) => Arc::new(Int64Array::from_value(*value as i64, len)),
            (Self::Float(bits), _) => {
                Arc::new(Float64Array::from_value(f64::from_bits(*bits), len))
            }
            (Self::Bytes(bytes), _) => {
                Arc::new(LargeBinaryArray::from_iter_values(std::iter::repeat_n(bytes, len)))
            }
        };
        Ok(cast(&array, data_type)?)
    }

    /// As the bounds in manifests have it.
    pub(crate) fn to_bytes(&self, kind: &PrimitiveType) -> Vec<u8> {
        match (self, kind) {
            (Self::Null, _) => Vec::new(),
            (Self::Integer(value), PrimitiveType::Boolean) => vec![*value as u8],
            (Self::Integer(value), PrimitiveType::Int | PrimitiveType::Date) => {
                (*value as i32).to_le_bytes().into()
            }
            (Self::Integer(digits), PrimitiveType::Decimal { .. }) => {
                let spare_bits = (digits ^ (digits >> 127)).leading_zeros() as usize - 1;
                digits.to_be_bytes()[spare_bits / 8..].into()
            }
            (Self::Integer(value), _) => (*value as i64).to_le_bytes().into(),
            (Self::Float(bits), PrimitiveType::Float) => {
                (f64::from_bits(*bits) as f32).to_le_bytes().into()
            }
            (Self::Float(bits), _) => bits.to_le_bytes().into(),
            (Self::Bytes(bytes), _) => bytes.clone(),
        }
    }

    /// For two values of one column that are not NULL.
    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => f64::from_bits(*a).total_cmp(&f64::from_bits(*b)),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            _ => Ordering::Equal,
        }
    }
}
