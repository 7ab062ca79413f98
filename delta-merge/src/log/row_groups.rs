//! A Parquet file made of new row groups, and of those of another file copied without decoding.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use crate::Result;

pub(super) struct RowGroupWriter {
    file: SerializedFileWriter<Vec<u8>>,
    encoders: ArrowRowGroupWriterFactory,
}

impl RowGroupWriter {
    pub(super) fn new(schema: &SchemaRef) -> Result<Self> {
        // A copied group has no page indexes, so no other may have any.
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?;
        let (file, encoders) = writer.into_serialized_writer()?;
        Ok(Self { file, encoders })
    }

    pub(super) fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let encoders = self.encoders.create_column_writers(self.file.flushed_row_groups().len())?;
        let mut leaves = Vec::new();
        for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            leaves.extend(compute_leaves(field, column)?);
        }
        let mut group = self.file.next_row_group()?;
        for (mut encoder, leaf) in encoders.into_iter().zip(leaves) {
            encoder.write(&leaf)?;
            encoder.close()?.append_to_row_group(&mut group)?;
        }
        group.close()?;
        Ok(())
    }

    pub(super) fn copy(&mut self, file: &Bytes, source: &RowGroupMetaData) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for column in source.columns() {
            let chunk = ColumnCloseResult {
                bytes_written: column.compressed_size().cast_unsigned(),
                rows_written: source.num_rows().cast_unsigned(),
                metadata: column.clone(),
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            group.append_column(file, chunk)?;
        }
        group.close()?;
        Ok(())
    }

    /// The file, and the number of its rows.
    pub(super) fn finish(self) -> Result<(Vec<u8>, i64)> {
        let row_count = self.file.flushed_row_groups().iter().map(RowGroupMetaData::num_rows).sum();
        Ok((self.file.into_inner()?, row_count))
    }
}
