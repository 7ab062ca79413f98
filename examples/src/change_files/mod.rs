//! Files of rows or changes: Parquet, JSON Lines and CSV.

mod annotations;
mod parquet;
mod parquet_shape;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use futures::TryStreamExt;
use pixels_benchdefs::{CsvOption, CsvOptions, CsvReader, read_json_lines};
use tokio::task::spawn_blocking;

use crate::process::UsageError;
use crate::text::read_text;
pub use annotations::{gather_previous_key, mark_unchanged};

/// What only the user can know about a CSV file.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Text files")]
pub struct CsvFlags {
    /// The character between fields, or `tab` [default: whichever fits]
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<String>,
    /// A strftime pattern such as `%d/%m/%Y %H:%M`, or `epoch-millis`; repeatable
    #[arg(long, value_name = "FORMAT")]
    timestamp_format: Vec<String>,
    /// The zone of timestamps that name none, such as `Asia/Shanghai` [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    time_zone: Option<String>,
    /// `.` or `,`, for numbers such as `1,234` that could be read either way
    #[arg(long, value_name = "MARK")]
    decimal_mark: Option<String>,
    /// The encoding of files without a byte-order mark [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

impl CsvFlags {
    /// The reader's options.
    pub fn options(&self) -> Result<CsvOptions, UsageError> {
        let build = || {
            let options = CsvOptions::new();
            let options = self.delimiter.iter().try_fold(options, |o, v| o.with_delimiter(v))?;
            let options = self.time_zone.iter().try_fold(options, |o, v| o.with_time_zone(v))?;
            let options = self.encoding.iter().try_fold(options, |o, v| o.with_encoding(v))?;
            let options =
                self.decimal_mark.iter().try_fold(options, |o, v| o.with_decimal_mark(v))?;
            self.timestamp_format.iter().try_fold(options, |o, v| o.with_timestamp_format(v))
        };
        build().map_err(|error| UsageError(name_flag(error).to_string()))
    }
}

/// Adds to a CSV error the flag that may resolve it.
pub fn name_flag(error: pixels_benchdefs::Error) -> anyhow::Error {
    let flag = match error.hint() {
        Some(CsvOption::Delimiter) => "--delimiter",
        Some(CsvOption::TimestampFormat) => "--timestamp-format",
        Some(CsvOption::TimeZone) => "--time-zone",
        Some(CsvOption::DecimalMark) => "--decimal-mark",
        Some(CsvOption::Encoding) => "--encoding",
        _ => return error.into(),
    };
    anyhow!("{error} (see {flag})")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Format {
    Csv,
    JsonLines,
    Parquet,
}

impl Format {
    fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        match name.trim_end_matches(".gz").rsplit('.').next() {
            Some("parquet" | "parq" | "pq") => Self::Parquet,
            Some("jsonl" | "ndjson" | "json") => Self::JsonLines,
            _ => Self::Csv,
        }
    }
}

/// The content of one file.
#[derive(Debug)]
pub struct FileRows {
    /// The columns, which an empty file has too.
    pub schema: SchemaRef,
    /// The rows, in order.
    pub batches: Vec<RecordBatch>,
    /// How many rows were passed over because all their fields are empty.
    pub blank_row_count: u64,
}

/// Reads files for one table.
#[derive(Debug, Clone)]
pub struct ChangeFileReader {
    /// The table's columns, whose types the file's values are read as. None for a new table.
    pub known: SchemaRef,
    /// Further columns of the table, which a file has only if it names them.
    pub optional: SchemaRef,
    /// The column that holds the operation.
    pub op_column: Option<String>,
    /// How to read CSV.
    pub csv: CsvOptions,
}

impl ChangeFileReader {
    /// Reads a whole file, in the format that its extension names. Any other is taken for CSV.
    pub async fn read(&self, path: &Path) -> Result<FileRows> {
        let rows = self.read_known(path).await?;
        let typed = |field: &FieldRef| match field_named(&self.optional, field.name()) {
            Some(column) => column.clone().with_nullable(true),
            None => field.as_ref().clone(),
        };
        let schema = Schema::new(rows.schema.fields().iter().map(typed).collect::<Vec<_>>());
        rows.converted(Arc::new(schema), cast_exactly).with_context(|| path.display().to_string())
    }

    async fn read_known(&self, path: &Path) -> Result<FileRows> {
        let (file, reader, format) = (path.to_owned(), self.clone(), Format::of(path));
        let read_whole = match format {
            Format::Csv => return self.read_csv(path).await.map_err(name_flag),
            Format::JsonLines => Self::read_json,
            Format::Parquet => Self::read_parquet,
        };
        spawn_blocking(move || read_whole(&reader, &file)).await?
    }

