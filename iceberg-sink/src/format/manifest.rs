//! A manifest: the entries for some of a snapshot's files.

use std::sync::Arc;

use apache_avro::types::Value;
use iceberg::spec::{PrimitiveType, Type};
use serde_json::{Value as Json, json};

use super::avro::{
    Encoder, Record, list, optional, plain_name, present, read_records, record, required,
};
use super::{
    Content, ContentFile, Entry, ManifestSummary, Partition, Partitioning, Scalar, Status,
};
use crate::{BoxError, Result};

const DETAILS: [&str; 10] = [
    "column_sizes",
    "value_counts",
    "null_value_counts",
    "nan_value_counts",
    "lower_bounds",
    "upper_bounds",
    "key_metadata",
    "split_offsets",
    "equality_ids",
    "sort_order_id",
];
const BLOCK_SIZE_OF_VERSION_1: i64 = 64 << 20;

/// The live entries.
pub(crate) fn read_manifest(
    listing: &ManifestSummary,
    partitioning: &Partitioning,
    content: &[u8],
) -> Result<Vec<Entry>> {
    let read = |entry: Record| {
        let status = match entry.long("status") {
            Some(0) => Status::Existing,
            Some(1) => Status::Added,
            Some(2) => Status::Deleted,
            _ => return Err("an entry has an unknown status".into()),
        };
        let (file, inherited) = (
            Record::of(entry.get("data_file"))?,
            (status == Status::Added).then_some(listing.sequence),
        );
        Ok(Entry {
            status,
            snapshot_id: entry.long("snapshot_id").unwrap_or(listing.snapshot_id),
            sequence: entry.long("sequence_number").or(inherited).unwrap_or(0),
            file_sequence: entry.long("file_sequence_number").or(inherited),
            first_row_id: file.long("first_row_id"),
            file: Arc::new(read_file(file, partitioning)?),
        })
    };
    let mut entries = read_records(&listing.path, content, read)?;
    entries.retain(|entry| entry.status != Status::Deleted);
    listing.first_row_id.into_iter().for_each(|first| _ = assign_row_ids(&mut entries, first));
    Ok(entries)
}

/// Numbers the rows of the live files that have no ids yet, from `first`. Gives the id after them.
pub(crate) fn assign_row_ids(entries: &mut [Entry], first: i64) -> i64 {
    entries.iter_mut().filter(|it| it.first_row_id.is_none()).fold(first, |next, entry| {
        entry.first_row_id = Some(next);
        next.saturating_add_unsigned(entry.file.record_count)
    })
}

fn read_file(file: Record, partitioning: &Partitioning) -> Result<ContentFile, BoxError> {
    let number = |name: &str| file.long(name).and_then(|it| u64::try_from(it).ok());
    let missing = || "an entry lacks its file's path, format, size or count of rows";
    let values = Record::of(file.get("partition"))?.0;
    if values.len() != partitioning.types.len() {
        return Err("a partition does not fit its spec".into());
    }
    let mut details = Encoder::default();
    DETAILS.iter().for_each(|name| details.optional(file.get(name), Encoder::value));
    Ok(ContentFile {
        content: match file.long("content").unwrap_or(0) {
            0 => Content::Data,
            1 => Content::PositionDeletes,
            2 => Content::EqualityDeletes,
            _ => return Err("a file has an unknown kind of content".into()),
        },
        path: file.text("file_path").ok_or_else(missing)?.into(),
        format: file.text("file_format").ok_or_else(missing)?.to_owned(),
        partition: Partition {
            spec_id: partitioning.spec.spec_id(),
            values: values
                .iter()
                .zip(partitioning.value_types())
                .map(|(it, kind)| read_value(&it.1, kind))
                .collect::<Result<_, _>>()?,
        },
        record_count: number("record_count").ok_or_else(missing)?,
        size: number("file_size_in_bytes").ok_or_else(missing)?,
        details: details.0,
        referenced_file: file.text("referenced_data_file").map(Arc::from),
        vector: number("content_offset")
            .zip(number("content_size_in_bytes"))
            .map(|(start, len)| start..start + len),
        cache: Arc::default(),
    })
}

