//! The rows that a commit's keys have in the table, whose values are fetched only where needed.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use key_index::{DistinctKeys, Hit, places_of};

use super::{Located, Locator};
use crate::Result;
use crate::files::{DataFile, TableContext, fetch};

/// Rows found by key. They are numbered file by file, oldest file first.
#[derive(Debug, Default)]
pub(crate) struct StoredRows {
    pub(crate) located: Vec<Located>,
}

/// Some columns of some stored rows.
#[derive(Debug)]
pub(crate) struct Fetched {
    pub(crate) values: RecordBatch,
    /// For each stored row that was asked for, where it is in `values`.
    pub(crate) places: Vec<u32>,
}

impl Fetched {
    pub(crate) fn place(&self, stored: u32) -> usize {
        self.places[stored as usize] as usize
    }

    pub(crate) fn column(&self, at: usize) -> &ArrayRef {
        self.values.column(at)
    }
}

impl StoredRows {
    pub(crate) async fn locate(
        context: &TableContext,
        files: &[Arc<DataFile>],
        keys: &Arc<DistinctKeys>,
    ) -> Result<Self> {
        Ok(Self { located: Locator::new(context).locate(files, keys).await? })
    }

    pub(crate) fn hits(&self) -> impl Iterator<Item = &Hit> {
        self.located.iter().flat_map(|found| &found.hits)
    }

    pub(crate) fn len(&self) -> usize {
        self.located.iter().map(|found| found.hits.len()).sum()
    }

    /// The positions, file by file, of the stored rows that `is_wanted` by their number.
    pub(crate) fn positions(&self, is_wanted: &[bool]) -> Vec<(Arc<DataFile>, Vec<u32>)> {
        let mut is_wanted = is_wanted.iter();
        let mut positions = Vec::new();
        for found in &self.located {
            let wanted = found.hits.iter().zip(&mut is_wanted).filter(|(_, is_wanted)| **is_wanted);
            let rows: Vec<_> = wanted.map(|(hit, _)| hit.row).collect();
            if !rows.is_empty() {
                positions.push((found.file.clone(), rows));
            }
        }
        positions
    }

    /// Reads `columns` of the stored rows that `is_wanted` by their number.
    pub(crate) async fn fetch(
        &self,
        context: &TableContext,
        columns: &[usize],
        is_wanted: &[bool],
    ) -> Result<Fetched> {
        let values = fetch(context, columns, self.positions(is_wanted)).await?;
        Ok(Fetched { values, places: places_of(is_wanted) })
    }
}
