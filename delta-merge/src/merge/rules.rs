//! A sink's options, bound to the columns that the table has now.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use change_stream::same_name;

use super::options::Options;
use super::{DeleteMode, NewColumns};
use crate::files::TableContext;
use crate::protocol::{Definition, Layout};
use crate::schema::{check_fits, position_of};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Rules {
    pub(super) options: Arc<Options>,
    pub(super) definition: Definition,
    /// Whether the definition differs from the table's, and so must be committed.
    pub(super) alters_table: bool,
    /// The columns that the definition has and the table does not have yet.
    pub(super) added_columns: Vec<String>,
    pub(super) context: TableContext,
    pub(super) key: Arc<[usize]>,
    pub(super) sequence: Vec<usize>,
    pub(super) insert_only: Vec<usize>,
    /// Kept right in every delete mode, if the table has them.
    pub(super) soft: Option<SoftColumns>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct SoftColumns {
    pub(super) flag: usize,
    pub(super) time: usize,
}

impl Rules {
    /// The rules for merging batches with these `schemas` into a table.
    pub(super) fn new<'a>(
        options: &Arc<Options>,
        table: &Definition,
        schemas: impl IntoIterator<Item = &'a Schema>,
    ) -> Result<Arc<Self>> {
        let mut added = Vec::new();
        for schema in schemas {
            check_columns(options, &table.layout, schema.fields(), &mut added)?;
        }
        let altered = table.altered(&added, &options.sequence_property().into_iter().collect())?;
        let (alters_table, definition) =
            (altered.is_some(), altered.unwrap_or_else(|| table.clone()));
        let layout = &definition.layout;
        let key = layout.positions(&options.primary_key, "a key column")?;
        if let Some(at) = (0..key.len()).find(|&at| key[..at].contains(&key[at])) {
            return Err(Error::column(layout.field(key[at]).name(), "is named twice in the key"));
        }
        let key: Arc<[usize]> = key.into();
        Ok(Arc::new(Self {
            context: TableContext {
                location: options.location.clone(),
                layout: layout.clone(),
                key: key.clone(),
                keeps_index: options.keeps_index,
                memory: options.memory.clone(),
                scope: options.scope.clone(),
                clock: options.clock.clone(),
            },
            options: options.clone(),
            alters_table,
            added_columns: added.iter().map(|field| field.name().clone()).collect(),
            key,
            sequence: layout
                .positions(&options.sequence_columns_for(layout), "a sequence column")?,
            insert_only: options
                .insert_only_columns
                .iter()
                .filter_map(|name| layout.position(name))
                .collect(),
            soft: soft_columns(options, layout)?,
            definition,
        }))
    }

    pub(super) fn layout(&self) -> &Arc<Layout> {
        &self.definition.layout
    }

    /// The columns that soft deletes set, if that is the mode.
    pub(super) fn soft_deletes(&self) -> Option<SoftColumns> {
        self.soft.filter(|_| self.options.delete_mode == DeleteMode::Soft)
    }

    /// Whether dropping the files will not do for a truncate: each row needs a flag or a remembered
    /// delete, or some rows belong to another shard.
    pub(super) fn truncates_row_by_row(&self) -> bool {
        self.soft_deletes().is_some() || !self.sequence.is_empty() || self.options.scope.is_some()
    }

    /// Whether a change says which row it is and how new, so that it cannot be left as it was.
    pub(super) fn identifies_change(&self, column: usize) -> bool {
        self.key.contains(&column) || self.sequence.contains(&column)
    }
}

/// Checks a source's columns against the table's, and adds those that are new to `added`.
fn check_columns(
    options: &Options,
    layout: &Layout,
    fields: &Fields,
    added: &mut Vec<Field>,
) -> Result<()> {
    for (at, field) in fields.iter().enumerate() {
        let name = field.name();
        if position_of(fields, name) != Some(at) {
            return Err(Error::column(name, "appears twice in the source; letter case is ignored"));
        }
        if !options.is_data_column(name) {
            continue;
        }
        match (layout.position(name), options.new_columns.unwrap_or_default()) {
            (Some(column), _) => check_fits(field, layout.field(column))?,
            // A column with no type has no value to lose.
            (None, _) if field.data_type().is_null() => {}
            (None, NewColumns::Ignore) => {}
            (None, NewColumns::Refuse) => {
                return Err(Error::UnknownColumn {
                    column: name.clone(),
                    known: layout.column_names(),
                });
            }
            (None, NewColumns::Add) => {
                match added.iter().find(|earlier| same_name(earlier.name(), name)) {
                    Some(earlier) => check_fits(field, &crate::schema::as_stored(earlier)?)?,
                    None => added.push(field.as_ref().clone()),
                }
            }
        }
    }
    Ok(())
}

fn soft_columns(options: &Options, layout: &Layout) -> Result<Option<SoftColumns>> {
    let find = |name: &str, has_type: fn(&DataType) -> bool, wanted: &str| {
        let column = layout.position(name).filter(|&at| has_type(layout.field(at).data_type()));
        column.ok_or_else(|| {
            Error::column(name, format!("must be a {wanted} column of the table for soft deletes"))
        })
    };
    let flag = find(&options.deleted_flag_column, |kind| *kind == DataType::Boolean, "boolean");
    let time = find(
        &options.deleted_at_column,
        |kind| matches!(kind, DataType::Timestamp(..)),
        "timestamp",
    );
    match flag.and_then(|flag| Ok(SoftColumns { flag, time: time? })) {
        Err(error) if options.delete_mode == DeleteMode::Soft => Err(error),
        columns => Ok(columns.ok()),
    }
}
