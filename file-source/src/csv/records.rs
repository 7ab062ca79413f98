//! Text to records and fields.
//!
//! A field without quotes is a slice of the text. A quoted one goes through `csv_core`.
//! Going field by field keeps what a whole-record parser drops: whether there were
//! quotes, which tells the empty string from NULL.

use std::{ops::Range, path::Path};

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use memchr::{memchr, memchr_iter, memchr3, memrchr2};

use super::CsvOption;
use crate::{Error, Result};

const QUOTE: u8 = b'"';

/// How a file separates its fields.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub(super) delimiter: u8,
    /// Whether a space follows each delimiter, and is no part of the field.
    pub(super) is_padded: bool,
}

impl Dialect {
    /// Where the last record that is certainly whole ends. `bytes` must start at a record.
    pub(super) fn last_record_end(self, bytes: &[u8]) -> Option<usize> {
        // A line feed may follow, and the pair must count as one line end.
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        let (mut position, mut end) = (0, None);
        loop {
            let quote = memchr(QUOTE, &bytes[position..]).map(|offset| position + offset);
            let unquoted = &bytes[position..quote.unwrap_or(bytes.len())];
            end = memrchr2(b'\n', b'\r', unquoted).map(|offset| position + offset + 1).or(end);
            let Some(quote) = quote else { return end };
            position = quote + 1;
            if self.is_field_start(&bytes[..quote]) {
                let Some(length) = quoted_length(&bytes[position..]) else { return end };
                position += length;
            }
        }
    }

    fn is_field_start(self, before: &[u8]) -> bool {
        let previous = before.iter().rfind(|&&byte| !(self.is_padded && byte == b' '));
        previous.is_none_or(|&byte| byte == self.delimiter || byte == b'\n' || byte == b'\r')
    }
}

/// The length up to the next delimiter or line end.
#[inline]
fn unquoted_length(bytes: &[u8], delimiter: u8) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // Most fields end within a few words, before a call of `memchr` would have paid off.
    let mut length = 0;
    for word in bytes.as_chunks().0.iter().take(4) {
        // The lowest bit that is set lies in the first byte that equals `byte`.
        let marks = |byte: u8| {
            let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            differences.wrapping_sub(ONES) & !differences & (ONES << 7)
        };
        match marks(delimiter) | marks(b'\n') | marks(b'\r') {
            0 => length += word.len(),
            ends => return length + ends.trailing_zeros() as usize / 8,
        }
    }
    memchr3(delimiter, b'\n', b'\r', &bytes[length..]).map_or(bytes.len(), |rest| length + rest)
}

/// The length up to and including the closing quote.
fn quoted_length(bytes: &[u8]) -> Option<usize> {
    let mut length = 0;
    loop {
        length += memchr(QUOTE, &bytes[length..])? + 1;
        if bytes.get(length) != Some(&QUOTE) {
            return Some(length);
        }
        length += 1;
    }
}

/// Counts line ends: LF, CRLF and CR.
pub(super) fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Field<'a> {
    pub(super) text: &'a str,
    pub(super) is_quoted: bool,
}

impl Field<'_> {
    pub(super) fn is_blank(self) -> bool {
        self.text.trim_start().is_empty()
    }
}

enum Stored<'a> {
    /// Not a [`Field`], whose padding the compiler copies in a way that stalls the processor.
    InText {
        text: &'a str,
        is_quoted: bool,
    },
    Unescaped(Range<usize>),
}

/// A cursor over the records of a text. It passes over those that hold nothing.
pub(super) struct Records<'a> {
    path: &'a Path,
    text: &'a str,
    dialect: Dialect,
    position: usize,
    next_line: u64,
    start: usize,
    line: u64,
    fields: Vec<Stored<'a>>,
    unescaped: String,
    unquoter: Option<Box<Reader>>,
    unquoted: Vec<u8>,
    /// In a padded dialect, how many fields so far had their space, and how many did not.
    pub(super) padded_count: usize,
    pub(super) unpadded_count: usize,
    /// Whether a record of several empty fields counts, and how many did not.
    pub(super) keeps_blank_rows: bool,
    pub(super) blank_row_count: u64,
}

impl<'a> Records<'a> {
    pub(super) fn new(path: &'a Path, text: &'a str, first_line: u64, dialect: Dialect) -> Self {
        Self {
            path,
            text,
            dialect,
            position: 0,
            next_line: first_line,
            start: 0,
            line: first_line,
            fields: Vec::new(),
            unescaped: String::new(),
            unquoter: None,
            unquoted: Vec::new(),
            padded_count: 0,
            unpadded_count: 0,
            keeps_blank_rows: false,
            blank_row_count: 0,
        }
    }

    /// Moves to the next record, if there is one.
    pub(super) fn advance(&mut self) -> Result<bool> {
        while self.position < self.text.len() {
            self.read_record()?;
            let is_kept = if self.fields.len() == 1 {
                self.field(0).is_quoted
            } else {
                self.keeps_blank_rows
            };
            if is_kept || !self.fields().all(Field::is_blank) {
                return Ok(true);
            }
            self.blank_row_count += u64::from(self.fields.len() > 1);
        }
        Ok(false)
    }

