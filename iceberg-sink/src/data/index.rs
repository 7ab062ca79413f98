//! Builds a file's index as its rows go by.

use arrow::array::ArrayRef;
use change_stream::MemoryBudget;
use key_index::{FileIndex, Keys};

use crate::Result;

#[derive(Debug, Default)]
pub(crate) struct IndexBuilder {
    index: FileIndex,
    keys: Keys,
}

impl IndexBuilder {
    pub(crate) fn push(&mut self, key_columns: &[ArrayRef], memory: &MemoryBudget) -> Result<()> {
        if self.keys.heap_bytes() >= memory.piece_bytes() / 4 {
            self.index.append(std::mem::take(&mut self.keys), None, memory)?;
        }
        Ok(self.keys.append(key_columns)?)
    }

    pub(crate) fn finish(mut self, memory: &MemoryBudget) -> Result<FileIndex> {
        self.index.append(self.keys, None, memory)?;
        Ok(self.index)
    }
}
