//! From the columns of a file to those of the table, by their ids.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use iceberg::spec::Transform;

use super::Layout;
use super::layout::MappedName;
use crate::format::{Partition, field_id};
use crate::{Error, Result};

/// The column or struct field with this id, which is NULL wherever its struct is.
pub(super) fn column_with_id(fields: &Fields, columns: &[ArrayRef], id: i32) -> Option<ArrayRef> {
    fields.iter().zip(columns).find_map(|(field, column)| match column.as_struct_opt() {
        _ if field_id(field) == Some(id) => Some(column.clone()),
        Some(nested) => column_with_id(nested.fields(), &nested.flatten().1, id),
        None => None,
    })
}

/// The id of a file's column, and the names of its fields.
pub(super) fn identify<'a>(
    field: &Field,
    names: &'a [MappedName],
) -> (Option<i32>, &'a [MappedName]) {
    let mapped = names.iter().find(|it| it.names.contains(field.name()));
    (field_id(field).or(mapped.and_then(|it| it.field_id)), mapped.map_or(&[], |it| &it.fields))
}

/// For the rows of one file.
pub(super) struct Projection<'a> {
    pub(super) layout: &'a Layout,
    pub(super) partition: &'a Partition,
}

impl Projection<'_> {
    pub(super) fn columns(
        &self,
        stored: &StructArray,
        wanted: &Fields,
        names: &[MappedName],
    ) -> Result<Vec<ArrayRef>> {
        let found = Vec::from_iter(stored.fields().iter().map(|it| identify(it, names)));
        let column = |field: &FieldRef| match found.iter().position(|it| it.0 == field_id(field)) {
            Some(at) => self.convert(stored.column(at), field.data_type(), found[at].1),
            None => self.missing(field, stored.len()),
        };
        wanted.iter().map(column).collect()
    }

    fn missing(&self, field: &Field, len: usize) -> Result<ArrayRef> {
        let spec = self.layout.definition.partition_spec_by_id(self.partition.spec_id);
        let mut values = spec.into_iter().flat_map(|it| it.fields()).zip(&self.partition.values);
        if let Some((_, value)) = values.find(|(it, _)| {
            it.transform == Transform::Identity && Some(it.source_id) == field_id(field)
        }) {
            return value.repeated(field.data_type(), len);
        }
        let default = self.layout.conformer().default(field, |it| &it.initial_default, len)?;
        Ok(default.unwrap_or_else(|| new_null_array(field.data_type(), len)))
    }

    fn convert(&self, stored: &ArrayRef, to: &DataType, names: &[MappedName]) -> Result<ArrayRef> {
        let part = |values: &ArrayRef, field: &Field| {
            let mapped = names.iter().find(|it| it.names.contains(field.name()));
            self.convert(values, field.data_type(), mapped.map_or(&[], |it| &it.fields))
        };
        Ok(match (stored.data_type(), to) {
            (DataType::Struct(_), DataType::Struct(fields)) => {
                let children = self.columns(stored.as_struct(), fields, names)?;
                Arc::new(StructArray::try_new(fields.clone(), children, stored.nulls().cloned())?)
            }
            (DataType::List(_), DataType::List(item)) => {
                let (_, offsets, values, nulls) = stored.as_list::<i32>().clone().into_parts();
                Arc::new(ListArray::try_new(item.clone(), offsets, part(&values, item)?, nulls)?)
            }
            (DataType::Map(..), DataType::Map(entries, _))
                if let DataType::Struct(fields) = entries.data_type() =>
            {
                let (_, offsets, pairs, nulls, _) = stored.as_map().clone().into_parts();
                let sides = pairs
                    .columns()
                    .iter()
                    .zip(fields)
                    .map(|(side, it)| part(side, it))
                    .collect::<Result<_>>()?;
                let pairs = StructArray::try_new(fields.clone(), sides, None)?;
                Arc::new(MapArray::try_new(entries.clone(), offsets, pairs, nulls, false)?)
            }
            (from, _) if from.is_nested() || to.is_nested() => {
                return Err(Error::data(format!("a file has {from} where the table has {to}")));
            }
            _ => cast_with_options(
                stored,
                to,
                &CastOptions { safe: false, ..CastOptions::default() },
            )?,
        })
    }
}
