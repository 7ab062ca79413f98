//! A snapshot's summary, with the totals that readers plan by.

use std::collections::HashSet;

use iceberg::spec::{
    DataFile, Operation, PartitionSpec, SchemaRef, SnapshotRef, SnapshotSummaryCollector, Struct,
    Summary,
};

use crate::OutputMode;

/// Each total, and the count that adds to it.
const TOTALS: [(&str, &str); 6] = [
    ("total-records", "added-records"),
    ("total-data-files", "added-data-files"),
    ("total-files-size", "added-files-size"),
    ("total-delete-files", "added-delete-files"),
    ("total-position-deletes", "added-position-deletes"),
    ("total-equality-deletes", "added-equality-deletes"),
];

/// The files that a snapshot adds and removes.
#[derive(Default)]
pub(super) struct FileCounts {
    /// It is given no spec, since it would spell out each partition and can fail to.
    counts: SnapshotSummaryCollector,
    partitions: HashSet<Struct>,
}

impl FileCounts {
    pub(super) fn add(&mut self, file: &DataFile, schema: &SchemaRef) {
        self.counts.add_file(file, schema.clone(), PartitionSpec::unpartition_spec().into());
        self.partitions.insert(file.partition().clone());
    }

    pub(super) fn remove(&mut self, file: &DataFile, schema: &SchemaRef) {
        self.counts.remove_file(file, schema.clone(), PartitionSpec::unpartition_spec().into());
        self.partitions.insert(file.partition().clone());
    }
}

pub(super) fn of(mode: OutputMode, changes: &FileCounts, parent: Option<&SnapshotRef>) -> Summary {
    let mut properties = changes.counts.build();
    properties.insert("changed-partition-count".to_owned(), changes.partitions.len().to_string());
    let (operation, kept) = match mode {
        OutputMode::Append => (Operation::Append, parent),
        OutputMode::Complete => (Operation::Overwrite, None),
    };
    let number = |value: &String| value.parse::<u64>().ok();
    for (total, added) in TOTALS {
        let before = kept.map_or(Some(0), |parent| {
            parent.summary().additional_properties.get(total).and_then(number)
        });
        // A total that the parent lacks is unknown, and stays so.
        if let Some(before) = before {
            let added = properties.get(added).and_then(number).unwrap_or(0);
            properties.insert(total.to_owned(), before.saturating_add(added).to_string());
        }
    }
    Summary { operation, additional_properties: properties }
}
