//! Row tracking: the fresh ids that a commit gives to the rows of its new files.

use std::sync::Arc;

use crate::files::DataFile;
use crate::protocol::Add;
use crate::{Error, Result};

/// `files` with ids after `mark` for those that have none yet, and the last id that is now taken.
pub(super) fn numbered(
    files: &[Arc<DataFile>],
    mut mark: i64,
    version: u64,
) -> Result<(Vec<Arc<DataFile>>, i64)> {
    let mut numbered = Vec::with_capacity(files.len());
    for file in files {
        if file.add.base_row_id.is_some() {
            numbered.push(file.clone());
            continue;
        }
        let end = file.row_count().and_then(|count| mark.checked_add_unsigned(count.max(1)));
        let end = end.ok_or_else(|| {
            Error::InvalidOption(format!(
                "the log does not tell how many rows {} has, so they cannot be given ids; have \
                 Spark switch row tracking on",
                file.add.path
            ))
        })?;
        let (base_row_id, default_row_commit_version) =
            (Some(mark + 1), Some(version.cast_signed()));
        let add = Add { base_row_id, default_row_commit_version, ..file.add.clone() };
        numbered.push(Arc::new(file.readded(add)));
        mark = end;
    }
    Ok((numbered, mark))
}
