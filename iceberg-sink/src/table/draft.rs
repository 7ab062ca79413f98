//! The table's files as a commit is changing them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use roaring::RoaringBitmap;

use super::{Contents, Edit, Operation};
use crate::data::{Deletion, LiveFile};
use crate::format::ContentFile;

#[derive(Debug)]
pub(crate) struct Draft {
    base: Arc<Contents>,
    /// Oldest first.
    pub(crate) files: Vec<LiveFile>,
    /// Those of the base that are gone.
    dropped: Vec<LiveFile>,
    /// The rows that this commit deletes, by their file's path.
    deletions: HashMap<Arc<str>, Arc<RoaringBitmap>>,
}

impl Draft {
    pub(crate) fn of(base: Arc<Contents>) -> Self {
        Self { files: base.files.clone(), base, dropped: Vec::new(), deletions: HashMap::new() }
    }

    pub(crate) fn add(&mut self, files: impl IntoIterator<Item = Arc<ContentFile>>) {
        self.files.extend(files.into_iter().map(LiveFile::new));
    }

    pub(crate) fn drop_if(&mut self, mut is_dropped: impl FnMut(&LiveFile) -> bool) {
        self.dropped.extend(
            self.files.extract_if(.., |it| is_dropped(it)).filter(|it| it.sequence.is_some()),
        );
    }

    /// Deletes `rows` of the file at that place in `files`.
    pub(crate) fn delete(&mut self, at: usize, rows: RoaringBitmap) {
        if !rows.is_empty() {
            let file = &mut self.files[at];
            file.deleted = Arc::new(&*file.deleted | &rows);
            *Arc::make_mut(self.deletions.entry(file.file.path.clone()).or_default()) |= rows;
        }
    }

    /// What is to be written to delete files.
    pub(crate) fn deletions(&self) -> Vec<Deletion> {
        let deletion = |file: &LiveFile| {
            Some(Deletion {
                new_rows: self.deletions.get(&file.file.path)?.clone(),
                file: file.clone(),
            })
        };
        self.files.iter().filter_map(deletion).collect()
    }

    /// `delete_files` are those that were written for the [deletions](Self::deletions).
    pub(crate) fn edit(&self, delete_files: Vec<Arc<ContentFile>>) -> Edit {
        let with_new_vector: HashSet<_> = delete_files
            .iter()
            .filter(|it| it.vector.is_some())
            .flat_map(|it| &it.referenced_file)
            .collect();
        let superseded = self.files.iter().filter(|it| with_new_vector.contains(&it.file.path));
        let mut lost_users = HashMap::<_, usize>::new();
        for delete in self.dropped.iter().chain(superseded).flat_map(|it| &it.delete_files) {
            *lost_users.entry(delete.id()).or_default() += 1;
        }
        let unused = lost_users
            .into_iter()
            .filter(|(id, count)| self.base.deletes[id].in_force.len() == *count)
            .map(|it| it.0);
        let removed: HashSet<_> =
            self.dropped.iter().map(|it| it.file.id()).chain(unused).collect();
        let new_data = Vec::from_iter(
            self.files.iter().filter(|it| it.sequence.is_none()).map(|it| it.file.clone()),
        );
        let operation = match (removed.is_empty() && delete_files.is_empty(), new_data.is_empty()) {
            (true, _) => Operation::Append,
            (false, true) => Operation::Delete,
            (false, false) => Operation::Overwrite,
        };
        let added = new_data.into_iter().chain(delete_files).map(|it| (it, None)).collect();
        Edit { operation, added, removed, ..Edit::default() }
    }
}
