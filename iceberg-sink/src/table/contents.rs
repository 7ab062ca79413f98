//! The files of a snapshot, each with the rows that are deleted from it.

use std::collections::HashMap;
use std::sync::Arc;

use roaring::MultiOps;

use crate::Result;
use crate::data::{Layout, LiveFile, read_positions};
use crate::format::{Content, ContentFile, Entry, FileCache, FileId, Partition, Positions, Scalar};
use crate::task::{STORAGE_CONCURRENCY, in_order, off_runtime};

#[derive(Debug, Default)]
pub(crate) struct Contents {
    /// Oldest first.
    pub(crate) files: Vec<LiveFile>,
    pub(crate) deletes: HashMap<FileId, DeleteFile>,
}

#[derive(Debug, Clone)]
pub(crate) struct DeleteFile {
    pub(crate) file: Arc<ContentFile>,
    cache: Arc<FileCache>,
    pub(crate) sequence: i64,
    /// Those of its positions that are in live data files, and that no vector has taken over.
    pub(crate) in_force: Positions,
    /// Whether it deletes nothing any more.
    pub(crate) is_dangling: bool,
}

impl Contents {
    /// Of a snapshot with these `entries`. What `self` has read or worked out is used again.
    pub(super) async fn followed_by(
        &self,
        entries: &[&[Entry]],
        layout: &Arc<Layout>,
    ) -> Result<Self> {
        let earlier: HashMap<&str, _> = self.files.iter().map(|it| (&*it.file.path, it)).collect();
        let (mut files, mut deletes) = (Vec::new(), Vec::new());
        for Entry { file, sequence, first_row_id, .. } in entries.iter().copied().flatten() {
            let (file, sequence) = (file.clone(), *sequence);
            if file.content == Content::Data {
                let cache = earlier.get(&*file.path).map_or(&file.cache, |it| &it.cache).clone();
                files.push(LiveFile {
                    cache,
                    sequence: Some(sequence),
                    first_row_id: *first_row_id,
                    ..LiveFile::new(file)
                });
            } else {
                let cache =
                    self.deletes.get(&file.id()).map_or(&file.cache, |it| &it.cache).clone();
                deletes.push(DeleteFile {
                    file,
                    cache,
                    sequence,
                    in_force: Positions::new(),
                    is_dangling: true,
                });
            }
        }
        files.sort_by(|a, b| (a.sequence, &a.file.path).cmp(&(b.sequence, &b.file.path)));
        read_all(&deletes, layout).await?;
        mark_equality_deletes(&mut files, &mut deletes);

        let places: HashMap<_, _> =
            files.iter().enumerate().map(|(at, it)| (it.file.path.clone(), at)).collect();
        let mut parts = vec![Vec::new(); files.len()];
        // A vector has all the deleted rows of its file, so position deletes no longer count there.
        deletes.sort_by_key(|it| it.file.vector.is_none());
        for delete in &mut deletes {
            for (path, rows) in delete.cache.positions.get().into_iter().flatten() {
                let Some(&at) = places.get(path) else { continue };
                let has_vector =
                    files[at].delete_files.first().is_some_and(|it| it.vector.is_some());
                if files[at].sequence <= Some(delete.sequence)
                    && (!has_vector || delete.file.vector.is_some())
                {
                    files[at].delete_files.push(delete.file.clone());
                    parts[at].push(rows.clone());
                    delete.in_force.insert(path.clone(), rows.clone());
                    delete.is_dangling = false;
                }
            }
        }
        for (file, parts) in files.iter_mut().zip(parts) {
            let is_among = |all: &[Arc<ContentFile>], one: &ContentFile| {
                all.iter().any(|it| it.path == one.path && it.vector == one.vector)
            };
            let earlier = earlier
                .get(&*file.file.path)
                .filter(|it| it.delete_files.iter().all(|one| is_among(&file.delete_files, one)));
            let is_new =
                |one: &ContentFile| earlier.is_none_or(|it| !is_among(&it.delete_files, one));
            let mut needed =
                Vec::from_iter(earlier.map(|it| &it.deleted).filter(|it| !it.is_empty()));
            needed.extend(
                file.delete_files.iter().zip(&parts).filter(|it| is_new(it.0)).map(|it| it.1),
            );
            file.deleted = match needed[..] {
                [only] => only.clone(),
                [first, second] => Arc::new(&**first | &**second),
                _ => Arc::new(needed.into_iter().map(|it| &**it).union()),
            };
        }
        Ok(Self { files, deletes: deletes.into_iter().map(|it| (it.file.id(), it)).collect() })
    }
}

async fn read_all(deletes: &[DeleteFile], layout: &Arc<Layout>) -> Result<()> {
    let is_unread = |it: &&DeleteFile| {
        it.file.content == Content::PositionDeletes && it.cache.positions.get().is_none()
    };
    let read = |delete: &DeleteFile| {
        let (reading, cache) =
            (read_positions(layout.clone(), delete.file.clone()), delete.cache.clone());
        off_runtime(
            async move { reading.await.map(|positions| _ = cache.positions.set(positions)) },
        )
    };
    in_order(STORAGE_CONCURRENCY, deletes.iter().filter(is_unread).map(read)).await.map(drop)
}

/// They hold for the older data files of their partition or, if they have none, of all.
fn mark_equality_deletes(files: &mut [LiveFile], deletes: &mut [DeleteFile]) {
    let is_global = |partition: &Partition| partition.values.iter().all(|it| *it == Scalar::Null);
    for delete in deletes.iter_mut().filter(|it| it.file.content == Content::EqualityDeletes) {
        let partition = &delete.file.partition;
        for file in files.iter_mut().take_while(|it| it.sequence < Some(delete.sequence)) {
            if is_global(partition) || file.file.partition == *partition {
                (file.has_equality_deletes, delete.is_dangling) = (true, false);
            }
        }
    }
}
