//! The crate's one error type.

use std::fmt;

use arrow::error::ArrowError;
use change_stream::{ErrorKind, OffsetConflict, Rejection};
use parquet::errors::ParquetError;

/// A result whose error is [`Error`] unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error, as a cause.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why an operation failed. [`Error::kind`] says what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A location, option or table property cannot be used.
    #[error("{0}")]
    InvalidOption(String),

    /// There is no table where one was expected.
    #[error("there is no Delta table at {location}")]
    TableNotFound {
        /// Where the table was looked for.
        location: String,
    },

    /// The table was dropped, or dropped and made again, while it was open.
    #[error("the table at {location} was dropped or made again while it was open; open it again")]
    TableReplaced {
        /// Where the table was.
        location: String,
    },

    /// The table uses a Delta feature that this crate cannot honour.
    #[error("the table uses the Delta feature `{feature}`, {consequence}")]
    UnsupportedFeature {
        /// The feature's name in the Delta protocol.
        feature: String,
        /// What that rules out.
        consequence: &'static str,
    },

    /// The table has a constraint, a generated column or a default that this crate cannot compute.
    #[error("{owner} (`{feature}`) has the expression `{expression:.200}`, but {problem}")]
    UnsupportedExpression {
        /// The feature's name in the Delta protocol.
        feature: &'static str,
        /// The constraint or the column.
        owner: String,
        /// As the table spells it.
        expression: String,
        /// The part that is not supported.
        problem: String,
    },

    /// The source has lost a column and gained another, and does not tell whether that is a rename.
    /// Nothing was committed. Settle it with an [`Alteration`](crate::Alteration).
    #[error(
        "the source has the new column `{new}` and lacks `{old}`, which may be a rename; alter the \
         table to rename `{old}`, or else to add `{new}`"
    )]
    MaybeRenamed {
        /// The column that the table has.
        old: String,
        /// The column that the source has.
        new: String,
    },

    /// A column does not fit the table.
    #[error("column `{column}` {problem}")]
    Column {
        /// The column's name.
        column: String,
        /// What is wrong with it.
        problem: String,
    },

    /// A batch has a column that the table lacks, and the policy is to refuse it.
    #[error("column `{column}` is not in the table, whose columns are {known}")]
    UnknownColumn {
        /// The column's name.
        column: String,
        /// The names of the table's columns.
        known: String,
    },

    /// Some rows cannot be applied, so nothing was committed. Set them aside and commit again
    /// with [`Commit::without_rows`](crate::Commit::without_rows).
    #[error("{}", describe_rejections(.0))]
    RejectedRows(Vec<Rejection>),

    /// Another writer has moved the stream's offset, so nothing was committed. Stop, or
    /// [`refresh`](crate::MergeSink::refresh) and resume after the table's offset.
    #[error(
        "another writer has advanced stream `{stream}` to offset {committed}, so this one is \
         fenced off; run one writer per stream"
    )]
    Fenced {
        /// The stream's id.
        stream: String,
        /// The offset that the table holds.
        committed: u64,
    },

    /// The table's rows were all replaced, and the commit was meant for those from before. See
    /// [`Commit::with_generation`](crate::Commit::with_generation).
    #[error("the rows of the table at {location} were replaced after these changes were read")]
    GenerationChanged {
        /// Where the table is.
        location: String,
    },

    /// Rows with one key differ, and the log no longer tells which was written last.
    #[error(
        "the rows with the key ({key}) differ, and which is newer cannot be told, as when their files \
         have been compacted; write the whole row again, or choose to keep any one row"
    )]
    OrderLost {
        /// The key's values.
        key: String,
    },

    /// Other writers won every attempt to commit.
    #[error("other writers won all {attempts} attempts to commit; try again")]
    Contended {
        /// How often the commit was tried.
        attempts: u32,
    },

    /// The change feed cannot be read for the range that was asked for.
    #[error("the change feed is not available: {0}")]
    FeedUnavailable(String),

    /// A file of the table cannot be understood.
    #[error("{path} cannot be read: {problem}")]
    Damaged {
        /// The file, relative to the table.
        path: String,
        /// What is wrong with it.
        problem: String,
    },

    /// A storage call failed. If it was a commit, the sink finds out at its next call whether
    /// that commit landed.
    #[error(transparent)]
    Storage(#[from] object_store::Error),

    /// The temporary files of the key index cannot be written or read.
    #[error("the key index cannot use its temporary files (set TMPDIR to move them)")]
    Spill(#[source] std::io::Error),

    /// A stream or catalog that the caller supplied failed.
    #[error(transparent)]
    Input(BoxError),

    /// Arrow, Parquet or the Delta kernel failed on the data.
    #[error(transparent)]
    Data(BoxError),
}

impl Error {
    /// What the caller should do.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::InvalidOption(_) | Self::FeedUnavailable(_) => ErrorKind::Invalid,
            Self::TableNotFound { .. } => ErrorKind::NotFound,
            Self::TableReplaced { .. } | Self::Fenced { .. } | Self::GenerationChanged { .. } => {
                ErrorKind::Conflict
            }
            Self::UnsupportedFeature { .. } | Self::UnsupportedExpression { .. } => {
                ErrorKind::Unsupported
            }
            Self::Column { .. }
            | Self::UnknownColumn { .. }
            | Self::MaybeRenamed { .. }
            | Self::RejectedRows(_)
            | Self::OrderLost { .. }
            | Self::Input(_) => ErrorKind::BadData,
            Self::Contended { .. } | Self::Spill(_) => ErrorKind::Unavailable,
            Self::Damaged { .. } | Self::Data(_) => ErrorKind::Damaged,
            Self::Storage(error) => lake_store::kind_of(error),
        }
    }

    /// Whether the same call may succeed later with nothing else changed.
    pub fn is_retryable(&self) -> bool {
        self.kind() == ErrorKind::Unavailable
    }

    pub(crate) fn feed_unavailable(reason: impl Into<String>) -> Self {
        Self::FeedUnavailable(reason.into())
    }

    pub(crate) fn column(column: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::Column { column: column.into(), problem: problem.into() }
    }

    pub(crate) fn damaged(path: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::Damaged { path: path.to_string(), problem: problem.to_string() }
    }

    /// Keeps a storage failure recognisable, and so retryable, under other libraries' wrappers.
    fn from_cause(cause: BoxError) -> Self {
        let cause = match cause.downcast::<object_store::Error>() {
            Ok(storage) => return Self::Storage(*storage),
            Err(cause) => cause,
        };
        match cause.downcast::<ParquetError>() {
            Ok(parquet) => (*parquet).into(),
            Err(cause) => Self::Data(cause),
        }
    }
}

