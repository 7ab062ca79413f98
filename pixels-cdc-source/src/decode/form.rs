//! The forms in which a server may send a column.

use std::{fmt, str::FromStr};

use pixels_metadata::PixelsType;

use crate::Error;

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
    const ALL: [Self; 10] = {
        use ColumnForm::*;
        [Millis, Micros, Nanos, Days, Text, Float, Double, Unscaled, Base64, Raw]
    };

    /// The name in lower case, as [`FromStr`] takes it.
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

    /// Refuses a form in which no value of this type can come.
    pub(crate) fn check_suits(self, column: &str, pixels_type: PixelsType) -> Result<(), Error> {
        let suitable = Forms::of_type(pixels_type);
        if suitable.contains(self) {
            return Ok(());
        }
        let reason = format!("`{column}` is {pixels_type}, which comes as {suitable}, not {self}");
        Err(Error::invalid("column form", reason))
    }
}

impl fmt::Display for ColumnForm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for ColumnForm {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_named = |form: &Self| form.as_str().eq_ignore_ascii_case(text.trim());
        Self::ALL.into_iter().find(is_named).ok_or_else(|| {
            Error::invalid("column form", format!("write {}", Forms::of(&Self::ALL)))
        })
    }
}

/// A set of forms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Forms(u16);

impl Forms {
    #[inline]
    pub(super) fn of(forms: &[ColumnForm]) -> Self {
        forms.iter().fold(Self::default(), |set, &form| set.with(form))
    }

    fn of_type(pixels_type: PixelsType) -> Self {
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
    pub(super) fn with(self, form: ColumnForm) -> Self {
        Self(self.0 | 1 << form as u16)
    }

    pub(super) fn contains(self, form: ColumnForm) -> bool {
        self.with(form) == self
    }

    pub(super) fn common(self, other: Self) -> Self {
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
