//! A table's initial rows.

use std::{ops::Range, path::Path};

use arrow::{
    array::{ArrayRef, RecordBatch, new_null_array},
    datatypes::SchemaRef,
};
use pixels_metadata::{FRESHNESS_COLUMN, PixelsType};

use super::{
    keys::Keys,
    values::{self, scramble},
};
use crate::{BenchmarkTable, CsvWriter, Error, Result, table::Size};

const ROWS_PER_WRITE: u64 = 16_384;
const MOST_ROWS_IN_A_BATCH: u64 = 1 << 24;

/// Makes a table's rows.
///
/// A row depends only on the seed and its number, so ranges can be made in any order and on any
/// thread. Keys are unique, ascend with the row number and are the same for every seed. String
/// keys are time-ordered UUIDs. `freshness_ts` is NULL, as the stock generators write none, and no
/// string is empty.
#[derive(Clone, Debug)]
pub struct RowGenerator {
    table: BenchmarkTable,
    pub(super) keys: Keys,
    pub(super) seed: u64,
}

impl RowGenerator {
    /// A generator for `table`. [`BenchmarkTable::new`] makes one from any definition.
    pub fn new(table: &BenchmarkTable, seed: u64) -> Self {
        // Tables with like columns should not get the same values.
        let mix = |seed: u64, byte: u8| scramble(seed ^ u64::from(byte));
        let seed = table.name().bytes().fold(scramble(seed), mix);
        Self { table: table.clone(), keys: Keys::new(table), seed }
    }

    /// The schema of the rows.
    pub fn schema(&self) -> SchemaRef {
        self.table.definition.schema()
    }

    /// How many rows the table has at `scale`, which may be a fraction.
    ///
    /// It is at least 1 for a positive scale, and at most what the key's types can tell apart.
    /// Tables of a fixed size, such as CH-benCHmark's `item`, shrink below scale 1 but do not grow.
    pub fn row_count(&self, scale: f64) -> u64 {
        let rows = match self.table.size {
            Size::PerScale(rows) => rows as f64 * scale,
            Size::Fixed(rows) => rows as f64 * scale.clamp(0.0, 1.0),
        };
        (rows.round() as u64).max((rows > 0.0).into()).min(self.keys.capacity())
    }

    /// The rows with these numbers, counted from 0, as one batch.
    ///
    /// # Errors
    ///
    /// If the key's types cannot tell that many rows apart, or there are more than 2^24.
    pub fn rows(&self, range: Range<u64>) -> Result<RecordBatch> {
        self.check_capacity(range.end)?;
        self.check_batch_size(range.end.saturating_sub(range.start))?;
        let rows: Vec<u64> = range.collect();
        Ok(RecordBatch::try_new(self.schema(), self.columns(&rows, None)?)?)
    }

    /// The same rows as [`rows`](Self::rows), in batches of at most `batch_size`.
    pub fn batches(
        &self,
        range: Range<u64>,
        batch_size: u64,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let (generator, end, size) =
            (self.clone(), range.end, batch_size.clamp(1, MOST_ROWS_IN_A_BATCH));
        range
            .step_by(size as usize)
            .map(move |start| generator.rows(start..end.min(start.saturating_add(size))))
    }

    /// Writes rows as the real generators do: with the table's delimiter, and with no header and
    /// no `freshness_ts`. An existing file is replaced. The call blocks.
    pub fn write_file(&self, path: impl AsRef<Path>, range: Range<u64>) -> Result<()> {
        self.check_capacity(range.end)?;
        let written: Vec<usize> =
            (0..self.table.shapes.len()).filter(|&at| !self.is_freshness(at)).collect();
        let mut writer = CsvWriter::create(path, self.table.delimiter)?;
        for batch in self.batches(range, ROWS_PER_WRITE) {
            writer.write(&batch?.project(&written)?)?;
        }
        Ok(())
    }

    /// The columns of `rows`: as first made, or as rewritten by changes numbered from
    /// `first_change`.
    pub(super) fn columns(&self, rows: &[u64], first_change: Option<u64>) -> Result<Vec<ArrayRef>> {
        (0..self.table.shapes.len())
            .map(|position| self.column(position, rows, first_change))
            .collect()
    }

    pub(crate) fn column(
        &self,
        position: usize,
        rows: &[u64],
        first_change: Option<u64>,
    ) -> Result<ArrayRef> {
        let changes = first_change.map(|first| first..first + rows.len() as u64);
        let pixels_type = self.table.definition.columns()[position].pixels_type();
        let (shape, salt) = (&self.table.shapes[position], scramble(self.seed ^ position as u64));
        let bits = |number: u64| scramble(salt ^ number);
        Ok(match (self.keys.digit(position), changes) {
            (Some(digit), _) => digit.values(rows)?,
            (None, None) if self.is_freshness(position) => {
                new_null_array(&pixels_type.to_arrow(), rows.len())
            }
            (None, Some(changes)) if self.is_freshness(position) => {
                // A millisecond apart, and later than every other timestamp.
                let start = values::SECOND_COUNT * values::steps(pixels_type);
                values::from_steps(pixels_type, changes.map(|change| start + change as i64))?
            }
            (None, None) => values::random(pixels_type, shape, rows.iter().copied().map(bits))?,
            (None, Some(changes)) => {
                values::random(pixels_type, shape, changes.map(|change| bits(!change)))?
            }
        })
    }

    /// How many rows the key's types can tell apart.
    pub fn capacity(&self) -> u64 {
        self.keys.capacity()
    }

    fn is_freshness(&self, position: usize) -> bool {
        let columns = self.table.definition.columns();
        position + 1 == columns.len()
            && columns[position].name().eq_ignore_ascii_case(FRESHNESS_COLUMN)
            && columns[position].pixels_type() == PixelsType::Timestamp
            && self.keys.digit(position).is_none()
    }

    pub(super) fn check_capacity(&self, row_count: u64) -> Result<()> {
        let capacity = self.keys.capacity();
        if row_count > capacity {
            return Err(self.invalid(format!(
                "its key has room for {capacity} rows, not {row_count}; ask for fewer rows or \
                 widen the key"
            )));
        }
        Ok(())
    }

    pub(super) fn check_batch_size(&self, size: u64) -> Result<()> {
        if size > MOST_ROWS_IN_A_BATCH {
            return Err(self.invalid(format!(
                "a batch holds at most {MOST_ROWS_IN_A_BATCH} rows, not {size}; ask for several"
            )));
        }
        Ok(())
    }

    pub(super) fn invalid(&self, reason: impl Into<String>) -> Error {
        Error::InvalidWorkload { table: self.table.name().to_owned(), reason: reason.into() }
    }
}