impl From<Error> for change_stream::Error {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error)
    }
}

impl From<lake_store::Error> for Error {
    fn from(error: lake_store::Error) -> Self {
        match error {
            lake_store::Error::Storage(error) => Self::Storage(error),
            other => Self::InvalidOption(other.to_string()),
        }
    }
}

impl From<key_index::Error> for Error {
    fn from(error: key_index::Error) -> Self {
        match error {
            key_index::Error::Column { column, problem } => Self::Column { column, problem },
            key_index::Error::Invalid(problem) => Self::InvalidOption(problem),
            key_index::Error::Spill(cause) => Self::Spill(cause),
            key_index::Error::Arrow(cause) => cause.into(),
        }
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

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(cause) => Self::from_cause(cause),
            other => Self::Data(other.into()),
        }
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(cause) => Self::from_cause(cause),
            other => Self::Data(other.into()),
        }
    }
}

/// A function rather than `From`, which would make the kernel part of the public API.
pub(crate) fn from_kernel(error: delta_kernel::Error) -> Error {
    match error {
        delta_kernel::Error::Backtraced { source, .. } => from_kernel(*source),
        delta_kernel::Error::ObjectStore(storage) => storage.into(),
        delta_kernel::Error::Arrow(arrow) => arrow.into(),
        delta_kernel::Error::Parquet(parquet) => parquet.into(),
        other => Error::Data(other.into()),
    }
}

fn describe_rejections(rejections: &[Rejection]) -> String {
    match rejections {
        [] => "rows were rejected".to_owned(),
        [only] => only.to_string(),
        [first, rest @ ..] => format!("{first} (and {} more rejected)", rest.len()),
    }
}
