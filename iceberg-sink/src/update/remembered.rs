//! Deletes that are remembered, so that a late change cannot bring a row back.
//!
//! They are in Parquet files of key and sequence columns, which a table property lists.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::{Layout, LiveFile, OpenFile, Reader, Rows};
use crate::format::{Content, ContentFile, Metadata, Partition, Statistics};
use crate::options::Options;
use crate::storage::Uploads;

const PROPERTY: &str = "iceberg-sink.remembered-deletes";
/// Other engines' sweeps for orphans pass over a name that starts with `_`.
const FOLDER: &str = "_remembered_deletes";
/// Files of this size are merged no further, which bounds the work that falls on one commit.
const SETTLED_FILE_BYTES: u64 = 4 << 20;
const UNPARTITIONED: Partition = Partition { spec_id: -1, values: Vec::new() };

#[derive(Debug, Clone, Default)]
pub(crate) struct RememberedDeletes {
    stored: DeletesProperty,
    folder: String,
    /// One for each of those that are stored, with its index.
    pub(super) files: Vec<LiveFile>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct DeletesProperty {
    version: u32,
    /// The ids of the key columns and then of the sequence columns. Under others the deletes mean nothing.
    fields: Vec<i32>,
    /// Oldest first.
    files: Vec<ListedFile>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedFile {
    name: String,
    size: u64,
    rows: u64,
    /// When its newest delete was remembered.
    written_millis: i64,
}

impl RememberedDeletes {
    pub(crate) fn folder(table: &Metadata) -> String {
        table.folder(&[], FOLDER)
    }

    pub(crate) fn file_names(table: &Metadata) -> Result<Vec<String>> {
        Ok(table
            .own_property::<DeletesProperty>(PROPERTY)?
            .into_iter()
            .flat_map(|it| it.files)
            .map(|it| it.name)
            .collect())
    }

    /// Those that `table` has, with the indexes of the files that `self` has too.
    pub(super) fn followed_by(&self, table: &Metadata, options: &Options) -> Result<Self> {
        let (fields, folder) =
            ([&options.key[..], &options.sequence].concat(), Self::folder(table));
        let stored =
            table.own_property::<DeletesProperty>(PROPERTY)?.filter(|it| it.fields == fields);
        let stored = stored.unwrap_or(DeletesProperty { version: 1, fields, files: Vec::new() });
        let file = |it: &ListedFile| {
            let (path, none) = (format!("{folder}/{}", it.name), Statistics::default());
            let new = || {
                LiveFile::new(Arc::new(ContentFile::parquet(
                    Content::Data,
                    &path,
                    UNPARTITIONED,
                    it.rows,
                    it.size as usize,
                    &none,
                )))
            };
            self.files.iter().find(|known| *known.file.path == path).cloned().unwrap_or_else(new)
        };
        Ok(Self { files: stored.files.iter().map(file).collect(), stored, folder })
    }

    /// With more deletes, given as key and sequence columns, and the file that must be stored for that.
    /// It belongs off the runtime.
    pub(super) async fn with(
        mut self,
        layout: Arc<Layout>,
        options: Arc<Options>,
        columns: Vec<ArrayRef>,
    ) -> Result<(Self, Uploads)> {
        let cutoff = options.clock.millis_before_now(options.delete_retention);
        let expired = self.stored.files.iter().take_while(|it| it.written_millis < cutoff).count();
        self.stored.files.drain(..expired);
        self.files.drain(..expired);

        let reader = Reader::of_columns(
            &layout,
            &Vec::from_iter(self.stored.fields.iter().filter_map(|id| layout.position_of_id(*id))),
        );
        let mut rows = columns[0].len() as u64;
        let mut batches = vec![RecordBatch::try_new(reader.schema.clone(), columns)?];
        // As in a binary counter, so there are few files and a delete is copied few times.
        while let Some(last) =
            self.stored.files.pop_if(|it| it.size < SETTLED_FILE_BYTES && it.rows < rows * 2)
            && let Some(file) = self.files.pop()
        {
            rows += last.rows;
            batches.extend(reader.read(&file, Rows::All).await?);
        }
        let (all, name) = (
            concat_batches(&reader.schema, &batches)?,
            format!("{}.parquet", uuid::Uuid::new_v4()),
        );
        let (mut writer, path) = (OpenFile::new(layout, &all)?, format!("{}/{name}", self.folder));
        writer.write(&all)?;
        let (file, content) = writer.close(&path, UNPARTITIONED)?;
        self.stored.files.push(ListedFile {
            name,
            size: file.size,
            rows,
            written_millis: options.clock.now_millis(),
        });
        self.files.push(LiveFile::new(Arc::new(file)));
        Ok((self, vec![(path, content.into())]))
    }

    pub(super) fn paths(&self) -> Vec<String> {
        self.files.iter().map(|it| it.file.path.to_string()).collect()
    }

    pub(super) fn property(&self) -> (String, String) {
        (PROPERTY.to_owned(), serde_json::json!(self.stored).to_string())
    }
}
