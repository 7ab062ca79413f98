//! What the commits that a writer made or followed have put out of use, until upkeep takes note.

use super::{Entry, Transaction};
use crate::files::vector_path;
use crate::protocol::Remove;

#[derive(Debug, Default)]
pub(crate) struct Journal {
    pub(crate) commits: Vec<JournalEntry>,
    /// Files that no commit removes, spelt as in the log, with the time of their last use.
    pub(crate) loose_files: Vec<(String, i64)>,
    /// Whether commits came before these that the writer has never seen.
    pub(crate) has_gap: bool,
}

#[derive(Debug)]
pub(crate) struct JournalEntry {
    pub(crate) time_millis: i64,
    /// False if rows were only rearranged, or not touched at all.
    pub(crate) changes_data: bool,
    pub(crate) removes: Vec<Remove>,
}

impl Journal {
    pub(super) fn with_gap() -> Self {
        Self { has_gap: true, ..Self::default() }
    }

    pub(super) fn note_followed(&mut self, entry: &Entry) {
        let (actions, time_millis) = (&entry.actions, entry.time_millis);
        let removes: Vec<_> = actions.iter().filter_map(|action| action.remove.clone()).collect();
        let changes_data = removes.iter().any(|remove| remove.data_change)
            || actions.iter().any(|action| action.add.as_ref().is_some_and(|add| add.data_change));
        self.commits.push(JournalEntry { time_millis, changes_data, removes });
        let change_files = actions.iter().filter_map(|action| action.cdc.as_ref());
        self.note_loose(change_files.map(|file| file.path.clone()), time_millis);
    }

    pub(super) fn note_landed(&mut self, transaction: &Transaction, time_millis: i64) {
        let Transaction { removed, added, change_files, data_change, .. } = transaction;
        self.commits.push(JournalEntry {
            time_millis,
            changes_data: *data_change && !(removed.is_empty() && added.is_empty()),
            removes: removed.iter().map(|it| it.add.to_remove(time_millis, *data_change)).collect(),
        });
        self.note_loose(change_files.iter().map(|file| file.path.clone()), time_millis);
    }

    /// The next attempt may use some of these files. They are live then, and so are kept.
    pub(super) fn note_lost(&mut self, transaction: &Transaction, time_millis: i64) {
        let adds = || transaction.added.iter().map(|file| &file.add);
        let vectors = adds().filter_map(|add| vector_path(add.deletion_vector.as_ref()?).ok()?);
        let change_files = transaction.change_files.iter().map(|file| file.path.clone());
        let paths = adds().map(|add| add.path.clone()).chain(vectors).chain(change_files);
        self.note_loose(paths, time_millis);
    }

    pub(crate) fn note_loose(&mut self, paths: impl Iterator<Item = String>, time_millis: i64) {
        self.loose_files.extend(paths.map(|path| (path, time_millis)));
    }
}
