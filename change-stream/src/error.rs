//! The error that sources, sinks and pipelines have in common.

use std::fmt;

use arrow::error::ArrowError;
use lake_store::{ErrorKind, Transient};

/// A result whose error defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error, as a cause.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A source's or a sink's own error, with what to do about it.
///
/// A pipeline tries again after [`ErrorKind::Unavailable`], and stops at any other kind.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    context: Option<String>,
    cause: BoxError,
    was_retried: bool,
}

impl Error {
    /// Wraps an error, or a message.
    pub fn new(kind: ErrorKind, cause: impl Into<BoxError>) -> Self {
        Self { kind, context: None, cause: cause.into(), was_retried: false }
    }

    /// Says what was being done. It goes before the message.
    #[must_use]
    pub fn context(self, what: impl fmt::Display) -> Self {
        let inner = self.context.map(|inner| format!(": {inner}")).unwrap_or_default();
        Self { context: Some(format!("{what}{inner}")), ..self }
    }

    /// Says that the call has been tried for as long as it should, so a pipeline does not start over.
    #[must_use]
    pub fn after_retries(self) -> Self {
        Self { was_retried: true, ..self }
    }

    /// What the caller should do.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The first of the errors behind this one that has the type `E`.
    pub fn find_cause<E: std::error::Error + 'static>(&self) -> Option<&E> {
        let first: &(dyn std::error::Error + 'static) = self.cause.as_ref();
        std::iter::successors(Some(first), |cause| cause.source()).find_map(|it| it.downcast_ref())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.context.iter().try_for_each(|context| write!(f, "{context}: "))?;
        self.cause.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        // The message has the cause's already.
        self.cause.source()
    }
}

impl Transient for Error {
    fn is_transient(&self) -> bool {
        self.kind == ErrorKind::Unavailable && !self.was_retried
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::new(ErrorKind::BadData, error)
    }
}
