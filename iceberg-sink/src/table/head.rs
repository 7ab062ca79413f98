//! The newest version that a sink knows, which its commits and its upkeep take turns on.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Contents, Edit, Manifest, load_list};
use crate::catalog::{Catalog, Version};
use crate::data::Layout;
use crate::format::MetadataUpdate;
use crate::options::Options;
use crate::storage::Uploads;
use crate::{Error, Result};

pub(crate) const MAY_DELETE: &str = "gc.enabled";
pub(crate) const DELETE_OLD_METADATA: &str = "write.metadata.delete-after-commit.enabled";

#[derive(Debug)]
pub(crate) struct Head {
    pub(crate) name: String,
    pub(crate) options: Arc<Options>,
    pub(crate) version: Version,
    catalog: Catalog,
    /// Caches, each with the manifest list that it was built for. They are rebuilt on demand when the
    /// current snapshot has another.
    manifests: (Option<String>, Vec<Arc<Manifest>>),
    contents: (Option<String>, Arc<Contents>),
}

impl Head {
    pub(crate) fn new(
        name: String,
        options: Arc<Options>,
        catalog: Catalog,
        version: Version,
    ) -> Self {
        Self {
            name,
            options,
            version,
            catalog,
            manifests: Default::default(),
            contents: Default::default(),
        }
    }

    pub(crate) async fn catch_up(&mut self) -> Result<()> {
        let id = self.version.metadata.definition.uuid();
        let now = self
            .catalog
            .load(Some(&self.version))
            .await?
            .filter(|it| it.metadata.definition.uuid() == id);
        self.version = now.ok_or_else(|| Error::TableReplaced { table: self.name.clone() })?;
        Ok(())
    }

    pub(crate) fn layout(&self) -> Result<Arc<Layout>> {
        Layout::of(&self.version.metadata, &self.version.storage, &self.options)
    }

    fn list(&self) -> Option<String> {
        self.version.metadata.current_snapshot().map(|it| it.manifest_list.clone())
    }

    pub(crate) async fn manifests(&mut self) -> Result<Vec<Arc<Manifest>>> {
        self.manifests = match self.list() {
            same if same == self.manifests.0 => return Ok(self.manifests.1.clone()),
            None => Default::default(),
            Some(list) => {
                (Some(list.clone()), load_list(&self.version, &list, &self.manifests.1).await?)
            }
        };
        Ok(self.manifests.1.clone())
    }

    pub(crate) async fn contents(&mut self) -> Result<Arc<Contents>> {
        if self.list() != self.contents.0 {
            let (manifests, layout) = (self.manifests().await?, self.layout()?);
            let entries = Manifest::all_entries(&manifests, &self.version).await?;
            self.contents =
                (self.list(), Arc::new(self.contents.1.followed_by(&entries, &layout).await?));
        }
        Ok(self.contents.1.clone())
    }

    /// Stores `uploads`, and makes `change` with a snapshot for `edit`. False if another writer got in first.
    /// After an error it may or may not have landed.
    pub(crate) async fn try_commit(
        &mut self,
        mut change: MetadataUpdate,
        edit: Option<&Edit>,
        uploads: Uploads,
    ) -> Result<bool> {
        let (now_millis, storage) = (self.options.clock.now_millis(), self.version.storage.clone());
        let has_upkeep =
            self.options.has_upkeep && self.version.metadata.property(MAY_DELETE)?.unwrap_or(true);
        let deletes_old =
            self.version.metadata.property(DELETE_OLD_METADATA)?.unwrap_or(has_upkeep);
        let landing = async {
            let (mut manifests, mut own_uploads) = (None, Vec::new());
            if let Some(edit) = edit {
                let earlier = self.manifests().await?;
                let new = edit.apply(&self.version, &change, &earlier, now_millis).await?;
                manifests = Some((Some(new.snapshot.manifest_list.clone()), new.manifests));
                (change.snapshot, own_uploads) = (Some(Arc::new(new.snapshot)), new.uploads);
            }
            Result::<_>::Ok((manifests, own_uploads))
        };
        // The large files go to storage while the metadata is worked out.
        let mut storing = Box::pin(futures::future::try_maybe_done(storage.put_new(uploads)));
        let (manifests, own_uploads) = tokio::select! {
            biased;
            Err(error) = &mut storing => return Err(error),
            landing = landing => landing?,
        };
        let own_files = Vec::from_iter(own_uploads.iter().map(|it| it.0.clone()));
        let storing = async { futures::try_join!(storing, storage.put_new(own_uploads)).map(drop) };
        let Some(version) =
            self.catalog.commit(&self.version, &change, now_millis, storing).await?
        else {
            storage.delete_all(own_files).await;
            return Ok(false);
        };
        let earlier = std::mem::replace(&mut self.version, version);
        self.manifests = manifests.unwrap_or_else(|| self.manifests.clone());
        if deletes_old {
            let kept: HashSet<_> = self.version.metadata.earlier_files().collect();
            // The first files of a table that was registered may be another's.
            let is_own = |file: &&str| storage.is_within(file, &earlier.metadata.metadata_folder());
            let old =
                earlier.metadata.earlier_files().filter(|it| !kept.contains(it)).filter(is_own);
            storage.delete_all(Vec::from_iter(old.map(str::to_owned))).await;
        }
        Ok(true)
    }
}
