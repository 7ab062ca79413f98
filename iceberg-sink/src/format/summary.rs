//! A snapshot's summary, with the totals that readers plan by.

use std::collections::{BTreeMap, HashSet};

use super::{Content, ContentFile, Entry, Status};

/// Each total, with the verb for what is taken from it.
const TOTALS: [(&str, &str); 6] = [
    ("records", "deleted"),
    ("data-files", "deleted"),
    ("files-size", "removed"),
    ("delete-files", "removed"),
    ("position-deletes", "removed"),
    ("equality-deletes", "removed"),
];

/// For a snapshot that writes `entries`. `earlier` is its parent's, if it keeps any of that one's files.
pub(crate) fn summary<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    earlier: Option<BTreeMap<String, String>>,
) -> BTreeMap<String, String> {
    let (mut counts, mut partitions) = (BTreeMap::<_, u64>::new(), HashSet::new());
    for entry in entries.filter(|it| it.status != Status::Existing) {
        partitions.insert(&entry.file.partition);
        for (what, count) in counts_of(&entry.file) {
            *counts.entry((what, entry.status == Status::Added)).or_default() += count;
        }
    }
    let mut summary =
        BTreeMap::from([("changed-partition-count".to_owned(), partitions.len().to_string())]);
    for ((what, is_added), count) in &counts {
        let removal = TOTALS.iter().find(|it| it.0 == *what).map_or("removed", |it| it.1);
        summary.insert(
            format!("{}-{what}", if *is_added { "added" } else { removal }),
            count.to_string(),
        );
    }
    for (what, _) in TOTALS {
        let (name, count) = (format!("total-{what}"), |is_added| {
            counts.get(&(what, is_added)).copied().unwrap_or(0)
        });
        // A total that the parent lacks is unknown, and stays so.
        let kept = earlier
            .as_ref()
            .map_or(Some(0), |it| it.get(&name)?.parse::<u64>().ok()?.checked_sub(count(false)));
        summary.extend(kept.map(|kept| (name, kept.saturating_add(count(true)).to_string())));
    }
    summary
}

fn counts_of(file: &ContentFile) -> Vec<(&'static str, u64)> {
    let (rows, size) = (file.record_count, ("files-size", file.content_size()));
    let (kind, deletes) = match file.content {
        Content::Data => return vec![("data-files", 1), ("records", rows), size],
        Content::EqualityDeletes => ("equality-delete-files", "equality-deletes"),
        Content::PositionDeletes if file.vector.is_some() => ("dvs", "position-deletes"),
        Content::PositionDeletes => ("position-delete-files", "position-deletes"),
    };
    vec![("delete-files", 1), (kind, 1), (deletes, rows), size]
}
