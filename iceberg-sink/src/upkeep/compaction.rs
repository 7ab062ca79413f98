//! Merges small files and purges deleted rows, while commits go on.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use key_index::compaction::{self, FileSize, Measured};
use tokio::sync::Mutex;

use crate::data::{
    FileWriters, Layout, LiveFile, NewFiles, Rewritten, position_file, rewrite, write_deletes,
};
use crate::format::{Content, ContentFile, MetadataUpdate, Partition, Positions};
use crate::storage::Uploads;
use crate::table::{
    Attempts, Contents, DeleteFile, Draft, Edit, Head, Operation, can_merge_manifests,
};
use crate::task::{blocking, off_runtime};
use crate::{Result, UpkeepReport};

struct Candidate<F>(F, FileSize);

impl<F> Measured for Candidate<F> {
    fn measure(&self) -> FileSize {
        self.1
    }
}

/// Files that were written without the table's lock, and that are yet to take the place of others.
#[derive(Default)]
pub(super) struct Compaction {
    rewritten: Vec<Rewritten>,
    /// Position deletes, each with the files that it was merged from.
    merged: Vec<(Arc<ContentFile>, Vec<DeleteFile>)>,
    merges_manifests: bool,
}

impl Compaction {
    /// What is worth its cost. With `thorough_until`, it goes on until none of the files up to that sequence
    /// number is small or has a deleted row.
    pub(super) async fn write(
        contents: &Contents,
        layout: &Arc<Layout>,
        thorough_until: Option<i64>,
    ) -> Result<Self> {
        let mut compaction = Self::default();
        let data =
            contents.files.iter().filter(|it| it.file.is_parquet() && !it.has_equality_deletes);
        let data = data
            .filter(|it| thorough_until.is_none_or(|last| it.sequence <= Some(last)))
            .map(|it| {
                let (file, is_full) = (&it.file, FileWriters::is_full(layout, &it.file));
                (
                    &file.partition,
                    Candidate(
                        it,
                        FileSize {
                            bytes: file.size,
                            rows: file.record_count,
                            deleted_rows: it.deleted.len(),
                            is_full,
                        },
                    ),
                )
            });
        let groups = match thorough_until {
            Some(_) => compaction::one_commit_of(compaction::untidy(by_partition(data), |it| {
                !it.0.deleted.is_empty()
            })),
            None => compaction::due(by_partition(data), |_| false),
        };
        let groups = Vec::from_iter(
            groups
                .into_iter()
                .map(|group| Vec::from_iter(group.into_iter().map(|it| it.0.clone()))),
        );
        for mut group in groups {
            group.sort_by_key(|it: &LiveFile| it.sequence);
            compaction
                .rewritten
                .push(off_runtime(rewrite(layout.clone(), group, Vec::new())).await?);
        }
        Ok(compaction)
    }

    /// Version 3 takes no new position deletes, and has one vector for each file anyway.
    pub(super) async fn write_deletes(contents: &Contents, layout: &Arc<Layout>) -> Result<Self> {
        let is_mergeable = |it: &&DeleteFile| {
            layout.format_version == 2
                && it.file.content == Content::PositionDeletes
                && !it.is_dangling
        };
        let files = contents.deletes.values().filter(is_mergeable).map(|it| {
            let (file, in_force) = (&it.file, it.in_force.values().map(|rows| rows.len()).sum());
            let deleted_rows = file.record_count.saturating_sub(in_force);
            (
                &file.partition,
                Candidate(
                    it,
                    FileSize {
                        bytes: file.size,
                        rows: file.record_count,
                        deleted_rows,
                        is_full: false,
                    },
                ),
            )
        });
        let groups = compaction::due(by_partition(files), |_| false).into_iter();
        let groups = Vec::from_iter(
            groups.map(|group| Vec::from_iter(group.into_iter().map(|it| it.0.clone()))),
        );
        let mut compaction = Self::default();
        for group in groups {
            let own_layout = layout.clone();
            let merge = move || {
                let (mut positions, mut new) = (Positions::new(), NewFiles::default());
                for (path, rows) in group.iter().flat_map(|it: &DeleteFile| &it.in_force) {
                    *Arc::make_mut(positions.entry(path.clone()).or_default()) |= &**rows;
                }
                new.push(position_file(&own_layout, &group[0].file.partition, positions)?);
                Ok((new, group))
            };
            let (mut new, group) = blocking(merge).await?;
            layout.storage.put_new(new.uploads).await?;
            compaction.merged.push((new.files.remove(0), group));
        }
        Ok(compaction)
    }

