//! Arrow columns under construction. Unlike Arrow's builders, they can take back a row.

use std::sync::Arc;

use arrow::{
    array::{
        ArrayRef, BinaryArray, BooleanArray, ListArray, NullBufferBuilder, PrimitiveArray,
        StringArray,
    },
    buffer::{NullBuffer, OffsetBuffer},
    datatypes::{
        ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type,
        Int8Type, Int16Type, Int32Type, Int64Type, Time32MillisecondType, TimestampMicrosecondType,
    },
};
use base64::{Engine, prelude::BASE64_STANDARD};
use pixels_metadata::PixelsType;

use super::{
    decimal::{self, DecimalReader},
    value::{self, Reason},
};
use crate::{ColumnForm, Error, Result, columns::column_name_field, wire::Slot};

const BATCH_TOO_LARGE: Reason = "its batch would pass 2 GiB in one column";

#[derive(Debug)]
pub(super) struct ColumnBuilder {
    pixels_type: PixelsType,
    values: Values,
    nulls: NullBufferBuilder,
    is_key: bool,
    /// Whether an empty value is the empty string, rather than NULL.
    takes_empty: bool,
}

#[derive(Debug)]
enum Values {
    TinyInt(Vec<i8>),
    SmallInt(Vec<i16>),
    Int(Vec<i32>),
    BigInt(Vec<i64>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Boolean(Vec<bool>),
    Decimal(Vec<i128>, DecimalReader),
    Date(Vec<i32>),
    Time(Vec<i32>),
    Timestamp(Vec<i64>),
    String(ByteStrings),
    Binary(ByteStrings),
}

/// Runs `$action` on the values, whichever type they have.
macro_rules! on_values {
    ($values:expr, $name:ident => $action:expr) => {
        match $values {
            Values::TinyInt($name) => $action,
            Values::SmallInt($name) => $action,
            Values::Int($name) | Values::Date($name) | Values::Time($name) => $action,
            Values::BigInt($name) | Values::Timestamp($name) => $action,
            Values::Float($name) => $action,
            Values::Double($name) => $action,
            Values::Boolean($name) => $action,
            Values::Decimal($name, _) => $action,
            Values::String($name) | Values::Binary($name) => $action,
        }
    };
}

impl ColumnBuilder {
    pub(super) fn new(
        pixels_type: PixelsType,
        is_key: bool,
        trusts_null_flag: bool,
        rows: usize,
    ) -> Result<Self> {
        let values = match pixels_type {
            PixelsType::TinyInt => Values::TinyInt(Vec::with_capacity(rows)),
            PixelsType::SmallInt => Values::SmallInt(Vec::with_capacity(rows)),
            PixelsType::Int => Values::Int(Vec::with_capacity(rows)),
            PixelsType::BigInt => Values::BigInt(Vec::with_capacity(rows)),
            PixelsType::Float => Values::Float(Vec::with_capacity(rows)),
            PixelsType::Double => Values::Double(Vec::with_capacity(rows)),
            PixelsType::Boolean => Values::Boolean(Vec::with_capacity(rows)),
            PixelsType::Decimal { precision, scale } => {
                let reader = DecimalReader::new(precision, scale);
                Values::Decimal(Vec::with_capacity(rows), reader)
            }
            PixelsType::Date => Values::Date(Vec::with_capacity(rows)),
            PixelsType::Time => Values::Time(Vec::with_capacity(rows)),
            PixelsType::Timestamp => Values::Timestamp(Vec::with_capacity(rows)),
            PixelsType::String => Values::String(ByteStrings::new(rows)),
            PixelsType::Binary => Values::Binary(ByteStrings::new(rows)),
            other => return Err(Error::internal(format!("no decoder for the type {other}"))),
        };
        // A key is never NULL.
        let takes_empty =
            (is_key || trusts_null_flag) && matches!(values, Values::String(_) | Values::Binary(_));
        Ok(Self { pixels_type, values, nulls: NullBufferBuilder::new(rows), is_key, takes_empty })
    }

