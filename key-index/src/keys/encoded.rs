//! Keys of any type, as one integer each and, where that cannot hold them, as bytes too.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash};

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, RecordBatch, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type,
};

use super::packing::Packing;
use crate::{Error, Result};

/// A run of keys.
///
/// A key's bytes are its columns in an encoding that sorts as the values do. If they fit in eight,
/// they are the key's tag. Otherwise the tag is their hash and the bytes are kept as well, so that
/// a collision never makes two keys one.
#[derive(Debug, Default)]
pub struct Keys {
    pub(super) tags: Vec<u64>,
    pub(super) wide: WideKeys,
    /// The keys that hold a NULL, and so match nothing.
    pub(super) with_null: Vec<u32>,
}

/// The bytes of keys that do not fit their tags. Empty for those that do.
#[derive(Debug, Default)]
pub(super) struct WideKeys {
    ends: Vec<usize>,
    bytes: Vec<u8>,
}

impl WideKeys {
    pub(super) fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub(super) fn get(&self, key: u32) -> &[u8] {
        let Some(&end) = self.ends.get(key as usize) else { return &[] };
        &self.bytes[key.checked_sub(1).map_or(0, |previous| self.ends[previous as usize])..end]
    }

    /// The least and the greatest key.
    pub(super) fn range(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        let keys = || (0..self.ends.len() as u32).map(|key| self.get(key));
        Some((keys().min()?.to_vec(), keys().max()?.to_vec()))
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.ends.shrink_to_fit();
        self.bytes.shrink_to_fit();
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&self.ends[..]) + self.bytes.len()
    }
}

enum Column {
    Fixed { sortable: Vec<u64>, width: usize },
    Decimal(arrow::buffer::ScalarBuffer<i128>),
    Bytes(BinaryViewArray),
}

impl Keys {
    /// The keys that the columns at `key` of `rows` make.
    pub fn of(rows: &RecordBatch, key: &[usize]) -> Result<Self> {
        Self::of_columns(&key.iter().map(|&at| rows.column(at).clone()).collect::<Vec<_>>())
    }

    /// The keys that `columns` make.
    pub fn of_columns(columns: &[ArrayRef]) -> Result<Self> {
        let mut keys = Self::default();
        keys.append(columns)?;
        Ok(keys)
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.tags.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.tags.is_empty()
    }

    /// The memory that they take.
    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.tags[..]) + self.wide.heap_bytes()
    }

    /// Adds a key for each row of `columns`, which have the table's types.
    pub fn append(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let (start, len) = (self.len(), columns.first().map_or(0, |column| column.len()));
        if u32::try_from(start + len).is_err() {
            return Err(Error::Invalid("a commit holds at most 2^32 changes".into()));
        }
        let nulls = columns
            .iter()
            .fold(None, |nulls, column| NullBuffer::union(nulls.as_ref(), column.nulls()));
        if let Some(nulls) = nulls {
            self.with_null.extend((!nulls.inner()).set_indices().map(|row| (start + row) as u32));
        }
        let columns = columns.iter().map(Column::of).collect::<Result<Vec<_>>>()?;
        let width =
            |column: &Column| if let Column::Fixed { width, .. } = column { *width } else { 16 };
        if columns.iter().map(width).sum::<usize>() <= 8 {
            self.append_narrow(columns);
        } else {
            self.append_wide(&columns, len);
        }
        Ok(())
    }

    fn append_narrow(&mut self, columns: Vec<Column>) {
        let start = self.len();
        for (at, column) in columns.into_iter().enumerate() {
            let Column::Fixed { sortable, width } = column else { continue };
            if at == 0 {
                self.tags.extend(sortable);
            } else {
                self.tags[start..]
                    .iter_mut()
                    .zip(sortable)
                    .for_each(|(tag, bits)| *tag = *tag << (8 * width) | bits);
            }
        }
    }

    fn append_wide(&mut self, columns: &[Column], len: usize) {
        let WideKeys { ends, bytes } = &mut self.wide;
        for row in 0..len {
            let start = bytes.len();
            for (at, column) in columns.iter().enumerate() {
                column.write(row, at + 1 == columns.len(), bytes);
            }
            ends.push(bytes.len());
            self.tags.push(wide_tag(&bytes[start..]));
        }
    }

    /// The keys at the ascending `positions`, which hold no NULL.
    pub(super) fn select(&self, positions: &[u32]) -> Self {
        let mut wide = WideKeys::default();
        for &position in positions.iter().filter(|_| !self.wide.is_empty()) {
            wide.bytes.extend_from_slice(self.wide.get(position));
            wide.ends.push(wide.bytes.len());
        }
        let tags = positions.iter().map(|&position| self.tags[position as usize]).collect();
        Self { tags, wide, with_null: Vec::new() }
    }

    /// The tag and position of each key that holds no NULL.
    pub(super) fn valid(&self) -> impl Iterator<Item = (u64, u32)> {
        let mut with_null = self.with_null.iter().peekable();
        self.tags
            .iter()
            .copied()
            .zip(0..)
            .filter(move |(_, key)| with_null.next_if_eq(&key).is_none())
    }

    /// The positions of the keys from least to greatest, ties in their present order. `None` if
    /// they are in that order already.
    pub fn ascending_order(&self) -> Option<Vec<u32>> {
        let prefix = |key: u32| {
            let mut prefix = [0; 8];
            prefix.iter_mut().zip(self.wide.get(key)).for_each(|(to, from)| *to = *from);
            if self.wide.is_empty() { self.tags[key as usize] } else { u64::from_be_bytes(prefix) }
        };
        let mut order: Vec<_> = (0..self.len() as u32).map(|key| (prefix(key), key)).collect();
        let compare = |a: &(u64, u32), b: &(u64, u32)| {
            a.0.cmp(&b.0).then_with(|| self.wide.get(a.1).cmp(self.wide.get(b.1)))
        };
        if order.is_sorted_by(|a, b| compare(a, b).is_le()) {
            return None;
        }
        // A stable sort also makes use of the sorted runs that the files being merged are.
        order.sort_by(compare);
        Some(order.into_iter().map(|(_, key)| key).collect())
    }
}