fn read_value(value: &Value, kind: &PrimitiveType) -> Result<Scalar, BoxError> {
    Ok(match (present(value), kind) {
        (None, _) => Scalar::Null,
        (Some(Value::Boolean(value)), _) => Scalar::Integer((*value).into()),
        (Some(Value::Int(value)), _) => Scalar::Integer((*value).into()),
        (Some(Value::Long(value)), _) => Scalar::Integer((*value).into()),
        (Some(Value::Float(value)), _) => Scalar::float((*value).into()),
        (Some(Value::Double(value)), _) => Scalar::float(*value),
        (Some(Value::Fixed(_, bytes) | Value::Bytes(bytes)), PrimitiveType::Decimal { .. }) => {
            Scalar::decimal(bytes)
        }
        (Some(Value::Fixed(_, bytes) | Value::Bytes(bytes)), _) => Scalar::Bytes(bytes.clone()),
        (Some(Value::String(text)), PrimitiveType::Uuid) => {
            Scalar::Bytes(uuid::Uuid::parse_str(text)?.into())
        }
        (Some(Value::String(text)), _) => Scalar::Bytes(text.clone().into()),
        _ => return Err("a partition has a value of an unknown type".into()),
    })
}

/// `entries` are all of data files or all of delete files, for the snapshot with this `sequence` number.
pub(crate) fn write_manifest(
    version: u8,
    partitioning: &Partitioning,
    sequence: i64,
    entries: &[Entry],
) -> Vec<u8> {
    let mut out = Encoder::default();
    for entry in entries {
        let (file, is_new) = (&entry.file, entry.status == Status::Added);
        out.long(entry.status as i64);
        if version == 1 {
            out.long(entry.snapshot_id);
        } else {
            out.optional(Some(entry.snapshot_id), Encoder::long);
            out.optional(
                Some(entry.sequence).filter(|it| !is_new || *it != sequence),
                Encoder::long,
            );
            out.optional(entry.file_sequence.filter(|_| !is_new), Encoder::long);
            out.long(file.content as i64);
        }
        out.bytes(&*file.path);
        out.bytes(&file.format);
        for (value, kind) in file.partition.values.iter().zip(partitioning.value_types()) {
            out.optional(Some(value).filter(|it| **it != Scalar::Null), |out, value| {
                write_value(out, value, kind)
            });
        }
        out.long(file.record_count.cast_signed());
        out.long(file.size.cast_signed());
        if version == 1 {
            out.long(BLOCK_SIZE_OF_VERSION_1);
        }
        out.0.extend_from_slice(&file.details);
        if version >= 2 {
            out.optional(file.referenced_file.as_deref(), Encoder::bytes);
        }
        if version >= 3 {
            out.optional(entry.first_row_id, Encoder::long);
            out.optional(file.vector.as_ref().map(|it| it.start.cast_signed()), Encoder::long);
            out.optional(
                file.vector.as_ref().map(|_| file.content_size().cast_signed()),
                Encoder::long,
            );
        }
    }
    let has_deletes = entries.iter().any(|it| it.file.content != Content::Data);
    let metadata = [
        ("schema", json!(*partitioning.schema).to_string()),
        ("schema-id", partitioning.schema.schema_id().to_string()),
        ("partition-spec", json!(partitioning.spec.fields()).to_string()),
        ("partition-spec-id", partitioning.spec.spec_id().to_string()),
        ("format-version", version.to_string()),
        ("content", if has_deletes { "deletes" } else { "data" }.to_owned()),
    ];
    out.into_file(entries.len(), &entry_schema(version, partitioning), &metadata)
}

