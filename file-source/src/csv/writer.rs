//! Batches to a file.

use std::{
    fmt::Write as _,
    fs::File,
    io::Write as _,
    path::{Path, PathBuf},
};

use arrow::{
    array::{Array, AsArray, RecordBatch, TimestampMicrosecondArray},
    buffer::NullBuffer,
    datatypes::Schema,
    error::ArrowError,
    util::display::{ArrayFormatter, FormatOptions},
};

use crate::{Error, Result};

/// Writes batches in the form that [`CsvReader`](crate::CsvReader) reads back unchanged.
///
/// NULL is an empty field, timestamps are in UTC with no zone, and binary values are hexadecimal.
/// Only values that need quotes get them. Calls block, and each one hands its text to the system,
/// so there is nothing to flush.
#[derive(Debug)]
pub struct CsvWriter {
    path: PathBuf,
    file: File,
    lines: Lines,
}

#[derive(Debug)]
struct Lines {
    delimiter: u8,
    text: String,
}

/// `batch` as a [`CsvWriter`] writes it with commas, under a header if asked.
pub fn csv_text(batch: &RecordBatch, has_header: bool) -> Result<String> {
    let mut lines = Lines { delimiter: b',', text: String::new() };
    if has_header {
        lines.push_header(batch.schema_ref());
    }
    lines.push_rows(batch)?;
    Ok(lines.text)
}

impl CsvWriter {
    /// Creates the file, or empties it if it exists.
    pub fn create(path: impl AsRef<Path>, delimiter: u8) -> Result<Self> {
        let path = path.as_ref();
        let delimiter = super::parse_delimiter(char::from(delimiter).encode_utf8(&mut [0; 4]))?;
        let file = File::create(path).map_err(Error::io(path))?;
        Ok(Self { path: path.to_owned(), file, lines: Lines { delimiter, text: String::new() } })
    }

    /// Writes a row of column names.
    pub fn write_header(&mut self, schema: &Schema) -> Result<()> {
        self.lines.text.clear();
        self.lines.push_header(schema);
        self.write_text()
    }

    /// Appends the rows of `batch`.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.lines.text.clear();
        self.lines.push_rows(batch)?;
        self.write_text()
    }

    fn write_text(&mut self) -> Result<()> {
        self.file.write_all(self.lines.text.as_bytes()).map_err(Error::io(&self.path))
    }
}

impl Lines {
    fn push_header(&mut self, schema: &Schema) {
        for (position, field) in schema.fields().iter().enumerate() {
            let start = self.start_field(position);
            self.text.push_str(field.name());
            self.quote_if_needed(start);
        }
        self.text.push('\n');
    }

    fn push_rows(&mut self, batch: &RecordBatch) -> Result<()> {
        let options = FormatOptions::new().with_display_error(false);
        let mut columns: Vec<(Option<NullBuffer>, Values<'_>)> = Vec::new();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            if field.data_type().is_nested() {
                return Err(Error::unsupported(field));
            }
            let values = match array.as_primitive_opt() {
                Some(timestamps) => Values::Timestamps(timestamps),
                None => Values::Other(ArrayFormatter::try_new(array, &options)?),
            };
            columns.push((array.logical_nulls(), values));
        }

        for row in 0..batch.num_rows() {
            for (position, (nulls, values)) in columns.iter().enumerate() {
                let start = self.start_field(position);
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    values.write(row, &mut self.text)?;
                    self.quote_if_needed(start);
                }
            }
            self.text.push('\n');
        }
        Ok(())
    }

    fn start_field(&mut self, position: usize) -> usize {
        if position > 0 {
            self.text.push(self.delimiter.into());
        }
        self.text.len()
    }

    /// Quotes the text from `start` on. A leading space could pass for the delimiter's padding.
    fn quote_if_needed(&mut self, start: usize) {
        let value = &self.text[start..];
        let is_special = |byte| byte == self.delimiter || matches!(byte, b'"' | b'\n' | b'\r');
        if value.is_empty() || value.starts_with(' ') || value.bytes().any(is_special) {
            let escaped = value.replace('"', "\"\"");
            self.text.truncate(start);
            self.text.extend(["\"", &escaped, "\""]);
        }
    }
}

enum Values<'a> {
    /// Arrow would interpret a format string for every value.
    Timestamps(&'a TimestampMicrosecondArray),
    Other(ArrayFormatter<'a>),
}

impl Values<'_> {
    fn write(&self, row: usize, text: &mut String) -> Result<(), ArrowError> {
        match self {
            Self::Timestamps(array) => array
                .value_as_datetime(row)
                .and_then(|timestamp| write!(text, "{timestamp}").ok())
                .ok_or_else(|| {
                    ArrowError::CastError(format!("timestamp {} is out of range", array.value(row)))
                }),
            Self::Other(formatter) => formatter.value(row).write(text),
        }
    }
}
