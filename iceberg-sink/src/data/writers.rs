//! Spreads rows over new data files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;

use super::{Layout, NewFiles, OpenFile, partitions};
use crate::Result;
use crate::format::{ContentFile, Partition};

/// Sizes are checked after this many rows.
const SLICE_ROWS: usize = 8192;
/// What an open file takes for each column before it has a row: dictionary and codec state.
const COLUMN_OVERHEAD_BYTES: usize = 128 << 10;
/// Ends the name of a file that was closed for its own size, so that compaction leaves it alone.
const FULL_SUFFIX: &str = "-full.parquet";

pub(crate) struct FileWriters {
    layout: Arc<Layout>,
    open: HashMap<Partition, OpenFile>,
    /// The sizes of the open files.
    open_bytes: usize,
    /// The caller may store their uploads at any time.
    pub(crate) closed: NewFiles,
}

impl FileWriters {
    pub(crate) fn new(layout: Arc<Layout>) -> Self {
        Self { layout, open: HashMap::new(), open_bytes: 0, closed: NewFiles::default() }
    }

    pub(crate) fn is_full(layout: &Layout, file: &ContentFile) -> bool {
        file.path.ends_with(FULL_SUFFIX) || file.size >= layout.target_file_bytes as u64 / 4 * 3
    }

    /// `rows` have the table's columns.
    pub(crate) fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let mut groups = partitions::split(&self.layout, rows)?;
        // The file that is open goes on before another takes its place.
        groups.sort_by_key(|(partition, _)| !self.open.contains_key(partition));
        groups.iter().try_for_each(|(partition, rows)| self.write_to(partition, rows))
    }

    pub(super) fn write_to(&mut self, partition: &Partition, rows: &RecordBatch) -> Result<()> {
        for start in (0..rows.num_rows()).step_by(SLICE_ROWS) {
            let mut file = match self.take(partition) {
                Some(file) => file,
                None => self.start(rows)?,
            };
            file.write(&rows.slice(start, SLICE_ROWS.min(rows.num_rows() - start)))?;
            if file.size() >= self.layout.target_file_bytes.min(self.layout.open_file_bytes) {
                self.close(partition.clone(), file, FULL_SUFFIX)?;
            } else {
                self.open_bytes += file.size();
                self.open.insert(partition.clone(), file);
                self.make_room()?;
            }
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<NewFiles> {
        self.close_all().map(|()| self.closed)
    }

    fn make_room(&mut self) -> Result<()> {
        let overhead = self.layout.definition.current_schema().field_id_to_fields().len()
            * COLUMN_OVERHEAD_BYTES;
        while self.open_bytes + self.open.len().saturating_sub(1) * overhead
            > self.layout.open_file_bytes
            && let Some(largest) =
                self.open.iter().max_by_key(|(_, it)| it.size()).map(|it| it.0.clone())
            && let Some(file) = self.take(&largest)
        {
            self.close(largest, file, ".parquet")?;
        }
        Ok(())
    }

    fn take(&mut self, partition: &Partition) -> Option<OpenFile> {
        self.open.remove(partition).inspect(|file| self.open_bytes -= file.size())
    }

    fn start(&mut self, sample: &RecordBatch) -> Result<OpenFile> {
        if !self.layout.has_fanout {
            self.close_all()?;
        }
        OpenFile::new(self.layout.clone(), sample)
    }

    fn close_all(&mut self) -> Result<()> {
        self.open_bytes = 0;
        std::mem::take(&mut self.open)
            .into_iter()
            .try_for_each(|(partition, file)| self.close(partition, file, ".parquet"))
    }

    fn close(&mut self, partition: Partition, file: OpenFile, suffix: &str) -> Result<()> {
        let path = partitions::new_path(&self.layout, &partition, suffix)?;
        self.closed.push(file.close(&path, partition)?);
        Ok(())
    }
}
