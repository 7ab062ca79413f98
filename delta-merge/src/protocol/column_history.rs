//! What a table remembers of its columns' past. `docs/formats.md` has the format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::properties::COLUMN_HISTORY;
use crate::{Error, Result};

const FORMAT_VERSION: u32 = 1;

/// Columns go by their names in data files, which no rename changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ColumnHistory {
    /// From a name in lower case to the column that last gave it up.
    pub(crate) former_names: BTreeMap<String, String>,
    /// The columns that a followed source has, in its order, and then those that it has dropped.
    pub(crate) source: Vec<SourceColumn>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SourceColumn {
    pub(crate) column: String,
    /// What the source calls it.
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) source_type: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_dropped: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned<T> {
    format_version: u32,
    #[serde(flatten)]
    history: T,
}

impl ColumnHistory {
    /// `None` if this release cannot read it.
    pub(super) fn parse(property: Option<&String>) -> Option<Self> {
        let Some(text) = property else { return Some(Self::default()) };
        let stored: Versioned<Self> = serde_json::from_str(text).ok()?;
        (stored.format_version == FORMAT_VERSION).then_some(stored.history)
    }

    pub(super) fn unreadable() -> Error {
        Error::damaged(
            format!("the table property `{COLUMN_HISTORY}`"),
            format!("it is not in format version {FORMAT_VERSION}; upgrade"),
        )
    }

    pub(super) fn to_property(&self) -> Result<String> {
        let versioned = Versioned { format_version: FORMAT_VERSION, history: self };
        serde_json::to_string(&versioned).map_err(|cause| Error::Data(cause.into()))
    }

    pub(crate) fn of_column(&self, stored_name: &str) -> Option<&SourceColumn> {
        self.source.iter().find(|it| it.column == stored_name)
    }
}
