//! The crate's error.

use arrow::error::ArrowError;
use lake_store::ErrorKind;

use crate::{ColumnForm, Shard};

/// A result whose error defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the source could not start or go on. Whatever has reached the spool stays there.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or an argument is out of range.
    #[error("invalid {name}: {reason}")]
    InvalidArgument {
        /// What was set.
        name: &'static str,
        /// What is wrong, and what is accepted.
        reason: String,
    },

    /// The service did not answer.
    #[error(
        "cannot reach the Pixels polling service at {endpoint} ({reason}); check its host and \
         port, and that it is running"
    )]
    Unreachable {
        /// The service's address.
        endpoint: String,
        /// What the transport reported.
        reason: String,
    },

    /// Something answered, but not as the polling service does.
    #[error(
        "unexpected reply from {endpoint} ({reason}); check that this is the port of the Pixels \
         polling service"
    )]
    UnexpectedReply {
        /// The service's address.
        endpoint: String,
        /// What was wrong with the reply.
        reason: String,
    },

    /// A record cannot be decoded.
    #[error(
        "bad record at offset {offset} of `{table}`{}: {reason}; correct the table's definition or \
         the decoding options, or set bad records aside as dead letters",
        .column.as_ref().map(|name| format!(", column `{name}`")).unwrap_or_default()
    )]
    BadRecord {
        /// The table.
        table: String,
        /// The record's offset.
        offset: u64,
        /// The column at fault, if it is one column.
        column: Option<String>,
        /// What is wrong.
        reason: String,
    },

    /// A value could be in several forms, and nothing settles which. It is never set aside as a dead
    /// letter, since the rest of its column would follow.
    #[error(
        "record {offset} of `{table}`, column `{column}`: {reason}; say which form the column has"
    )]
    UnknownForm {
        /// The table.
        table: String,
        /// The record's offset.
        offset: u64,
        /// The column.
        column: String,
        /// The value, and the forms that it fits.
        reason: String,
        /// Those forms, to choose from for [`column_form`](crate::CdcSourceBuilder::column_form).
        forms: Vec<ColumnForm>,
    },

    /// The table changed in another way than by gaining columns at its end, and the run does not
    /// follow that or cannot tell old records from new.
    #[error(
        "column `{column}` of `{table}` {change}, and this run cannot follow \
         that; undo the change if no row has changed since, or else copy the table anew: \
         discard the changes that wait on the server, load the table again, and start with a new \
         spool"
    )]
    SchemaChange {
        /// The table.
        table: String,
        /// The first column that differs.
        column: String,
        /// What happened to it.
        change: String,
    },

    /// The catalog failed, or a value has no Pixels encoding.
    #[error(transparent)]
    Metadata(#[from] pixels_metadata::Error),

    /// Another process holds the spool.
    #[error(
        "the spool at {location} is in use by another process; stop that process first, or let \
         the two share the buckets as shards"
    )]
    SpoolLocked {
        /// The spool's folder or prefix.
        location: String,
    },

    /// A process with another number of shards is polling the same table.
    #[error(
        "shard {other} is running with the spool at {location}, and overlaps shard {own}; stop \
         every worker before changing the number of shards"
    )]
    ShardsOverlap {
        /// The shard that was to start.
        own: Shard,
        /// The shard that is running.
        other: Shard,
        /// The folder or prefix of the other's spool.
        location: String,
    },

    /// Changes that were polled under another number of shards must be committed first.
    #[error(
        "the spool at {location} holds changes that were polled under another number of shards, \
         and those come first; merge them before polling"
    )]
    EarlierSpool {
        /// The spool's folder or prefix.
        location: String,
    },

    /// Another process took the spool over, because the lease was not renewed in time.
    #[error(
        "another process has taken over the spool at {location}; run only one process for each \
         checkpoint location"
    )]
    LeaseLost {
        /// The spool's prefix.
        location: String,
    },

    /// The spool belongs to another source or target, or to another point in the target's history.
    #[error(
        "the spool at {location} does not fit: {reason}; point the job at the source, target and \
         spool that belong together, or start afresh with a new checkpoint location, which gives \
         up the changes that are still spooled"
    )]
    SpoolMismatch {
        /// The spool's folder or prefix.
        location: String,
        /// What does not fit.
        reason: String,
    },

    /// The target's contents were replaced while changes for it were still spooled.
    #[error(
        "the target table was replaced while {record_count} changes for it were still in the spool \
         at {location}; choose whether to replay them over the new data or to discard them"
    )]
    TargetReplaced {
        /// The spool's folder or prefix.
        location: String,
        /// How many records the table has not had.
        record_count: u64,
    },

    /// A file of the spool is not as it was written.
    #[error(
        "the spool file {file} is damaged: {reason}; restore it, or start afresh with a new \
         checkpoint location, which gives up the changes that are still spooled"
    )]
    SpoolDamaged {
        /// The file or object.
        file: String,
        /// What is wrong.
        reason: String,
    },

    /// A file of the spool was written by a later release.
    #[error("{file} has format version {version}, which this release cannot read; upgrade it")]
    UnsupportedVersion {
        /// The file or object.
        file: String,
        /// The version that it states.
        version: u32,
    },

    /// The spool's disk or object store failed.
    #[error("cannot use {file} ({reason}); check that it is reachable, writable and has room")]
    Storage {
        /// The file or object.
        file: String,
        /// What the storage reported.
        reason: String,
        /// Whether the failure may pass by itself, as a full disk or a network fault may.
        is_transient: bool,
    },

    /// The source was used after [`close`](crate::SourceHandle::close).
    #[error("the source is closed; open it again")]
    Closed,

    /// The simulator cannot listen.
    #[error("the simulator cannot listen on {address} ({reason}); choose another port")]
    Listen {
        /// The address that was asked for.
        address: String,
        /// What the system reported.
        reason: String,
    },

    /// A fault in this crate.
    #[error("internal error in the Pixels source: {reason}; please report it")]
    Internal {
        /// What went wrong.
        reason: String,
    },
}

