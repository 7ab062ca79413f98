//! How the server spreads a table's changes over its queues.

use std::{num::NonZeroU32, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, Int32Array, Int32Builder},
    datatypes::{Int16Type, Int32Type},
};

use crate::{Error, Result, write_wire_value};

/// The column in which pixels-spark stores a row's bucket, and by which it partitions.
pub const BUCKET_COLUMN: &str = "_pixels_bucket_id";

/// The server's `node.bucket.num` as shipped. No call tells the configured value.
pub const DEFAULT_BUCKET_COUNT: NonZeroU32 = NonZeroU32::new(128).unwrap();

/// The bucket of a key, given the [wire bytes](write_wire_value) of its columns in key order.
///
/// As on the server, the one hash that has no absolute value gives a negative bucket, unless
/// `bucket_count` is a power of two.
pub fn bucket_of(mut key_bytes: &[u8], bucket_count: NonZeroU32) -> i32 {
    // Reading from a slice cannot fail.
    let hash = murmur3::murmur3_32(&mut key_bytes, 0).unwrap_or_default();
    bucket_of_hash(hash.cast_signed(), bucket_count)
}

fn bucket_of_hash(hash: i32, bucket_count: NonZeroU32) -> i32 {
    // The remainder is no further from zero than the hash, so it fits.
    (i64::from(hash.wrapping_abs()) % i64::from(bucket_count.get())) as i32
}

/// Every bucket that [`bucket_of`] can return, the negative one included when there is one.
pub fn all_buckets(bucket_count: NonZeroU32) -> Vec<i32> {
    let count = i32::try_from(bucket_count.get()).unwrap_or(i32::MAX);
    let negative = Some(bucket_of_hash(i32::MIN, bucket_count)).filter(|&bucket| bucket < 0);
    (0..count).chain(negative).collect()
}

/// The value of [`BUCKET_COLUMN`] for each row: its bucket modulo the count, or NULL where a key
/// column is NULL.
///
/// # Errors
///
/// If a column's type has no wire form, or the columns differ in length.
pub fn bucket_ids(key_columns: &[ArrayRef], bucket_count: NonZeroU32) -> Result<Int32Array> {
    buckets_modulo(key_columns, bucket_count, bucket_count)
}

fn buckets_modulo(
    key_columns: &[ArrayRef],
    bucket_count: NonZeroU32,
    modulus: NonZeroU32,
) -> Result<Int32Array> {
    let row_count = key_columns.first().map_or(0, |column| column.len());
    if let Some(column) = key_columns.iter().find(|column| column.len() != row_count) {
        return Err(Error::Unencodable {
            data_type: column.data_type().clone(),
            reason: "the key columns differ in length".to_owned(),
        });
    }
    let nulls: Vec<_> = key_columns.iter().filter_map(|column| column.logical_nulls()).collect();

    let mut ids = Int32Builder::with_capacity(row_count);
    let mut key = Vec::new();
    for row in 0..row_count {
        if nulls.iter().any(|nulls| nulls.is_null(row)) {
            ids.append_null();
            continue;
        }
        key.clear();
        for column in key_columns {
            write_wire_value(column.as_ref(), row, &mut key)?;
        }
        let bucket = i64::from(bucket_of(&key, bucket_count));
        ids.append_value(bucket.rem_euclid(modulus.get().into()) as i32);
    }
    Ok(ids.finish())
}

/// The value that pixels-spark gives [`BUCKET_COLUMN`] for each row: the bucket on a server that
/// has `server_count`, modulo the job's own `job_count`. It hashes a `smallint` in 4 bytes.
///
/// # Errors
///
/// As [`bucket_ids`].
pub fn spark_bucket_ids(
    key_columns: &[ArrayRef],
    server_count: NonZeroU32,
    job_count: NonZeroU32,
) -> Result<Int32Array> {
    let widened = |column: &ArrayRef| match column.as_primitive_opt::<Int16Type>() {
        Some(shorts) => Arc::new(shorts.unary::<_, Int32Type>(i32::from)),
        None => column.clone(),
    };
    let key_columns: Vec<ArrayRef> = key_columns.iter().map(widened).collect();
    buckets_modulo(&key_columns, server_count, job_count)
}
