//! Which changes to a table's definition leave its records readable.
//!
//! A record is a list of values without names, and records of an earlier definition may still wait
//! on the server. Only the number of its values can tell which definition a record has.

use std::{ops::RangeInclusive, sync::Arc};

use change_stream::same_name;
use pixels_metadata::{Column, PixelsType, TableDefinition};

use crate::{Error, Result, columns::shortest_record};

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
    /// The definitions before it that a record may still have.
    pub(crate) earlier: Vec<Arc<TableDefinition>>,
    /// The last of those records.
    pub(crate) last_offset: u64,
    /// Whether a target has rows of these types.
    pub(crate) has_target: bool,
}

/// How far a source goes along with changes to its table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Evolution {
    /// Whether it takes every change that leaves no record in doubt.
    pub(crate) follows: bool,
    /// The renames that the user has made in the target, from the old name to the new.
    pub(crate) renames: Vec<(String, String)>,
}

impl Evolution {
    /// Refuses the change to `new` unless each record can still be read. A running source has decoded
    /// some by the old types, so it takes others only if it follows.
    pub(crate) fn check(
        &self,
        old: &PolledUnder,
        new: &TableDefinition,
        is_running: bool,
    ) -> Result<()> {
        // With no target yet, another type corrects the definition.
        let may_retype = |from, to| match is_running {
            true => self.follows && reads_alike(from, to),
            false => !old.has_target || reads_alike(from, to),
        };
        if let Err(error) = self.check_grows_into(&old.table, new, may_retype) {
            if !self.follows || overlap(&old.table, new) || !self.is_one_step(&old.table, new) {
                return Err(error);
            }
            self.check_key(&old.table, new)?;
        }
        let mut alike =
            old.earlier.iter().filter(|it| overlap(it, new) && !overlap(it, &old.table));
        alike.try_for_each(|earlier| self.check_grows_into(earlier, new, reads_alike))
    }

    /// Refuses any change but columns added at the end, and the changes of type that `may_retype`.
    pub(crate) fn check_grows_into(
        &self,
        old: &TableDefinition,
        new: &TableDefinition,
        may_retype: impl Fn(PixelsType, PixelsType) -> bool,
    ) -> Result<()> {
        for (position, before) in old.columns().iter().enumerate() {
            let in_its_place = new.columns().get(position);
            let Some(after) = in_its_place.filter(|it| self.is_same(before.name(), it.name(), old))
            else {
                let successor =
                    in_its_place.map(|it| format!(" (`{}` is in its place)", it.name()));
                let change =
                    format!("was dropped, renamed or moved{}", successor.unwrap_or_default());
                return Err(refusal(old, before.name(), change));
            };
            let (from, to) = (before.pixels_type(), after.pixels_type());
            if from != to && !may_retype(from, to) {
                return Err(refusal(
                    old,
                    before.name(),
                    format!("changed its type from {from} to {to}"),
                ));
            }
        }
        self.check_key(old, new)
    }

    /// Whether columns were only added or only dropped. Anything else may have passed through a
    /// definition that the job has not seen, with as many columns as one that it has.
    fn is_one_step(&self, old: &TableDefinition, new: &TableDefinition) -> bool {
        let (mut before, mut after) = (old.columns().iter(), new.columns().iter());
        let is_same = |a: &Column, b: &Column| self.is_same(a.name(), b.name(), old);
        match old.columns().len() < new.columns().len() {
            true => before.all(|kept| after.any(|it| is_same(kept, it))),
            false => after.all(|kept| before.any(|it| is_same(it, kept))),
        }
    }

    fn check_key(&self, old: &TableDefinition, new: &TableDefinition) -> Result<()> {
        let (before, after) = (old.primary_key(), new.primary_key());
        if before.len() == after.len()
            && before.iter().zip(after).all(|(a, b)| self.is_same(a, b, old))
        {
            return Ok(());
        }
        Err(refusal(
            old,
            &before.join(", "),
            format!("is no longer the key, which is now {after:?}"),
        ))
    }

    /// Whether the column that `old` calls `before` is now called `after`.
    fn is_same(&self, before: &str, after: &str, old: &TableDefinition) -> bool {
        let is_renamed =
            |(from, to): &(String, String)| same_name(from, before) && same_name(to, after);
        let was_another = || old.columns().iter().any(|it| same_name(it.name(), after));
        same_name(before, after) || self.renames.iter().any(is_renamed) && !was_another()
    }
}

/// Whether the decoder of `current` would misread or refuse the records of `earlier`.
pub(crate) fn needs_own_decoder(earlier: &TableDefinition, current: &TableDefinition) -> bool {
    !overlap(earlier, current) && !is_start_of(earlier, current, reads_alike)
}

/// Whether `new` is `old` with any columns added at its end.
pub(crate) fn is_start_of(
    old: &TableDefinition,
    new: &TableDefinition,
    may_retype: fn(PixelsType, PixelsType) -> bool,
) -> bool {
    Evolution::default().check_grows_into(old, new, may_retype).is_ok()
}

fn refusal(table: &TableDefinition, column: &str, change: String) -> Error {
    let table = format!("{}.{}", table.database(), table.name());
    Error::SchemaChange { table, column: column.to_owned(), change }
}

/// How many values a record of `table` can have.
pub(crate) fn value_counts(table: &TableDefinition) -> RangeInclusive<usize> {
    shortest_record(table.columns().iter().map(|it| it.name()))..=table.columns().len()
}

fn overlap(a: &TableDefinition, b: &TableDefinition) -> bool {
    value_counts(a).any(|count| value_counts(b).contains(&count))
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
