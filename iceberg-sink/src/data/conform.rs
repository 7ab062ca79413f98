//! Brings a caller's columns to the table's, without changing a value.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array, make_array,
    new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use change_stream::Rejection;
use iceberg::spec::{Literal, NestedField, Schema};

use crate::format::{Scalar, field_id};
use crate::{Error, Result};

/// Converts arrays to the table's types. The schema supplies default values.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Conformer<'a>(pub(super) &'a Schema);

impl Conformer<'_> {
    /// The children of `source` as `fields` has them. `path` is how their names start in errors.
    pub(super) fn columns(
        self,
        source: &StructArray,
        fields: &Fields,
        path: &str,
    ) -> Result<Vec<ArrayRef>> {
        check_distinct(source.fields())?;
        let mut found = vec![None; fields.len()];
        for (field, column) in source.fields().iter().zip(source.columns()) {
            let Some(at) = position_of(fields, field.name()) else {
                let known: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
                let problem =
                    format!("is not in the table, whose columns are {}", known.join(", "));
                return Err(Error::column(&format!("{path}{}", field.name()), problem));
            };
            found[at] = Some(column);
        }
        let convert_column = |(field, column): (&FieldRef, Option<&ArrayRef>)| {
            let name = format!("{path}{}", field.name());
            let converted = match column {
                Some(column) => self.convert(column, field.data_type(), &name)?,
                None if let Some(default) =
                    self.default(field, |it| &it.write_default, source.len())? =>
                {
                    default
                }
                None if field.is_nullable() => new_null_array(field.data_type(), source.len()),
                None => return Err(Error::column(&name, "is required by the table, but missing")),
            };
            let is_stray_null = |row: usize| converted.is_null(row) && source.is_valid(row);
            match (!field.is_nullable() && converted.null_count() > 0)
                .then(|| (0..source.len()).find(|&row| is_stray_null(row)))
            {
                Some(Some(row)) => Err(Error::column(
                    &name,
                    format!("is required by the table, but NULL in row {}", row + 1),
                )),
                _ => Ok(converted),
            }
        };
        fields.iter().zip(found).map(convert_column).collect()
    }

    pub(crate) fn convert(self, array: &ArrayRef, to: &DataType, name: &str) -> Result<ArrayRef> {
        use DataType::*;
        let misfit = |cause: ArrowError| {
            Error::column(name, format!("has a value that does not fit: {cause}"))
        };
        let through = |step: DataType| self.convert(&cast(array, &step).map_err(misfit)?, to, name);
        Ok(match (array.data_type(), to) {
            (from, _) if from == to => array.clone(),
            (Null, _) => new_null_array(to, array.len()),
            (Dictionary(_, values), _) => through(values.as_ref().clone())?,
            (LargeList(item) | FixedSizeList(item, _), List(_)) => through(List(item.clone()))?,
            (List(_), List(item)) => {
                let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
                let values = self.convert(&values, item.data_type(), name)?;
                Arc::new(ListArray::try_new(item.clone(), offsets, values, nulls).map_err(misfit)?)
            }
            (Struct(_), Struct(fields)) => {
                let children = self.columns(array.as_struct(), fields, &format!("{name}."))?;
                Arc::new(
                    StructArray::try_new(fields.clone(), children, array.nulls().cloned())
                        .map_err(misfit)?,
                )
            }
            (Map(..), Map(entries, _)) if let Struct(fields) = entries.data_type() => {
                let (_, offsets, pairs, nulls, _) = array.as_map().clone().into_parts();
                let convert_side = |(side, field): (&ArrayRef, &Arc<Field>)| {
                    self.convert(side, field.data_type(), name)
                };
                let sides =
                    pairs.columns().iter().zip(fields).map(convert_side).collect::<Result<_>>()?;
                let pairs = StructArray::try_new(fields.clone(), sides, None).map_err(misfit)?;
                Arc::new(
                    MapArray::try_new(entries.clone(), offsets, pairs, nulls, false)
                        .map_err(misfit)?,
                )
            }
            // The number is the instant in UTC either way, so only the label changes.
            (Timestamp(unit, zone), Timestamp(_, wanted)) if zone != wanted => {
                let relabelled =
                    array.to_data().into_builder().data_type(Timestamp(*unit, wanted.clone()));
                self.convert(&make_array(relabelled.build().map_err(misfit)?), to, name)?
            }
            (from, _)
                if (from.is_string() && to.is_string()) || (from.is_binary() && to.is_binary()) =>
            {
                cast(array, to).map_err(misfit)?
            }
            (from, _) if is_same_kind(from, to) => {
                let converted = cast(array, to).map_err(misfit)?;
                let back = arrow::compute::cast(&converted, from).map_err(misfit)?;
                let is_changed =
                    |&row: &usize| back.slice(row, 1).to_data() != array.slice(row, 1).to_data();
                if let Some(row) = (back.to_data() != array.to_data())
                    .then(|| (0..array.len()).find(is_changed))
                    .flatten()
                {
                    let value = array_value_to_string(array, row).map_err(misfit)?;
                    return Err(Error::column(
                        name,
                        format!("has the value {value}, which the table's {to} would round"),
                    ));
                }
                converted
            }
            (from, _) => {
                return Err(Error::column(name, format!("is {from}, but the table has {to}")));
            }
        })
    }

    /// `len` times the default that `pick` chooses, if `field` has one.
    pub(crate) fn default(
        self,
        field: &Field,
        pick: fn(&NestedField) -> &Option<Literal>,
        len: usize,
    ) -> Result<Option<ArrayRef>> {
        let literal = field_id(field).and_then(|id| pick(self.0.field_by_id(id)?).as_ref());
        Ok(Some(match (literal, field.data_type()) {
            (None, _) => return Ok(None),
            (Some(Literal::Primitive(value)), kind) => {
                Scalar::of_literal(value).repeated(kind, len)?
            }
            // A struct's default says only that it is not NULL. Its fields have their own.
            (Some(Literal::Struct(_)), DataType::Struct(fields)) => {
                let child = |it: &FieldRef| {
                    Ok(self
                        .default(it, pick, len)?
                        .unwrap_or_else(|| new_null_array(it.data_type(), len)))
                };
                Arc::new(StructArray::try_new(
                    fields.clone(),
                    fields.iter().map(child).collect::<Result<_>>()?,
                    None,
                )?)
            }
            _ => {
                return Err(Error::column(
                    field.name(),
                    "has a list or a map as its default, which is not supported",
                ));
            }
        }))
    }
}

