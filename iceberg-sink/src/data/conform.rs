//! Brings a caller's columns to the table's, without changing a value.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, make_array, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;

use crate::{Error, Result};

/// The children of `source` as `fields` has them. `path` is how their names start in errors.
pub(super) fn columns(source: &StructArray, fields: &Fields, path: &str) -> Result<Vec<ArrayRef>> {
    check_distinct(source.fields())?;
    let mut found = vec![None; fields.len()];
    for (field, column) in source.fields().iter().zip(source.columns()) {
        let Some(at) = position_of(fields, field.name()) else {
            let known: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
            let problem = format!("is not in the table, whose columns are {}", known.join(", "));
            return Err(Error::column(&format!("{path}{}", field.name()), problem));
        };
        found[at] = Some(column);
    }
    let convert_column = |(field, column): (&FieldRef, Option<&ArrayRef>)| {
        let name = format!("{path}{}", field.name());
        let converted = match column {
            Some(column) => convert(column, field.data_type(), &name)?,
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

pub(super) fn check_distinct(fields: &Fields) -> Result<()> {
    let mut names: Vec<_> = fields.iter().map(|field| field.name().to_lowercase()).collect();
    names.sort_unstable();
    match names.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Error::column(&pair[0], "appears twice")),
        None => Ok(()),
    }
}

pub(super) fn position_of(fields: &Fields, name: &str) -> Option<usize> {
    let lowercase = name.to_lowercase();
    let in_any_case = || fields.iter().position(|field| field.name().to_lowercase() == lowercase);
    fields.find(name).map(|(at, _)| at).or_else(in_any_case)
}

fn convert(array: &ArrayRef, to: &DataType, name: &str) -> Result<ArrayRef> {
    use DataType::*;
    let misfit =
        |cause: ArrowError| Error::column(name, format!("has a value that does not fit: {cause}"));
    let through = |step: DataType| convert(&cast(array, &step).map_err(misfit)?, to, name);
    Ok(match (array.data_type(), to) {
        (from, _) if from == to => array.clone(),
        (Null, _) => new_null_array(to, array.len()),
        (Dictionary(_, values), _) => through(values.as_ref().clone())?,
        (LargeList(item) | FixedSizeList(item, _), List(_)) => through(List(item.clone()))?,
        (List(_), List(item)) => {
            let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            let values = convert(&values, item.data_type(), name)?;
            Arc::new(ListArray::try_new(item.clone(), offsets, values, nulls).map_err(misfit)?)
        }
        (Struct(_), Struct(fields)) => {
            let children = columns(array.as_struct(), fields, &format!("{name}."))?;
            Arc::new(
                StructArray::try_new(fields.clone(), children, array.nulls().cloned())
                    .map_err(misfit)?,
            )
        }
        (Map(..), Map(entries, _)) if let Struct(fields) = entries.data_type() => {
            let (_, offsets, pairs, nulls, _) = array.as_map().clone().into_parts();
            let convert_side =
                |(side, field): (&ArrayRef, &Arc<Field>)| convert(side, field.data_type(), name);
            let sides =
                pairs.columns().iter().zip(fields).map(convert_side).collect::<Result<_>>()?;
            let pairs = StructArray::try_new(fields.clone(), sides, None).map_err(misfit)?;
            Arc::new(
                MapArray::try_new(entries.clone(), offsets, pairs, nulls, false).map_err(misfit)?,
            )
        }
        // The number is the instant in UTC either way, so only the label changes.
        (Timestamp(unit, zone), Timestamp(_, wanted)) if zone != wanted => {
            let relabelled =
                array.to_data().into_builder().data_type(Timestamp(*unit, wanted.clone()));
            convert(&make_array(relabelled.build().map_err(misfit)?), to, name)?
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
        (from, _) => return Err(Error::column(name, format!("is {from}, but the table has {to}"))),
    })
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
