//! Groups a batch's rows by partition, and names the partitions' folders.

use std::collections::HashMap;

use arrow58::array::{AsArray, RecordBatch, UInt64Array};
use arrow58::compute::take_record_batch;
use arrow58::row::{RowConverter, SortField};
use iceberg::arrow::arrow_struct_to_literal;
use iceberg::spec::{Literal, PrimitiveLiteral, PrimitiveType, Struct};

use super::WriteLayout;
use crate::{Error, Result};

/// File systems allow 255. The manifest, not the folder, says which partition a file is in.
const LONGEST_FOLDER_BYTES: usize = 200;

/// The folders of a partition, such as `day=2026-01-31`.
pub(super) fn folders(layout: &WriteLayout, partition: &Struct) -> Vec<String> {
    let types = layout.partitioner.iter().flat_map(|it| it.partition_type().fields());
    let mut steps = types.map(|field| match field.field_type.as_primitive_type() {
        Some(PrimitiveType::Timestamptz) => 1_000_000,
        Some(PrimitiveType::TimestamptzNs) => 1_000_000_000,
        _ => 1,
    });
    // The `iceberg` crate cannot spell a fraction of a second before 1970.
    let printable = partition.iter().map(|value| match (value, steps.next()) {
        (Some(&Literal::Primitive(PrimitiveLiteral::Long(time @ ..0))), Some(step)) => {
            Some(Literal::long(time / step * step))
        }
        (other, _) => other.cloned(),
    });
    let path = layout.spec.partition_to_path(&printable.collect(), layout.table_schema.clone());
    path.split_terminator('/')
        .map(|name| name[..name.floor_char_boundary(LONGEST_FOLDER_BYTES)].to_owned())
        .collect()
}

/// Each partition with its rows, in the order in which they first appear.
pub(super) fn split(layout: &WriteLayout, rows: RecordBatch) -> Result<Vec<(Struct, RecordBatch)>> {
    let Some(partitioner) = &layout.partitioner else {
        // A spec whose fields have all been dropped keeps a NULL for each.
        return Ok(vec![(layout.spec.fields().iter().map(|_| None).collect(), rows)]);
    };
    let values = partitioner.calculate(&rows)?;
    let columns = values.as_struct().columns();
    let types = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    let keys = RowConverter::new(types.collect())
        .and_then(|it| it.convert_columns(columns))
        .map_err(Error::data)?;

    let (mut numbers, mut groups) = (HashMap::new(), Vec::<Vec<u64>>::new());
    for (row, key) in (0..).zip(&keys) {
        let number = *numbers.entry(key).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[number].push(row);
    }
    let take = |group: Vec<u64>| {
        let first = values.slice(group[0] as usize, 1);
        let Some(Some(Literal::Struct(partition))) =
            arrow_struct_to_literal(&first, partitioner.partition_type())?.pop()
        else {
            return Err(Error::data("a row has no partition"));
        };
        Ok((partition, take_record_batch(&rows, &UInt64Array::from(group)).map_err(Error::data)?))
    };
    groups.into_iter().map(take).collect()
}
