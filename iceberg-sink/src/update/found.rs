//! The live rows that hold a commit's keys, whose values are read only where they are needed.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use key_index::{DistinctKeys, Hit, SequenceValues};

use crate::Result;
use crate::data::{IndexBuilder, Layout, LiveFile, Reader, Rows};
use crate::format::{KeyForm, PackedIds, ROW_ID, RowIds, lineage_fields};
use crate::task::{blocking, in_order, off_runtime};

/// The rows are numbered file by file, oldest file first.
#[derive(Debug)]
pub(super) struct StoredRows {
    layout: Arc<Layout>,
    /// Each file's place among those that were searched, and its rows in order.
    files: Vec<(usize, LiveFile, Vec<Hit>)>,
}

impl StoredRows {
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
            let (layout, own_file) = (self.layout.clone(), file.clone());
            let ids = match file.cache.row_ids() {
                Some(known) => known,
                None => file
                    .cache
                    .set_row_ids(off_runtime(load_row_ids(layout.clone(), file.clone())).await?),
            };
            match &*ids {
                RowIds::None => all.extend(rows.into_iter().map(inherited)),
                RowIds::Kept { ids, .. } => {
                    all.extend(rows.into_iter().map(|row| ids.get(row).or(inherited(row))))
                }
                RowIds::NotKept => {
                    let read =
                        async move { id_reader(layout).read(&own_file, Rows::At(&rows)).await };
                    all.extend(
                        off_runtime(read)
                            .await?
                            .iter()
                            .flat_map(|it| it.column(0).as_primitive::<Int64Type>()),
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

async fn load_row_ids(layout: Arc<Layout>, file: LiveFile) -> Result<RowIds> {
    let (reader, mut ids) = (id_reader(layout.clone()), PackedIds::default());
    if !reader.is_stored(&file, ROW_ID).await? {
        return Ok(RowIds::None);
    }
    let mut batches = reader.open(&file, Rows::All).await?;
    while let Some(batch) = batches.next().await? {
        ids.extend(batch.column(0).as_primitive::<Int64Type>());
    }
    Ok(RowIds::keeping(ids, &layout.memory))
}

fn id_reader(layout: Arc<Layout>) -> Reader {
    Reader::new(layout, lineage_fields().into_iter().take(1))
}
