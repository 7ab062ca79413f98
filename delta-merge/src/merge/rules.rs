//! A sink's options, bound to the columns that the table has now.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use key_index::{Roles, SoftColumns};

use super::DeleteMode;
use super::binding::Binding;
use super::follow::{ColumnChanges, Destinations, Follower};
use super::options::Options;
use super::row_rules::RowRules;
use crate::files::TableContext;
use crate::protocol::{Definition, Draft, Layout};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Rules {
    pub(super) options: Arc<Options>,
    pub(super) definition: Definition,
    /// Whether the definition differs from the table's, and so must be committed.
    pub(super) alters_table: bool,
    /// Whether the commit must also replace every file, since a type has been widened.
    pub(super) outdates_files: bool,
    pub(super) column_changes: ColumnChanges,
    /// By batch.
    pub(super) bindings: Vec<Binding>,
    pub(super) rows: RowRules,
    pub(super) context: TableContext,
    pub(super) key: Arc<[usize]>,
    pub(super) sequence: Vec<usize>,
    pub(super) roles: Roles,
}

impl Rules {
    /// The rules for merging batches with these `schemas` into a table.
    pub(super) fn new<'a>(
        options: &Arc<Options>,
        table: &Definition,
        schemas: impl IntoIterator<Item = &'a Schema>,
    ) -> Result<Arc<Self>> {
        Self::allowing_null(options, table, schemas, &[])
    }

    /// As [`new`](Self::new), with NOT NULL lifted from the `nullable` columns.
    pub(super) fn allowing_null<'a>(
        options: &Arc<Options>,
        table: &Definition,
        schemas: impl IntoIterator<Item = &'a Schema>,
        nullable: &[String],
    ) -> Result<Arc<Self>> {
        let Fitted { definition, outdates_files, column_changes, destinations } =
            Fitted::new(options, table, schemas, nullable)?;
        let alters_table = definition.layout.metadata != table.layout.metadata;
        let layout = &definition.layout;
        let key = options.key_in(layout)?;
        if let Some(at) = (0..key.len()).find(|&at| key[..at].contains(&key[at])) {
            return Err(Error::column(layout.field(key[at]).name(), "is named twice in the key"));
        }
        check_is_recorded_key(options, layout, &key)?;
        let key: Arc<[usize]> = key.into();
        let bindings: Vec<_> = destinations.iter().map(|it| binding_for(layout, it)).collect();
        let any_batch =
            |column: usize, has_it| bindings.iter().any(|it| it[column].is_some() == has_it);
        let now_millis = options.clock.now_millis();
        let rows =
            RowRules::new(layout, now_millis, |it| any_batch(it, false), |it| any_batch(it, true))?;
        let sequence =
            layout.positions(&options.sequence_columns_for(layout), "a sequence column")?;
        let columns = || 0..layout.schema.fields().len();
        let roles = Roles {
            fields: layout.schema.fields().clone(),
            key: key.to_vec(),
            sequence: sequence.clone(),
            insert_only: options
                .insert_only_columns
                .iter()
                .filter_map(|name| layout.find(name))
                .collect(),
            generated: columns().filter(|it| rows.is_generated(*it)).collect(),
            filled_in: columns().filter(|it| rows.fills_in(*it)).collect(),
            soft: soft_columns(options, layout)?,
            deletes_softly: options.delete_mode == DeleteMode::Soft,
            ignores_deletes: options.delete_mode == DeleteMode::Ignore,
            op_column: options.op_column.clone(),
            previous_key_column: options.previous_key_column.clone(),
            unchanged_column: options.unchanged_column.clone(),
        };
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
            outdates_files,
            column_changes,
            rows,
            bindings,
            key,
            sequence,
            roles,
            definition,
        }))
    }

    pub(super) fn layout(&self) -> &Arc<Layout> {
        &self.definition.layout
    }

    /// Whether dropping the files will not do for a truncate: each row needs a flag or a remembered
    /// delete, or some rows belong to another shard.
    pub(super) fn truncates_row_by_row(&self) -> bool {
        self.roles.soft_deletes().is_some()
            || !self.sequence.is_empty()
            || self.options.scope.is_some()
    }
}

/// A table as it must be for some batches.
struct Fitted {
    definition: Definition,
    outdates_files: bool,
    column_changes: ColumnChanges,
    /// By batch.
    destinations: Vec<Destinations>,
}

impl Fitted {
    fn new<'a>(
        options: &Options,
        table: &Definition,
        schemas: impl IntoIterator<Item = &'a Schema>,
        nullable: &[String],
    ) -> Result<Self> {
        let (mut definition, mut outdates_files) = (table.clone(), false);
        let (mut column_changes, mut destinations) = (ColumnChanges::default(), Vec::new());
        let mut last: Option<(&Schema, Destinations)> = None;
        for schema in schemas {
            let own = match last.filter(|(earlier, _)| *earlier == schema) {
                Some((_, same)) => same,
                None => {
                    let mut draft = Draft::of(&definition)?.mapping_if_needed(options.follows());
                    let own = Follower::new(
                        options,
                        &definition.layout,
                        schema,
                        &mut draft,
                        &mut column_changes,
                    )?
                    .follow()?;
                    outdates_files |= draft.outdates_files;
                    definition = draft.finish_if_changed()?.unwrap_or(definition);
                    own
                }
            };
            destinations.push(own.clone());
            last = Some((schema, own));
        }
        let mut draft = Draft::of(&definition)?;
        options.record_sequence(&definition.layout, &mut draft)?;
        for column in nullable.iter().filter_map(|name| definition.layout.position(name)) {
            draft.allow_null(&[column])?;
            column_changes
                .notes
                .push(format!("allowed NULL in `{}`", draft.columns.spell(&[column])));
        }
        let definition = draft.finish_if_changed()?.unwrap_or(definition);
        Ok(Self { definition, outdates_files, column_changes, destinations })
    }
}

fn check_is_recorded_key(options: &Options, layout: &Layout, key: &[usize]) -> Result<()> {
    let is_same = |recorded: &Vec<String>| {
        recorded.len() == key.len()
            && recorded.iter().all(|it| layout.find(it).is_some_and(|at| key.contains(&at)))
    };
    match layout.recorded_key().filter(|recorded| !is_same(recorded)) {
        Some(recorded) => Err(Error::InvalidOption(format!(
            "the table at {} has the key [{}], not [{}]; use its key, or merge into a new table",
            options.location,
            recorded.join(", "),
            options.primary_key.join(", "),
        ))),
        None => Ok(()),
    }
}

fn binding_for(layout: &Layout, destinations: &Destinations) -> Binding {
    let mut binding = vec![None; layout.schema.fields().len()];
    for (at, name) in destinations.iter().enumerate() {
        if let Some(column) = name.as_ref().and_then(|name| layout.stored_position(name)) {
            binding[column] = Some(at);
        }
    }
    binding
}

fn soft_columns(options: &Options, layout: &Layout) -> Result<Option<SoftColumns>> {
    let find = |name: &str, has_type: fn(&DataType) -> bool, wanted: &str| {
        let column = layout.find(name).filter(|&at| has_type(layout.field(at).data_type()));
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
