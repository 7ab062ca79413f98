//! The rows of one file.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, SchemaRef};
use change_stream::BoxError;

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

impl FileRows {
    /// The same rows with the columns of `schema`, each made by `convert` from the one in its place.
    pub(crate) fn converted(
        self,
        schema: SchemaRef,
        convert: impl Fn(&ArrayRef, &Field) -> Result<ArrayRef, BoxError>,
    ) -> Result<Self, BoxError> {
        let convert_batch = |batch: RecordBatch| -> Result<_, BoxError> {
            let columns = schema.fields().iter().zip(batch.columns()).map(|(field, column)| {
                if column.data_type() == field.data_type() {
                    return Ok(Arc::clone(column));
                }
                convert(column, field)
                    .map_err(|cause| format!("column `{}`: {cause}", field.name()))
            });
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(
                schema.clone(),
                columns.collect::<Result<_, _>>()?,
                &options,
            )?)
        };
        let batches = self.batches.into_iter().map(convert_batch).collect::<Result<_, _>>()?;
        Ok(Self { schema, batches, blank_row_count: self.blank_row_count })
    }
}

pub(crate) fn cast_exactly(column: &ArrayRef, field: &Field) -> Result<ArrayRef, BoxError> {
    let options = arrow::compute::CastOptions { safe: false, ..Default::default() };
    Ok(arrow::compute::cast_with_options(column, field.data_type(), &options)?)
}
