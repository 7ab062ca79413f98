//! The crate's one error type.

/// A result whose error defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why changes cannot be read, or keys cannot be found.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A column cannot play its part.
    #[error("column `{column}` {problem}")]
    Column {
        /// Its name.
        column: String,
        /// What is wrong with it.
        problem: String,
    },
    /// The key's type, or the size of a commit, is beyond this crate.
    #[error("{0}")]
    Invalid(String),
    /// The temporary file cannot be written or read.
    #[error("the key index cannot use its temporary files (set TMPDIR to move them)")]
    Spill(#[source] std::io::Error),
    /// Arrow could not process the rows.
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
}

impl Error {
    pub(crate) fn column(column: &str, problem: impl Into<String>) -> Self {
        Self::Column { column: column.to_owned(), problem: problem.into() }
    }
}
