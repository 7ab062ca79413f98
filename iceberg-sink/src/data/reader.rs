//! Reads some columns of some rows of a Parquet file.

use std::sync::Arc;

use arrow::array::{
    AsArray, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch, StructArray,
};
use arrow::datatypes::{FieldRef, Fields, Int64Type, Schema, SchemaRef};
use futures::TryStreamExt;
use lake_store::ParquetFile;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use parquet::arrow::async_reader::ParquetRecordBatchStream;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};

use super::project::{Projection, identify};
use super::{Layout, LiveFile};
use crate::format::{ContentFile, LAST_UPDATED_ID, ROW_ID, field_id};
use crate::{Error, Result};

const BATCH_ROWS: usize = 8192;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Rows<'a> {
    All,
    /// Those that are not deleted.
    Live,
    At(&'a [u32]),
}

/// Its futures decode as they go, so they belong off the runtime.
#[derive(Debug, Clone)]
pub(crate) struct Reader {
    layout: Arc<Layout>,
    pub(crate) schema: SchemaRef,
}

pub(crate) struct Batches {
    reader: Reader,
    file: LiveFile,
    stream: ParquetRecordBatchStream<ParquetFile>,
    /// Of the rows that are yet to come, if they may need their ids.
    positions: std::vec::IntoIter<u32>,
}

impl Reader {
    /// The columns with the ids of `fields`, in those fields' types. The columns of row lineage have the
    /// values that rows inherit.
    pub(crate) fn new(layout: Arc<Layout>, fields: impl IntoIterator<Item = FieldRef>) -> Self {
        Self { layout, schema: Arc::new(Schema::new(Fields::from_iter(fields))) }
    }

    pub(crate) fn of_columns(layout: &Arc<Layout>, columns: &[usize]) -> Self {
        Self::new(layout.clone(), columns.iter().map(|at| layout.schema.fields()[*at].clone()))
    }

    pub(crate) async fn open(&self, file: &LiveFile, rows: Rows<'_>) -> Result<Batches> {
        let footer = self.footer(file, matches!(rows, Rows::At(_))).await?;
        let ids = Vec::from_iter(
            footer.schema().fields().iter().map(|it| identify(it, &self.layout.name_mapping).0),
        );
        if ids.iter().all(Option::is_none) {
            return Err(Error::data(format!(
                "{} has no column ids, and the table has no name mapping",
                file.file.path
            )));
        }
        let is_wanted = |id: Option<i32>| self.schema.fields().iter().any(|it| field_id(it) == id);
        let columns = ProjectionMask::roots(
            footer.parquet_schema(),
            (0..ids.len()).filter(|at| is_wanted(ids[*at])),
        );
        let row_count =
            usize::try_from(footer.metadata().file_metadata().num_rows()).unwrap_or(usize::MAX);
        if row_count as u64 != file.file.record_count || u32::try_from(row_count).is_err() {
            return Err(Error::data(format!(
                "{} has over 2^32 rows, or another count than its manifest says",
                file.file.path
            )));
        }
        let (chosen, stored) = (chosen_rows(file, rows, row_count), self.stored(file)?);
        let positions =
            is_wanted(Some(ROW_ID)).then(|| Vec::from_iter(chosen.values().set_indices_u32()));
        let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(stored, footer);
        let builder = builder.with_projection(columns).with_batch_size(BATCH_ROWS);
        let stream = builder.with_row_selection(RowSelection::from_filters(&[chosen])).build()?;
        Ok(Batches {
            reader: self.clone(),
            file: file.clone(),
            stream,
            positions: positions.unwrap_or_default().into_iter(),
        })
    }

    pub(crate) async fn read(&self, file: &LiveFile, rows: Rows<'_>) -> Result<Vec<RecordBatch>> {
        let (mut batches, mut all) = (self.open(file, rows).await?, Vec::new());
        while let Some(batch) = batches.next().await? {
            all.push(batch);
        }
        Ok(all)
    }

    /// Whether the file has the column with this id.
    pub(crate) async fn is_stored(&self, file: &LiveFile, id: i32) -> Result<bool> {
        Ok(self
            .footer(file, false)
            .await?
            .schema()
            .fields()
            .iter()
            .any(|it| field_id(it) == Some(id)))
    }

    async fn footer(&self, file: &LiveFile, keeps_footer: bool) -> Result<ArrowReaderMetadata> {
        if let Some(footer) = file.cache.footer.get() {
            return Ok(footer.clone());
        } else if !file.file.is_parquet() {
            let ContentFile { path, format, .. } = &*file.file;
            return Err(Error::Unsupported(format!(
                "{path} is {format}, and this writer reads only Parquet; rewrite the table's files"
            )));
        }
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer =
            ArrowReaderMetadata::load_async(&mut self.stored(file)?, options.clone()).await?;
        let footer = lake_store::int96_in_micros(&footer, options)?.unwrap_or(footer);
        Ok(if keeps_footer { file.cache.footer.get_or_init(|| footer).clone() } else { footer })
    }

    fn stored(&self, file: &LiveFile) -> Result<ParquetFile> {
        self.layout.storage.parquet_file(&file.file.path, file.file.size)
    }
}

fn chosen_rows(file: &LiveFile, rows: Rows, row_count: usize) -> BooleanArray {
    let mut chosen = BooleanBufferBuilder::new(row_count);
    chosen.append_n(row_count, !matches!(rows, Rows::At(_)));
    let mut set = |row: u32, is_chosen| chosen.set_bit(row as usize, is_chosen);
    match rows {
        Rows::All => {}
        Rows::Live => file.deleted.range(..row_count as u32).for_each(|row| set(row, false)),
        Rows::At(positions) => positions.iter().for_each(|row| set(*row, true)),
    }
    chosen.finish().into()
}

impl Batches {
    pub(crate) async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(stored) = self.stream.try_next().await? else { return Ok(None) };
        let (Reader { layout, schema }, file) = (&self.reader, &self.file);
        let projection = Projection { layout, partition: &file.file.partition };
        let mut columns = projection.columns(
            &StructArray::from(stored),
            schema.fields(),
            &layout.name_mapping,
        )?;
        for (field, column) in schema.fields().iter().zip(&mut columns) {
            let own = || column.as_primitive::<Int64Type>().iter();
            let values: Int64Array = match field_id(field) {
                Some(ROW_ID) => own()
                    .zip(&mut self.positions)
                    .map(|(id, row)| id.or(file.first_row_id.map(|it| it + i64::from(row))))
                    .collect(),
                Some(LAST_UPDATED_ID) => {
                    own().map(|it| it.or(file.first_row_id.and(file.sequence))).collect()
                }
                _ => continue,
            };
            *column = Arc::new(values);
        }
        Ok(Some(RecordBatch::try_new(schema.clone(), columns)?))
    }
}
