//! What a caller can choose about a merge.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{DataType, Field, SchemaRef};
use change_stream::{OnSchemaChange, same_name};
use lake_store::Clock;

use crate::files::ShardScope;
use crate::protocol::{Draft, Layout, properties};
use crate::schema::{instant_type, stored_name};
use crate::{MemoryBudget, Result, TableLocation};

/// What a delete does to the row that it names.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeleteMode {
    /// The row leaves the table.
    #[default]
    Hard,
    /// The row stays, flagged and with the time of its first delete, until its key is written again.
    Soft,
    /// Nothing.
    Ignore,
}

/// What happens when a batch has a column that the table lacks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum NewColumns {
    /// The commit fails, naming the column.
    #[default]
    Refuse,
    /// The column is left out.
    Ignore,
    /// The table gains the column in the same commit. Older rows read NULL there.
    Add,
}

#[derive(Debug, Clone)]
pub(super) struct Options {
    pub(super) location: TableLocation,
    pub(super) schema: Option<SchemaRef>,
    pub(super) primary_key: Vec<String>,
    /// For the names of the key and sequence columns, the stored names of the columns that they
    /// meant at the start. A name may later pass to another column.
    pub(super) stored_names: Vec<(String, String)>,
    pub(super) op_column: Option<String>,
    pub(super) previous_key_column: Option<String>,
    pub(super) unchanged_column: Option<String>,
    pub(super) ignored_columns: Vec<String>,
    pub(super) insert_only_columns: Vec<String>,
    /// `None` leaves it to whether the sink follows its source, or is in a pipeline.
    pub(super) new_columns: Option<NewColumns>,
    /// `None` leaves it to the pipeline.
    pub(super) on_schema_change: Option<OnSchemaChange>,
    /// Whether a new table gets column mapping if a name needs it.
    pub(super) maps_if_needed: bool,
    pub(super) delete_mode: DeleteMode,
    /// Whether the caller has chosen it.
    pub(super) has_delete_mode: bool,
    pub(super) deleted_flag_column: String,
    pub(super) deleted_at_column: String,
    /// `None` leaves them to the table.
    pub(super) sequence_columns: Option<Vec<String>>,
    pub(super) delete_retention: Duration,
    pub(super) properties: BTreeMap<String, String>,
    pub(super) partition_columns: Option<Vec<String>>,
    pub(super) auto_create: bool,
    pub(super) creates_lazily: bool,
    pub(super) memory: MemoryBudget,
    pub(super) scope: Option<Arc<ShardScope>>,
    pub(super) keeps_index: bool,
    pub(super) has_upkeep: bool,
    /// Whether the sink is for one commit, and so starts no upkeep.
    pub(super) is_brief: bool,
    pub(super) clock: Clock,
}

impl Options {
    pub(super) fn new(location: TableLocation) -> Self {
        Self {
            location,
            schema: None,
            primary_key: Vec::new(),
            stored_names: Vec::new(),
            op_column: None,
            previous_key_column: None,
            unchanged_column: None,
            ignored_columns: Vec::new(),
            insert_only_columns: Vec::new(),
            new_columns: None,
            on_schema_change: None,
            maps_if_needed: false,
            delete_mode: DeleteMode::default(),
            has_delete_mode: false,
            deleted_flag_column: "_is_deleted".into(),
            deleted_at_column: "_deleted_at".into(),
            sequence_columns: None,
            delete_retention: Duration::from_hours(7 * 24),
            properties: BTreeMap::new(),
            partition_columns: None,
            auto_create: true,
            creates_lazily: false,
            memory: MemoryBudget::default(),
            scope: None,
            keeps_index: true,
            has_upkeep: true,
            is_brief: false,
            clock: Clock::default(),
        }
    }

    /// Whether a column of the source holds a row's value, rather than describing the change.
    pub(super) fn is_data_column(&self, name: &str) -> bool {
        let described = [&self.op_column, &self.previous_key_column, &self.unchanged_column];
        !described
            .into_iter()
            .flatten()
            .chain(&self.ignored_columns)
            .any(|other| same_name(other, name))
    }

    pub(super) fn sequence_columns_for(&self, table: &Layout) -> Vec<String> {
        let named = self.sequence_columns.as_ref().map(|names| self.present_names(names, table));
        named.or_else(|| table.recorded_sequence()).unwrap_or_default()
    }

    pub(super) fn key_in(&self, table: &Layout) -> Result<Vec<usize>> {
        table.positions(&self.present_names(&self.primary_key, table), "a key column")
    }

    /// Ties the key and sequence columns to the columns that `table` has under their names.
    pub(super) fn pin_stored_names(&mut self, table: &Layout) {
        let pin = |name: &String| {
            Some((name.clone(), stored_name(table.field(table.find(name)?)).to_owned()))
        };
        let names = self.primary_key.iter().chain(self.sequence_columns.iter().flatten());
        self.stored_names = names.filter_map(pin).collect();
    }

    fn present_names(&self, names: &[String], table: &Layout) -> Vec<String> {
        let present = |name: &String| {
            let (_, stored) = self.stored_names.iter().find(|(pinned, _)| pinned == name)?;
            let field = table.field(table.stored_position(stored)?);
            Some(field.name().clone()).filter(|present| !same_name(present, name))
        };
        names.iter().map(|name| present(name).unwrap_or_else(|| name.clone())).collect()
    }

    pub(super) fn follows(&self) -> bool {
        self.on_schema_change == Some(OnSchemaChange::Follow)
    }

    pub(super) fn new_columns(&self) -> NewColumns {
        self.new_columns.unwrap_or(if self.follows() {
            NewColumns::Add
        } else {
            NewColumns::Refuse
        })
    }

    /// Whether a column of the table gets its values from elsewhere than the source's table.
    pub(super) fn fills_in(&self, name: &str) -> bool {
        let soft = [&self.deleted_flag_column, &self.deleted_at_column];
        !self.is_data_column(name)
            || soft.into_iter().chain(&self.insert_only_columns).any(|other| same_name(other, name))
    }

    /// Has the table remember the sequence columns, if any were named.
    pub(super) fn record_sequence(&self, table: &Layout, draft: &mut Draft) -> Result<()> {
        match self.sequence_columns.as_ref().filter(|names| !names.is_empty()) {
            Some(names) => {
                draft.list_columns(properties::SEQUENCE_COLUMNS, &self.present_names(names, table))
            }
            None => Ok(()),
        }
    }

    /// The columns that the delete mode needs the table to have.
    pub(super) fn soft_delete_fields(&self) -> Vec<Field> {
        let time = instant_type();
        match self.delete_mode {
            DeleteMode::Soft => vec![
                Field::new(&self.deleted_flag_column, DataType::Boolean, true),
                Field::new(&self.deleted_at_column, time, true),
            ],
            DeleteMode::Hard | DeleteMode::Ignore => Vec::new(),
        }
    }
}
