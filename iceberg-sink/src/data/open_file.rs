//! One Parquet file that is being written, in memory.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use iceberg::spec::{PrimitiveType, Type};
use key_index::is_mostly_distinct;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::schema::types::ColumnPath;

use super::project::column_with_id;
use super::{IndexBuilder, Layout};
use crate::Result;
use crate::format::{Content, ContentFile, PackedIds, Partition, ROW_ID, RowIds, Scalar};

pub(crate) struct OpenFile {
    layout: Arc<Layout>,
    writer: ArrowWriter<Vec<u8>>,
    nan_counts: HashMap<i32, i64>,
    index: IndexBuilder,
    row_ids: Option<PackedIds>,
}

impl OpenFile {
    /// For rows like `sample`, whose columns have their ids.
    pub(crate) fn new(layout: Arc<Layout>, sample: &RecordBatch) -> Result<Self> {
        let mut properties = layout.parquet.clone().into_builder();
        for (field, column) in sample.schema_ref().fields().iter().zip(sample.columns()) {
            if !column.data_type().is_nested() && is_mostly_distinct(column)? {
                properties = properties.set_column_dictionary_enabled(
                    ColumnPath::new(vec![field.name().clone()]),
                    false,
                );
            }
        }
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let is_float = |kind: &Type| {
            matches!(kind, Type::Primitive(PrimitiveType::Float | PrimitiveType::Double))
        };
        let fields = layout.definition.current_schema().field_id_to_fields().values();
        Ok(Self {
            writer: ArrowWriter::try_new_with_options(Vec::new(), sample.schema(), options)?,
            nan_counts: fields.filter(|it| is_float(&it.field_type)).map(|it| (it.id, 0)).collect(),
            index: IndexBuilder::default(),
            row_ids: None,
            layout,
        })
    }

    pub(crate) fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.writer.write(rows)?;
        let column = |id| column_with_id(rows.schema_ref().fields(), rows.columns(), id);
        for (id, count) in &mut self.nan_counts {
            let values = column(*id).map(|it| Scalar::all_of(&it)).transpose()?;
            *count += values.iter().flatten().filter(|it| it.is_nan()).count() as i64;
        }
        if let Some(key) = &self.layout.key_form {
            self.index.push(
                &Vec::from_iter(key.iter().filter_map(|it| column(it.0))),
                &self.layout.memory,
            )?;
            if let Some(ids) = column(ROW_ID) {
                self.row_ids.get_or_insert_default().extend(ids.as_primitive::<Int64Type>());
            }
        }
        Ok(())
    }

    pub(super) fn size(&self) -> usize {
        self.writer.bytes_written() + self.writer.in_progress_size()
    }

    pub(crate) fn close(
        mut self,
        path: &str,
        partition: Partition,
    ) -> Result<(ContentFile, Vec<u8>)> {
        let (layout, footer) = (&self.layout, self.writer.finish()?);
        let (content, row_count) = (
            std::mem::take(self.writer.inner_mut()),
            footer.file_metadata().num_rows().cast_unsigned(),
        );
        let statistics = layout.metrics.statistics(
            layout.definition.current_schema(),
            &footer,
            &self.nan_counts,
        );
        let file = ContentFile::parquet(
            Content::Data,
            path,
            partition,
            row_count,
            content.len(),
            &statistics,
        );
        if let Some(key) = &layout.key_form {
            file.cache.set_index(key, self.index.finish(&layout.memory)?);
            file.cache.set_row_ids(
                self.row_ids.map_or(RowIds::None, |it| RowIds::keeping(it, &layout.memory)),
            );
        }
        Ok((file, content))
    }
}
