//! The files that wait for their retention to end, so that deleting them takes no listing.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use object_store::path::Path;

use super::listing::is_table_path;
use super::survey::{LastUse, RetiredFile, paths_of};
use crate::TableLocation;
use crate::log::Journal;
use crate::protocol::Remove;

/// Beyond this many files the later half is forgotten, and found again by a survey in good time.
const MOST_FILES: usize = 100_000;

/// It may also hold files that are live: one vector file serves many data files.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    files: HashMap<Path, LastUse>,
    /// The earliest last use among the files that it has forgotten.
    forgotten_from: Option<i64>,
    gap_count: u64,
}

impl Ledger {
    pub(super) fn follow(&mut self, location: &TableLocation, journal: &Journal) {
        if journal.has_gap {
            // The commits that were missed may have used any file again.
            self.files.clear();
            (self.forgotten_from, self.gap_count) = (Some(i64::MIN), self.gap_count + 1);
        }
        let removed = journal.commits.iter().flat_map(|commit| {
            // Another engine may date a removal from the start of its work, long before the commit.
            let time = |it: &Remove| it.time_or(commit.time_millis).max(commit.time_millis);
            commit.removes.iter().map(move |it| (&it.path, it.deletion_vector.as_ref(), time(it)))
        });
        let loose = journal.loose_files.iter().map(|(path, time)| (path, None, *time));
        for (path, vector, millis) in removed.chain(loose) {
            // A path that does not resolve is in other storage, where nothing is ours to delete.
            for path in paths_of(location, path, vector).unwrap_or_default() {
                self.note(location, path, LastUse { millis, is_estimate: false });
            }
        }
        self.trim();
    }

    pub(super) fn gap_count(&self) -> u64 {
        self.gap_count
    }

    /// Takes in a survey that began at this `gap_count`, unless commits have been missed since.
    pub(super) fn add(
        &mut self,
        location: &TableLocation,
        found: Vec<RetiredFile>,
        gap_count: u64,
    ) {
        if gap_count == self.gap_count {
            self.forgotten_from = None;
            for RetiredFile { file, last_use } in found {
                self.note(location, file.location, last_use);
            }
            self.trim();
        }
    }

    fn note(&mut self, location: &TableLocation, path: Path, last_use: LastUse) {
        let rank = |it: &LastUse| (!it.is_estimate, it.millis);
        match self.files.entry(path) {
            Entry::Occupied(mut known) if rank(&last_use) > rank(known.get()) => {
                known.insert(last_use);
            }
            Entry::Vacant(new) if is_table_path(location, new.key()) => {
                new.insert(last_use);
            }
            _ => {}
        }
    }

    fn trim(&mut self) {
        if self.files.len() > MOST_FILES {
            let mut times: Vec<_> = self.files.values().map(|it| it.millis).collect();
            let (_, &mut latest_kept, _) = times.select_nth_unstable(MOST_FILES / 2);
            self.files.retain(|_, it| it.millis <= latest_kept);
            self.files.shrink_to(MOST_FILES);
            self.forgotten_from = Some(self.forgotten_from.unwrap_or(i64::MAX).min(latest_kept));
        }
    }

    /// Whether a forgotten file may have expired by `cutoff`, while no known one is left to delete.
    pub(super) fn needs_survey(&self, cutoff: i64) -> bool {
        self.forgotten_from.is_some_and(|from| from < cutoff)
            && self.expired(cutoff).next().is_none()
    }

    pub(super) fn expired(&self, cutoff: i64) -> impl Iterator<Item = &Path> {
        self.files.iter().filter(move |(_, it)| it.millis <= cutoff).map(|(path, _)| path)
    }

    /// Forgets those of `paths` that have not been used again since `cutoff`.
    pub(super) fn settle(&mut self, paths: &[Path], cutoff: i64) {
        for path in paths {
            if self.files.get(path).is_some_and(|it| it.millis <= cutoff) {
                self.files.remove(path);
            }
        }
    }
}
