//! Deletes that are remembered, so that a late change cannot bring a row back.
//!
//! They are kept in Parquet files of keys and sequence values, which a manifest lists. A `txn`
//! action names the current manifest, so whatever was written for a commit that never landed is
//! ignored. `docs/formats.md` has the format.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::kernels::cmp::gt_eq;
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Field, Int64Type};
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use serde::{Deserialize, Serialize};

use super::rules::Rules;
use super::stored::StoredRows;
use crate::files::{DataFile, FileReader, FileWriter, Label, Rows};
use crate::index::DistinctKeys;
use crate::log::{Add, Definition, Snapshot};
use crate::{Error, Result, TableLocation};

pub(crate) const DELETES_FOLDER: &str = "_remembered_deletes";
/// The `txn` whose version is the id of the current manifest, or zero for none.
pub(crate) const DELETES_TXN: &str = "deltaMerge.rememberedDeletes";

const FORMAT_VERSION: u32 = 1;
/// Files of this size are merged no further, which bounds the work that falls on one commit.
const SETTLED_FILE_BYTES: u64 = 4 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    format_version: u32,
    #[serde(flatten)]
    columns: Columns,
    files: Vec<Add>,
}

/// What the deletes were remembered by. Under other columns they mean nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Columns {
    key: Vec<String>,
    sequence: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct RememberedDeletes {
    id: i64,
    columns: Columns,
    /// Oldest first.
    files: Vec<Arc<DataFile>>,
}

impl RememberedDeletes {
    /// Moves on to the deletes that `snapshot` names, keeping the indexes of the files that stay.
    pub(crate) async fn follow(
        &mut self,
        table: &TableLocation,
        snapshot: &Snapshot,
    ) -> Result<()> {
        let id = snapshot.txns.get(DELETES_TXN).copied().unwrap_or(0);
        if id == 0 {
            *self = Self::default();
        } else if id != self.id {
            let path = format!("{DELETES_FOLDER}/{}", manifest_name(id));
            let content = table.folder().get(&path.as_str().into()).await?.bytes().await?;
            let manifest =
                parse_manifest(&content).map_err(|cause| Error::damaged(&path, cause))?;
            let known = |add: Add| match self.files.iter().find(|file| file.add.path == add.path) {
                Some(file) => file.clone(),
                None => Arc::new(DataFile::new(add)),
            };
            *self = Self {
                id,
                columns: manifest.columns,
                files: manifest.files.into_iter().map(known).collect(),
            };
        }
        Ok(())
    }

    /// The sequence columns that the deletes were remembered by.
    pub(super) fn sequence_columns(&self) -> &[String] {
        &self.columns.sequence
    }

    pub(super) fn txn(&self) -> (String, i64) {
        (DELETES_TXN.to_owned(), self.id)
    }

    /// The names of the files in use, within [`DELETES_FOLDER`].
    pub(crate) fn file_names(&self) -> impl Iterator<Item = String> {
        self.files.iter().map(|file| file.add.path.clone()).chain([manifest_name(self.id)])
    }

    /// The remembered deletes of `keys`: the number of each one's key, and their sequence values.
    pub(super) async fn find(
        &self,
        rules: &Rules,
        keys: &Arc<DistinctKeys>,
    ) -> Result<(Vec<u32>, RecordBatch)> {
        let writer = side_writer(rules)?;
        let found = StoredRows::locate(&writer, self.files_for(rules), keys).await?;
        let sequence: Vec<_> = (rules.key.len()..).take(rules.sequence.len()).collect();
        let fetched = found.fetch(&writer, &sequence, &vec![true; found.len()]).await?;
        Ok((found.hits().map(|hit| hit.key).collect(), fetched.values))
    }

