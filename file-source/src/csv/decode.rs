//! A chunk to a batch.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use arrow::{
    array::{Array, ArrayRef, RecordBatch, new_null_array},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Field, SchemaRef},
};

use super::{
    ReadProgress, chunks::Chunk, column::ColumnBuilder, layout::FileLayout, refusal::Refusal,
};
use crate::{Error, Result};

/// How many characters of a bad value an error shows.
const SHOWN_LENGTH: usize = 60;

const NULL_KEY: Refusal = Refusal::invalid("is NULL, but the column is in the key", None);

pub(super) struct Decoder {
    path: PathBuf,
    layout: FileLayout,
    schema: SchemaRef,
    /// The columns that may not be NULL.
    key: Vec<usize>,
}

impl Decoder {
    /// `schema` has a type for each of the layout's columns.
    pub(super) fn new(path: &Path, layout: FileLayout, schema: SchemaRef, key: Vec<usize>) -> Self {
        Self { path: path.to_owned(), layout, schema, key }
    }

    pub(super) fn decode(&self, chunk: &Chunk, progress: &ReadProgress) -> Result<RecordBatch> {
        let (layout, fields) = (&self.layout, self.schema.fields());
        let text = chunk.text(&self.path)?;
        // Empty lines must not reserve a value in every column.
        let capacity = chunk.line_count.min(text.len() / layout.columns.required_count.max(1) + 1);
        let mut builders = Vec::new();
        for (field, column) in fields.iter().zip(&layout.columns.list) {
            if let Some(position) = column.position {
                builders.push((field, position, self.builder(field, capacity)?));
            }
        }

        let mut records = layout.records(&self.path, text, chunk.first_line);
        let mut row_count = 0;
        while layout.advance(&mut records)? {
            for (field, position, builder) in &mut builders {
                let value = records.field(*position);
                if let Err(refusal) = builder.push(value) {
                    return Err(bad_value(&self.path, records.line(), field, value.text, refusal));
                }
            }
            row_count += 1;
        }

        progress.count_blank_rows(records.blank_row_count);
        let mut built = builders.into_iter().map(|(.., mut builder)| builder.finish());
        let mut arrays = Vec::new();
        for (field, column) in fields.iter().zip(&layout.columns.list) {
            arrays.push(match column.position.and_then(|_| built.next()) {
                Some(array) => cast_strictly(&array, field.data_type())?,
                None => new_null_array(field.data_type(), row_count),
            });
        }
        if let Some(&column) = self.key.iter().find(|&&column| arrays[column].null_count() > 0) {
            let mut records = layout.records(&self.path, text, chunk.first_line);
            let mut rows = 0..row_count;
            while layout.advance(&mut records)?
                && rows.next().is_some_and(|row| arrays[column].is_valid(row))
            {}
            let value =
                layout.columns.list[column].position.map_or("", |at| records.field(at).text);
            return Err(bad_value(&self.path, records.line(), &fields[column], value, &NULL_KEY));
        }
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), arrays)?)
    }

    fn builder(&self, field: &Field, capacity: usize) -> Result<Box<dyn ColumnBuilder + '_>> {
        self.layout.spelling.builder_for(field, capacity).ok_or_else(|| Error::unsupported(field))
    }
}

pub(super) fn cast_strictly(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

#[cold]
pub(super) fn bad_value(
    path: &Path,
    line: u64,
    field: &Field,
    text: &str,
    refusal: &Refusal,
) -> Error {
    let mut value = String::new();
    for (count, character) in text.chars().enumerate() {
        if count == SHOWN_LENGTH {
            value.push('…');
            break;
        } else if character.is_control() {
            value.extend(character.escape_default());
        } else {
            value.push(character);
        }
    }
    Error::BadValue {
        path: path.to_owned(),
        line,
        column: field.name().clone(),
        value,
        reason: refusal.reason.to_owned(),
        hint: refusal.hint,
    }
}
