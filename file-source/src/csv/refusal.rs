//! Why a field is not a value.

use super::CsvOption;

/// The part of [`Error::BadValue`](crate::Error::BadValue) that a parser knows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Refusal {
    /// Follows the value in the message.
    pub(super) reason: &'static str,
    pub(super) hint: Option<CsvOption>,
    /// The field is of the right kind, and only the user can say which value it is.
    pub(super) is_ambiguous: bool,
}

impl Refusal {
    pub(super) const fn invalid(reason: &'static str, hint: Option<CsvOption>) -> Self {
        Self { reason, hint, is_ambiguous: false }
    }

    pub(super) const fn ambiguous(reason: &'static str, hint: CsvOption) -> Self {
        Self { reason, hint: Some(hint), is_ambiguous: true }
    }
}

/// Parsers return references to constants, which keeps their results small.
pub(super) type Parsed<T> = Result<T, &'static Refusal>;
