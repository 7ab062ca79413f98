//! The columns that the feed adds to a table's own.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringViewArray,
    TimestampMicrosecondArray,
};
use arrow::compute::{cast, filter_record_batch, not};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};

use crate::protocol::Layout;
use crate::schema::instant_type;
use crate::{CHANGE_TYPE_COLUMN, COMMIT_TIMESTAMP_COLUMN, COMMIT_VERSION_COLUMN, Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ChangeType {
    Insert,
    Delete,
    Preimage,
    Postimage,
}

impl ChangeType {
    fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Delete => "delete",
            Self::Preimage => "update_preimage",
            Self::Postimage => "update_postimage",
        }
    }
}

pub(super) fn change_type_field() -> Field {
    Field::new(CHANGE_TYPE_COLUMN, DataType::Utf8View, true)
}

pub(super) fn feed_schema(layout: &Layout) -> SchemaRef {
    let time = instant_type();
    let added = [
        change_type_field(),
        Field::new(COMMIT_VERSION_COLUMN, DataType::Int64, false),
        Field::new(COMMIT_TIMESTAMP_COLUMN, time, false),
    ];
    Arc::new(Schema::new(
        layout.rows_schema.fields().iter().cloned().chain(added.map(Arc::new)).collect::<Vec<_>>(),
    ))
}

/// `rows` with the type of each as a last column, as change files have them.
pub(crate) fn with_change_types(
    rows: &RecordBatch,
    types: impl IntoIterator<Item = ChangeType>,
) -> Result<RecordBatch> {
    let types: ArrayRef =
        Arc::new(StringViewArray::from_iter_values(types.into_iter().map(ChangeType::name)));
    let fields: Vec<FieldRef> =
        rows.schema_ref().fields().iter().cloned().chain([change_type_field().into()]).collect();
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), [rows.columns(), &[types]].concat())?)
}

/// `rows`, which end with their change types, in the feed's `schema`.
pub(super) fn with_commit(
    schema: &SchemaRef,
    rows: &RecordBatch,
    version: u64,
    time_millis: i64,
) -> Result<RecordBatch> {
    let len = rows.num_rows();
    let commit: [ArrayRef; 2] = [
        Arc::new(Int64Array::from_value(version.cast_signed(), len)),
        Arc::new(
            TimestampMicrosecondArray::from_value(time_millis.saturating_mul(1000), len)
                .with_timezone("UTC"),
        ),
    ];
    Ok(RecordBatch::try_new(schema.clone(), [rows.columns(), &commit].concat())?)
}

/// The deletes and pre-images of `batches`, and then the other rows.
pub(crate) fn removals_first(batches: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
    let (mut removals, mut additions) = (Vec::new(), Vec::new());
    for batch in batches {
        let types = batch
            .column_by_name(CHANGE_TYPE_COLUMN)
            .ok_or_else(|| Error::column(CHANGE_TYPE_COLUMN, "is missing from the feed's rows"))?;
        let names = [ChangeType::Delete, ChangeType::Preimage].map(|kind| Some(kind.name()));
        let is_removal: BooleanArray = cast(types, &DataType::Utf8View)?
            .as_string_view()
            .iter()
            .map(|name| Some(names.contains(&name)))
            .collect();
        removals.push(filter_record_batch(batch, &is_removal)?);
        additions.push(filter_record_batch(batch, &not(&is_removal)?)?);
    }
    removals.append(&mut additions);
    Ok(removals)
}
