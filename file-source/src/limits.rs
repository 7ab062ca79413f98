//! The sizes past which a file is refused.

/// The most columns in a file. In JSON, nested fields count too.
pub const MAX_COLUMNS: usize = 10_000;
/// The most levels of objects and lists in a value.
pub const MAX_NESTING: usize = 40;
/// A file with about this many bytes of empty lines in a row is refused: 16 MiB.
pub const MAX_BLANK_BYTES: usize = 16 << 20;
