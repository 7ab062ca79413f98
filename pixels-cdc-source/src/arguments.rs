//! Shards and column forms as a caller gives them.

use std::str::FromStr;

use pixels_metadata::PixelsType;

use crate::{ColumnForm, Error, Result, Shard, form::Forms};

impl Shard {
    /// Shard `index` of `count`. Shard `count` is shard 0, so they may be counted from 0 or from 1.
    ///
    /// # Errors
    ///
    /// If `count` is zero or below `index`.
    pub fn new(index: u32, count: u32) -> Result<Self> {
        Self::checked(index, count).ok_or_else(invalid)
    }
}

fn invalid() -> Error {
    Error::invalid("shard", "write `I/N`, such as `0/4` to `3/4`")
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (index, count) = text.split_once('/').ok_or_else(invalid)?;
        let number = |text: &str| text.trim().parse().map_err(|_| invalid());
        Self::new(number(index)?, number(count)?)
    }
}

impl ColumnForm {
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

impl FromStr for ColumnForm {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_named = |form: &Self| form.as_str().eq_ignore_ascii_case(text.trim());
        Self::ALL.into_iter().find(is_named).ok_or_else(|| {
            Error::invalid("column form", format!("write {}", Forms::of(&Self::ALL)))
        })
    }
}
