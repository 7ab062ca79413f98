//! What a commit does with the rows that the table has.

/// What a commit does with the rows that the table has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputMode {
    /// They stay.
    #[default]
    Append,
    /// They go, whoever wrote them: each commit holds the whole result.
    Complete,
    /// Each row is a change to the one with its key. The table needs format version 2 or 3.
    Update,
}