    fn read_parquet(&self, path: &Path) -> Result<FileRows> {
        parquet::read(path, &self.known).with_context(|| path.display().to_string())
    }

    fn read_json(&self, path: &Path) -> Result<FileRows> {
        let text = read_text(path).with_context(|| path.display().to_string())?;
        let rows = read_json_lines(path, &text, &self.known, &self.csv).map_err(name_flag)?;
        Ok(FileRows { schema: rows.schema(), batches: vec![rows], blank_row_count: 0 })
    }

    /// The columns of a new table for this file, whose `key` must not lose a digit.
    ///
    /// # Errors
    ///
    /// If it is a text file with no rows, or no value in a `sequence` column, which would be text
    /// for good.
    pub async fn new_schema(
        &self,
        path: &Path,
        key: &[String],
        sequence: &[String],
    ) -> Result<SchemaRef> {
        let rows = self.read(path).await?;
        // That one file has no NULL in a column says nothing about the next.
        let with_float_key_as = |key_type: Option<DataType>| {
            let is_key =
                |field: &Field| key.iter().any(|name| name.eq_ignore_ascii_case(field.name()));
            let retyped = |field: &FieldRef| {
                let own = field.data_type();
                let data_type =
                    key_type.as_ref().filter(|_| own.is_floating() && is_key(field)).unwrap_or(own);
                field.as_ref().clone().with_data_type(data_type.clone()).with_nullable(true)
            };
            Arc::new(Schema::new(rows.schema.fields().iter().map(retyped).collect::<Vec<_>>()))
        };
        let (inferred, whole) = (with_float_key_as(None), with_float_key_as(Some(DataType::Int64)));
        if Format::of(path) == Format::Parquet {
            return Ok(inferred);
        }
        ensure!(
            rows.batches.iter().any(|batch| batch.num_rows() > 0),
            "{} has no rows to tell a new table's types from; start with a file that has",
            path.display()
        );
        for field in sequence.iter().filter_map(|name| field_named(&rows.schema, name)) {
            ensure!(
                rows.batches
                    .iter()
                    .any(|batch| batch[field.name()].null_count() < batch.num_rows()),
                "{} has no value to tell the type of the sequence column `{}` from; start with a \
                 file that has",
                path.display(),
                field.name()
            );
        }
        // `1.0` is how a data frame writes the id 1, but `1.10` and `1.1` are two ids.
        let is_whole = inferred == whole
            || Self { known: whole.clone(), ..self.clone() }.read(path).await.is_ok();
        Ok(if is_whole { whole } else { with_float_key_as(Some(DataType::Utf8)) })
    }

    async fn read_csv(&self, path: &Path) -> pixels_benchdefs::Result<FileRows> {
        let reader =
            CsvReader::for_changes(path, &self.known, self.op_column.as_deref(), &self.csv).await?;
        let (schema, progress) = (reader.schema(), reader.progress());
        let batches = reader.into_stream().try_collect().await?;
        Ok(FileRows { schema, batches, blank_row_count: progress.blank_rows() })
    }
}

impl FileRows {
    /// The same rows with the columns of `schema`, each made by `convert` from the one in its place.
    fn converted(
        self,
        schema: SchemaRef,
        convert: impl Fn(&ArrayRef, &Field) -> Result<ArrayRef>,
    ) -> Result<Self> {
        let convert_batch = |batch: RecordBatch| {
            let columns = schema.fields().iter().zip(batch.columns()).map(|(field, column)| {
                if column.data_type() == field.data_type() {
                    return Ok(Arc::clone(column));
                }
                convert(column, field).with_context(|| format!("column `{}`", field.name()))
            });
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(
                schema.clone(),
                columns.collect::<Result<_>>()?,
                &options,
            )?)
        };
        let batches = self.batches.into_iter().map(convert_batch).collect::<Result<_>>()?;
        Ok(Self { schema, batches, blank_row_count: self.blank_row_count })
    }
}

/// The column called `name`, in any letter case.
pub fn field_named<'a>(schema: &'a Schema, name: &str) -> Option<&'a Field> {
    let is_named = |own: &str| match own.is_ascii() && name.is_ascii() {
        true => own.eq_ignore_ascii_case(name),
        false => own.to_lowercase() == name.to_lowercase(),
    };
    schema.fields().iter().map(AsRef::as_ref).find(|field| is_named(field.name()))
}

fn cast_exactly(column: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let options = arrow::compute::CastOptions { safe: false, ..Default::default() };
    Ok(arrow::compute::cast_with_options(column, field.data_type(), &options)?)
}