/// Which of `len` rows make `check` fail, given that some do. It fails itself if the fault is in no row.
pub(crate) fn misfits(
    len: usize,
    check: impl Fn(&UInt32Array) -> Result<()>,
) -> Result<Vec<Rejection>> {
    check(&UInt32Array::from_iter_values(0..0))?;
    let (mut rejections, mut suspects) = (Vec::new(), Vec::from([(0, len as u32)]));
    while let Some((start, end)) = suspects.pop() {
        match check(&UInt32Array::from_iter_values(start..end)) {
            Err(Error::Column { .. }) if end - start > 1 => {
                suspects.extend([(start.midpoint(end), end), (start, start.midpoint(end))])
            }
            Err(Error::Column { column, problem }) => {
                rejections.push(Rejection::new(start as usize, column, problem))
            }
            other => other?,
        }
    }
    Ok(rejections)
}

pub(crate) fn check_distinct(fields: &Fields) -> Result<()> {
    let mut names: Vec<_> = fields.iter().map(|field| field.name().to_lowercase()).collect();
    names.sort_unstable();
    match names.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Error::column(&pair[0], "appears twice")),
        None => Ok(()),
    }
}

pub(crate) fn position_of(fields: &Fields, name: &str) -> Option<usize> {
    fields.find(name).map(|(at, _)| at).or_else(|| change_stream::position_of(fields, name))
}

fn is_same_kind(a: &DataType, b: &DataType) -> bool {
    use DataType::*;
    matches!(
        (a, b),
        (Date32 | Date64, Date32)
            | (Time32(_) | Time64(_), Time64(_))
            | (Timestamp(..), Timestamp(..))
    ) || (a.is_numeric() && b.is_numeric())
}

fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}
