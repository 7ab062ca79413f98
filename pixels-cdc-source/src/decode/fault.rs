//! Why a record cannot be read.

use pixels_metadata::Column;

use super::{Decoder, value::Reason};
use crate::{Error, form::Forms, record::write_bytes, wire::Malformed};

/// Why a record is bad.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) column: Option<String>,
    pub(crate) reason: String,
    pub(crate) kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultKind {
    Value,
    /// The record has a number of values that the table never had.
    ColumnCount,
    /// The record has this number of values, which is for another decoder to judge.
    OtherDefinition(usize),
    /// A value could be in any of these forms. The record itself may well be sound.
    UnknownForm(Forms),
}

impl Fault {
    pub(crate) fn malformed() -> Self {
        Self::of_record("its bytes are not a RowRecord message")
    }

    pub(super) fn of_record(reason: impl Into<String>) -> Self {
        Self { column: None, reason: reason.into(), kind: FaultKind::Value }
    }

    pub(super) fn of_column(column: &Column, reason: impl Into<String>) -> Self {
        Self { column: Some(column.name().to_owned()), ..Self::of_record(reason) }
    }

    #[cold]
    pub(super) fn of_value(column: &Column, bytes: &[u8], reason: Reason) -> Self {
        let mut shown = String::new();
        write_bytes(&mut shown, bytes).ok();
        Self::of_column(
            column,
            format!("cannot read {shown} as {}: {reason}", column.pixels_type()),
        )
    }

    #[cold]
    pub(super) fn of_form(column: &Column, bytes: &[u8], forms: Forms) -> Self {
        let mut fault = Self::of_value(column, bytes, "its form could be ");
        fault.reason += &forms.to_string();
        Self { kind: FaultKind::UnknownForm(forms), ..fault }
    }
}

impl From<Malformed> for Fault {
    fn from(_: Malformed) -> Self {
        Self::malformed()
    }
}

impl Decoder {
    pub(crate) fn bad_record(&self, offset: u64, fault: Fault) -> Error {
        let Fault { column, reason, .. } = fault;
        Error::BadRecord { table: self.table_name(), offset, column, reason }
    }

    pub(crate) fn unknown_form(&self, offset: u64, fault: Fault, forms: Forms) -> Error {
        let (column, reason) = (fault.column.unwrap_or_default(), fault.reason);
        let (table, forms) = (self.table_name(), forms.iter().collect());
        Error::UnknownForm { table, offset, column, reason, forms }
    }
}
