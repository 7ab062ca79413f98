//! A snapshot's summary, with the totals that readers plan by.

use iceberg::spec::{Operation, SnapshotRef, SnapshotSummaryCollector, Summary};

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

pub(super) fn of(
    mode: OutputMode,
    changes: SnapshotSummaryCollector,
    parent: Option<&SnapshotRef>,
) -> Summary {
    let mut properties = changes.build();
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
