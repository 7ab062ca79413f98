//! What a target's columns say about the records that wait for it.

use change_stream::{Target, field_named, same_name};
use pixels_metadata::{BUCKET_COLUMN, TableDefinition};

use crate::{Error, SpoolLocation, change_schema};

/// How many columns the source had when the target last saw it, so how short a record may be.
///
/// A spool that has fed the target knows the source's earlier definition. Without one, this refuses
/// a source whose new columns are not simply added at the end.
pub(crate) async fn earlier_column_count(
    table: &TableDefinition,
    target: &Target,
    spool: &SpoolLocation,
) -> Result<usize, Error> {
    let (source, sent) = (table.schema(), change_schema(table));
    let is_stored: Vec<_> =
        source.fields().iter().map(|it| field_named(&target.schema, it.name()).is_some()).collect();
    let is_filled_in = |name: &str| {
        name == BUCKET_COLUMN || target.own_columns.iter().any(|it| same_name(it, name))
    };
    let unsent = target.schema.fields().iter().find(|it| {
        field_named(&sent, it.name()).is_none()
            && !is_filled_in(it.name())
            && !it.data_type().is_null()
    });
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
        if !spools.iter().any(|it| it.target_table_id == target.table_id) {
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
