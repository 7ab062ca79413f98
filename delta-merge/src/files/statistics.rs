//! File statistics for the log. A bound that a reader could misread is left out or widened,
//! since a wrong one hides rows.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{SortOptions, cast, sort_limit};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Float64Type, Int64Type, Schema,
    TimestampMicrosecondType,
};
use chrono::{DateTime, Datelike};
use delta_kernel::table_properties::DataSkippingNumIndexedCols;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::ParquetMetaData;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use crate::protocol::Layout;
use crate::schema::stored_name;
use crate::{Error, Result};

/// Readers may parse a JSON number as a double, which is exact to 15 digits.
const LARGEST_EXACT_DECIMAL: u128 = 999_999_999_999_999;

#[derive(Clone, Copy, PartialEq)]
enum Bound {
    Lower,
    Upper,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Statistics<'a> {
    num_records: i64,
    min_values: ByColumn<'a>,
    max_values: ByColumn<'a>,
    null_count: ByColumn<'a>,
}

/// A value for each column, nested as the columns are.
#[derive(Default, Serialize)]
struct ByColumn<'a>(BTreeMap<&'a str, Entry<'a>>);

#[derive(Serialize)]
#[serde(untagged)]
enum Entry<'a> {
    Value(Box<RawValue>),
    Struct(ByColumn<'a>),
}

impl<'a> ByColumn<'a> {
    fn insert(&mut self, path: &'a [String], value: Box<RawValue>) {
        let [name, rest @ ..] = path else { return };
        match self.0.entry(name).or_insert_with(|| Entry::Struct(Self::default())) {
            Entry::Struct(children) if !rest.is_empty() => children.insert(rest, value),
            leaf => *leaf = Entry::Value(value),
        }
    }
}

/// The statistics of a file just written with `schema`, taken from its footer.
pub(super) fn collect(
    layout: &Layout,
    key: &[usize],
    schema: &Schema,
    footer: &ParquetMetaData,
) -> Result<String> {
    let (groups, leaves) = (footer.row_groups(), footer.file_metadata().schema_descr());
    let mut statistics =
        Statistics { num_records: footer.file_metadata().num_rows(), ..Statistics::default() };
    let is_data = |at: &usize| !layout.partition_columns.contains(at);
    let data_count = layout
        .all_columns()
        .into_iter()
        .filter(is_data)
        .filter_map(|at| layout.file_fields[at].as_ref())
        .count();
    for (at, leaf) in leaves.columns().iter().enumerate() {
        let (path, root) = (leaf.path().parts(), leaves.get_column_root_idx(at));
        let Some(field) = struct_leaf(schema.field(root), &path[1..]) else { continue };
        if root >= data_count || !is_wanted(layout, key, path, root) {
            continue;
        }
        let converter = StatisticsConverter::from_column_index(at, field, leaves)?
            .with_missing_null_counts_as_zero(false);
        let null_counts = converter.row_group_null_counts(groups)?;
        if null_counts.null_count() > 0 {
            continue;
        }
        let null_count = null_counts.values().iter().sum::<u64>();
        statistics
            .null_count
            .insert(path, to_raw_value(&null_count).map_err(|it| Error::Data(it.into()))?);
        let lower = bound(&converter.row_group_mins(groups)?, Bound::Lower)?;
        let upper = bound(&converter.row_group_maxes(groups)?, Bound::Upper)?;
        if let Some((lower, upper)) = lower.zip(upper) {
            statistics.min_values.insert(path, lower);
            statistics.max_values.insert(path, upper);
        }
    }
    serde_json::to_string(&statistics).map_err(|cause| Error::Data(cause.into()))
}

/// The primitive at `path` below `field`, if only structs lead to it.
fn struct_leaf<'a>(field: &'a Field, path: &[String]) -> Option<&'a Field> {
    match (field.data_type(), path) {
        (DataType::Struct(children), [name, rest @ ..]) => {
            struct_leaf(children.find(name)?.1, rest)
        }
        (other, []) if !other.is_nested() => Some(field),
        _ => None,
    }
}

