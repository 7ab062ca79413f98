//! Files of changes for a table that is merged by key.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Fields, Schema, SchemaRef};
use change_stream::{field_named, same_name};
use lake_store::Location;

use crate::annotations::{gather_previous_key, mark_unchanged};
use crate::{ChangeFileReader, Error, FileRows, LocalCopy, Result};

/// Reads files into the form that a keyed sink takes. A value that Debezium left out is listed in
/// [`UNCHANGED_COLUMN`](change_stream::ChangeBuilder::UNCHANGED_COLUMN), and a row's former key is
/// put in [`PREVIOUS_KEY_COLUMN`](change_stream::ChangeBuilder::PREVIOUS_KEY_COLUMN).
#[derive(Debug, Clone)]
#[must_use]
pub struct ChangeFiles {
    reader: ChangeFileReader,
    key: Vec<String>,
    previous_key: Vec<String>,
}

impl ChangeFiles {
    /// `previous_key` names the columns that hold a row's former key, in the order of `key`. It may be empty.
    ///
    /// # Errors
    ///
    /// If it has another length than `key`, or names a column that `reader` knows of the table.
    pub fn new(
        mut reader: ChangeFileReader,
        key: &[String],
        previous_key: &[String],
    ) -> Result<Self> {
        if !previous_key.is_empty() && previous_key.len() != key.len() {
            let key = key.join(", ");
            return Err(Error::Invalid(format!("needs a column for each of the key's: {key}")));
        }
        let table = &reader.known;
        if let Some(name) = previous_key.iter().find(|name| field_named(table, name).is_some()) {
            return Err(Error::Invalid(format!("names `{name}`, which is a column of the table")));
        }
        let like_key = |(name, key): (&String, &String)| {
            Some(Arc::new(field_named(table, key)?.clone().with_name(name)))
        };
        let fields =
            table.fields().iter().cloned().chain(previous_key.iter().zip(key).filter_map(like_key));
        reader.known = Arc::new(Schema::new(fields.collect::<Fields>()));
        reader.csv = reader.csv.with_key_columns(key.iter().chain(previous_key));
        Ok(Self { reader, key: key.to_vec(), previous_key: previous_key.to_vec() })
    }

    /// Reads a whole file.
    pub async fn read(&self, file: &Location) -> Result<FileRows> {
        let copy = LocalCopy::of_file(file).await?;
        let rows = self.reader.read(copy.path()).await?;
        annotated(rows, copy.path(), &self.key, &self.previous_key)
    }

    /// The columns of a new table for `file`. See [`ChangeFileReader::new_schema`].
    pub async fn new_schema(
        reader: &ChangeFileReader,
        file: &Location,
        [key, previous_key, sequence]: [&[String]; 3],
    ) -> Result<SchemaRef> {
        let schema =
            reader.new_schema(LocalCopy::of_file(file).await?.path(), key, sequence).await?;
        let is_stored =
            |field: &&FieldRef| !previous_key.iter().any(|it| same_name(it, field.name()));
        Ok(Arc::new(Schema::new(
            schema.fields().iter().filter(is_stored).cloned().collect::<Fields>(),
        )))
    }
}

pub(crate) fn annotated(
    rows: FileRows,
    file: &Path,
    key: &[String],
    previous_key: &[String],
) -> Result<FileRows> {
    let annotate = |batch| gather_previous_key(mark_unchanged(batch, key)?, previous_key, key);
    let batches = rows.batches.into_iter().map(annotate).collect::<Result<_>>();
    Ok(FileRows {
        batches: batches.map_err(|cause| Error::unreadable(file)(cause.into()))?,
        ..rows
    })
}
