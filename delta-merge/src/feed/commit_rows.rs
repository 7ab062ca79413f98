//! The changed rows of one commit, from its change files or else from the files that came and went.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;

use super::columns::{ChangeType, change_type_field, with_change_types};
use crate::files::{DataFile, FileReader, Rows, load_vectors};
use crate::protocol::{Action, Add, Layout, Remove};
use crate::{Error, Result, TableLocation};

pub(super) type ChangedRows = BoxStream<'static, Result<RecordBatch>>;

/// The rows with the columns of `layout` and their change type, in an order that never varies.
pub(super) async fn changed_rows(
    location: &TableLocation,
    layout: &Layout,
    actions: &[Action],
) -> Result<ChangedRows> {
    let reader = FileReader::new(location, layout, &layout.all_columns());
    let change_files: Vec<_> = actions.iter().filter_map(|action| action.cdc.clone()).collect();
    if !change_files.is_empty() {
        let reader = reader.with_extra_column(change_type_field());
        let read = move |file: crate::protocol::Cdc| {
            let add = Add {
                path: file.path,
                partition_values: file.partition_values,
                size: file.size,
                ..Add::default()
            };
            reader.read(Arc::new(DataFile::new(add)), Rows::All)
        };
        return Ok(stream::iter(change_files).flat_map(read).boxed());
    }
    if actions.iter().any(|action| action.commit_info.as_ref().is_some_and(|it| it.is_idle_merge()))
    {
        return Ok(stream::empty().boxed());
    }
    let read = move |(file, rows, change_type)| {
        let typed = move |rows: RecordBatch| {
            with_change_types(&rows, std::iter::repeat_n(change_type, rows.num_rows()))
        };
        reader.read(file, rows).and_then(move |rows| std::future::ready(typed(rows)))
    };
    Ok(stream::iter(file_changes(location, layout, actions).await?).flat_map(read).boxed())
}

/// The rows that each file lost, and then those that each gained.
async fn file_changes(
    location: &TableLocation,
    layout: &Layout,
    actions: &[Action],
) -> Result<Vec<(Arc<DataFile>, Rows, ChangeType)>> {
    let adds = actions.iter().filter_map(|action| action.add.clone()).filter(|add| add.data_change);
    let mut files: Vec<_> = adds.map(|add| Arc::new(DataFile::new(add))).collect();
    let added_count = files.len();
    for action in actions {
        if let Some(remove) = action.remove.as_ref().filter(|remove| remove.data_change) {
            files.push(Arc::new(DataFile::new(removed_file(location, layout, remove).await?)));
        }
    }
    let vectors = load_vectors(location, &files).await?;
    let files: Vec<_> = files.into_iter().zip(vectors).collect();
    let (added, removed) = files.split_at(added_count);

    let mut changes = Vec::new();
    for (own, others, change_type) in
        [(removed, added, ChangeType::Delete), (added, removed, ChangeType::Insert)]
    {
        let others: HashMap<_, _> =
            others.iter().map(|(file, deleted)| (&file.add.path, deleted)).collect();
        for (file, deleted) in own {
            // A file on both sides has only changed its vector.
            match others.get(&file.add.path).map(|other| other.as_ref() - deleted.as_ref()) {
                Some(rows) if rows.is_empty() => {}
                Some(rows) => changes.push((file.clone(), Rows::Only(rows.into()), change_type)),
                None => changes.push((file.clone(), Rows::Except(deleted.clone()), change_type)),
            }
        }
    }
    Ok(changes)
}

/// Old writers leave a file's size and partition values out of its removal.
async fn removed_file(location: &TableLocation, layout: &Layout, remove: &Remove) -> Result<Add> {
    if remove.partition_values.is_none() && !layout.partition_columns.is_empty() {
        return Err(Error::feed_unavailable(format!(
            "the removal of {} does not record its partition",
            remove.path
        )));
    }
    Ok(Add {
        path: remove.path.clone(),
        partition_values: remove.partition_values.clone().unwrap_or_default(),
        size: match remove.size {
            Some(size) => size,
            None => location.store().head(&location.resolve(&remove.path)?).await?.size,
        },
        deletion_vector: remove.deletion_vector.clone(),
        ..Add::default()
    })
}
