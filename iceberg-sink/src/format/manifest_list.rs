//! A manifest list: the manifests of a snapshot.

use std::sync::LazyLock;

use apache_avro::types::Value;
use serde_json::Value as Json;

use super::avro::{Encoder, Record, list, optional, read_records, record, required};
use super::{Content, Entry, Partitioning, Scalar, Status};
use crate::{BoxError, Result};

/// In the order of [`ManifestSummary::counts`].
const STATUSES: [(Status, &str); 3] =
    [(Status::Added, "added"), (Status::Existing, "existing"), (Status::Deleted, "deleted")];

/// What a list says of one manifest.
#[derive(Debug, Clone)]
pub(crate) struct ManifestSummary {
    pub(crate) path: String,
    pub(crate) length: i64,
    pub(crate) spec_id: i32,
    pub(crate) has_deletes: bool,
    pub(crate) sequence: i64,
    least_sequence: i64,
    pub(crate) snapshot_id: i64,
    /// The files and the rows that are added, existing and deleted. Version 1 may leave them out.
    counts: Option<[(i64, i64); 3]>,
    /// The summary of its partitions, in Avro.
    partitions: Vec<u8>,
    pub(crate) first_row_id: Option<i64>,
}

impl ManifestSummary {
    /// For a new manifest of `entries`.
    pub(crate) fn new(
        path: String,
        length: usize,
        partitioning: &Partitioning,
        (snapshot_id, sequence): (i64, i64),
        entries: &[Entry],
    ) -> Self {
        let mut partitions = Encoder::default();
        let summary = |out: &mut Encoder, (at, (_, kind))| {
            let values = || entries.iter().map(|it| -> &Scalar { &it.file.partition.values[at] });
            let ordinary = || values().filter(|it| **it != Scalar::Null && !it.is_nan());
            out.0.push(values().any(|it| *it == Scalar::Null).into());
            out.optional(Some(values().any(Scalar::is_nan)), |out, has_nan| {
                out.0.push(has_nan.into())
            });
            for bound in
                [ordinary().min_by(|a, b| a.compare(b)), ordinary().max_by(|a, b| a.compare(b))]
            {
                out.optional(bound.map(|it| it.to_bytes(&kind)), Encoder::bytes);
            }
        };
        partitions.optional(Some(partitioning.types.iter().cloned().enumerate()), |out, it| {
            out.array(it, summary)
        });
        let live = entries.iter().filter(|it| it.status != Status::Deleted);
        Self {
            path,
            length: length as i64,
            spec_id: partitioning.spec.spec_id(),
            has_deletes: entries.iter().any(|it| it.file.content != Content::Data),
            sequence,
            least_sequence: live.map(|it| it.sequence).min().unwrap_or(sequence),
            snapshot_id,
            counts: Some(counts_of(entries)),
            partitions: partitions.0,
            first_row_id: None,
        }
    }

    /// Its live files and their rows, if the list tells.
    pub(crate) fn live_counts(&self) -> Option<(i64, i64)> {
        self.counts.map(|[added, existing, _]| (added.0 + existing.0, added.1 + existing.1))
    }

    pub(crate) fn count(&mut self, entries: &[Entry]) {
        self.counts = Some(counts_of(entries));
    }
}

fn counts_of(entries: &[Entry]) -> [(i64, i64); 3] {
    STATUSES.map(|(status, _)| {
        let own = entries.iter().filter(|it| it.status == status);
        own.fold((0, 0), |(files, rows), it| (files + 1, rows + it.file.record_count.cast_signed()))
    })
}

pub(crate) fn read_list(location: &str, content: &[u8]) -> Result<Vec<ManifestSummary>> {
    read_records(location, content, |it| {
        let count = |(_, status): (_, &str)| {
            let files = it
                .long(&format!("{status}_files_count"))
                .or_else(|| it.long(&format!("{status}_data_files_count")));
            files.zip(it.long(&format!("{status}_rows_count")))
        };
        let (missing, [added, existing, deleted]) =
            ("a manifest lacks its path, length or spec", STATUSES.map(count));
        Ok(ManifestSummary {
            path: it.text("manifest_path").ok_or(missing)?.to_owned(),
            length: it.long("manifest_length").ok_or(missing)?,
            spec_id: it.long("partition_spec_id").ok_or(missing)?.try_into()?,
            has_deletes: it.long("content") == Some(1),
            sequence: it.long("sequence_number").unwrap_or(0),
            least_sequence: it.long("min_sequence_number").unwrap_or(0),
            snapshot_id: it.long("added_snapshot_id").unwrap_or(-1),
            counts: added
                .zip(existing)
                .zip(deleted)
                .map(|((added, existing), deleted)| [added, existing, deleted]),
            partitions: read_partitions(it.get("partitions"))?,
            first_row_id: it.long("first_row_id"),
        })
    })
}

fn read_partitions(summaries: Option<&Value>) -> Result<Vec<u8>, BoxError> {
    let summaries = match summaries {
        Some(Value::Array(all)) => {
            Some(all.iter().map(|it| Record::of(Some(it))).collect::<Result<Vec<_>, _>>()?)
        }
        _ => None,
    };
    let (mut out, optionals) = (Encoder::default(), ["contains_nan", "lower_bound", "upper_bound"]);
    let summary = |out: &mut Encoder, it: Record| {
        out.value(it.get("contains_null").unwrap_or(&Value::Boolean(true)));
        optionals.iter().for_each(|name| out.optional(it.get(name), Encoder::value));
    };
    out.optional(summaries, |out, all| out.array(all.into_iter(), summary));
    Ok(out.0)
}

/// Later versions only add fields to version 1, so all have the same. Every listing must have its counts.
pub(crate) fn write_list<'a>(
    listings: impl ExactSizeIterator<Item = &'a ManifestSummary>,
    metadata: &[(&str, String)],
) -> Vec<u8> {
    let (mut out, count) = (Encoder::default(), listings.len());
    for it in listings {
        out.bytes(&it.path);
        let numbers = [
            it.length,
            it.spec_id.into(),
            it.has_deletes.into(),
            it.sequence,
            it.least_sequence,
            it.snapshot_id,
        ];
        let counts = it.counts.unwrap_or_default();
        numbers
            .into_iter()
            .chain(counts.map(|it| it.0))
            .chain(counts.map(|it| it.1))
            .for_each(|number| out.long(number));
        out.0.extend_from_slice(&it.partitions);
        out.optional(it.first_row_id, Encoder::long);
    }
    out.into_file(count, &SCHEMA, metadata)
}

static SCHEMA: LazyLock<Json> = LazyLock::new(|| {
    let summary = [
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let fields = [
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
        required(517, "content", "int"),
        required(515, "sequence_number", "long"),
        required(516, "min_sequence_number", "long"),
        required(503, "added_snapshot_id", "long"),
        required(504, "added_files_count", "int"),
        required(505, "existing_files_count", "int"),
        required(506, "deleted_files_count", "int"),
        required(512, "added_rows_count", "long"),
        required(513, "existing_rows_count", "long"),
        required(514, "deleted_rows_count", "long"),
        optional(507, "partitions", list(508, record("r508", summary))),
        optional(520, "first_row_id", "long"),
    ];
    record("manifest_file", fields)
});
