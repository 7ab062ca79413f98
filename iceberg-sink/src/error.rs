//! The crate's one error type.

use arrow::error::ArrowError;
use change_stream::{ErrorKind, OffsetConflict, Rejection};
use lake_store::Transient;
use parquet::errors::ParquetError;

/// A result whose error is [`Error`] unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error, as a cause.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why an operation failed. [`Error::kind`] says what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name, URI, option or table property cannot be used.
    #[error("{0}")]
    InvalidOption(String),

    /// There is no such table, and no schema was given to create it with.
    #[error("there is no Iceberg table `{table}`")]
    TableNotFound {
        /// The table's name.
        table: String,
    },

    /// The table was dropped, or dropped and made again, while it was open.
    #[error("the table `{table}` was dropped or made again while it was open; open it again")]
    TableReplaced {
        /// The table's name.
        table: String,
    },

    /// A column does not fit the table. Nothing was committed.
    #[error("column `{column}` {problem}")]
    Column {
        /// The column's name.
        column: String,
        /// What is wrong with it.
        problem: String,
    },

    /// In update mode, these rows cannot be applied. Nothing was committed.
    #[error("{} of the rows cannot be applied, such as {}", .0.len(), .0.first().map(Rejection::to_string).unwrap_or_default())]
    RejectedRows(Vec<Rejection>),

    /// Another writer has advanced one of the commit's streams. Nothing was committed.
    #[error(
        "another writer has taken stream `{stream}` to offset {committed}; only one may write it"
    )]
    Fenced {
        /// The stream's id.
        stream: String,
        /// The offset that the table has for it.
        committed: u64,
    },

    /// The caller's stream of batches failed. Nothing was committed.
    #[error(transparent)]
    Input(BoxError),

    /// The catalog or the storage failed, or other writers kept getting in first.
    #[error("{0}")]
    Unavailable(#[source] BoxError),

    /// The catalog does not accept the credentials, or they lack a right.
    #[error("{0}")]
    Denied(String),

    /// The table uses something that this release lacks.
    #[error("{0}")]
    Unsupported(String),

    /// The table's metadata or the rows could not be processed.
    #[error("{0}")]
    Data(#[source] BoxError),
}

impl Error {
    /// What the caller should do.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::InvalidOption(_) | Self::Denied(_) => ErrorKind::Invalid,
            Self::TableNotFound { .. } => ErrorKind::NotFound,
            Self::TableReplaced { .. } | Self::Fenced { .. } => ErrorKind::Conflict,
            Self::Column { .. } | Self::RejectedRows(_) | Self::Input(_) => ErrorKind::BadData,
            Self::Unavailable(_) => ErrorKind::Unavailable,
            Self::Unsupported(_) => ErrorKind::Unsupported,
            Self::Data(_) => ErrorKind::Damaged,
        }
    }

    /// Whether the same call may succeed later.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }

    pub(crate) fn invalid(problem: impl Into<String>) -> Self {
        Self::InvalidOption(problem.into())
    }

    pub(crate) fn column(column: &str, problem: impl Into<String>) -> Self {
        Self::Column { column: column.to_owned(), problem: problem.into() }
    }

    pub(crate) fn data(cause: impl Into<BoxError>) -> Self {
        Self::Data(cause.into())
    }

    pub(crate) fn unavailable(cause: impl Into<BoxError>) -> Self {
        Self::Unavailable(cause.into())
    }
}

#[doc(hidden)]
impl From<iceberg::Error> for Error {
    fn from(error: iceberg::Error) -> Self {
        match error.kind() {
            iceberg::ErrorKind::Unexpected | iceberg::ErrorKind::CatalogCommitConflicts => {
                Self::unavailable(error)
            }
            _ => Self::data(error),
        }
    }
}

#[doc(hidden)]
impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Self::unavailable(error)
    }
}

#[doc(hidden)]
impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::data(error)
    }
}

#[doc(hidden)]
impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            // A failure of the storage stays one that may pass.
            ParquetError::External(cause) => {
                cause.downcast::<object_store::Error>().map_or_else(Self::Data, |it| (*it).into())
            }
            other => Self::data(other),
        }
    }
}

#[doc(hidden)]
impl From<key_index::Error> for Error {
    fn from(error: key_index::Error) -> Self {
        match error {
            key_index::Error::Column { column, problem } => Self::Column { column, problem },
            key_index::Error::Invalid(problem) => Self::InvalidOption(problem),
            spill @ key_index::Error::Spill(_) => Self::unavailable(spill),
            key_index::Error::Arrow(cause) => cause.into(),
        }
    }
}

impl Transient for Error {
    fn is_transient(&self) -> bool {
        self.is_retryable()
    }
}

impl From<OffsetConflict> for Error {
    fn from(conflict: OffsetConflict) -> Self {
        match conflict {
            OffsetConflict::Fenced { stream, committed } => Self::Fenced { stream, committed },
            other => Self::InvalidOption(other.to_string()),
        }
    }
}

impl From<Error> for change_stream::Error {
    fn from(error: Error) -> Self {
        match error {
            // A pipeline's own error keeps its kind.
            Error::Input(cause) => cause
                .downcast()
                .map_or_else(|other| Self::new(ErrorKind::BadData, other), |own| *own),
            other => Self::new(other.kind(), other),
        }
    }
}
