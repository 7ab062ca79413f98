//! The crate's error.

use crate::ErrorKind;

/// A result whose error defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a location cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A path, a URL or a storage option is malformed.
    #[error("{0}")]
    Invalid(String),
    /// The store failed.
    #[error(transparent)]
    Storage(#[from] object_store::Error),
}

impl Error {
    /// What the caller should do.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Invalid(_) => ErrorKind::Invalid,
            Self::Storage(error) => kind_of(error),
        }
    }
}

/// What the caller of a store should do about its error.
pub fn kind_of(error: &object_store::Error) -> ErrorKind {
    use object_store::Error::*;
    match error {
        // S3 also says "exists" when two puts merely overlap.
        Generic { .. } | JoinError { .. } | AlreadyExists { .. } => ErrorKind::Unavailable,
        Precondition { .. } => ErrorKind::Conflict,
        NotFound { .. } => ErrorKind::NotFound,
        NotSupported { .. } | NotImplemented { .. } => ErrorKind::Unsupported,
        _ => ErrorKind::Invalid,
    }
}
