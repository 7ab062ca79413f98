//! A sink's settings, once its table is open.

use std::time::Duration;

use change_stream::{MemoryBudget, OnSchemaChange, same_name};
use lake_store::Clock;

use crate::OutputMode;

#[derive(Debug, Clone)]
pub(crate) struct Options {
    pub(crate) mode: OutputMode,
    pub(crate) fanout: Option<bool>,
    /// What the files that are being written may take together.
    pub(crate) open_file_bytes: usize,
    pub(crate) memory: MemoryBudget,
    pub(crate) clock: Clock,
    /// Whether upkeep runs in the background.
    pub(crate) has_upkeep: bool,
    pub(crate) orphan_age: Duration,
    /// By field id, so that they outlast a rename.
    pub(crate) key: Vec<i32>,
    pub(crate) sequence: Vec<i32>,
    pub(crate) op_column: Option<String>,
    pub(crate) previous_key_column: Option<String>,
    pub(crate) unchanged_column: Option<String>,
    pub(crate) ignored_columns: Vec<String>,
    pub(crate) insert_only_columns: Vec<String>,
    pub(crate) on_schema_change: OnSchemaChange,
    pub(crate) delete_retention: Duration,
    /// Whether other workers write other keys of the same source. Each may be behind the others.
    pub(crate) is_shared: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            mode: OutputMode::default(),
            fanout: None,
            open_file_bytes: 256 << 20,
            memory: MemoryBudget::unlimited(),
            clock: Clock::default(),
            has_upkeep: false,
            orphan_age: Duration::from_hours(3 * 24),
            key: Vec::new(),
            sequence: Vec::new(),
            op_column: None,
            previous_key_column: None,
            unchanged_column: None,
            ignored_columns: Vec::new(),
            insert_only_columns: Vec::new(),
            on_schema_change: OnSchemaChange::default(),
            delete_retention: Duration::from_hours(7 * 24),
            is_shared: false,
        }
    }
}

impl Options {
    /// Whether a keyed table stores the source's column `name`.
    pub(crate) fn is_data_column(&self, name: &str) -> bool {
        let describing = [&self.op_column, &self.previous_key_column, &self.unchanged_column];
        !describing.into_iter().flatten().chain(&self.ignored_columns).any(|it| same_name(it, name))
    }

    pub(crate) fn follows(&self) -> bool {
        self.on_schema_change == OnSchemaChange::Follow
    }
}