impl Error {
    /// What the caller should do.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Unreachable { .. } | Self::Storage { is_transient: true, .. } => {
                ErrorKind::Unavailable
            }
            Self::InvalidArgument { .. }
            | Self::UnexpectedReply { .. }
            | Self::SpoolMismatch { .. }
            | Self::Storage { .. }
            | Self::Closed
            | Self::Listen { .. } => ErrorKind::Invalid,
            Self::BadRecord { .. } | Self::UnknownForm { .. } => ErrorKind::BadData,
            Self::SchemaChange { .. } | Self::UnsupportedVersion { .. } => ErrorKind::Unsupported,
            Self::SpoolLocked { .. }
            | Self::ShardsOverlap { .. }
            | Self::EarlierSpool { .. }
            | Self::LeaseLost { .. }
            | Self::TargetReplaced { .. } => ErrorKind::Conflict,
            Self::SpoolDamaged { .. } => ErrorKind::Damaged,
            Self::Internal { .. } => ErrorKind::Internal,
            Self::Metadata(error) => error.kind(),
        }
    }

    /// Whether opening the source again may succeed with nothing changed on the caller's side.
    pub fn is_retryable(&self) -> bool {
        self.kind() == ErrorKind::Unavailable
            || matches!(self, Self::SpoolLocked { .. } | Self::ShardsOverlap { .. })
    }

    pub(crate) fn invalid(name: &'static str, reason: impl Into<String>) -> Self {
        Self::InvalidArgument { name, reason: reason.into() }
    }

    pub(crate) fn internal(reason: impl ToString) -> Self {
        Self::Internal { reason: reason.to_string() }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::internal(error)
    }
}

impl From<Error> for change_stream::Error {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error)
    }
}
