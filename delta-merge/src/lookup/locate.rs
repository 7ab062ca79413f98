//! Finds the live rows that hold a commit's keys.

use std::sync::Arc;

use futures::TryStreamExt;
use key_index::{DistinctKeys, FileIndex, Hit, Keys, SortedKeys};

use crate::files::{DataFile, FileReader, KeyForm, Rows, ShardScope, TableContext, load_vectors};
use crate::task::{CORES, blocking, in_order};
use crate::{MemoryBudget, Result, TableLocation};

/// The live rows of one file that hold wanted keys, in ascending order.
#[derive(Debug, Clone)]
pub(crate) struct Located {
    pub(crate) file: Arc<DataFile>,
    pub(crate) hits: Vec<Hit>,
}

#[derive(Debug)]
pub(crate) struct Locator {
    location: TableLocation,
    key_reader: FileReader,
    key_form: KeyForm,
    keeps_index: bool,
    memory: MemoryBudget,
    /// Set if only one shard's keys are looked up.
    scope: Option<Arc<ShardScope>>,
}

impl Locator {
    /// A locator for the table and the key of `context`.
    pub(crate) fn new(context: &TableContext) -> Self {
        Self {
            location: context.location.clone(),
            key_reader: context.reader(&context.key),
            key_form: context.key_form(),
            keeps_index: context.keeps_index,
            memory: context.memory.clone(),
            scope: context.scope.clone().filter(|scope| scope.is_strict()),
        }
    }

    /// Builds the indexes that `files` lack, in parallel, from their key columns alone.
    pub(crate) async fn index(&self, files: &[Arc<DataFile>]) -> Result<()> {
        let missing = self.needed(files).filter(|file| self.keeps_index && !self.is_indexed(file));
        in_order(self.memory.workers() * 2, missing.map(|file| self.index_file(file))).await?;
        Ok(())
    }

    fn needed<'a>(&self, files: &'a [Arc<DataFile>]) -> impl Iterator<Item = &'a Arc<DataFile>> {
        files.iter().filter(|file| self.scope.as_ref().is_none_or(|scope| scope.may_need(file)))
    }

    fn is_indexed(&self, file: &DataFile) -> bool {
        file.indexes.get(self.key_form, self.scope.is_some()).is_some()
    }

    async fn index_file(&self, file: &Arc<DataFile>) -> Result<()> {
        let part_bytes = self.memory.piece_bytes() / 4;
        let mut batches = self.key_reader.read(file.clone(), Rows::All);
        let scope = self.scope.as_ref().filter(|scope| scope.sole_shard(file).is_none());
        let (mut index, mut keys, mut is_own) = (FileIndex::default(), Keys::default(), Vec::new());
        let mut next = batches.try_next().await?;
        while let Some(batch) = next {
            next = batches.try_next().await?;
            let (is_last, memory, scope) = (next.is_none(), self.memory.clone(), scope.cloned());
            (index, keys, is_own) = blocking(move || {
                keys.append(batch.columns())?;
                if let Some(scope) = &scope {
                    is_own.extend(
                        scope.assign(batch.columns())?.iter().map(|&it| it == scope.index()),
                    );
                }
                if is_last || keys.heap_bytes() >= part_bytes {
                    index.append(std::mem::take(&mut keys), scope.map(|_| &is_own[..]), &memory)?;
                    is_own.clear();
                }
                Ok((index, keys, is_own))
            })
            .await?;
        }
        file.indexes.set(self.key_form, index);
        Ok(())
    }

    /// The live rows of `files` that hold `wanted` keys. Files with none are left out.
    pub(crate) async fn locate(
        &self,
        files: &[Arc<DataFile>],
        wanted: &Arc<DistinctKeys>,
    ) -> Result<Vec<Located>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        self.index(files).await?;
        let (mut indexed, mut unindexed) = (Vec::new(), Vec::new());
        for file in self.needed(files).cloned() {
            match file.indexes.get(self.key_form, self.scope.is_some()) {
                Some(index) => indexed.push((file, index)),
                None => unindexed.push(file),
            }
        }
        let mut located =
            in_order(*CORES * 2, unindexed.into_iter().map(|file| self.scan(file, wanted))).await?;

        let lanes = (*CORES).min(indexed.len());
        let look_ups = (0..lanes).map(|lane| {
            let (files, wanted): (Vec<_>, _) =
                (indexed.iter().skip(lane).step_by(lanes).cloned().collect(), wanted.clone());
            blocking(move || {
                let look_up =
                    |(file, index): (_, Arc<FileIndex>)| Ok(Found::new(file, index.find(&wanted)?));
                files.into_iter().map(look_up).collect::<Result<Vec<_>>>()
            })
        });
        located.extend(in_order(*CORES, look_ups).await?.into_iter().flatten());
        located.retain(|found| !found.hits.is_empty());

        // Vectors are fetched only for the files that matter, and only once.
        let unchecked: Vec<_> = located.iter_mut().filter(|found| found.needs_vector).collect();
        let files: Vec<_> = unchecked.iter().map(|found| found.file.clone()).collect();
        for (found, deleted) in
            unchecked.into_iter().zip(load_vectors(&self.location, &files).await?)
        {
            found.hits.retain(|hit| !deleted.contains(hit.row));
        }
        let mut located: Vec<_> = located
            .into_iter()
            .filter(|found| !found.hits.is_empty())
            .map(|found| Located { file: found.file, hits: found.hits })
            .collect();
        // Oldest first, so that of two rows with one key the later is the newer.
        located.sort_by(|a, b| {
            (a.file.add.modification_time, &a.file.add.path)
                .cmp(&(b.file.add.modification_time, &b.file.add.path))
        });
        Ok(located)
    }

    /// Compares the file's key columns with `wanted` as they are read, and keeps nothing.
    async fn scan(&self, file: Arc<DataFile>, wanted: &Arc<DistinctKeys>) -> Result<Found> {
        let mut batches = self.key_reader.read(file.clone(), Rows::All);
        let (mut hits, mut first_row) = (Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            let (wanted, row_count) = (wanted.clone(), batch.num_rows() as u32);
            hits = blocking(move || {
                SortedKeys::new(Keys::of_columns(batch.columns())?)
                    .find(&wanted, first_row, &mut hits);
                Ok(hits)
            })
            .await?;
            first_row += row_count;
        }
        Ok(Found::new(file, hits))
    }
}

/// The hits in one file, less its deleted rows if its vector was at hand.
struct Found {
    file: Arc<DataFile>,
    hits: Vec<Hit>,
    needs_vector: bool,
}

impl Found {
    fn new(file: Arc<DataFile>, mut hits: Vec<Hit>) -> Self {
        let deleted = file.loaded_vector();
        hits.retain(|hit| deleted.is_none_or(|deleted| !deleted.contains(hit.row)));
        hits.sort_unstable_by_key(|hit| hit.row);
        Self { needs_vector: deleted.is_none(), file, hits }
    }
}
