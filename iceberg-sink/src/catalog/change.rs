//! What a commit asks of a catalog.

use iceberg::TableRequirement;
use iceberg::spec::TableMetadataBuildResult;

/// A change to a table, and what must still hold for it to be made.
#[derive(Debug)]
pub(crate) struct Change {
    pub(crate) requirements: Vec<TableRequirement>,
    pub(crate) built: TableMetadataBuildResult,
}
