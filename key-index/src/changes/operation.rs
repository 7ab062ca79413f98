//! What a change does.

/// The operations that a caller can name, and two that only a sink makes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// Inserts or replaces a row.
    Upsert,
    /// Deletes a row.
    Delete,
    /// Deletes all rows.
    Truncate,
    /// Brings a key's stored rows into the fold and changes nothing but to leave one of them.
    Touch,
    /// Is rejected, or left out.
    Skip,
}

impl Operation {
    pub(super) const EXPECTED: &str =
        "INSERT, UPDATE, DELETE, SNAPSHOT, TRUNCATE, or i, c, u, d, r, t";

    const NAMES: [(&str, Self); 13] = [
        ("update", Self::Upsert),
        ("insert", Self::Upsert),
        ("delete", Self::Delete),
        ("snapshot", Self::Upsert),
        ("truncate", Self::Truncate),
        ("u", Self::Upsert),
        ("c", Self::Upsert),
        ("i", Self::Upsert),
        ("d", Self::Delete),
        ("r", Self::Upsert),
        ("t", Self::Truncate),
        ("update_preimage", Self::Delete),
        ("update_postimage", Self::Upsert),
    ];

    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim_ascii();
        Self::NAMES
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(text))
            .map(|&(_, operation)| operation)
    }
}
