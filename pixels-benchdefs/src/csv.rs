//! The `file-source` crate's text formats, for benchmark tables and with this crate's errors.

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use file_source::ReadProgress;
use futures::{Stream, StreamExt};
use pixels_metadata::FRESHNESS_COLUMN;

use crate::{BenchmarkTable, Result};

/// A [`file_source::CsvOptions`] under which rows may lack a last column `freshness_ts`.
#[derive(Clone, Debug)]
pub struct CsvOptions(file_source::CsvOptions);

impl Default for CsvOptions {
    fn default() -> Self {
        Self(file_source::CsvOptions::new().with_optional_last_column(FRESHNESS_COLUMN))
    }
}

impl CsvOptions {
    /// The defaults, which read every form that has only one meaning.
    pub fn new() -> Self {
        Self::default()
    }

    /// See [`file_source::CsvOptions::with_delimiter`].
    pub fn with_delimiter(self, delimiter: &str) -> Result<Self> {
        Ok(Self(self.0.with_delimiter(delimiter)?))
    }

    /// See [`file_source::CsvOptions::with_timestamp_format`].
    pub fn with_timestamp_format(self, format: &str) -> Result<Self> {
        Ok(Self(self.0.with_timestamp_format(format)?))
    }

    /// See [`file_source::CsvOptions::with_time_zone`].
    pub fn with_time_zone(self, zone: &str) -> Result<Self> {
        Ok(Self(self.0.with_time_zone(zone)?))
    }

    /// See [`file_source::CsvOptions::with_decimal_mark`].
    pub fn with_decimal_mark(self, mark: &str) -> Result<Self> {
        Ok(Self(self.0.with_decimal_mark(mark)?))
    }

    /// See [`file_source::CsvOptions::with_encoding`].
    pub fn with_encoding(self, label: &str) -> Result<Self> {
        Ok(Self(self.0.with_encoding(label)?))
    }

    /// See [`file_source::CsvOptions::with_chunk_size`].
    #[must_use]
    pub fn with_chunk_size(self, bytes: usize) -> Self {
        Self(self.0.with_chunk_size(bytes))
    }
}

/// A [`file_source::CsvReader`].
#[derive(Debug)]
pub struct CsvReader(file_source::CsvReader);

impl CsvReader {
    /// Reads a table's rows from `files`. See [`file_source::CsvReader::for_table`].
    pub fn for_table(
        table: &BenchmarkTable,
        files: impl IntoIterator<Item = impl Into<PathBuf>>,
        options: &CsvOptions,
    ) -> Result<Self> {
        Ok(Self(file_source::CsvReader::for_table(&table.csv_table(), files, &options.0)?))
    }

    /// Reads one file of changes. See [`file_source::CsvReader::for_changes`].
    pub async fn for_changes(
        file: impl Into<PathBuf>,
        known: &Schema,
        op_column: Option<&str>,
        options: &CsvOptions,
    ) -> Result<Self> {
        Ok(Self(file_source::CsvReader::for_changes(file, known, op_column, &options.0).await?))
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    /// A handle that follows the reading, for a progress bar.
    pub fn progress(&self) -> ReadProgress {
        self.0.progress()
    }

    /// The rows in file order. See [`file_source::CsvReader::into_stream`].
    pub fn into_stream(self) -> CsvStream {
        CsvStream(self.0.into_stream())
    }
}

/// The batches of a [`CsvReader`].
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct CsvStream(file_source::CsvStream);

impl Stream for CsvStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context).map_err(Into::into)
    }
}

/// A [`file_source::CsvWriter`].
#[derive(Debug)]
pub struct CsvWriter(file_source::CsvWriter);

impl CsvWriter {
    /// Creates the file, or empties it if it exists.
    pub fn create(path: impl AsRef<Path>, delimiter: u8) -> Result<Self> {
        Ok(Self(file_source::CsvWriter::create(path, delimiter)?))
    }

    /// Writes a row of column names.
    pub fn write_header(&mut self, schema: &Schema) -> Result<()> {
        Ok(self.0.write_header(schema)?)
    }

    /// Appends the rows of `batch`.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.0.write(batch)?)
    }
}

/// See [`file_source::read_json_lines`].
pub fn read_json_lines(
    path: &Path,
    text: &str,
    known: &Schema,
    options: &CsvOptions,
) -> Result<RecordBatch> {
    Ok(file_source::read_json_lines(path, text, known, &options.0)?)
}