    /// The line on which the record starts.
    pub(super) fn line(&self) -> u64 {
        self.line
    }

    /// Where the record is in the text, with its line end.
    pub(super) fn span(&self) -> Range<usize> {
        self.start..self.position
    }

    pub(super) fn field_count(&self) -> usize {
        self.fields.len()
    }

    /// The field at `index`, or an empty one past the end.
    #[inline]
    pub(super) fn field(&self, index: usize) -> Field<'_> {
        match self.fields.get(index) {
            Some(&Stored::InText { text, is_quoted }) => Field { text, is_quoted },
            Some(Stored::Unescaped(range)) => {
                Field { text: &self.unescaped[range.clone()], is_quoted: true }
            }
            None => Field::default(),
        }
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        (0..self.fields.len()).map(|index| self.field(index))
    }

    /// An error about the record as a whole.
    pub(super) fn error(&self, reason: impl Into<String>, hint: Option<CsvOption>) -> Error {
        Error::layout(self.path, self.line, reason, hint)
    }

    fn read_record(&mut self) -> Result<()> {
        let (text, delimiter) = (self.text, self.dialect.delimiter);
        let bytes = text.as_bytes();
        (self.start, self.line) = (self.position, self.next_line);
        self.fields.clear();
        self.unescaped.clear();

        let mut start = self.position;
        let end = loop {
            if self.dialect.is_padded {
                start += self.padding(&bytes[start..]);
            }
            let end = if bytes.get(start) == Some(&QUOTE) {
                self.read_quoted(start)?
            } else {
                let end = start + unquoted_length(&bytes[start..], delimiter);
                self.fields.push(Stored::InText { text: &text[start..end], is_quoted: false });
                end
            };
            if bytes.get(end) != Some(&delimiter) {
                break end;
            }
            start = end + 1;
        };
        let line_end = if bytes[end..].starts_with(b"\r\n") { 2 } else { 1 };
        self.position = (end + line_end).min(bytes.len());
        self.next_line += 1;
        Ok(())
    }

    /// The spaces to drop before a field: all before a quote, and otherwise one, since text may
    /// start with spaces of its own.
    fn padding(&mut self, rest: &[u8]) -> usize {
        let spaces = rest.iter().take_while(|&&byte| byte == b' ').count();
        let is_first = self.fields.is_empty();
        let ends = [self.dialect.delimiter, b'\n', b'\r'];
        if !is_first && rest.first().is_some_and(|byte| !ends.contains(byte)) {
            self.padded_count += usize::from(spaces > 0);
            // A writer that pads may still put a quote right after the delimiter.
            self.unpadded_count += usize::from(spaces == 0 && rest[0] != QUOTE);
        }
        match rest.get(spaces) {
            Some(&QUOTE) => spaces,
            _ => usize::from(spaces > 0 && !is_first),
        }
    }

    /// Reads the field whose opening quote is at `start`, and returns where it ends.
    fn read_quoted(&mut self, start: usize) -> Result<usize> {
        let (text, delimiter) = (self.text, self.dialect.delimiter);
        let unquoter = self
            .unquoter
            .get_or_insert_with(|| Box::new(ReaderBuilder::new().delimiter(delimiter).build()));
        unquoter.reset();
        let (mut position, mut length) = (start, 0);
        let end = loop {
            if length == self.unquoted.len() {
                self.unquoted.resize(length * 2 + 256, 0);
            }
            let input = &text.as_bytes()[position..];
            let (result, read, written) = unquoter.read_field(input, &mut self.unquoted[length..]);
            position += read;
            length += written;
            match result {
                ReadFieldResult::OutputFull => {}
                ReadFieldResult::Field { .. } if read > 0 => break position - 1,
                _ => break position,
            }
        };

        // `csv_core` makes some value of any quoting, which would hide a damaged row.
        let raw = text[start..end].trim_end_matches(' ');
        let value = &self.unquoted[..length.saturating_sub(end - start - raw.len())];
        let quote_count = memchr_iter(QUOTE, value).count();
        if !raw.ends_with('"') || raw.len() != value.len() + quote_count + 2 {
            let reason = format!(
                "field {} starts with a quote but does not end with one; close it, and write each \
                 quote inside it as `\"\"`",
                self.fields.len() + 1
            );
            return Err(self.error(reason, None));
        }

        self.next_line += count_lines(raw.as_bytes());
        self.fields.push(if quote_count == 0 {
            Stored::InText { text: &raw[1..raw.len() - 1], is_quoted: true }
        } else {
            let first = self.unescaped.len();
            self.unescaped.push_str(&String::from_utf8_lossy(value));
            Stored::Unescaped(first..self.unescaped.len())
        });
        Ok(end)
    }
}
