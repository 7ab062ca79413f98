//! The live rows that hold a commit's keys, whose values are read only where they are needed.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use key_index::{DistinctKeys, Hit, SequenceValues};

use crate::Result;
use crate::data::{IndexBuilder, Layout, LiveFile, Reader, Rows};
use crate::format::{KeyForm, ROW_ID, RowIds, lineage_fields};
use crate::task::{blocking, in_order, off_runtime};

/// The rows are numbered file by file, oldest file first.
#[derive(Debug)]
pub(super) struct Found {
    layout: Arc<Layout>,
    /// Each file's place among those that were searched, and its rows in order.
    files: Vec<(usize, LiveFile, Vec<Hit>)>,
}

impl Found {
    pub(super) async fn locate(
        layout: &Arc<Layout>,
        files: &[LiveFile],
        wanted: &Arc<DistinctKeys>,
    ) -> Result<Self> {
        let (form, wanted) = (layout.key_form.clone().unwrap_or_default(), wanted.clone());
        let is_searched = |it: &(usize, &LiveFile)| it.1.live_count() > 0 && !wanted.is_empty();
        let files = Vec::from_iter(
            files.iter().enumerate().filter(is_searched).map(|(at, it)| (at, it.clone())),
        );
        let unindexed = files.iter().filter(|it| it.1.cache.index(&form).is_none());
        let builds = Vec::from_iter(
            unindexed
                .map(|it| off_runtime(build_index(layout.clone(), it.1.clone(), form.clone()))),
        );
        in_order(layout.memory.workers() * 2, builds).await?;
        if layout.memory.needs_spare_back() {
            files
                .iter()
                .filter(|it| {
                    it.1.cache.row_ids().is_some_and(|it| matches!(*it, RowIds::Some { .. }))
                })
                .for_each(|it| it.1.cache.set_row_ids(None));
        }
        let search = move || {
            let mut found = Vec::new();
            for (at, file) in files {
                let mut hits = file
                    .cache
                    .index(&form)
                    .map(|it| it.find(&wanted))
                    .transpose()?
                    .unwrap_or_default();
                hits.retain(|hit| !file.deleted.contains(hit.row));
                hits.sort_unstable_by_key(|hit| hit.row);
                found.extend((!hits.is_empty()).then_some((at, file, hits)));
            }
            Ok(found)
        };
        Ok(Self { layout: layout.clone(), files: blocking(search).await? })
    }

    /// The number of each row's key.
    pub(super) fn keys(&self) -> Vec<u32> {
        self.files.iter().flat_map(|it| &it.2).map(|hit| hit.key).collect()
    }

    /// File by file, the positions of the rows that `is_wanted` by their number.
    pub(super) fn positions(&self, is_wanted: &[bool]) -> Vec<(usize, &LiveFile, Vec<u32>)> {
        let mut is_wanted = is_wanted.iter();
        let mut positions = Vec::from_iter(self.files.iter().map(|(at, file, hits)| {
            (
                *at,
                file,
                Vec::from_iter(
                    hits.iter().zip(&mut is_wanted).filter(|it| *it.1).map(|it| it.0.row),
                ),
            )
        }));
        positions.retain(|it| !it.2.is_empty());
        positions
    }

    pub(super) async fn fetch(&self, columns: &[usize], is_wanted: &[bool]) -> Result<RecordBatch> {
        let reader = Reader::of_columns(&self.layout, columns);
        let read = |(_, file, rows): (_, &LiveFile, Vec<u32>)| {
            let (reader, file) = (reader.clone(), file.clone());
            off_runtime(async move { reader.read(&file, Rows::At(&rows)).await })
        };
        let reads = Vec::from_iter(self.positions(is_wanted).into_iter().map(read));
        Ok(concat_batches(
            &reader.schema,
            &in_order(self.layout.memory.workers() * 4, reads).await?.concat(),
        )?)
    }

    pub(super) async fn sequences(&self, columns: &[usize]) -> Result<SequenceValues> {
        let keys = self.keys();
        Ok(SequenceValues {
            columns: self.fetch(columns, &vec![true; keys.len()]).await?.into_parts().1,
            keys,
        })
    }

    pub(super) async fn row_ids(&self, is_wanted: &[bool]) -> Result<ArrayRef> {
        let mut all = Vec::new();
        for (_, file, rows) in self.positions(is_wanted) {
            let inherited = |row: u32| file.first_row_id.map(|first| first + i64::from(row));
            if file.cache.row_ids().is_none() {
                off_runtime(keep_row_ids(self.layout.clone(), file.clone())).await?;
            }
            match file.cache.row_ids().as_deref() {
                Some(RowIds::None) => all.extend(rows.into_iter().map(inherited)),
                Some(RowIds::Some { ids, .. }) => {
                    all.extend(rows.into_iter().map(|row| {
                        ids.is_valid(row as usize)
                            .then(|| ids.value(row as usize))
                            .or(inherited(row))
                    }));
                }
                None => {
                    let (layout, file) = (self.layout.clone(), file.clone());
                    all.extend(
                        &off_runtime(
                            async move { read_row_ids(layout, &file, Rows::At(&rows)).await },
                        )
                        .await?,
                    );
                }
            }
        }
        Ok(Arc::new(Int64Array::from(all)))
    }
}

async fn build_index(layout: Arc<Layout>, file: LiveFile, form: KeyForm) -> Result<()> {
    let (mut batches, mut index) = (
        Reader::of_columns(&layout, &layout.key).open(&file, Rows::All).await?,
        IndexBuilder::default(),
    );
    while let Some(keys) = batches.next().await? {
        index.push(keys.columns(), &layout.memory)?;
    }
    file.cache.set_index(&form, index.finish(&layout.memory)?);
    Ok(())
}

/// Keeps the ids that the file stores, if there is memory to spare.
async fn keep_row_ids(layout: Arc<Layout>, file: LiveFile) -> Result<()> {
    if !Reader::of_columns(&layout, &[]).is_stored(&file, ROW_ID).await? {
        file.cache.set_row_ids(Some(RowIds::None));
    } else if let Some(_room) =
        layout.memory.try_reserve_spare(file.file.record_count as usize * size_of::<i64>())
    {
        file.cache.set_row_ids(Some(RowIds::Some {
            ids: read_row_ids(layout, &file, Rows::All).await?,
            _room,
        }));
    }
    Ok(())
}

async fn read_row_ids(layout: Arc<Layout>, file: &LiveFile, rows: Rows<'_>) -> Result<Int64Array> {
    let reader = Reader::new(layout, lineage_fields().into_iter().take(1));
    Ok(concat_batches(&reader.schema, &reader.read(file, rows).await?)?
        .column(0)
        .as_primitive::<Int64Type>()
        .clone())
}