    /// Stores these deletes and more, given as their key columns and then their sequence columns.
    pub(super) async fn with(&self, rules: &Rules, mut columns: Vec<ArrayRef>) -> Result<Self> {
        let (writer, clock) = (side_writer(rules)?, &rules.options.clock);
        let expiry = clock.millis_before_now(rules.options.delete_retention);
        let is_current = |file: &&Arc<DataFile>| file.add.modification_time >= expiry;
        let mut files: Vec<_> = self.files_for(rules).iter().filter(is_current).cloned().collect();

        let mut row_count = columns[0].len() as u64;
        columns.push(Arc::new(Int64Array::from_value(clock.now_millis(), columns[0].len())));
        let mut batches = vec![RecordBatch::try_new(writer.layout.rows_schema.clone(), columns)?];
        // As in a binary counter, so there are few files and a delete is copied few times.
        let reader =
            FileReader::new(&writer.location, &writer.layout, &writer.layout.all_columns());
        while let Some(file) = files.pop_if(|file| {
            file.add.size < SETTLED_FILE_BYTES && file.row_count() < Some(row_count * 2)
        }) {
            row_count += file.row_count().unwrap_or(0);
            batches.extend(reader.read(file, Rows::All).try_collect::<Vec<_>>().await?);
        }
        let rows = concat_batches(reader.schema(), &batches)?;
        let times = rows.column(rows.num_columns() - 1).as_primitive::<Int64Type>();
        let rows = filter_record_batch(&rows, &gt_eq(times, &Int64Array::new_scalar(expiry))?)?;
        files.extend(writer.write(rows, Label::default()).await?);

        let next = Self { id: rand::random_range(1..i64::MAX), columns: Columns::of(rules), files };
        let files = next
            .files
            .iter()
            .map(|file| Add { stats: row_count_only(file), ..file.add.clone() })
            .collect();
        let manifest =
            Manifest { format_version: FORMAT_VERSION, columns: next.columns.clone(), files };
        let content = serde_json::to_vec(&manifest).map_err(|cause| Error::Data(cause.into()))?;
        writer.location.folder().put(&manifest_name(next.id).into(), content.into()).await?;
        Ok(next)
    }

    fn files_for(&self, rules: &Rules) -> &[Arc<DataFile>] {
        if self.columns == Columns::of(rules) { &self.files } else { &[] }
    }
}

impl Columns {
    fn of(rules: &Rules) -> Self {
        let names = |columns: &[usize]| {
            columns.iter().map(|&at| rules.layout().field(at).name().to_lowercase()).collect()
        };
        Self { key: names(&rules.key), sequence: names(&rules.sequence) }
    }
}

fn manifest_name(id: i64) -> String {
    format!("{id}.json")
}

fn row_count_only(file: &DataFile) -> Option<String> {
    file.row_count().map(|count| format!("{{\"numRecords\":{count}}}"))
}

fn parse_manifest(content: &[u8]) -> Result<Manifest, String> {
    let manifest: serde_json::Value =
        serde_json::from_slice(content).map_err(|cause| cause.to_string())?;
    match &manifest["formatVersion"] {
        version if *version == FORMAT_VERSION => {
            serde_json::from_value(manifest).map_err(|cause| cause.to_string())
        }
        version => Err(format!(
            "it has format version {version} of remembered deletes, and this release reads {FORMAT_VERSION}; upgrade"
        )),
    }
}

/// The files are written and indexed as a small table's would be.
fn side_writer(rules: &Rules) -> Result<FileWriter> {
    let fields = |role: &'static str, columns: &[usize]| -> Vec<_> {
        let field = |(at, &column): (usize, &usize)| {
            Field::new(
                format!("{role}_{at}"),
                rules.layout().field(column).data_type().clone(),
                true,
            )
        };
        columns.iter().enumerate().map(field).collect()
    };
    let time = vec![Field::new("deleted_at_millis", DataType::Int64, true)];
    let fields = [fields("key", &rules.key), fields("sequence", &rules.sequence), time].concat();
    Ok(FileWriter {
        location: rules.options.location.child(DELETES_FOLDER)?,
        layout: Definition::new(&fields, &[], BTreeMap::new(), 0)?.layout,
        key: (0..rules.key.len()).collect(),
        // All shards merge the same files.
        share: None,
        ..rules.writer()
    })
}