/// Whether the table asks for statistics of the leaf at `path`, in the file's column number `root`.
fn is_wanted(layout: &Layout, key: &[usize], path: &[String], root: usize) -> bool {
    if layout.clustering.iter().any(|clustered| clustered == path) {
        return true;
    }
    if let Some(named) = &layout.statistics_paths {
        return named.iter().any(|named| path.starts_with(named));
    }
    let column_limit = match layout.properties.data_skipping_num_indexed_cols {
        Some(DataSkippingNumIndexedCols::AllColumns) => u64::MAX,
        Some(DataSkippingNumIndexedCols::NumColumns(count)) => count,
        None => 32,
    };
    let is_key = || key.iter().any(|&column| stored_name(layout.field(column)) == path[0]);
    path.len() == 1 && ((root as u64) < column_limit || is_key())
}

/// The outermost of the row groups' bounds, as JSON.
fn bound(bounds: &ArrayRef, side: Bound) -> Result<Option<Box<RawValue>>> {
    let order = SortOptions { descending: side == Bound::Upper, nulls_first: false };
    let value = sort_limit(bounds, Some(order), Some(1))?;
    if value.is_empty() || value.is_null(0) {
        return Ok(None);
    }
    let has_four_digits = |year: i32| (1..=9999).contains(&year);
    let json = match value.data_type() {
        integer if integer.is_integer() => {
            Some(cast(&value, &DataType::Int64)?.as_primitive::<Int64Type>().value(0).to_string())
        }
        float if float.is_floating() => {
            let float = cast(&value, &DataType::Float64)?.as_primitive::<Float64Type>().value(0);
            float.is_finite().then(|| json!(float).to_string())
        }
        DataType::Decimal128(..) => {
            let decimal = value.as_primitive::<Decimal128Type>();
            (decimal.value(0).unsigned_abs() <= LARGEST_EXACT_DECIMAL)
                .then(|| decimal.value_as_string(0))
        }
        // Parquet has cut long strings already, and rounded the upper bound up.
        DataType::Utf8View => {
            let text = value.as_string_view().value(0);
            (text.len() <= 256).then(|| json!(text).to_string())
        }
        DataType::Date32 => {
            let date = value.as_primitive::<Date32Type>().value_as_date(0);
            date.filter(|date| has_four_digits(date.year())).map(|date| format!("\"{date}\""))
        }
        DataType::Timestamp(_, zone) => {
            let micros = value.as_primitive::<TimestampMicrosecondType>().value(0);
            let rounds_up = side == Bound::Upper && micros.rem_euclid(1000) != 0;
            let zone = if zone.is_some() { "Z" } else { "" };
            DateTime::from_timestamp_millis(micros.div_euclid(1000) + i64::from(rounds_up))
                .filter(|time| has_four_digits(time.year()))
                .map(|time| format!("\"{}{zone}\"", time.format("%Y-%m-%dT%H:%M:%S%.3f")))
        }
        _ => None,
    };
    Ok(json.and_then(|json| RawValue::from_string(json).ok()))
}

pub(super) fn row_count(statistics: &str) -> Option<u64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Count {
        num_records: u64,
    }
    serde_json::from_str::<Count>(statistics).ok().map(|count| count.num_records)
}

/// The statistics of a file that gets a vector: its bounds may now be wider than its live rows,
/// and the protocol requires its row count. Other values are kept as text, digit for digit.
pub(super) fn loosened(statistics: Option<&str>, row_count: Option<u64>) -> String {
    let (start, end) =
        (format!("{{\"numRecords\":{},", json!(row_count)), "\"tightBounds\":false}");
    if let Some(loose) = statistics.filter(|it| it.starts_with(&start) && it.ends_with(end)) {
        return loose.to_owned();
    }
    let kept: BTreeMap<String, &RawValue> =
        statistics.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let kept =
        kept.iter().filter(|(name, _)| !matches!(name.as_str(), "numRecords" | "tightBounds"));
    let kept: String = kept.map(|(name, value)| format!("{}:{value},", json!(name))).collect();
    format!("{start}{kept}{end}")
}