/// Whether a sample of `column` has nearly no value twice, so that a dictionary would cost most of the time
/// of encoding it and save nothing.
pub fn is_mostly_distinct(column: &ArrayRef) -> Result<bool> {
    const SAMPLE_ROWS: usize = 256;
    let step = column.len().div_ceil(SAMPLE_ROWS).max(1);
    let rows = UInt32Array::from_iter_values((0..column.len() as u32).step_by(step));
    let sample = Keys::of_columns(&[take(column, &rows, None)?])?;
    let distinct: HashSet<_, foldhash::fast::FixedState> =
        sample.valid().map(|(tag, _)| tag).collect();
    Ok(distinct.len() * 20 >= sample.valid().count() * 19)
}

fn wide_tag(key: &[u8]) -> u64 {
    // Multiplying by an odd number can be undone, so the tag and the low word tell the high word.
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    Packing::of(key).map_or_else(|| hash(key), |it| it.high.wrapping_mul(ODD) ^ hash(it.low))
}

fn hash(key: impl Hash) -> u64 {
    let hash = foldhash::quality::FixedState::default().hash_one(key);
    // This crate's own unit tests run with nearly every key colliding.
    if cfg!(test) { hash % 2 } else { hash }
}

impl Column {
    fn of(array: &ArrayRef) -> Result<Self> {
        fn fixed<T: ArrowPrimitiveType>(
            array: &ArrayRef,
            sortable: impl Fn(T::Native) -> u64,
        ) -> Column {
            let sortable =
                array.as_primitive::<T>().values().iter().map(|&value| sortable(value)).collect();
            Column::Fixed { sortable, width: size_of::<T::Native>() }
        }
        let from_i32 = |value: i32| u64::from(value.cast_unsigned() ^ 1 << 31);
        let from_i64 = |value: i64| value.cast_unsigned() ^ 1 << 63;
        // As in SQL, the two zeros are one key, and so are all NaNs.
        let from_f32 = |value: f32| {
            let bits = if value.is_nan() { f32::NAN } else { value + 0.0 }.to_bits();
            u64::from(if bits >> 31 == 1 { !bits } else { bits | 1 << 31 })
        };
        let from_f64 = |value: f64| {
            let bits = if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits();
            if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
        };
        Ok(match array.data_type() {
            DataType::Boolean => Self::Fixed {
                sortable: array.as_boolean().values().iter().map(u64::from).collect(),
                width: 1,
            },
            DataType::Int8 => {
                fixed::<Int8Type>(array, |value| u64::from(value.cast_unsigned() ^ 1 << 7))
            }
            DataType::Int16 => {
                fixed::<Int16Type>(array, |value| u64::from(value.cast_unsigned() ^ 1 << 15))
            }
            DataType::Int32 => fixed::<Int32Type>(array, from_i32),
            DataType::Date32 => fixed::<Date32Type>(array, from_i32),
            DataType::Int64 => fixed::<Int64Type>(array, from_i64),
            DataType::Timestamp(..) | DataType::Time64(_) => {
                Self::of(&cast(array, &DataType::Int64)?)?
            }
            DataType::Float32 => fixed::<Float32Type>(array, from_f32),
            DataType::Float64 => fixed::<Float64Type>(array, from_f64),
            DataType::Decimal128(..) => {
                Self::Decimal(array.as_primitive::<Decimal128Type>().values().clone())
            }
            DataType::Utf8View => Self::Bytes(array.as_string_view().clone().to_binary_view()),
            DataType::BinaryView => Self::Bytes(array.as_binary_view().clone()),
            DataType::Utf8 => Self::of(&cast(array, &DataType::Utf8View)?)?,
            DataType::LargeBinary => Self::of(&cast(array, &DataType::BinaryView)?)?,
            DataType::FixedSizeBinary(_) => {
                Self::Bytes(array.as_fixed_size_binary().iter().collect())
            }
            other => return Err(Error::Invalid(format!("a key cannot have type {other}"))),
        })
    }

    fn write(&self, row: usize, is_last: bool, key: &mut Vec<u8>) {
        match self {
            Self::Fixed { sortable, width } => {
                key.extend_from_slice(&sortable[row].to_be_bytes()[8 - width..])
            }
            Self::Decimal(values) => {
                key.extend_from_slice(&(values[row].cast_unsigned() ^ 1 << 127).to_be_bytes())
            }
            Self::Bytes(values) if is_last => key.extend_from_slice(values.value(row)),
            // Ended by 0 0, with 0 written as 0 1, so that (a, bc) and (ab, c) differ.
            Self::Bytes(values) => {
                for part in values.value(row).split_inclusive(|&byte| byte == 0) {
                    key.extend_from_slice(part);
                    key.extend(part.ends_with(&[0]).then_some(1));
                }
                key.extend_from_slice(&[0, 0]);
            }
        }
    }
}
