//! What manifests tell of a new file's columns, as far as the table's properties want it.

use std::collections::HashMap;
use std::str::FromStr;

use iceberg::spec::{PrimitiveType, Schema};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::{Statistics as Chunk, ValueStatistics};

use crate::Result;
use crate::format::{Metadata, Scalar, Statistics};

const COLUMN_PREFIX: &str = "write.metadata.metrics.column.";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mode {
    None,
    Counts,
    /// Text and binary bounds are cut to this length.
    Bounds(usize),
}

#[derive(Debug)]
pub(super) struct Metrics {
    default: Mode,
    /// By field id.
    modes: HashMap<i32, Mode>,
}

impl FromStr for Mode {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let length =
            || text.strip_prefix("truncate(")?.strip_suffix(')')?.parse().ok().filter(|it| *it > 0);
        match text {
            "none" => Ok(Self::None),
            "counts" => Ok(Self::Counts),
            "full" => Ok(Self::Bounds(usize::MAX)),
            _ => length().map(Self::Bounds).ok_or(()),
        }
    }
}

impl Metrics {
    pub(super) fn of(table: &Metadata) -> Result<Self> {
        let (schema, mut modes) = (table.definition.current_schema(), HashMap::new());
        let default = table.property("write.metadata.metrics.default")?;
        if default.is_none() {
            let inferred = table
                .property("write.metadata.metrics.max-inferred-column-defaults")?
                .unwrap_or(100);
            modes.extend(
                schema.as_struct().fields().iter().skip(inferred).map(|it| (it.id, Mode::None)),
            );
        }
        for name in table.properties.keys() {
            if let Some(id) =
                name.strip_prefix(COLUMN_PREFIX).and_then(|column| schema.field_id_by_name(column))
            {
                modes.extend(table.property::<Mode>(name)?.map(|mode| (id, mode)));
            }
        }
        Ok(Self { default: default.unwrap_or(Mode::Bounds(16)), modes })
    }

    pub(super) fn statistics(
        &self,
        schema: &Schema,
        footer: &ParquetMetaData,
        nan_counts: &HashMap<i32, i64>,
    ) -> Statistics {
        let split_offsets = footer.row_groups().iter().filter_map(|it| it.file_offset()).collect();
        let mut all = Statistics { split_offsets, ..Statistics::default() };
        for (at, leaf) in footer.file_metadata().schema_descr().columns().iter().enumerate() {
            let (id, chunks) = (leaf.self_type().get_basic_info().id(), || {
                footer.row_groups().iter().map(|it| it.column(at))
            });
            let kind = schema.field_by_id(id).and_then(|it| it.field_type.as_primitive_type());
            let mode = *self.modes.get(&id).unwrap_or(&self.default);
            let Some(kind) = kind.filter(|_| mode != Mode::None) else { continue };
            all.sizes.push((id, chunks().map(|it| it.compressed_size()).sum()));
            // Within a list or a map, Parquet's counts are not those of rows.
            if leaf.max_rep_level() > 0 {
                continue;
            }
            all.value_counts.push((id, chunks().map(|it| it.num_values()).sum()));
            let null_count: Option<u64> =
                chunks().map(|it| it.statistics()?.null_count_opt()).sum();
            all.null_counts.extend(null_count.map(|it| (id, it.cast_signed())));
            all.nan_counts.extend(nan_counts.get(&id).map(|it| (id, *it)));
            // Iceberg's own library orders UUIDs as signed numbers, and would skip files wrongly.
            let (Mode::Bounds(length), false) = (mode, *kind == PrimitiveType::Uuid) else {
                continue;
            };
            let with_values = chunks().filter(|it| {
                it.statistics().and_then(Chunk::null_count_opt)
                    != Some(it.num_values().cast_unsigned())
            });
            let bounds: Option<Vec<_>> =
                with_values.map(|it| bounds_of(it.statistics()?, kind)).collect();
            let (lows, highs): (Vec<_>, Vec<_>) = bounds.into_iter().flatten().unzip();
            let (low, high) = (
                lows.into_iter().min_by(Scalar::compare),
                highs.into_iter().max_by(Scalar::compare),
            );
            all.lower_bounds.extend(
                low.and_then(|it| Some((id, shortened(it.to_bytes(kind), kind, length, false)?))),
            );
            all.upper_bounds.extend(
                high.and_then(|it| Some((id, shortened(it.to_bytes(kind), kind, length, true)?))),
            );
        }
        all
    }
}

