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
