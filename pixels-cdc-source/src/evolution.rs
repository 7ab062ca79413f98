//! Which changes to a table's definition leave its records readable.

use std::sync::Arc;

use change_stream::same_name;
use pixels_metadata::{PixelsType, TableDefinition};

use crate::{Error, Result};

/// A change that cannot be followed. The stream yields the records from before it, then `error`.
#[derive(Clone, Debug)]
pub(crate) struct Halt {
    /// The last record that was polled under the old definition.
    pub(crate) last_offset: u64,
    pub(crate) error: Error,
}

/// The definition that a spool's records were polled under.
#[derive(Debug)]
pub(crate) struct PolledUnder {
    pub(crate) table: Arc<TableDefinition>,
    /// The last of those records.
    pub(crate) last_offset: u64,
    /// Whether a target has rows of these types.
    pub(crate) has_target: bool,
}

impl PolledUnder {
    /// The halt that a start with the definition `current` comes to, if any.
    pub(crate) fn halt_for(&self, current: &TableDefinition) -> Option<Halt> {
        // With no target yet, another type corrects the definition.
        let may_retype = |from, to| !self.has_target || reads_alike(from, to);
        let error = check_grows_into(&self.table, current, may_retype).err()?;
        Some(Halt { last_offset: self.last_offset, error })
    }
}

/// Refuses any change but columns added at the end, and the changes of type that `may_retype`.
pub(crate) fn check_grows_into(
    old: &TableDefinition,
    new: &TableDefinition,
    may_retype: impl Fn(PixelsType, PixelsType) -> bool,
) -> Result<()> {
    let refuse = |column: &str, change: String| Error::SchemaChange {
        table: format!("{}.{}", old.database(), old.name()),
        column: column.to_owned(),
        change,
    };
    for (position, before) in old.columns().iter().enumerate() {
        let in_its_place = new.columns().get(position);
        let Some(after) = in_its_place.filter(|it| same_name(it.name(), before.name())) else {
            let successor = in_its_place.map(|it| format!(" (`{}` is in its place)", it.name()));
            let change = format!("was dropped, renamed or moved{}", successor.unwrap_or_default());
            return Err(refuse(before.name(), change));
        };
        let (from, to) = (before.pixels_type(), after.pixels_type());
        if from != to && !may_retype(from, to) {
            return Err(refuse(before.name(), format!("changed its type from {from} to {to}")));
        }
    }
    if new.key_positions() != old.key_positions() {
        let change = format!("is no longer the key, which is now {:?}", new.primary_key());
        return Err(refuse(&old.primary_key().join(", "), change));
    }
    Ok(())
}

/// Whether the same bytes are the same number under both types.
fn reads_alike(from: PixelsType, to: PixelsType) -> bool {
    use PixelsType::*;
    match (from, to) {
        (TinyInt | SmallInt | Int | BigInt, TinyInt | SmallInt | Int | BigInt) => true,
        (Float, Double) => true,
        (Decimal { scale: from, .. }, Decimal { scale: to, .. }) => from == to,
        _ => false,
    }
}