fn write_value(out: &mut Encoder, value: &Scalar, kind: &PrimitiveType) {
    match (value, kind) {
        (Scalar::Integer(digits), PrimitiveType::Decimal { precision, .. }) => {
            out.0.extend_from_slice(&digits.to_be_bytes()[16 - decimal_bytes(*precision)..]);
        }
        (Scalar::Integer(number), _) if *kind != PrimitiveType::Boolean => out.long(*number as i64),
        (Scalar::Bytes(bytes), PrimitiveType::String | PrimitiveType::Binary) => out.bytes(bytes),
        _ => out.0.extend(value.to_bytes(kind)),
    }
}

fn decimal_bytes(precision: u32) -> usize {
    Type::decimal_required_bytes(precision).map_or(16, |it| it as usize)
}

fn entry_schema(version: u8, partitioning: &Partitioning) -> Json {
    let since = |first: u8, field: Json| (version >= first).then_some(field);
    let map = |id, name, key_id: i32, value: &str| {
        let pair = record(
            &format!("k{key_id}_v{}", key_id + 1),
            [required(key_id, "key", "int"), required(key_id + 1, "value", value)],
        );
        Some(optional(id, name, json!({"type": "array", "logicalType": "map", "items": pair})))
    };
    let fields = partitioning.spec.fields().iter().zip(partitioning.value_types());
    let partition = fields.map(|(it, kind)| {
        optional(it.field_id, &plain_name(&it.name), avro_type(it.field_id, kind))
    });
    let file = [
        since(2, required(134, "content", "int")),
        Some(required(100, "file_path", "string")),
        Some(required(101, "file_format", "string")),
        Some(required(102, "partition", record("r102", partition))),
        Some(required(103, "record_count", "long")),
        Some(required(104, "file_size_in_bytes", "long")),
        (version == 1).then(|| required(105, "block_size_in_bytes", "long")),
        map(108, DETAILS[0], 117, "long"),
        map(109, DETAILS[1], 119, "long"),
        map(110, DETAILS[2], 121, "long"),
        map(137, DETAILS[3], 138, "long"),
        map(125, DETAILS[4], 126, "bytes"),
        map(128, DETAILS[5], 129, "bytes"),
        Some(optional(131, DETAILS[6], "bytes")),
        Some(optional(132, DETAILS[7], list(133, "long"))),
        Some(optional(135, DETAILS[8], list(136, "int"))),
        Some(optional(140, DETAILS[9], "int")),
        since(2, optional(143, "referenced_data_file", "string")),
        since(3, optional(142, "first_row_id", "long")),
        since(3, optional(144, "content_offset", "long")),
        since(3, optional(145, "content_size_in_bytes", "long")),
    ];
    let entry = [
        Some(required(0, "status", "int")),
        Some(if version == 1 {
            required(1, "snapshot_id", "long")
        } else {
            optional(1, "snapshot_id", "long")
        }),
        since(2, optional(3, "sequence_number", "long")),
        since(2, optional(4, "file_sequence_number", "long")),
        Some(required(2, "data_file", record("r2", file.into_iter().flatten()))),
    ];
    record("manifest_entry", entry.into_iter().flatten())
}

fn avro_type(id: i32, kind: &PrimitiveType) -> Json {
    use PrimitiveType::*;
    let name = format!("fixed_{id}");
    let time = |unit: &str, is_utc: bool| json!({"type": "long", "logicalType": format!("timestamp-{unit}"), "adjust-to-utc": is_utc});
    match kind {
        Boolean | Int | Long | Float | Double | String => json!(kind.to_string()),
        Binary => json!("bytes"),
        Date => json!({"type": "int", "logicalType": "date"}),
        Time => json!({"type": "long", "logicalType": "time-micros"}),
        Timestamp | Timestamptz => time("micros", *kind == Timestamptz),
        TimestampNs | TimestamptzNs => time("nanos", *kind == TimestamptzNs),
        Uuid => json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}),
        Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
        Decimal { precision, scale } => {
            let size = decimal_bytes(*precision);
            json!({"type": "fixed", "name": name, "size": size, "logicalType": "decimal", "precision": precision, "scale": scale})
        }
    }
}
