//! Pixels column types and their Arrow counterparts.

use std::{fmt, str::FromStr};

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};

/// A column type whose values the change stream carries.
///
/// It parses from any spelling that Pixels uses, in any letter case. Lengths, as in
/// `varchar(40)`, and the precision of times do not affect values and are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PixelsType {
    /// `tinyint` or `byte`: Arrow `Int8`.
    TinyInt,
    /// `smallint` or `short`: Arrow `Int16`.
    SmallInt,
    /// `int` or `integer`: Arrow `Int32`.
    Int,
    /// `bigint` or `long`: Arrow `Int64`.
    BigInt,
    /// `float` or `real`: Arrow `Float32`.
    Float,
    /// `double`: Arrow `Float64`.
    Double,
    /// `boolean`: Arrow `Boolean`.
    Boolean,
    /// `decimal(precision,scale)`: Arrow `Decimal128`.
    Decimal {
        /// The number of digits, from 1 to 38. It is 38 when left out.
        precision: u8,
        /// How many of the digits follow the point. It is 0 when left out.
        scale: i8,
    },
    /// `date`: Arrow `Date32`.
    Date,
    /// `time`: Arrow `Time32` in milliseconds.
    Time,
    /// `timestamp`: Arrow `Timestamp` in microseconds, UTC.
    Timestamp,
    /// `string`, `char(n)` or `varchar(n)`: Arrow `Utf8`.
    String,
    /// `binary(n)` or `varbinary(n)`: Arrow `Binary`.
    Binary,
}

impl PixelsType {
    /// The Arrow type that holds values of this type.
    pub fn to_arrow(self) -> DataType {
        match self {
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Boolean => DataType::Boolean,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time32(TimeUnit::Millisecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::String => DataType::Utf8,
            Self::Binary => DataType::Binary,
        }
    }

    /// Whether the parameters are in range. Only a decimal's can be out of it.
    pub(crate) fn is_valid(self) -> bool {
        let Self::Decimal { precision, scale } = self else {
            return true;
        };
        (1..=DECIMAL128_MAX_PRECISION).contains(&precision)
            && u8::try_from(scale).is_ok_and(|scale| scale <= precision)
    }
}

impl fmt::Display for PixelsType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TinyInt => "tinyint",
            Self::SmallInt => "smallint",
            Self::Int => "int",
            Self::BigInt => "bigint",
            Self::Float => "float",
            Self::Double => "double",
            Self::Boolean => "boolean",
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::String => "string",
            Self::Binary => "binary",
        })
    }
}

impl FromStr for PixelsType {
    type Err = ParseTypeError;

    fn from_str(declared: &str) -> Result<Self, Self::Err> {
        parse(&declared.trim().to_ascii_lowercase())
            .map_err(|reason| ParseTypeError { declared: declared.to_owned(), reason })
    }
}

/// A type name that is unknown, malformed, or not carried by the change stream.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{declared}` is not a usable Pixels type: {reason}")]
pub struct ParseTypeError {
    declared: String,
    reason: &'static str,
}

fn parse(declared: &str) -> Result<PixelsType, &'static str> {
    if declared.starts_with("struct") || declared.starts_with("vector") {
        return Err("the server sends no values for structs and vectors");
    }
    let (name, parameters) = split_parameters(declared).ok_or("its parameters are malformed")?;
    Ok(match (name, parameters.as_slice()) {
        ("tinyint" | "byte", []) => PixelsType::TinyInt,
        ("smallint" | "short", []) => PixelsType::SmallInt,
        ("int" | "integer", []) => PixelsType::Int,
        ("bigint" | "long", []) => PixelsType::BigInt,
        ("float" | "real", []) => PixelsType::Float,
        ("double", []) => PixelsType::Double,
        ("boolean", []) => PixelsType::Boolean,
        ("decimal", []) => decimal(DECIMAL128_MAX_PRECISION.into(), 0)?,
        ("decimal", &[precision]) => decimal(precision, 0)?,
        ("decimal", &[precision, scale]) => decimal(precision, scale)?,
        ("date", []) => PixelsType::Date,
        ("time", [] | [_]) => PixelsType::Time,
        ("timestamp", [] | [_]) => PixelsType::Timestamp,
        ("string", []) | ("char" | "varchar", [] | [_]) => PixelsType::String,
        ("binary" | "varbinary", [] | [_]) => PixelsType::Binary,
        _ => return Err("no type has this name and number of parameters"),
    })
}

/// Splits `name(1, 2)` into the name and the numbers.
fn split_parameters(declared: &str) -> Option<(&str, Vec<u32>)> {
    let Some((name, rest)) = declared.split_once('(') else {
        return Some((declared, Vec::new()));
    };
    let parameters = rest.strip_suffix(')')?.split(',');
    let parameters: Option<Vec<u32>> = parameters.map(|text| text.trim().parse().ok()).collect();
    Some((name.trim_end(), parameters?))
}

fn decimal(precision: u32, scale: u32) -> Result<PixelsType, &'static str> {
    Option::zip(u8::try_from(precision).ok(), i8::try_from(scale).ok())
        .map(|(precision, scale)| PixelsType::Decimal { precision, scale })
        .filter(|decimal| decimal.is_valid())
        .ok_or("the precision must be 1 to 38, and the scale at most the precision")
}
