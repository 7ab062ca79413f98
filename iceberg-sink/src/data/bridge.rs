//! Between the Arrow version that callers use and the older one of the `iceberg` crate. A round
//! trip through Arrow's stream format costs one copy, and needs no unsafe code.

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};

use crate::{BoxError, Error, Result};

pub(super) fn batch_to_old(rows: &RecordBatch) -> Result<arrow58::array::RecordBatch> {
    let convert = || -> Result<_, BoxError> {
        let mut writer = arrow::ipc::writer::StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
        writer.write(rows)?;
        let mut bytes = writer.into_inner()?.into();
        let batch = arrow58::ipc::reader::StreamDecoder::new().decode(&mut bytes)?;
        Ok(batch.ok_or("the batch was lost in conversion")?)
    };
    convert().map_err(Error::Data)
}

pub(super) fn schema_to_old(schema: Schema) -> Result<arrow58::datatypes::SchemaRef> {
    Ok(batch_to_old(&RecordBatch::new_empty(schema.into()))?.schema())
}

pub(super) fn schema_to_new(schema: &arrow58::datatypes::Schema) -> Result<SchemaRef> {
    let convert = || -> Result<_, BoxError> {
        let bytes =
            arrow58::ipc::writer::StreamWriter::try_new(Vec::new(), schema)?.into_inner()?;
        Ok(arrow::ipc::reader::StreamReader::try_new(&bytes[..], None)?.schema())
    };
    convert().map_err(Error::Data)
}
