//! What a table remembers of its source's columns, and of those that order a key's changes.

use change_stream::SourceColumn;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::format::Metadata;

const PROPERTY: &str = "iceberg-sink.columns";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ColumnRecord {
    pub(crate) sequence_fields: Vec<i32>,
    /// In the source's order, and then those that it has dropped.
    pub(super) source: Vec<Recorded>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Recorded {
    /// The id of the table's column.
    pub(super) field: i32,
    pub(super) name: String,
    pub(super) id: Option<String>,
    pub(super) source_type: Option<String>,
    pub(super) is_dropped: bool,
}

impl ColumnRecord {
    pub(crate) fn of(table: &Metadata) -> Result<Self> {
        table.own_property(PROPERTY).map(Option::unwrap_or_default)
    }

    pub(super) fn property(&self) -> (String, String) {
        let mut json = serde_json::json!(self);
        json["version"] = 1.into();
        (PROPERTY.to_owned(), json.to_string())
    }

    pub(super) fn present(&self) -> impl Iterator<Item = &Recorded> {
        self.source.iter().filter(|it| !it.is_dropped)
    }

    pub(crate) fn source_columns(self) -> Vec<SourceColumn> {
        let column = |it: Recorded| {
            let mut column = SourceColumn::default();
            (column.name, column.id, column.source_type, column.is_dropped) =
                (it.name, it.id, it.source_type, it.is_dropped);
            column
        };
        self.source.into_iter().map(column).collect()
    }
}
