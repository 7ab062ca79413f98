//! One commit, ready to be tried.

use std::sync::Arc;

use super::Snapshot;
use crate::files::DataFile;
use crate::protocol::{Cdc, Definition};

#[derive(Debug, Default)]
pub(crate) struct Transaction {
    pub(crate) operation: &'static str,
    /// False if the rows are only rearranged.
    pub(crate) data_change: bool,
    pub(crate) definition: Option<Definition>,
    pub(crate) txns: Vec<(String, i64)>,
    pub(crate) removed: Vec<Arc<DataFile>>,
    pub(crate) added: Vec<Arc<DataFile>>,
    pub(crate) change_files: Vec<Cdc>,
}

impl Transaction {
    /// The one that makes the table `after` of the table `before`.
    pub(super) fn between(before: &Snapshot, after: &Snapshot, operation: &'static str) -> Self {
        let only_in = |one: &Snapshot, other: &Snapshot| {
            let mut files = one.live_files();
            files.retain(|it| {
                !other.files.get(&it.add.path).is_some_and(|own| Arc::ptr_eq(own, it))
            });
            files
        };
        let is_altered = !Arc::ptr_eq(before.layout(), after.layout());
        let txns = after.txns.iter().filter(|&(id, version)| before.txns.get(id) != Some(version));
        Self {
            operation,
            data_change: true,
            definition: is_altered.then(|| after.definition.clone()),
            txns: txns.map(|(id, &version)| (id.clone(), version)).collect(),
            removed: only_in(before, after),
            added: only_in(after, before),
            change_files: Vec::new(),
        }
    }

    /// Changes `snapshot` as a commit would, but for its version and its row ids.
    pub(super) fn apply_to(&self, snapshot: &mut Snapshot) {
        for file in &self.removed {
            snapshot.files.remove(&file.add.path);
        }
        snapshot.files.extend(self.added.iter().map(|it| (it.add.path.clone(), it.clone())));
        snapshot.txns.extend(self.txns.iter().cloned());
        if let Some(definition) = &self.definition {
            snapshot.definition = definition.clone();
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.definition.is_none()
            && self.txns.is_empty()
            && self.removed.is_empty()
            && self.added.is_empty()
    }

    /// Whether `snapshot` has a file or a vector that only this transaction could have brought.
    pub(super) fn shows_in(&self, snapshot: &Snapshot) -> bool {
        self.added.iter().any(|file| {
            let live = snapshot.files.get(&file.add.path);
            live.is_some_and(|live| {
                file.add.deletion_vector.is_none()
                    || live.add.deletion_vector == file.add.deletion_vector
            })
        })
    }
}
