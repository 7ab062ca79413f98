//! The data files of one commit.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use iceberg::spec::{DataFile, Datum, PrimitiveLiteral, Struct};
use iceberg::writer::CurrentFileStatus;
use iceberg::writer::file_writer::location_generator::LocationGenerator;
use iceberg::writer::file_writer::{FileWriter, FileWriterBuilder, ParquetWriter};

use super::{WriteLayout, bridge, partitions};
use crate::{Error, Result};

/// Sizes are checked after this many rows.
const SLICE_ROWS: usize = 8192;
/// What an open file takes for each column before it has a row: dictionary and codec state.
const COLUMN_OVERHEAD_BYTES: usize = 128 << 10;
/// Longer bounds would swell the manifests.
const LONGEST_BOUND_BYTES: usize = 128;

pub(crate) struct FileWriters {
    layout: Arc<WriteLayout>,
    open: HashMap<Struct, ParquetWriter>,
    /// The sizes of the open files.
    open_bytes: usize,
    closed: Vec<DataFile>,
}

impl FileWriters {
    pub(crate) fn new(layout: Arc<WriteLayout>) -> Self {
        Self { layout, open: HashMap::new(), open_bytes: 0, closed: Vec::new() }
    }

    pub(crate) async fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let rows = bridge::batch_to_old(&self.layout.conform(rows)?)?;
        let mut groups = partitions::split(&self.layout, rows)?;
        // The file that is open goes on before another takes its place.
        groups.sort_by_key(|(partition, _)| !self.open.contains_key(partition));
        for (partition, rows) in groups {
            for start in (0..rows.num_rows()).step_by(SLICE_ROWS) {
                let slice = rows.slice(start, SLICE_ROWS.min(rows.num_rows() - start));
                self.write_slice(&partition, &slice).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn finish(mut self) -> Result<Vec<DataFile>> {
        self.close_all().await.map(|()| self.closed)
    }

    async fn write_slice(
        &mut self,
        partition: &Struct,
        rows: &arrow58::array::RecordBatch,
    ) -> Result<()> {
        let mut writer = match self.take(partition) {
            Some(writer) => writer,
            None => self.start(partition).await?,
        };
        writer.write(rows).await?;
        if writer.current_written_size() >= self.layout.target_file_bytes {
            return self.close(partition.clone(), writer).await;
        }
        self.open_bytes += writer.current_written_size();
        self.open.insert(partition.clone(), writer);

        let overhead = self.layout.table_schema.field_id_to_fields().len() * COLUMN_OVERHEAD_BYTES;
        while self.open_bytes + self.open.len().saturating_sub(1) * overhead
            > self.layout.memory_limit
            && let Some((largest, _)) =
                self.open.iter().max_by_key(|(_, it)| it.current_written_size())
            && let largest = largest.clone()
            && let Some(writer) = self.take(&largest)
        {
            self.close(largest, writer).await?;
        }
        Ok(())
    }

    fn take(&mut self, partition: &Struct) -> Option<ParquetWriter> {
        self.open
            .remove(partition)
            .inspect(|writer| self.open_bytes -= writer.current_written_size())
    }

    async fn start(&mut self, partition: &Struct) -> Result<ParquetWriter> {
        if !self.layout.has_fanout {
            self.close_all().await?;
        }
        let WriteLayout { locations, file_io, parquet, .. } = &*self.layout;
        let mut path = partitions::folders(&self.layout, partition);
        path.push(format!("{}.parquet", uuid::Uuid::new_v4()));
        let path = path.join("/");
        Ok(parquet.build(file_io.new_output(locations.generate_location(None, &path))?).await?)
    }

    async fn close_all(&mut self) -> Result<()> {
        self.open_bytes = 0;
        for (partition, writer) in std::mem::take(&mut self.open) {
            self.close(partition, writer).await?;
        }
        Ok(())
    }

    async fn close(&mut self, partition: Struct, writer: ParquetWriter) -> Result<()> {
        for mut builder in writer.close().await? {
            builder.partition(partition.clone()).partition_spec_id(self.layout.spec.spec_id());
            let file = builder.build().map_err(Error::data)?;
            builder
                .lower_bounds(short(file.lower_bounds()))
                .upper_bounds(short(file.upper_bounds()));
            self.closed.push(builder.build().map_err(Error::data)?);
        }
        Ok(())
    }
}

fn short(bounds: &HashMap<i32, Datum>) -> HashMap<i32, Datum> {
    let mut bounds = bounds.clone();
    bounds.retain(|_, bound| match bound.literal() {
        PrimitiveLiteral::String(text) => text.len() <= LONGEST_BOUND_BYTES,
        PrimitiveLiteral::Binary(bytes) => bytes.len() <= LONGEST_BOUND_BYTES,
        _ => true,
    });
    bounds
}
