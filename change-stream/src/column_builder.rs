//! Gathers the values of one column.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array,
    ListArray, MapArray, NullBufferBuilder, StringArray, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use crate::Value;

#[derive(Debug)]
pub(crate) struct ColumnBuilder {
    data_type: DataType,
    nulls: NullBufferBuilder,
    values: Values,
    /// Whether a value of another kind than the type's was pushed.
    has_misfit: bool,
}

#[derive(Debug)]
enum Values {
    Booleans(Vec<bool>),
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Decimals(Vec<i128>),
    Bytes { lengths: Vec<usize>, bytes: Vec<u8> },
    Lists { lengths: Vec<usize>, items: Box<ColumnBuilder> },
    Structs(Vec<ColumnBuilder>),
}

impl ColumnBuilder {
    pub(crate) fn new(data_type: &DataType) -> Self {
        let values = match data_type {
            DataType::Boolean => Values::Booleans(Vec::new()),
            DataType::Float32 | DataType::Float64 => Values::Floats(Vec::new()),
            DataType::Decimal128(..) => Values::Decimals(Vec::new()),
            DataType::Utf8 | DataType::Binary => {
                Values::Bytes { lengths: Vec::new(), bytes: Vec::new() }
            }
            DataType::List(item) | DataType::Map(item, _) => {
                Values::Lists { lengths: Vec::new(), items: Box::new(Self::new(item.data_type())) }
            }
            DataType::Struct(fields) => {
                Values::Structs(fields.iter().map(|it| Self::new(it.data_type())).collect())
            }
            _ => Values::Integers(Vec::new()),
        };
        let nulls = NullBufferBuilder::new(0);
        Self { data_type: data_type.clone(), nulls, values, has_misfit: false }
    }

    pub(crate) fn push(&mut self, value: &Value) {
        match (&mut self.values, value) {
            (Values::Booleans(all), Value::Boolean(value)) => all.push(*value),
            (Values::Integers(all), Value::Integer(value)) => all.push(*value),
            (Values::Floats(all), Value::Float(value)) => all.push(*value),
            (Values::Decimals(all), Value::Decimal(value)) => all.push(*value),
            (Values::Bytes { lengths, bytes }, Value::Text(text)) => {
                lengths.push(text.len());
                bytes.extend_from_slice(text.as_bytes());
            }
            (Values::Bytes { lengths, bytes }, Value::Bytes(value)) => {
                lengths.push(value.len());
                bytes.extend_from_slice(value);
            }
            (Values::Lists { lengths, items }, Value::Nested(values)) => {
                lengths.push(values.len());
                values.iter().for_each(|value| items.push(value));
            }
            (Values::Structs(fields), Value::Nested(values)) if fields.len() == values.len() => {
                fields.iter_mut().zip(values).for_each(|(field, value)| field.push(value));
            }
            (_, other) => {
                self.has_misfit |= !matches!(other, Value::Null | Value::Unchanged);
                return self.push_null();
            }
        }
        self.nulls.append_non_null();
    }

    fn push_null(&mut self) {
        match &mut self.values {
            Values::Booleans(all) => all.push(false),
            Values::Integers(all) => all.push(0),
            Values::Floats(all) => all.push(0.0),
            Values::Decimals(all) => all.push(0),
            Values::Bytes { lengths, .. } | Values::Lists { lengths, .. } => lengths.push(0),
            Values::Structs(fields) => fields.iter_mut().for_each(Self::push_null),
        }
        self.nulls.append_null();
    }

    pub(crate) fn finish(mut self) -> Result<ArrayRef, ArrowError> {
        let (data_type, len, nulls) = (&self.data_type, self.nulls.len(), self.nulls.finish());
        let misfit = || ArrowError::InvalidArgumentError(format!("a value is not a {data_type}"));
        if self.has_misfit {
            return Err(misfit());
        }
        let array: ArrayRef = match (self.values, data_type) {
            (Values::Booleans(all), _) => Arc::new(BooleanArray::new(all.into(), nulls)),
            (Values::Integers(all), _) => Arc::new(Int64Array::new(all.into(), nulls)),
            (Values::Floats(all), _) => Arc::new(Float64Array::new(all.into(), nulls)),
            (Values::Decimals(all), _) => {
                Arc::new(Decimal128Array::new(all.into(), nulls).with_data_type(data_type.clone()))
            }
            (Values::Bytes { lengths, bytes }, DataType::Utf8) => {
                Arc::new(StringArray::try_new(offsets(lengths)?, bytes.into(), nulls)?)
            }
            (Values::Bytes { lengths, bytes }, _) => {
                Arc::new(BinaryArray::try_new(offsets(lengths)?, bytes.into(), nulls)?)
            }
            (Values::Lists { lengths, items }, DataType::List(item)) => Arc::new(
                ListArray::try_new(item.clone(), offsets(lengths)?, items.finish()?, nulls)?,
            ),
            (Values::Lists { lengths, items }, DataType::Map(entry, is_sorted)) => {
                let entries = items.finish()?.as_struct_opt().ok_or_else(misfit)?.clone();
                let offsets = offsets(lengths)?;
                Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *is_sorted)?)
            }
            (Values::Structs(columns), DataType::Struct(fields)) => {
                let columns = columns.into_iter().map(Self::finish).collect::<Result<_, _>>()?;
                Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, len)?)
            }
            _ => return Err(misfit()),
        };
        cast_with_options(&array, data_type, &CastOptions { safe: false, ..CastOptions::default() })
    }
}

fn offsets(lengths: Vec<usize>) -> Result<OffsetBuffer<i32>, ArrowError> {
    match lengths.iter().sum::<usize>() {
        total if i32::try_from(total).is_err() => Err(ArrowError::OffsetOverflowError(total)),
        _ => Ok(OffsetBuffer::from_lengths(lengths)),
    }
}
