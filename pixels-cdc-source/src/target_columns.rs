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
    let is_stored = |name: &str| {
        field_named(&target.schema, name).is_some()
            || target.renames.iter().any(|it| same_name(&it.0, name))
    };
    let is_stored: Vec<_> = source.fields().iter().map(|it| is_stored(it.name())).collect();
    let is_sent = |name: &str| {
        let former = target.renames.iter().filter(|it| it.1 == name).map(|it| it.0.as_str());
        former.chain([name]).any(|name| field_named(&sent, name).is_some())
    };
    let is_filled_in = |name: &str| {
        name == BUCKET_COLUMN || target.own_columns.iter().any(|it| same_name(it, name))
    };
    let unsent =
        target.schema.fields().iter().find(|it| {
            !is_sent(it.name()) && !is_filled_in(it.name()) && !it.data_type().is_null()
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

/// What the source calls the target's `column`.
pub(crate) fn sent_name<'a>(
    column: &'a str,
    table: &TableDefinition,
    target: &'a Target,
) -> &'a str {
    let former =
        target.renames.iter().filter(|it| same_name(&it.1, column)).map(|it| it.0.as_str());
    let is_sent = |name: &&str| field_named(&table.schema(), name).is_some();
    [column].into_iter().chain(former).find(is_sent).unwrap_or(column)
}
