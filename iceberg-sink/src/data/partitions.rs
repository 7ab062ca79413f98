//! Groups a batch's rows by partition, and names the partitions' folders.

use std::collections::HashMap;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use chrono::NaiveDate;
use iceberg::spec::{PrimitiveType, Transform};
use lake_store::partition_folder;

use super::Layout;
use super::project::column_with_id;
use crate::format::{Partition, Partitioning, Scalar, transformed};
use crate::{Error, Result};

pub(crate) const NO_PARTITION: &str = "has a value that is too far out to be given a partition";

/// For a new file, in folders such as `day=2026-01-31`.
pub(super) fn new_path(layout: &Layout, partition: &Partition, suffix: &str) -> Result<String> {
    let (partitioning, mut path) =
        (Partitioning::of(&layout.definition, partition.spec_id)?, layout.data_folder.clone());
    for ((field, kind), value) in
        partitioning.spec.fields().iter().zip(partitioning.value_types()).zip(&partition.values)
    {
        let value = match (value, field.transform) {
            (Scalar::Null, _) => b"null".into(),
            (Scalar::Bytes(bytes), _) => bytes.clone(),
            (Scalar::Float(bits), _) => format!("{:?}", f64::from_bits(*bits)).into(),
            (Scalar::Integer(days), _)
                if *kind == PrimitiveType::Date
                    && let Some(date) = NaiveDate::from_epoch_days(*days as i32) =>
            {
                date.to_string().into()
            }
            (Scalar::Integer(months), Transform::Month) => {
                format!("{}-{:02}", 1970 + months.div_euclid(12), months.rem_euclid(12) + 1).into()
            }
            (Scalar::Integer(years), Transform::Year) => (1970 + years).to_string().into(),
            (Scalar::Integer(number), _) => number.to_string().into_bytes(),
        };
        path.extend(["/", &partition_folder(&field.name, &value)]);
    }
    Ok(format!("{path}/{}{suffix}", uuid::Uuid::new_v4()))
}

/// A partition field's column, and each row's value if it can have one.
type FieldValues<'a> = (&'a str, Vec<Option<Scalar>>);

fn values_of<'a>(layout: &'a Layout, rows: &RecordBatch) -> Result<Vec<FieldValues<'a>>> {
    let Partitioning { spec, schema, types } = &layout.partitioning;
    let mut columns = Vec::new();
    for (field, (kind, _)) in spec.fields().iter().zip(types) {
        let values =
            match column_with_id(rows.schema_ref().fields(), rows.columns(), field.source_id) {
                Some(column) => Scalar::all_of(&column)?,
                None => vec![Scalar::Null; rows.num_rows()],
            };
        let name = schema.name_by_field_id(field.source_id).unwrap_or(&field.name);
        columns.push((
            name,
            values.into_iter().map(|it| transformed(field.transform, kind, it)).collect(),
        ));
    }
    Ok(columns)
}

/// The rows that can have no partition, each with the column at fault.
pub(crate) fn unpartitionable<'a>(
    layout: &'a Layout,
    rows: &RecordBatch,
) -> Result<Vec<(usize, &'a str)>> {
    let columns = values_of(layout, rows)?;
    let faults = columns.iter().flat_map(|(name, values)| {
        (0..values.len()).filter(|row| values[*row].is_none()).map(|row| (row, *name))
    });
    Ok(faults.collect())
}

/// Each partition with its rows, in the order in which they first appear.
pub(super) fn split(layout: &Layout, rows: &RecordBatch) -> Result<Vec<(Partition, RecordBatch)>> {
    let (spec_id, mut columns) = (layout.partitioning.spec.spec_id(), values_of(layout, rows)?);
    if columns.is_empty() {
        return Ok(vec![(Partition { spec_id, values: Vec::new() }, rows.clone())]);
    }
    let (mut numbers, mut groups, mut values) =
        (HashMap::new(), Vec::<(_, Vec<u32>)>::new(), Vec::new());
    for row in 0..rows.num_rows() {
        values.clear();
        for (name, column) in &mut columns {
            values.push(column[row].take().ok_or_else(|| Error::column(name, NO_PARTITION))?);
        }
        let number = numbers.get(&values).copied().unwrap_or_else(|| {
            numbers.insert(values.clone(), groups.len());
            groups.push((Partition { spec_id, values: values.clone() }, Vec::new()));
            groups.len() - 1
        });
        groups[number].1.push(row as u32);
    }
    let take = |(partition, group): (_, Vec<u32>)| {
        Ok((partition, take_record_batch(rows, &UInt32Array::from(group))?))
    };
    groups.into_iter().map(take).collect()
}
