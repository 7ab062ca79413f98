//! Files of rows or changes: Parquet, JSON Lines and CSV.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use change_stream::{field_named, same_name};
use futures::TryStreamExt;
use tokio::task::spawn_blocking;

use crate::csv::read_json_lines_without;
use crate::rows::{FileRows, cast_exactly};
use crate::{CsvOptions, CsvReader, Error, Result, parquet, read_text};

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

/// Reads files for one table.
#[derive(Debug, Clone)]
pub struct ChangeFileReader {
    /// The table's columns, whose types the file's values are read as. None for a new table.
    pub known: SchemaRef,
    /// Further columns of the table, which a file has only if it names them.
    pub optional: SchemaRef,
    /// The known columns that the table fills in by itself. JSON has one only if a line names it.
    pub filled_in: Vec<String>,
    /// Each name that a known column has given up, with the one that it has now.
    pub renames: Vec<(String, String)>,
    /// Whether the table follows the file's columns. A number in Parquet then keeps its own type where
    /// the table's cannot hold it.
    pub follows: bool,
    /// The column that holds the operation.
    pub op_column: Option<String>,
    /// How to read CSV.
    pub csv: CsvOptions,
}

/// For a table that does not exist yet.
impl Default for ChangeFileReader {
    fn default() -> Self {
        let none = Arc::new(Schema::empty());
        Self {
            known: none.clone(),
            optional: none,
            filled_in: Vec::new(),
            renames: Vec::new(),
            follows: false,
            op_column: None,
            csv: CsvOptions::new(),
        }
    }
}

impl ChangeFileReader {
    /// Reads values as the types of `table`, whose `optional` columns a file need not have.
    #[must_use]
    pub fn for_table(
        self,
        table: &Schema,
        optional: &[impl AsRef<str>],
        sequence: &[String],
    ) -> Self {
        let typed = table.fields().iter().filter(|it| !it.data_type().is_null()).cloned();
        let (optional, known): (Vec<_>, Vec<_>) =
            typed.partition(|it| optional.iter().any(|name| name.as_ref() == it.name()));
        let [optional, known] = [optional, known].map(|fields| Arc::new(Schema::new(fields)));
        Self { known, optional, csv: self.csv.with_sequence_columns(sequence), ..self }
    }

    /// Reads a whole file, in the format that its extension names. Any other is taken for CSV.
    pub async fn read(&self, path: &Path) -> Result<FileRows> {
        let rows = self.read_known(path).await?;
        let typed = |field: &FieldRef| match field_named(&self.optional, field.name()) {
            Some(column) => column.clone().with_nullable(true),
            None => field.as_ref().clone(),
        };
        let schema = Schema::new(rows.schema.fields().iter().map(typed).collect::<Vec<_>>());
        rows.converted(Arc::new(schema), cast_exactly).map_err(Error::unreadable(path))
    }

    async fn read_known(&self, path: &Path) -> Result<FileRows> {
        let (file, reader, format) = (path.to_owned(), self.clone(), Format::of(path));
        let read_whole = match format {
            Format::Csv => return self.read_csv(path).await,
            Format::JsonLines => Self::read_json,
            Format::Parquet => Self::read_parquet,
        };
        spawn_blocking(move || read_whole(&reader, &file)).await?
    }

    fn read_parquet(&self, path: &Path) -> Result<FileRows> {
        parquet::read(path, &self.known, self.follows).map_err(Error::unreadable(path))
    }

    fn read_json(&self, path: &Path) -> Result<FileRows> {
        let text = read_text(path).map_err(|cause| Error::unreadable(path)(cause.into()))?;
        let read = |omissible: &[String]| {
            read_json_lines_without(path, &text, &self.known, omissible, &self.csv)
        };
        let mut rows = read(&self.filled_in)?;
        let renamed = self.perhaps_renamed(rows.schema_ref());
        if !renamed.is_empty() {
            rows = read(&[renamed, self.filled_in.clone()].concat())?;
        }
        Ok(FileRows { schema: rows.schema(), batches: vec![rows], blank_row_count: 0 })
    }

    /// The known columns whose values a `file` may have under another name, so that their absence
    /// must not be taken for NULL.
    fn perhaps_renamed(&self, file: &Schema) -> Vec<String> {
        let is_unknown = |name: &str| {
            [&self.known, &self.optional].iter().all(|it| field_named(it, name).is_none())
                && !self.op_column.as_ref().is_some_and(|op| same_name(op, name))
        };
        let is_new =
            |name: &str| is_unknown(name) && !self.renames.iter().any(|it| same_name(&it.0, name));
        if self.follows && file.fields().iter().any(|field| is_new(field.name())) {
            return self.known.fields().iter().map(|field| field.name().clone()).collect();
        }
        let named = self.renames.iter().filter(|(old, _)| field_named(file, old).is_some());
        named.map(|(_, new)| new.clone()).collect()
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
            let is_key = |field: &Field| key.iter().any(|name| same_name(name, field.name()));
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
        if !rows.batches.iter().any(|batch| batch.num_rows() > 0) {
            return Err(Error::unreadable(path)(
                "it has no rows to tell a new table's types from; start with a file that has"
                    .to_owned()
                    .into(),
            ));
        }
        for field in sequence.iter().filter_map(|name| field_named(&rows.schema, name)) {
            if !rows.batches.iter().any(|batch| batch[field.name()].null_count() < batch.num_rows())
            {
                return Err(Error::unreadable(path)(format!("it has no value to tell the type of the sequence column `{}` from; start with a \
                 file that has",
                field.name()).into()));
            }
        }
        // `1.0` is how a data frame writes the id 1, but `1.10` and `1.1` are two ids.
        let is_whole = inferred == whole
            || Self { known: whole.clone(), ..self.clone() }.read(path).await.is_ok();
        Ok(if is_whole { whole } else { with_float_key_as(Some(DataType::Utf8)) })
    }

    async fn read_csv(&self, path: &Path) -> Result<FileRows> {
        let reader =
            CsvReader::for_changes(path, &self.known, self.op_column.as_deref(), &self.csv).await?;
        let (schema, progress) = (reader.schema(), reader.progress());
        let batches = reader.into_stream().try_collect().await?;
        Ok(FileRows { schema, batches, blank_row_count: progress.blank_rows() })
    }
}
