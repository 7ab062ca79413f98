//! The forms in which a server may send a column.

use std::fmt;

use pixels_metadata::PixelsType;

/// How a server sends the values of a column. It follows the type in the source database, which
/// Pixels does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ColumnForm {
    /// A timestamp or time as a count of milliseconds.
    Millis,
    /// A timestamp or time as a count of microseconds.
    Micros,
    /// A timestamp or time as a count of nanoseconds. The last three digits are dropped.
    Nanos,
    /// A date or timestamp as a count of days.
    Days,
    /// A number as decimal text, or a date or timestamp as ISO text.
    Text,
    /// A number as an IEEE float of 4 bytes.
    Float,
    /// A number as an IEEE float of 8 bytes.
    Double,
    /// A decimal as its digits without the point, in 8 or 16 bytes.
    Unscaled,
    /// A binary value as base64 text.
    Base64,
    /// The bytes of the column's own type, with nothing to convert.
    Raw,
}

impl ColumnForm {
    pub(crate) const ALL: [Self; 10] = {
        use ColumnForm::*;
        [Millis, Micros, Nanos, Days, Text, Float, Double, Unscaled, Base64, Raw]
    };

    /// The name in lower case, as [`FromStr`](std::str::FromStr) takes it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Millis => "millis",
            Self::Micros => "micros",
            Self::Nanos => "nanos",
            Self::Days => "days",
            Self::Text => "text",
            Self::Float => "float",
            Self::Double => "double",
            Self::Unscaled => "unscaled",
            Self::Base64 => "base64",
            Self::Raw => "raw",
        }
    }
}

impl fmt::Display for ColumnForm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A set of forms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Forms(u16);

impl Forms {
    #[inline]
    pub(crate) fn of(forms: &[ColumnForm]) -> Self {
        forms.iter().fold(Self::default(), |set, &form| set.with(form))
    }

    pub(crate) fn of_type(pixels_type: PixelsType) -> Self {
        use {ColumnForm::*, PixelsType as Type};
        Self::of(match pixels_type {
            Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt => {
                &[Raw, Unscaled, Text, Float, Double]
            }
            Type::Float | Type::Double => &[Raw, Text, Float, Double],
            Type::Decimal { .. } => &[Unscaled, Text, Float, Double],
            Type::Date => &[Days, Text],
            Type::Time => &[Millis, Micros, Nanos],
            Type::Timestamp => &[Millis, Micros, Nanos, Days, Text],
            Type::Binary => &[Raw, Base64],
            _ => &[Raw, Text],
        })
    }

    #[inline]
    pub(crate) fn with(self, form: ColumnForm) -> Self {
        Self(self.0 | 1 << form as u16)
    }

    pub(crate) fn contains(self, form: ColumnForm) -> bool {
        self.with(form) == self
    }

    pub(crate) fn common(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = ColumnForm> {
        ColumnForm::ALL.into_iter().filter(move |&form| self.contains(form))
    }
}

impl fmt::Display for Forms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(ColumnForm::as_str).collect::<Vec<_>>().join(" or "))
    }
}
