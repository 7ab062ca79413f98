//! The sizes past which input is refused.

/// The largest reply that is read: 1 GiB. A larger one is refused from its header, and is lost.
pub const MAX_REPLY_BYTES: usize = 1 << 30;

/// The largest record that is decoded: 512 MiB. A larger one is a bad record.
pub const MAX_RECORD_BYTES: usize = 512 << 20;

/// The largest value that is decoded: 128 MiB. A larger one makes a bad record.
pub const MAX_VALUE_BYTES: usize = 128 << 20;
