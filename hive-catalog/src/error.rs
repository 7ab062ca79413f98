//! The crate's error.

use std::io;

use lake_store::ErrorKind;

/// A result whose error defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an entry cannot be kept.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The metastore's address is malformed.
    #[error("a metastore's address is `thrift://host:port`, or several with commas between them")]
    Address,
    /// The metastore is away, or what answered is not one.
    #[error("cannot reach the metastore at {address}: {cause}")]
    Unreachable {
        /// Its host and port.
        address: String,
        /// What went wrong.
        cause: io::Error,
    },
    /// The metastore has refused a call.
    #[error("the metastore has refused `{call}`: {message}")]
    Refused {
        /// The call's name in its Thrift interface.
        call: &'static str,
        /// The metastore's own words.
        message: String,
    },
    /// The name belongs to another table, whose entry is left as it is.
    #[error("`{name}` in the metastore is {found}; drop that entry, or choose another name")]
    Taken {
        /// The database and the table.
        name: String,
        /// What the entry stands for.
        found: String,
    },
}

impl Error {
    /// What the caller should do.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Address | Self::Refused { .. } => ErrorKind::Invalid,
            Self::Unreachable { .. } => ErrorKind::Unavailable,
            Self::Taken { .. } => ErrorKind::Conflict,
        }
    }
}