    #[inline]
    pub(super) fn holds_byte_strings(&self) -> bool {
        matches!(self.values, Values::String(_) | Values::Binary(_))
    }

    /// The bytes in `slot`, unless they stand for NULL in this column.
    #[inline]
    pub(super) fn non_null<'a>(&self, slot: Slot<'a>) -> Option<&'a [u8]> {
        slot.filter(|bytes| !bytes.is_empty() || self.takes_empty)
    }

    #[inline]
    pub(super) fn push(&mut self, bytes: &[u8], form: ColumnForm) -> Result<(), Reason> {
        match &mut self.values {
            Values::TinyInt(values) => values.push(decimal::integer(bytes, form)?),
            Values::SmallInt(values) => values.push(decimal::integer(bytes, form)?),
            Values::Int(values) => values.push(decimal::integer(bytes, form)?),
            Values::BigInt(values) => values.push(decimal::integer(bytes, form)?),
            Values::Float(values) => values.push(value::float(bytes, form)?),
            Values::Double(values) => values.push(value::double(bytes, form)?),
            Values::Boolean(values) => values.push(value::boolean(bytes)?),
            Values::Decimal(values, reader) => {
                if self.is_key {
                    reader.check_is_told_apart(bytes, form)?;
                }
                values.push(reader.read(bytes, form)?);
            }
            Values::Date(values) => values.push(value::date(bytes, form)?),
            Values::Time(values) => values.push(value::time_millis(bytes, form)?),
            Values::Timestamp(values) => values.push(value::timestamp_micros(bytes, form)?),
            Values::String(values) => values.push(value::text(bytes)?)?,
            Values::Binary(values) if form == ColumnForm::Base64 => {
                values.push(&BASE64_STANDARD.decode(bytes).map_err(|_| "it is not base64")?)?;
            }
            Values::Binary(values) => values.push(bytes)?,
        }
        self.nulls.append_non_null();
        Ok(())
    }

    #[inline]
    pub(super) fn push_null(&mut self) {
        on_values!(&mut self.values, values => values.push_default());
        self.nulls.append_null();
    }

    pub(super) fn truncate(&mut self, row_count: usize) {
        on_values!(&mut self.values, values => values.truncate(row_count));
        self.nulls.truncate(row_count);
    }

    /// Whether two columns of one type end in the same value.
    pub(super) fn ends_like(&self, other: &Self) -> bool {
        use Values::*;
        match (&self.values, &other.values) {
            (TinyInt(a), TinyInt(b)) => a.last() == b.last(),
            (SmallInt(a), SmallInt(b)) => a.last() == b.last(),
            (Int(a), Int(b)) | (Date(a), Date(b)) | (Time(a), Time(b)) => a.last() == b.last(),
            (BigInt(a), BigInt(b)) | (Timestamp(a), Timestamp(b)) => a.last() == b.last(),
            (Float(a), Float(b)) => a.last() == b.last(),
            (Double(a), Double(b)) => a.last() == b.last(),
            (Boolean(a), Boolean(b)) => a.last() == b.last(),
            (Decimal(a, _), Decimal(b, _)) => a.last() == b.last(),
            (String(a), String(b)) | (Binary(a), Binary(b)) => a.last() == b.last(),
            _ => false,
        }
    }

    pub(super) fn finish(mut self) -> Result<ArrayRef> {
        let (nulls, data_type) = (self.nulls.finish(), self.pixels_type.to_arrow());
        match self.values {
            Values::TinyInt(values) => primitive::<Int8Type>(values, nulls, data_type),
            Values::SmallInt(values) => primitive::<Int16Type>(values, nulls, data_type),
            Values::Int(values) => primitive::<Int32Type>(values, nulls, data_type),
            Values::BigInt(values) => primitive::<Int64Type>(values, nulls, data_type),
            Values::Float(values) => primitive::<Float32Type>(values, nulls, data_type),
            Values::Double(values) => primitive::<Float64Type>(values, nulls, data_type),
            Values::Boolean(values) => Ok(Arc::new(BooleanArray::new(values.into(), nulls))),
            Values::Decimal(values, _) => primitive::<Decimal128Type>(values, nulls, data_type),
            Values::Date(values) => primitive::<Date32Type>(values, nulls, data_type),
            Values::Time(values) => primitive::<Time32MillisecondType>(values, nulls, data_type),
            Values::Timestamp(values) => {
                primitive::<TimestampMicrosecondType>(values, nulls, data_type)
            }
            Values::String(values) => values.into_strings(nulls),
            Values::Binary(ByteStrings { offsets, bytes }) => {
                let offsets = OffsetBuffer::new(offsets.into());
                Ok(Arc::new(BinaryArray::try_new(offsets, bytes.into(), nulls)?))
            }
        }
    }
}