/// Parquet cuts long values in a way that keeps them bounds.
fn bounds_of(chunk: &Chunk, kind: &PrimitiveType) -> Option<(Scalar, Scalar)> {
    fn both<T>(
        chunk: &ValueStatistics<T>,
        scalar: impl Fn(&T) -> Scalar,
    ) -> Option<(Scalar, Scalar)> {
        Some((scalar(chunk.min_opt()?), scalar(chunk.max_opt()?)))
            .filter(|it| !it.0.is_nan() && !it.1.is_nan())
    }
    let of_bytes = |bytes: &[u8]| match kind {
        PrimitiveType::Decimal { .. } => Scalar::decimal(bytes),
        _ => Scalar::Bytes(bytes.into()),
    };
    match chunk {
        Chunk::Boolean(it) => both(it, |it| Scalar::Integer((*it).into())),
        Chunk::Int32(it) => both(it, |it| Scalar::Integer((*it).into())),
        Chunk::Int64(it) => both(it, |it| Scalar::Integer((*it).into())),
        Chunk::Float(it) => both(it, |it| Scalar::float((*it).into())),
        Chunk::Double(it) => both(it, |it| Scalar::float(*it)),
        Chunk::ByteArray(it) => both(it, |it| of_bytes(it.data())),
        Chunk::FixedLenByteArray(it) => both(it, |it| of_bytes(it.data())),
        Chunk::Int96(_) => None,
    }
}

/// An upper bound that is cut must be raised. `None` if it cannot be.
fn shortened(
    mut bound: Vec<u8>,
    kind: &PrimitiveType,
    length: usize,
    is_upper: bool,
) -> Option<Vec<u8>> {
    match kind {
        PrimitiveType::String => {
            let mut letters = Vec::from_iter(str::from_utf8(&bound).ok()?.chars());
            cut(&mut letters, length, is_upper, |letter| (letter..=char::MAX).nth(1))?;
            Some(String::from_iter(letters).into())
        }
        PrimitiveType::Binary => {
            cut(&mut bound, length, is_upper, |byte| byte.checked_add(1)).map(|()| bound)
        }
        PrimitiveType::Fixed(size) => (bound.len() as u64 == *size).then_some(bound),
        _ => Some(bound),
    }
}

fn cut<T>(
    units: &mut Vec<T>,
    length: usize,
    is_upper: bool,
    next: impl Fn(T) -> Option<T>,
) -> Option<()> {
    let mut is_too_low = is_upper && units.len() > length;
    units.truncate(length);
    while is_too_low {
        let raised = next(units.pop()?);
        is_too_low = raised.is_none();
        units.extend(raised);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_that_is_cut_stays_a_bound() {
        let text = |text: &str, is_upper| {
            shortened(text.into(), &PrimitiveType::String, 2, is_upper).map(String::from_utf8)
        };
        assert_eq!(text("aéz", false), Some(Ok("aé".into())));
        assert_eq!(text("aéz", true), Some(Ok("aê".into())));
        assert_eq!(text("a\u{d7ff}z", true), Some(Ok("a\u{e000}".into())));
        assert_eq!(text("aé", true), Some(Ok("aé".into())));
        let bytes = |bytes: &[u8]| shortened(bytes.into(), &PrimitiveType::Binary, 2, true);
        assert_eq!([bytes(&[1, 255, 0]), bytes(&[255, 255, 0])], [Some(vec![2]), None]);
    }
}
