//! What a caller should do about an error.

/// The kind of an error, by what the caller should do next. Each crate's error has a `kind()`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A service or a store failed, or was busy. Try the same call again later.
    Unavailable,
    /// A setting, an argument or a permission is wrong. Correct it.
    Invalid,
    /// A table or a file is missing. Create it, or correct its name.
    NotFound,
    /// Some input cannot be applied as it is. Correct it, say how to read it, or set it aside.
    BadData,
    /// Another process holds or has changed what this one needs. Stop one of them, and open again.
    Conflict,
    /// The table or its format needs something that this release lacks. Upgrade, or change the table.
    Unsupported,
    /// Stored data is not as it was written. Restore it.
    Damaged,
    /// A fault in this project. Please report it.
    Internal,
}
