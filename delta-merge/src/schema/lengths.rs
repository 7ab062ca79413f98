//! The lengths of Spark's `CHAR(n)` and `VARCHAR(n)`, which Delta stores as plain strings.

use std::ops::Range;
use std::slice;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use deltalake::kernel::{MetadataValue, StructField};

/// Holds a column's type as it was declared, such as `array<struct<code:char(3)>>`.
pub(crate) const DECLARED_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";

/// The most characters that each string of a column may have, in the order of its type.
#[derive(Debug)]
pub(crate) struct LengthLimits(Vec<usize>);

impl LengthLimits {
    /// `None` if the column declares none.
    pub(crate) fn of(field: &StructField) -> Option<Self> {
        let MetadataValue::String(declared) = field.metadata().get(DECLARED_TYPE)? else {
            return None;
        };
        let limit = |part: &str| match part.rsplit(':').next()?.trim().split_once('(') {
            Some(("char" | "varchar", length)) => length.split(')').next()?.parse().ok(),
            _ => part.rsplit(':').next()?.trim().starts_with("string").then_some(usize::MAX),
        };
        Some(Self(declared.to_lowercase().split(['<', '>', ',']).filter_map(limit).collect()))
    }

    /// The limit that a string in `row` is longer than, if any.
    pub(crate) fn exceeded_by(&self, column: &dyn Array, row: usize) -> Option<usize> {
        exceeded(column, row..row + 1, &mut self.0.iter())
    }
}

fn exceeded(
    array: &dyn Array,
    rows: Range<usize>,
    limits: &mut slice::Iter<'_, usize>,
) -> Option<usize> {
    let within = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    match array.data_type() {
        DataType::Utf8View => {
            let (texts, &limit) = (array.as_string_view(), limits.next()?);
            let mut present = rows.filter(|&row| texts.is_valid(row)).map(|row| texts.value(row));
            present.any(|text| text.len() > limit && text.chars().count() > limit).then_some(limit)
        }
        DataType::Struct(_) => {
            // The children of a NULL may hold anything, but each must still take its limits.
            let is_null = rows.clone().all(|row| array.is_null(row));
            let rows = if is_null { rows.start..rows.start } else { rows };
            let mut children = array.as_struct().columns().iter();
            children.find_map(|child| exceeded(child, rows.clone(), limits))
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            exceeded(lists.values(), within(lists.offsets()), limits)
        }
        DataType::Map(..) => {
            exceeded(array.as_map().entries(), within(array.as_map().offsets()), limits)
        }
        _ => None,
    }
}
