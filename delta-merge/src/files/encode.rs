//! Rows as the bytes of a Parquet file, with the encodings that suit each column.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Schema};
use key_index::is_mostly_distinct;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use super::batch_bytes;
use crate::Result;
use crate::protocol::Layout;
use crate::schema::to_stored;

/// Small enough for readers to skip by key and to scan in parallel.
const ROW_GROUP_ROWS: usize = 1 << 18;
/// Small, because fetching one old row decodes the whole page that it is in.
pub(super) const PAGE_ROWS: usize = 4096;
const TINY_FILE_ROWS: usize = 256;
const COMPRESSION_SAMPLE_BYTES: usize = 8 << 10;
/// The least saving, in percent, for which a column is compressed.
const LEAST_SAVING: usize = 12;

/// `rows` as a file holds them: the table's columns, its partition columns if it wants them there, and
/// then whatever else `rows` have.
pub(super) fn stored_columns(layout: &Layout, rows: &RecordBatch) -> Result<RecordBatch> {
    let (partitions, count) = (&layout.partition_columns, layout.file_fields.len());
    let materialized = partitions.iter().copied().filter(|_| layout.materializes_partitions);
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for at in (0..count).filter(|at| !partitions.contains(at)).chain(materialized) {
        if let Some(stored) = &layout.file_fields[at] {
            columns.push(to_stored(rows.column(at), stored)?);
            fields.push(stored.clone());
        }
    }
    fields.extend_from_slice(&rows.schema_ref().fields()[count..]);
    columns.extend_from_slice(&rows.columns()[count..]);
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

pub(super) fn encode(rows: &RecordBatch) -> Result<(Vec<u8>, ParquetMetaData)> {
    // For so few rows, setting up dictionaries and page indexes takes longer than the encoding.
    let is_tiny = rows.num_rows() <= TINY_FILE_ROWS;
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(Some(vec![lake_store::proleptic_marker()]))
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_data_page_row_count_limit(PAGE_ROWS);
    if is_tiny {
        properties = properties
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk);
    }
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let path = || ColumnPath::new(vec![field.name().clone()]);
        if !is_tiny && !column.data_type().is_nested() && is_mostly_distinct(column)? {
            properties = properties.set_column_dictionary_enabled(path(), false);
            if is_incompressible(column) {
                properties = properties.set_column_compression(path(), Compression::UNCOMPRESSED);
            }
        }
    }
    // Parquet's bounds leave NaN out, so a reader that trusts them would skip it.
    let with_nan: Vec<_> = rows.columns().iter().map(has_nan).collect();
    if with_nan.contains(&true) {
        let leaves = ArrowSchemaConverter::new().convert(rows.schema_ref())?;
        for (at, leaf) in leaves.columns().iter().enumerate() {
            if with_nan[leaves.get_column_root_idx(at)] {
                properties = properties
                    .set_column_statistics_enabled(leaf.path().clone(), EnabledStatistics::None);
            }
        }
    }
    // Other readers should not be told to use views, which are only this crate's choice.
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut content = Vec::with_capacity(batch_bytes(rows) / 2);
    let mut writer = ArrowWriter::try_new_with_options(&mut content, rows.schema(), options)?;
    writer.write(rows)?;
    let footer = writer.close()?;
    Ok((content, footer))
}

/// Whether Snappy saves next to nothing on values from the middle of the column.
fn is_incompressible(column: &ArrayRef) -> bool {
    let rest = column.slice(column.len() / 2, column.len() - column.len() / 2);
    let mut sample = Vec::with_capacity(COMPRESSION_SAMPLE_BYTES);
    let mut add = |bytes: &[u8]| {
        sample
            .extend_from_slice(&bytes[..bytes.len().min(COMPRESSION_SAMPLE_BYTES - sample.len())]);
        sample.len() < COMPRESSION_SAMPLE_BYTES
    };
    // As Parquet stores it: the length, and then the bytes.
    let mut add_value = |value: &[u8]| add(&(value.len() as u32).to_le_bytes()) && add(value);
    match (rest.data_type(), rest.data_type().primitive_width()) {
        (DataType::Utf8View, _) => rest.as_string_view().bytes_iter().all(&mut add_value),
        (DataType::BinaryView, _) => rest.as_binary_view().bytes_iter().all(&mut add_value),
        (_, Some(4 | 8)) => rest.to_data().buffers().iter().all(|values| add(values)),
        _ => return false,
    };
    let compressed = snap::raw::Encoder::new().compress_vec(&sample);
    compressed.is_ok_and(|it| it.len() * 100 > sample.len() * (100 - LEAST_SAVING))
}

fn has_nan(column: &ArrayRef) -> bool {
    match column.data_type() {
        DataType::Float32 => column
            .as_primitive::<Float32Type>()
            .values()
            .iter()
            .fold(false, |seen, v| seen | v.is_nan()),
        DataType::Float64 => column
            .as_primitive::<Float64Type>()
            .values()
            .iter()
            .fold(false, |seen, v| seen | v.is_nan()),
        nested if nested.is_nested() => {
            column.to_data().child_data().iter().any(|child| has_nan(&make_array(child.clone())))
        }
        _ => false,
    }
}