fn primitive<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
    data_type: DataType,
) -> Result<ArrayRef> {
    Ok(Arc::new(PrimitiveArray::<T>::try_new(values.into(), nulls)?.with_data_type(data_type)))
}

/// Fills the place of a NULL.
trait PushDefault {
    fn push_default(&mut self);
}

impl<T: Default> PushDefault for Vec<T> {
    #[inline]
    fn push_default(&mut self) {
        self.push(T::default());
    }
}

impl PushDefault for ByteStrings {
    #[inline]
    fn push_default(&mut self) {
        self.offsets.push(self.bytes.len() as i32);
    }
}

#[derive(Debug)]
pub(super) struct ByteStrings {
    offsets: Vec<i32>,
    bytes: Vec<u8>,
}

impl ByteStrings {
    pub(super) fn new(rows: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { offsets, bytes: Vec::with_capacity(rows * 8) }
    }

    #[inline]
    pub(super) fn push(&mut self, value: &[u8]) -> Result<(), Reason> {
        let end = i32::try_from(self.bytes.len() + value.len()).map_err(|_| BATCH_TOO_LARGE)?;
        self.offsets.push(end);
        self.bytes.extend_from_slice(value);
        Ok(())
    }

    fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    fn last(&self) -> Option<&[u8]> {
        self.offsets.last_chunk().map(|&[start, _]| &self.bytes[start as usize..])
    }

    pub(super) fn truncate(&mut self, count: usize) {
        self.offsets.truncate(count + 1);
        self.bytes.truncate(self.offsets[self.len()] as usize);
    }

    pub(super) fn into_strings(self, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let offsets = OffsetBuffer::new(self.offsets.into());
        Ok(Arc::new(StringArray::try_new(offsets, self.bytes.into(), nulls)?))
    }
}

/// A list of column names for each row, NULL where it is empty.
#[derive(Debug)]
pub(super) struct NameLists {
    offsets: Vec<i32>,
    names: ByteStrings,
}

impl NameLists {
    pub(super) fn new() -> Self {
        Self { offsets: vec![0], names: ByteStrings::new(0) }
    }

    pub(super) fn push_name(&mut self, name: &str) -> Result<(), Reason> {
        self.names.push(name.as_bytes())
    }

    #[inline]
    pub(super) fn end_row(&mut self) {
        self.offsets.push(self.names.len() as i32);
    }

    /// Drops the names of a row that was not ended.
    pub(super) fn abandon_row(&mut self) {
        self.names.truncate(self.offsets.last().map_or(0, |&count| count as usize));
    }

    pub(super) fn finish(self) -> Result<ArrayRef> {
        let nulls = self.offsets.windows(2).map(|ends| ends[0] < ends[1]).collect();
        let (offsets, names) =
            (OffsetBuffer::new(self.offsets.into()), self.names.into_strings(None)?);
        Ok(Arc::new(ListArray::try_new(column_name_field(), offsets, names, Some(nulls))?))
    }
}
