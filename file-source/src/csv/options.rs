//! What only the user can know about a file.

use chrono::format::{Item, StrftimeItems};
use chrono_tz::Tz;
use encoding_rs::Encoding;

use crate::{CsvOption, Error, Result};

pub(super) const USUAL_DELIMITERS: [u8; 4] = *b",;\t|";

/// Settings for a [`CsvReader`](crate::CsvReader). The setters take text as a user types it, and
/// fail with [`Error::InvalidOption`].
#[derive(Clone, Debug)]
pub struct CsvOptions {
    pub(super) delimiter: Option<u8>,
    pub(super) timestamp_formats: Vec<TimestampFormat>,
    pub(super) time_zone: Option<Zone>,
    pub(super) decimal_mark: Option<u8>,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) chunk_size: usize,
    pub(super) key_columns: Vec<String>,
    pub(super) sequence_columns: Vec<String>,
    pub(super) keeps_blank_rows: bool,
    pub(super) optional_last_column: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) enum TimestampFormat {
    Pattern(Vec<Item<'static>>),
    /// A count since 1970, in units of this many nanoseconds.
    Epoch(i64),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Zone {
    Named(Tz),
    Fixed(chrono::FixedOffset),
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self {
            delimiter: None,
            timestamp_formats: Vec::new(),
            time_zone: None,
            decimal_mark: None,
            encoding: None,
            chunk_size: 2 << 20,
            key_columns: Vec::new(),
            sequence_columns: Vec::new(),
            keeps_blank_rows: false,
            optional_last_column: None,
        }
    }
}

impl CsvOptions {
    /// The defaults, which read every form that has only one meaning.
    pub fn new() -> Self {
        Self::default()
    }

    /// The character between fields, or `tab`. By default it is whichever of the table's own, `,`,
    /// `;`, tab and `|` fits the file.
    pub fn with_delimiter(self, delimiter: &str) -> Result<Self> {
        Ok(Self { delimiter: Some(parse_delimiter(delimiter)?), ..self })
    }

    /// Adds a way to read dates and timestamps, tried before the built-in ones: a `strftime`
    /// pattern such as `%d/%m/%Y %H:%M`, or `epoch-seconds`, `epoch-millis`, `epoch-micros` or
    /// `epoch-nanos`. A pattern for the date alone also reads that date followed by a time.
    pub fn with_timestamp_format(mut self, format: &str) -> Result<Self> {
        let parsed = match format {
            "epoch-seconds" => Some(TimestampFormat::Epoch(1_000_000_000)),
            "epoch-millis" => Some(TimestampFormat::Epoch(1_000_000)),
            "epoch-micros" => Some(TimestampFormat::Epoch(1_000)),
            "epoch-nanos" => Some(TimestampFormat::Epoch(1)),
            _ if !format.contains('%') => None,
            _ => StrftimeItems::new(format).parse_to_owned().ok().map(TimestampFormat::Pattern),
        };
        let expected = "a strftime pattern such as `%d/%m/%Y %H:%M:%S`, or `epoch-seconds`, \
                        `epoch-millis`, `epoch-micros` or `epoch-nanos`";
        let parsed = parsed.ok_or_else(|| invalid(CsvOption::TimestampFormat, format, expected))?;
        self.timestamp_formats.push(parsed);
        Ok(self)
    }

    /// The zone of timestamps that name none, such as `Asia/Shanghai` or `+08:00`. The default
    /// is UTC.
    pub fn with_time_zone(self, zone: &str) -> Result<Self> {
        let expected = "a name such as `Asia/Shanghai` or an offset such as `+08:00`";
        let named = chrono_tz::TZ_VARIANTS.iter().find(|tz| tz.name().eq_ignore_ascii_case(zone));
        let parsed = named.copied().map(Zone::Named).or_else(|| zone.parse().ok().map(Zone::Fixed));
        let parsed = parsed.ok_or_else(|| invalid(CsvOption::TimeZone, zone, expected))?;
        Ok(Self { time_zone: Some(parsed), ..self })
    }

    /// The character before a fraction, `.` or `,`. The other one may then group thousands. By
    /// default a number such as `1,234`, which could be read either way, is refused.
    pub fn with_decimal_mark(self, mark: &str) -> Result<Self> {
        let mark = match mark {
            "." | "point" => b'.',
            "," | "comma" => b',',
            _ => return Err(invalid(CsvOption::DecimalMark, mark, "`.` or `,`")),
        };
        Ok(Self { decimal_mark: Some(mark), ..self })
    }

    /// The encoding of files without a byte-order mark, such as `gbk` or `windows-1252`. The
    /// default is UTF-8.
    pub fn with_encoding(self, label: &str) -> Result<Self> {
        let expected = "a name such as `utf-8`, `windows-1252`, `gbk` or `utf-16le`";
        let encoding = Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| invalid(CsvOption::Encoding, label, expected))?;
        Ok(Self { encoding: Some(encoding), ..self })
    }

    /// The columns that identify a row. A value that would name the same row as another is refused:
    /// `007` as a number, a time of day in a date, or digits past microseconds.
    #[must_use]
    pub fn with_key_columns(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            key_columns: names.into_iter().map(|name| name.as_ref().to_lowercase()).collect(),
            ..self
        }
    }

    /// The columns that order a key's changes, in which no part of a time may be dropped.
    #[must_use]
    pub fn with_sequence_columns(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            sequence_columns: names.into_iter().map(|name| name.as_ref().to_lowercase()).collect(),
            ..self
        }
    }

    /// Whether a row such as `,,` is data, as it is for a table that has no key. By default it is
    /// passed over and [counted](crate::ReadProgress::blank_rows).
    #[must_use]
    pub fn with_blank_rows_kept(self, keeps_blank_rows: bool) -> Self {
        Self { keeps_blank_rows, ..self }
    }

    /// A column that rows may leave out, if it is the table's last and not in its key.
    #[must_use]
    pub fn with_optional_last_column(self, name: impl Into<String>) -> Self {
        Self { optional_last_column: Some(name.into()), ..self }
    }

    /// How many bytes of text go into one batch, 2 MiB by default and 256 MiB at most. The reader
    /// holds about two chunks and their batches for each core.
    #[must_use]
    pub fn with_chunk_size(self, bytes: usize) -> Self {
        Self { chunk_size: bytes.clamp(1, 256 << 20), ..self }
    }
}

/// A delimiter as a user types it: one character, or `tab`.
pub fn parse_delimiter(text: &str) -> Result<u8> {
    let trimmed = if text.len() == 1 { text } else { text.trim_matches(' ') };
    match trimmed.as_bytes() {
        b"tab" | b"TAB" | b"\\t" => Ok(b'\t'),
        // Spark jobs give the delimiter as a regular expression.
        b"\\|" => Ok(b'|'),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(invalid(CsvOption::Delimiter, text, "one character such as `;` or `|`, or `tab`")),
    }
}

fn invalid(option: CsvOption, value: &str, expected: &'static str) -> Error {
    Error::InvalidOption { option, value: value.to_owned(), expected }
}