    pub(super) fn of_manifests() -> Self {
        Self { merges_manifests: true, ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rewritten.is_empty() && self.merged.is_empty()
    }

    /// Commits what still holds, along with the removal of delete files that delete nothing.
    pub(super) async fn land(
        mut self,
        head: &Mutex<Head>,
        report: &mut UpkeepReport,
    ) -> Result<()> {
        let (mut attempts, mut counts) = (Attempts::new(), (0, 0));
        loop {
            let outcome = self.attempt(&mut *head.lock().await, &attempts, &mut counts).await;
            if attempts.landed_or_wait(outcome).await?.is_some() {
                report.removed_files += counts.0;
                report.added_files += counts.1;
                return Ok(());
            }
        }
    }

    async fn attempt(
        &mut self,
        head: &mut Head,
        attempts: &Attempts,
        counts: &mut (u64, u64),
    ) -> Result<Option<()>> {
        if attempts.retries > 0 {
            head.catch_up().await?;
            if head.version.metadata.snapshot(attempts.snapshot_id).is_some() {
                return Ok(Some(()));
            }
        }
        let (contents, layout) = (head.contents().await?, head.layout()?);
        let (mut edit, uploads, outdated) = self.edit(contents, layout.clone()).await?;
        // An earlier attempt that failed may still land and use these files, so only the first attempt
        // deletes them.
        if attempts.retries == 0 {
            layout.storage.delete_all(outdated).await;
        }
        (edit.snapshot_id, edit.operation) = (attempts.snapshot_id, Operation::Replace);
        edit.merges_manifests =
            self.merges_manifests && can_merge_manifests(&head.manifests().await?);
        *counts = (edit.removed.len() as u64, edit.added.len() as u64);
        if edit.removed.is_empty() && !edit.merges_manifests {
            return Ok(Some(()));
        }
        let carried_deletes = Vec::from_iter(uploads.iter().map(|it| it.0.clone()));
        if head.try_commit(MetadataUpdate::default(), Some(&edit), uploads).await? {
            return Ok(Some(()));
        }
        layout.storage.delete_all(carried_deletes).await;
        Ok(None)
    }

    /// Also gives the files that are of no use, since their sources have been replaced meanwhile.
    async fn edit(
        &mut self,
        contents: Arc<Contents>,
        layout: Arc<Layout>,
    ) -> Result<(Edit, Uploads, Vec<String>)> {
        let (mut draft, mut outdated, mut replaced) =
            (Draft::of(contents.clone()), Vec::new(), HashSet::new());
        let usable = contents.files.iter().filter(|it| !it.has_equality_deletes);
        let files: HashMap<_, _> = usable.map(|it| (&it.file.path, it)).collect();
        self.rewritten.retain(|group| {
            let now: Option<Vec<_>> =
                group.sources.iter().map(|it| files.get(&it.file.path).copied()).collect();
            let Some(deleted) = now.and_then(|now| group.deleted_since(&now)) else {
                outdated.extend(group.files.iter().map(|it| it.path.to_string()));
                return false;
            };
            replaced.extend(group.sources.iter().map(|it| it.file.path.clone()));
            let first = draft.files.len();
            draft.add(group.files.clone());
            (first..).zip(deleted).for_each(|(at, rows)| draft.delete(at, rows));
            true
        });
        draft.drop_if(|it| replaced.contains(&it.file.path));
        let deletions = draft.deletions();
        let carried = blocking(move || write_deletes(&layout, &deletions)).await?;
        let mut edit = draft.edit(carried.files);
        self.merged.retain(|(file, sources)| {
            let holds = sources.iter().all(|it| contents.deletes.contains_key(&it.file.id()));
            outdated.extend((!holds).then(|| file.path.to_string()));
            holds
        });
        for (file, sources) in &self.merged {
            edit.added.push((file.clone(), sources.iter().map(|it| it.sequence).max()));
            edit.removed.extend(sources.iter().map(|it| it.file.id()));
        }
        edit.removed
            .extend(contents.deletes.iter().filter(|it| it.1.is_dangling).map(|it| it.0.clone()));
        Ok((edit, carried.uploads, outdated))
    }
}

fn by_partition<'a, F>(
    files: impl Iterator<Item = (&'a Partition, F)>,
) -> impl Iterator<Item = Vec<F>> {
    let mut partitions = HashMap::<_, Vec<_>>::new();
    files.for_each(|(partition, file)| partitions.entry(partition).or_default().push(file));
    partitions.into_values()
}
