//! Which of a folder's files the table has. `docs/formats.md` has the format.
//!
//! A list of files is stored before its commit, and its number is the offset that the commit
//! records. Each list names the one before it, so a list whose commit never landed is never reached.

use change_stream::BoxError;
use futures::TryStreamExt;
use lake_store::Location;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::watch::Files;
use crate::{Error, Result};

const FORMAT_VERSION: u32 = 1;
const SOURCE_FILE: &str = "source.json";
/// After this many lists, one holds all the files and the earlier ones are deleted.
const LONGEST_CHAIN: usize = 100;

#[derive(Debug, Serialize, Deserialize)]
struct Identity {
    version: u32,
    id: String,
    folder: String,
}

#[derive(Debug, Serialize, Deserialize)]
struct List {
    version: u32,
    previous: Option<u64>,
    files: Files,
}

#[derive(Debug)]
pub(super) struct Checkpoint {
    /// The stream id under which the table records the offset.
    pub(super) id: String,
    location: Location,
    last: Option<u64>,
    chain_len: usize,
}

impl Checkpoint {
    pub(super) async fn open(root: &Location, table: &str, folder: &Location) -> Result<Self> {
        let inside = root.to_string().strip_prefix(&format!("{folder}/")).map(str::to_owned);
        if root.to_string() == folder.to_string()
            || inside.is_some_and(|name| !name.starts_with(['.', '_']))
        {
            return Err(Error::Invalid(
                "the checkpoint location is inside the folder, so it would be read as data".into(),
            ));
        }
        let location = root.child("files")?.child(table)?;
        let id = format!("files-{}", uuid::Uuid::new_v4());
        let mut checkpoint = Self { id: id.clone(), location, last: None, chain_len: 0 };
        checkpoint
            .create(
                SOURCE_FILE,
                &Identity { version: FORMAT_VERSION, id, folder: folder.to_string() },
            )
            .await?;
        let source: Identity = checkpoint.read(SOURCE_FILE).await?;
        if source.folder != folder.to_string() {
            let reason = format!(
                "it is for the folder {}, not {folder}; use a new checkpoint location",
                source.folder
            );
            return Err(checkpoint.unusable(SOURCE_FILE, reason.into()));
        }
        checkpoint.id = source.id;
        Ok(checkpoint)
    }

    /// The files that a table at offset `committed` has.
    pub(super) async fn resume(&mut self, committed: Option<u64>) -> Result<Files> {
        let (mut files, mut next) = (Files::new(), committed);
        while let Some(number) = next {
            let list: List = self.read(&list_name(number)).await?;
            files.extend(list.files);
            next = list.previous.filter(|&previous| previous < number);
            self.chain_len += 1;
        }
        self.last = committed;
        Ok(files)
    }

    /// Stores the `new` files, which `all` includes, and returns the offset to commit them with.
    pub(super) async fn record(&mut self, new: &Files, all: &Files) -> Result<u64> {
        let previous = self.last.filter(|_| self.chain_len < LONGEST_CHAIN);
        let files = if previous.is_some() { new } else { all }.clone();
        let (list, mut number) =
            (List { version: FORMAT_VERSION, previous, files }, self.last.unwrap_or(0) + 1);
        while !self.create(&list_name(number), &list).await? {
            number += 1;
        }
        self.chain_len = if previous.is_some() { self.chain_len + 1 } else { 1 };
        Ok(*self.last.insert(number))
    }

    /// Call it after the commit. Lists that it fails to delete are merely left.
    pub(super) async fn tidy(&mut self) {
        let Some(first_kept) = self.last.filter(|_| self.chain_len == 1).map(list_name) else {
            return;
        };
        let store = self.location.store();
        let deleted = store.list(Some(self.location.prefix())).try_for_each(|file| {
            let is_spent = file
                .location
                .filename()
                .is_some_and(|name| name.starts_with('0') && *name < *first_kept);
            async move { if is_spent { store.delete(&file.location).await } else { Ok(()) } }
        });
        if let Err(error) = deleted.await {
            tracing::warn!(%error, "cannot delete the checkpoint's old lists");
        }
    }

    /// False if the name is taken.
    async fn create(&self, name: &str, content: &impl Serialize) -> Result<bool> {
        let (path, content) = (self.path(name), serde_json::to_vec(content));
        let content = content.map_err(|cause| self.unusable(name, cause.into()))?;
        match self.location.store().put_opts(&path, content.into(), PutMode::Create.into()).await {
            Err(
                object_store::Error::AlreadyExists { .. }
                | object_store::Error::Precondition { .. },
            ) => Ok(false),
            put => put.map(|_| true).map_err(Error::storage(&self.location)),
        }
    }

    async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let content = async { self.location.store().get(&self.path(name)).await?.bytes().await };
        let content = content
            .await
            .map_err(Error::storage(format!("the checkpoint's file {}/{name}", self.location)))?;
        let parse = || -> Result<T, BoxError> {
            let content: serde_json::Value = serde_json::from_slice(&content)?;
            match &content["version"] {
                version if *version == FORMAT_VERSION => Ok(serde_json::from_value(content)?),
                version => Err(format!("it has format version {version}, and this release reads {FORMAT_VERSION}; upgrade").into()),
            }
        };
        parse().map_err(|cause| self.unusable(name, cause))
    }

    fn unusable(&self, name: &str, source: BoxError) -> Error {
        Error::Checkpoint { file: format!("{}/{name}", self.location), source }
    }

    fn path(&self, name: &str) -> Path {
        self.location.prefix().clone().join(name)
    }
}

fn list_name(number: u64) -> String {
    format!("{number:020}.json")
}
