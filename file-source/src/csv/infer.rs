//! The schema of a file of changes.

use std::{path::Path, sync::Arc};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::candidates::Candidates;
use super::{
    CsvOptions, ReadProgress, chunks::ChunkReader, column, expected::Expected, layout::FileLayout,
};
use crate::{Error, Result};

pub(super) fn schema(path: &Path, expected: &Expected, options: &CsvOptions) -> Result<SchemaRef> {
    let mut source = ChunkReader::open(path, options, ReadProgress::of(&[])?)?;
    let layout =
        FileLayout::detect(&mut source, expected, options)?.ok_or_else(|| Error::empty(path))?;
    let columns = &layout.columns.list;
    let mut guesses: Vec<(usize, Candidates)> = columns
        .iter()
        .filter(|column| column.known.is_none())
        .filter_map(|column| Some((column.position?, Candidates::ALL)))
        .collect();
    if !guesses.is_empty() {
        scan(&mut source, &layout, &mut guesses)?;
    }

    let mut inferred = guesses.iter().map(|(_, candidates)| candidates.narrowest());
    let mut fields = Vec::new();
    for column in columns {
        let field = column.known.clone().unwrap_or_else(|| {
            Field::new(&column.name, inferred.next().unwrap_or(DataType::Utf8), true)
        });
        if column::builder(field.data_type(), &layout.spelling, 0).is_none() {
            return Err(Error::unsupported(&field));
        }
        fields.push(field);
    }
    Ok(Arc::new(Schema::new(fields)))
}

fn scan(
    source: &mut ChunkReader,
    layout: &FileLayout,
    guesses: &mut [(usize, Candidates)],
) -> Result<()> {
    let mut total_line = None;
    while let Some(chunk) = source.next_chunk(layout.dialect)? {
        let path = source.path();
        let mut records = layout.records(path, chunk.text(path)?, chunk.first_line);
        while layout.advance(&mut records)? {
            let is_total = records.field(0).text.trim().eq_ignore_ascii_case("total")
                && records.fields().any(|field| field.is_blank());
            total_line = is_total.then(|| records.line());
            for (position, candidates) in &mut *guesses {
                candidates.narrow(records.field(*position).text.trim(), &layout.spelling);
            }
        }
    }
    // No type would refuse such a row: its label would just turn the first column into text.
    let reason = "the last row is a total and not data; remove it";
    total_line.map_or(Ok(()), |line| Err(Error::layout(source.path(), line, reason, None)))
}
