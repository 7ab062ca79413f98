//! Buckets in the table: the column that pixels-spark partitions by, and the keys of a shard.

use std::num::NonZeroU32;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use change_stream::{KeyShard, field_named};
use pixels_metadata::{BUCKET_COLUMN, TableDefinition, bucket_ids, spark_bucket_ids};

use crate::{Result, Shard};

/// Adds `_pixels_bucket_id` to the rows for a table that has it.
#[derive(Debug, Clone)]
pub struct BucketColumn {
    /// Empty if the table has no such column.
    key: Vec<String>,
    counts: (NonZeroU32, NonZeroU32),
}

impl BucketColumn {
    /// For a table with these columns and this key. `counts` are as for
    /// [`bucket_id_counts`](crate::CdcSourceBuilder::bucket_id_counts).
    pub fn new(table: &Schema, key: &[String], counts: (NonZeroU32, NonZeroU32)) -> Self {
        let key = field_named(table, BUCKET_COLUMN).map(|_| key.to_vec()).unwrap_or_default();
        Self { key, counts }
    }

    /// `schema` with the column, if it is among `partition_columns`.
    pub fn widen(schema: SchemaRef, partition_columns: &[String]) -> SchemaRef {
        let is_wanted = partition_columns.iter().any(|n| n.eq_ignore_ascii_case(BUCKET_COLUMN));
        if is_wanted && field_named(&schema, BUCKET_COLUMN).is_none() {
            with_bucket_field(&schema)
        } else {
            schema
        }
    }

    /// `rows` with the column, unless they have it or the table does not.
    pub fn add_to(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let schema = rows.schema();
        let column =
            |name: &String| rows.column_by_name(field_named(&schema, name)?.name()).cloned();
        // The sink has the better message for a missing key column.
        let key: Vec<_> = self.key.iter().map(column).collect::<Option<_>>().unwrap_or_default();
        if key.is_empty() || field_named(&schema, BUCKET_COLUMN).is_some() {
            return Ok(rows);
        }
        let mut columns = rows.columns().to_vec();
        let (hashed, stored) = self.counts;
        columns.push(Arc::new(spark_bucket_ids(&key, hashed, stored)?));
        Ok(RecordBatch::try_new(with_bucket_field(&schema), columns)?)
    }
}

/// The keys whose computed bucket is one of `shard`'s.
pub(crate) fn keys_of(
    shard: Shard,
    table: &TableDefinition,
    bucket_count: NonZeroU32,
) -> Result<Option<KeyShard>> {
    let key = table.schema().project(table.key_positions())?;
    let columns = table.key_positions().iter().map(|&at| &table.columns()[at]);
    let columns: Vec<_> =
        columns.map(|it| format!("{}:{}", it.name().to_lowercase(), it.pixels_type())).collect();
    let scheme = format!("pixels {bucket_count} {}", columns.join(","));
    Ok(KeyShard::new(shard.index(), shard.count(), &scheme, move |stored| {
        // The server hashes a key in the width that the source has, and the table's may be wider.
        let as_sent = |(column, field): (&ArrayRef, &FieldRef)| match field.data_type() {
            sent if sent.is_numeric() => cast(column, sent),
            _ => Ok(column.clone()),
        };
        let columns =
            stored.iter().zip(key.fields()).map(as_sent).collect::<Result<Vec<_>, _>>()?;
        Ok(bucket_ids(&columns, bucket_count)?.unary(i32::cast_unsigned))
    }))
}

fn with_bucket_field(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(
        schema.fields().iter().cloned().chain([bucket_field()]).collect::<Vec<_>>(),
    ))
}

pub(crate) fn bucket_field() -> FieldRef {
    Arc::new(Field::new(BUCKET_COLUMN, DataType::Int32, true))
}
