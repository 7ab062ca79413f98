//! The crate's error.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use change_stream::BoxError;
use lake_store::ErrorKind;

/// A result whose error defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One of the [`CsvOptions`](crate::CsvOptions), as named by [`Error::hint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CsvOption {
    /// [`CsvOptions::with_delimiter`](crate::CsvOptions::with_delimiter).
    Delimiter,
    /// [`CsvOptions::with_timestamp_format`](crate::CsvOptions::with_timestamp_format).
    TimestampFormat,
    /// [`CsvOptions::with_time_zone`](crate::CsvOptions::with_time_zone).
    TimeZone,
    /// [`CsvOptions::with_decimal_mark`](crate::CsvOptions::with_decimal_mark).
    DecimalMark,
    /// [`CsvOptions::with_encoding`](crate::CsvOptions::with_encoding).
    Encoding,
}

impl fmt::Display for CsvOption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Delimiter => "delimiter",
            Self::TimestampFormat => "timestamp format",
            Self::TimeZone => "time zone",
            Self::DecimalMark => "decimal mark",
            Self::Encoding => "encoding",
        })
    }
}

/// Why a file cannot be read or written. [`hint`](Self::hint) tells which option may help.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or folder could not be read or written.
    #[error("cannot access {}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system or the decompressor reported.
        source: io::Error,
    },

    /// A field does not hold a value of its column's type, or could mean two values.
    #[error("{}, line {line}, column `{column}`: `{value}` {reason}", path.display())]
    BadValue {
        /// The file.
        path: PathBuf,
        /// The line on which the row starts, from 1.
        line: u64,
        /// The column's name.
        column: String,
        /// The field, shortened if it is long.
        value: String,
        /// What is wrong.
        reason: String,
        /// The option that may make the value readable.
        hint: Option<CsvOption>,
    },

    /// The rows or the header of a file do not fit the table.
    #[error("{}, line {line}: {reason}", path.display())]
    BadLayout {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: u64,
        /// What is wrong.
        reason: String,
        /// The option that may make the file readable.
        hint: Option<CsvOption>,
    },

    /// An option was given a value that it cannot take.
    #[error("`{value}` is not a valid {option}; give {expected}")]
    InvalidOption {
        /// The option.
        option: CsvOption,
        /// The refused value.
        value: String,
        /// What the option takes.
        expected: &'static str,
    },

    /// A column's type has no form in CSV.
    #[error(
        "column `{column}` has the type {data_type}, which a text file cannot hold; use Parquet"
    )]
    UnsupportedType {
        /// The column's name.
        column: String,
        /// Its type.
        data_type: DataType,
    },

    /// A file as a whole cannot be used.
    #[error("{}: {source}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        source: BoxError,
    },

    /// A change cannot be made sense of, or a file has changed since it was read.
    #[error("{0}")]
    BadChange(String),

    /// A location or a setting cannot be used.
    #[error("{0}")]
    Invalid(String),

    /// A store failed.
    #[error("cannot use {file}: {source}")]
    Storage {
        /// The file or folder.
        file: String,
        /// What the store reported.
        source: object_store::Error,
    },

    /// A folder's checkpoint cannot be understood, or is for another folder.
    #[error("cannot use the checkpoint's file {file}: {source}")]
    Checkpoint {
        /// The file.
        file: String,
        /// What is wrong.
        source: BoxError,
    },

    /// Arrow refused to build or format a batch.
    #[error(transparent)]
    Arrow(#[from] ArrowError),

    /// A reading thread ended early, as when the runtime shuts down.
    #[error("reading was interrupted; run it again")]
    Interrupted(#[from] tokio::task::JoinError),
}

impl Error {
    /// What the caller should do.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Io { source, .. } if source.kind() == io::ErrorKind::NotFound => {
                ErrorKind::NotFound
            }
            Self::Io { source, .. } if source.kind() == io::ErrorKind::PermissionDenied => {
                ErrorKind::Invalid
            }
            Self::InvalidOption { .. } | Self::Invalid(_) => ErrorKind::Invalid,
            Self::UnsupportedType { .. } => ErrorKind::Unsupported,
            Self::Storage { source, .. } => lake_store::kind_of(source),
            Self::Checkpoint { .. } => ErrorKind::Damaged,
            Self::Interrupted(_) => ErrorKind::Internal,
            _ => ErrorKind::BadData,
        }
    }

    /// The option whose setting may resolve this error, so that a program can name its flag.
    pub fn hint(&self) -> Option<CsvOption> {
        match self {
            Self::BadValue { hint, .. } | Self::BadLayout { hint, .. } => *hint,
            Self::InvalidOption { option, .. } => Some(*option),
            _ => None,
        }
    }

    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    pub(crate) fn layout(
        path: &Path,
        line: u64,
        reason: impl Into<String>,
        hint: Option<CsvOption>,
    ) -> Self {
        Self::BadLayout { path: path.to_owned(), line, reason: reason.into(), hint }
    }

    pub(crate) fn empty(path: &Path) -> Self {
        let reason = "the file is empty; export it again, or give it a header if it has no rows";
        Self::layout(path, 1, reason, None)
    }

    pub(crate) fn unsupported(field: &Field) -> Self {
        Self::UnsupportedType { column: field.name().clone(), data_type: field.data_type().clone() }
    }

    pub(crate) fn unreadable(path: &Path) -> impl FnOnce(BoxError) -> Self {
        move |source| Self::Unreadable { path: path.to_owned(), source }
    }

    pub(crate) fn storage(file: impl fmt::Display) -> impl FnOnce(object_store::Error) -> Self {
        let file = file.to_string();
        move |source| Self::Storage { file, source }
    }
}

impl From<lake_store::Error> for Error {
    fn from(error: lake_store::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<Error> for change_stream::Error {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error)
    }
}
