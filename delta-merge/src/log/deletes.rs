//! Deletes that are remembered, so that a late change cannot bring a row back.
//!
//! They are kept in Parquet files of keys and sequence values, which a manifest lists. A `txn`
//! action names the current manifest, so whatever was written for a commit that never landed is
//! ignored. `docs/formats.md` has the format.

use std::sync::Arc;

use object_store::ObjectStoreExt;
use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::files::DataFile;
use crate::protocol::Add;
use crate::{Error, Result, TableLocation};

pub(crate) const DELETES_FOLDER: &str = "_remembered_deletes";
/// The `txn` whose version is the id of the current manifest, or zero for none.
pub(crate) const DELETES_TXN: &str = "deltaMerge.rememberedDeletes";

const FORMAT_VERSION: u32 = 1;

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
pub(crate) struct Columns {
    pub(crate) key: Vec<String>,
    pub(crate) sequence: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct RememberedDeletes {
    id: i64,
    pub(crate) columns: Columns,
    /// Oldest first.
    pub(crate) files: Vec<Arc<DataFile>>,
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

    pub(crate) fn txn(&self) -> (String, i64) {
        (DELETES_TXN.to_owned(), self.id)
    }

    /// The files in use, relative to the table.
    pub(crate) fn paths(&self) -> impl Iterator<Item = String> {
        let manifest = (self.id != 0).then(|| manifest_name(self.id));
        let names = self.files.iter().map(|file| file.add.path.clone()).chain(manifest);
        names.map(|name| format!("{DELETES_FOLDER}/{name}"))
    }

    /// Writes a manifest of `files`, which are in `folder`. It counts once its `txn` is committed.
    pub(crate) async fn store(
        folder: &TableLocation,
        columns: Columns,
        files: Vec<Arc<DataFile>>,
    ) -> Result<Self> {
        let listed =
            files.iter().map(|file| Add { stats: row_count_only(file), ..file.add.clone() });
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            columns: columns.clone(),
            files: listed.collect(),
        };
        let content = serde_json::to_vec(&manifest).map_err(|cause| Error::Data(cause.into()))?;
        let id = rand::random_range(1..i64::MAX);
        folder.put(&manifest_name(id).into(), content).await?;
        Ok(Self { id, columns, files })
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
