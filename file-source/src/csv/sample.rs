//! The first records of a file, as one delimiter splits them.

use std::{ops::Range, path::Path};

use super::records::{Dialect, Records};
use crate::Error;

const MAX_ROWS: usize = 200;

#[derive(Debug)]
pub(super) struct Row {
    pub(super) line: u64,
    pub(super) span: Range<usize>,
    /// Trimmed, and never none.
    pub(super) fields: Vec<String>,
}

impl Row {
    pub(super) fn filled(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(String::as_str).filter(|field| !field.is_empty())
    }

    /// The number of fields without the empty ones at the end.
    pub(super) fn extent(&self) -> usize {
        self.fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1)
    }
}

#[derive(Debug)]
pub(super) struct Sample {
    pub(super) dialect: Dialect,
    pub(super) rows: Vec<Row>,
    /// What ended the rows early.
    pub(super) error: Option<Error>,
}

impl Sample {
    pub(super) fn read(path: &Path, text: &str, first_line: u64, delimiter: u8) -> Self {
        if delimiter != b' ' {
            let dialect = Dialect { delimiter, is_padded: true };
            let mut records = Records::new(path, text, first_line, dialect);
            let sample = Self::collect(&mut records, dialect, |seen| seen.unpadded_count == 0);
            // One space alone may well belong to its value.
            if records.padded_count > 1 && records.unpadded_count == 0 {
                return sample;
            }
        }
        let dialect = Dialect { delimiter, is_padded: false };
        Self::collect(&mut Records::new(path, text, first_line, dialect), dialect, |_| true)
    }

    fn collect(
        records: &mut Records<'_>,
        dialect: Dialect,
        go_on: fn(&Records<'_>) -> bool,
    ) -> Self {
        let mut sample = Self { dialect, rows: Vec::new(), error: None };
        while sample.rows.len() < MAX_ROWS && go_on(records) {
            match records.advance() {
                Ok(true) => sample.rows.push(Row {
                    line: records.line(),
                    span: records.span(),
                    fields: records.fields().map(|field| field.text.trim().to_owned()).collect(),
                }),
                end => {
                    sample.error = end.err();
                    break;
                }
            }
        }
        sample
    }
}
