//! What a target's columns say about the records that wait for it.

use delta_merge::MergeSink;
use pixels_cdc_source::{Error, SpoolLocation};
use pixels_metadata::TableDefinition;

use super::split_columns;
use crate::change_files::field_named;

/// How many columns the source had when the target last saw it, so how short a record may be.
///
/// A spool that has fed the target knows the source's earlier definition. Without one, this refuses
/// a source whose new columns are not simply added at the end.
pub(super) async fn earlier_column_count(
    table: &TableDefinition,
    sink: &MergeSink,
    spool: &SpoolLocation,
) -> Result<usize, Error> {
    let (source, (stored, _)) = (table.schema(), split_columns(&sink.schema()));
    let is_stored: Vec<_> =
        source.fields().iter().map(|it| field_named(&sink.schema(), it.name()).is_some()).collect();
    let unsent = stored.fields().iter().find(|it| field_named(&source, it.name()).is_none());
    if let Some(column) = unsent.map(|field| field.name()) {
        let table = table.name();
        tracing::warn!(table, column, "the source lacks this column, so it keeps its old values");
    }
    let Some(first_new) = is_stored.iter().position(|is_stored| !is_stored) else {
        return Ok(is_stored.len());
    };
    let is_at_end = !is_stored[first_new..].contains(&true);
    if !is_at_end || unsent.is_some() {
        let spools = spool.inspect(table.database(), table.name()).await?;
        if !spools.iter().any(|it| it.target_table_id.as_deref() == Some(sink.table_id())) {
            return Err(Error::SchemaChange {
                table: format!("{}.{}", table.database(), table.name()),
                column: source.field(first_new).name().clone(),
                change: match unsent {
                    Some(old) => {
                        format!("is new, and may be the target's `{}` renamed", old.name())
                    }
                    None => "was added before other columns".to_owned(),
                },
            });
        }
    }
    Ok(if is_at_end { first_new } else { is_stored.len() })
}
