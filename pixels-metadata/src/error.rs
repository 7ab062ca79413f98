//! The crate's error.

use arrow::datatypes::DataType;
use lake_store::{ErrorKind, Transient};

/// A result whose error defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a look-up failed.
///
/// The service reports a failure of its own database as "not found", so a name that is known to
/// be right may be worth another try.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The catalog has no such database.
    #[error("database `{database}` was not found; check its name, which is case-sensitive")]
    SchemaNotFound {
        /// The name that was asked for.
        database: String,
    },

    /// The database has no such table.
    #[error("table `{database}.{table}` was not found; check its name, which is case-sensitive")]
    TableNotFound {
        /// The database that was searched.
        database: String,
        /// The name that was asked for.
        table: String,
    },

    /// The catalog lists no columns for the table.
    #[error("table `{database}.{table}` has no columns; check its definition in Pixels")]
    NoColumns {
        /// The table's database.
        database: String,
        /// The table's name.
        table: String,
    },

    /// Without a key, changes cannot be matched to rows.
    #[error("table `{database}.{table}` has no primary key; give it a primary index in Pixels")]
    NoPrimaryKey {
        /// The table's database.
        database: String,
        /// The table's name.
        table: String,
    },

    /// A column has a type whose values the change stream does not carry.
    #[error(
        "column `{column}` of `{table}` has the type `{declared}`, which the change stream \
         cannot carry; change the column's type or leave the table out"
    )]
    UnsupportedType {
        /// The table.
        table: String,
        /// The column's name.
        column: String,
        /// The type as the catalog spells it.
        declared: String,
    },

    /// The columns and key contradict each other.
    #[error("the definition of `{table}` cannot be used: {reason}")]
    InvalidDefinition {
        /// The table.
        table: String,
        /// What is wrong.
        reason: String,
    },

    /// A name that is unsafe to send, because the server pastes names into SQL.
    #[error(
        "`{name}` is not a valid database or table name; give a non-empty name without quotes \
         or backslashes"
    )]
    InvalidName {
        /// The refused name.
        name: String,
    },

    /// The service's address is malformed.
    #[error(
        "`{endpoint}` is not an address of the metadata service; write `http://host:port` or, \
         with the `tls` feature, `https://host:port`"
    )]
    InvalidEndpoint {
        /// The refused address.
        endpoint: String,
    },

    /// The service did not answer.
    #[error(
        "cannot reach the Pixels metadata service at {endpoint} ({reason}); check its host and \
         port, and that it is running"
    )]
    Unreachable {
        /// The service's address.
        endpoint: String,
        /// What the transport reported.
        reason: String,
    },

    /// Something answered, but not as the metadata service does.
    #[error(
        "unexpected reply from {endpoint} ({reason}); check that this is the port of the Pixels \
         metadata service"
    )]
    UnexpectedReply {
        /// The service's address.
        endpoint: String,
        /// What was wrong with the reply.
        reason: String,
    },

    /// The service reported an error that has no variant of its own.
    #[error("the Pixels metadata service failed with code {code} ({message}); see its log")]
    Service {
        /// The code in the reply's header.
        code: i32,
        /// The message in the reply's header.
        message: String,
    },

    /// An Arrow value has no form in the Pixels protocol.
    #[error("a value of type {data_type} has no Pixels encoding: {reason}")]
    Unencodable {
        /// The value's type.
        data_type: DataType,
        /// What stands in the way.
        reason: String,
    },
}

impl Transient for Error {
    fn is_transient(&self) -> bool {
        self.is_retryable()
    }
}

impl Error {
    /// What the caller should do.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::SchemaNotFound { .. } | Self::TableNotFound { .. } | Self::NoColumns { .. } => {
                ErrorKind::NotFound
            }
            Self::NoPrimaryKey { .. } | Self::UnsupportedType { .. } => ErrorKind::Unsupported,
            Self::InvalidDefinition { .. }
            | Self::InvalidName { .. }
            | Self::InvalidEndpoint { .. }
            | Self::UnexpectedReply { .. } => ErrorKind::Invalid,
            Self::Unreachable { .. } | Self::Service { .. } => ErrorKind::Unavailable,
            Self::Unencodable { .. } => ErrorKind::BadData,
        }
    }

    /// Whether the same call may succeed later with nothing changed on the caller's side.
    pub fn is_retryable(&self) -> bool {
        self.kind() == ErrorKind::Unavailable
    }
}
