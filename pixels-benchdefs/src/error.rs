//! The crate's error.

use std::{
    io,
    path::{Path, PathBuf},
};

use arrow::{datatypes::DataType, error::ArrowError};
use file_source::{CsvOption, ErrorKind};

/// A result whose error defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a definition, a file or a workload cannot be used.
///
/// Except for some cases of [`Io`](Self::Io), the same call will fail again until its input or
/// an option changes. [`hint`](Self::hint) tells which option.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The name is neither built in nor a file.
    #[error(
        "`{name}` is not a benchmark; give `hybench`, `chbenchmark` or the path of a definitions \
         file"
    )]
    UnknownBenchmark {
        /// The name that was asked for.
        name: String,
    },

    /// A definitions file lacks a key or has a wrong value.
    #[error("{file}: `{key}`: {reason}")]
    InvalidDefinition {
        /// The file, or the name given to the text.
        file: String,
        /// The key at fault, or the line if it has no readable key.
        key: String,
        /// What is wrong.
        reason: String,
    },

    /// The benchmark has no such table.
    #[error("benchmark `{benchmark}` has no table `{table}`; choose from {}", known.join(", "))]
    UnknownTable {
        /// The benchmark's name.
        benchmark: String,
        /// The name that was asked for.
        table: String,
        /// The tables that it has.
        known: Vec<String>,
    },

    /// Nothing under the root holds the table's rows.
    #[error(
        "no data for table `{table}` in {}; expected `{file_name}`, `{file_name}.gz` or a folder \
         of parts with that name",
        root.display()
    )]
    FilesNotFound {
        /// The table.
        table: String,
        /// The file name in its definition.
        file_name: String,
        /// The folder that was searched.
        root: PathBuf,
    },

    /// Two entries could each be the table's data.
    #[error(
        "both {} and {} could hold table `{table}`; move one of them away",
        first.display(),
        second.display()
    )]
    AmbiguousFiles {
        /// The table.
        table: String,
        /// One candidate.
        first: PathBuf,
        /// Another.
        second: PathBuf,
    },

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

    /// A generator was asked for something impossible.
    #[error("cannot generate data for `{table}`: {reason}")]
    InvalidWorkload {
        /// The table.
        table: String,
        /// What stands in the way.
        reason: String,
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
            Self::UnknownBenchmark { .. }
            | Self::UnknownTable { .. }
            | Self::FilesNotFound { .. } => ErrorKind::NotFound,
            Self::Io { source, .. } if source.kind() == io::ErrorKind::NotFound => {
                ErrorKind::NotFound
            }
            Self::BadValue { .. } | Self::BadLayout { .. } | Self::Arrow(_) => ErrorKind::BadData,
            Self::UnsupportedType { .. } => ErrorKind::Unsupported,
            Self::Interrupted(_) => ErrorKind::Internal,
            _ => ErrorKind::Invalid,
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
}

impl From<file_source::Error> for Error {
    fn from(error: file_source::Error) -> Self {
        use file_source::Error as Other;
        match error {
            Other::Io { path, source } => Self::Io { path, source },
            Other::BadValue { path, line, column, value, reason, hint } => {
                Self::BadValue { path, line, column, value, reason, hint }
            }
            Other::BadLayout { path, line, reason, hint } => {
                Self::BadLayout { path, line, reason, hint }
            }
            Other::InvalidOption { option, value, expected } => {
                Self::InvalidOption { option, value, expected }
            }
            Other::UnsupportedType { column, data_type } => {
                Self::UnsupportedType { column, data_type }
            }
            Other::Arrow(error) => Self::Arrow(error),
            Other::Interrupted(error) => Self::Interrupted(error),
            other => Self::Arrow(ArrowError::ExternalError(other.into())),
        }
    }
}
