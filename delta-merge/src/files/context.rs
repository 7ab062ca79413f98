//! What all work on a table's files has in common.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::RecordBatch;
use lake_store::Clock;

use super::{DataFile, FileReader, KeyForm, ShardScope};
use crate::protocol::Layout;
use crate::schema::{stored_name, used_bytes};
use crate::{MemoryBudget, TableLocation};

const ROWS_WORTH_A_CORE: usize = 200_000;

/// A table under one definition, and the settings by which this process works on its files.
#[derive(Debug, Clone)]
pub(crate) struct TableContext {
    pub(crate) location: TableLocation,
    pub(crate) layout: Arc<Layout>,
    /// The key columns. Empty if they are not known.
    pub(crate) key: Arc<[usize]>,
    /// Whether new files are indexed while their keys are at hand.
    pub(crate) keeps_index: bool,
    pub(crate) memory: MemoryBudget,
    pub(crate) scope: Option<Arc<ShardScope>>,
    pub(crate) clock: Clock,
}

impl TableContext {
    pub(crate) fn reader(&self, columns: &[usize]) -> FileReader {
        FileReader::new(&self.location, &self.layout, columns).keeping_footers(&self.memory)
    }

    pub(crate) fn key_form(&self) -> KeyForm {
        let fields = self.key.iter().map(|&at| self.layout.field(at));
        let columns: Vec<_> = fields.map(|field| (stored_name(field), field.data_type())).collect();
        KeyForm(foldhash::quality::FixedState::default().hash_one(columns))
    }

    /// Lets go of those rows of `files` that are no longer worth their memory.
    pub(crate) fn trim_kept_rows<'a>(&self, files: impl IntoIterator<Item = &'a Arc<DataFile>>) {
        let now_millis = self.clock.now_millis();
        files.into_iter().for_each(|file| file.kept_rows.trim(&self.memory, now_millis));
    }

    /// The sink's shard, as long as it has been sent only its own keys.
    pub(crate) fn strict_scope(&self) -> Option<&ShardScope> {
        self.scope.as_deref().filter(|scope| scope.is_strict())
    }

    /// Cuts `rows` into slices that fit the memory budget and, if they are many, use every core.
    pub(crate) fn pieces(&self, rows: &RecordBatch) -> Vec<RecordBatch> {
        let for_memory = batch_bytes(rows).div_ceil(self.memory.piece_bytes());
        let for_cores = (rows.num_rows() / ROWS_WORTH_A_CORE).min(self.memory.workers());
        let len = rows.num_rows().div_ceil(for_memory.max(for_cores).max(1)).max(1);
        (0..rows.num_rows())
            .step_by(len)
            .map(|start| rows.slice(start, len.min(rows.num_rows() - start)))
            .collect()
    }
}

/// About how much memory the values of `rows` take.
pub(crate) fn batch_bytes(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|column| used_bytes(column)).sum()
}
