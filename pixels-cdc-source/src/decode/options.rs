//! Choices for all the columns of a table.

/// How a server encodes decimals. Digits beyond a column's scale are rounded half away from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalForm {
    /// The form that each column's values show. A value that nothing settles is refused.
    #[default]
    Auto,
    /// The unscaled value in 8 or 16 bytes, as newer servers send it.
    Unscaled,
    /// Decimal text, with or without an exponent.
    Text,
    /// An IEEE float of 4 or 8 bytes.
    Float,
}

/// Choices for all columns that the bytes of a value cannot settle. A [`ColumnForm`](crate::ColumnForm) overrides them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DecodeOptions {
    /// How decimals are encoded.
    pub decimal_form: DecimalForm,
    /// Whether 8-byte timestamps count milliseconds, as an older server's do for source columns of
    /// precision 3 or less, rather than microseconds.
    pub timestamps_in_millis: bool,
    /// Whether the server flags NULLs, so that an empty string or binary value is not one.
    pub trust_null_flag: bool,
}

impl DecodeOptions {
    /// Sets [`decimal_form`](Self::decimal_form).
    pub fn with_decimal_form(self, decimal_form: DecimalForm) -> Self {
        Self { decimal_form, ..self }
    }

    /// Sets [`timestamps_in_millis`](Self::timestamps_in_millis).
    pub fn with_timestamps_in_millis(self, timestamps_in_millis: bool) -> Self {
        Self { timestamps_in_millis, ..self }
    }

    /// Sets [`trust_null_flag`](Self::trust_null_flag).
    pub fn with_trust_null_flag(self, trust_null_flag: bool) -> Self {
        Self { trust_null_flag, ..self }
    }
}
