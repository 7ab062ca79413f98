//! The manifests and the list of a new snapshot.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde_json::json;

use super::Manifest;
use crate::catalog::Version;
use crate::format::{
    Content, ContentFile, Entry, FileId, ManifestSummary, MetadataUpdate, Partitioning, Snapshot,
    Status, assign_row_ids, summary, write_list, write_manifest,
};
use crate::storage::Uploads;
use crate::{Error, Result};

/// Manifests of like size are merged this many at a time.
const FAN_IN: i64 = 16;
/// A manifest of this many files is merged no further, which bounds the work of one commit.
const SETTLED_FILE_COUNT: i64 = FAN_IN * FAN_IN;
const MOST_ENTRIES: usize = 2000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Operation {
    #[default]
    Append,
    /// Other files with the same rows.
    Replace,
    Overwrite,
    Delete,
}

/// What a snapshot changes in the files of its parent.
#[derive(Debug, Default)]
pub(crate) struct Edit {
    pub(crate) snapshot_id: i64,
    pub(crate) operation: Operation,
    /// Each with its sequence number, if that is not the snapshot's.
    pub(crate) added: Vec<(Arc<ContentFile>, Option<i64>)>,
    pub(crate) removed: HashSet<FileId>,
    pub(crate) removes_all: bool,
    /// Whether small manifests are merged even if they are few.
    pub(crate) merges_manifests: bool,
    /// For its summary.
    pub(crate) notes: BTreeMap<String, String>,
}

pub(super) struct NewSnapshot {
    pub(super) snapshot: Snapshot,
    pub(super) manifests: Vec<Arc<Manifest>>,
    pub(super) uploads: Uploads,
}

/// The files of one manifest have one spec, and are all data or all deletes.
type Kind = (i32, bool);

fn kind_of(manifest: &Manifest) -> Kind {
    (manifest.listing.spec_id, manifest.listing.has_deletes)
}

pub(crate) fn can_merge_manifests(manifests: &[Arc<Manifest>]) -> bool {
    due_to_merge(manifests, true).contains(&true)
}

fn due_to_merge(manifests: &[Arc<Manifest>], is_eager: bool) -> Vec<bool> {
    let tier = |it: &Arc<Manifest>| {
        let tier =
            Some(it.live_count()).filter(|it| *it < SETTLED_FILE_COUNT)?.checked_ilog(FAN_IN)?;
        Some((kind_of(it), if is_eager { 0 } else { tier }))
    };
    let mut sizes = HashMap::<_, i64>::new();
    manifests.iter().filter_map(tier).for_each(|tier| *sizes.entry(tier).or_default() += 1);
    manifests
        .iter()
        .map(|it| tier(it).is_some_and(|tier| sizes[&tier] >= if is_eager { 2 } else { FAN_IN }))
        .collect()
}

impl Edit {
    /// The snapshot after the current one of `table`, which has `manifests`. `change` may bring a schema.
    pub(super) async fn apply(
        &self,
        table: &Version,
        change: &MetadataUpdate,
        manifests: &[Arc<Manifest>],
        now_millis: i64,
    ) -> Result<NewSnapshot> {
        let (base, version, id) =
            (&table.metadata, table.metadata.format_version(), self.snapshot_id);
        let sequence = if version == 1 { 0 } else { base.number("last-sequence-number") + 1 };
        let definition = if change.schemas.is_empty() {
            base.definition.clone()
        } else {
            change.with_schemas(base)?.definition
        };
        let (kept, entries) = self.entries(table, manifests, sequence).await?;
        let parent = base.current_snapshot();
        let mut summary = summary(
            entries.values().flatten(),
            parent.filter(|_| !self.removes_all).map(|it| it.summary()),
        );
        summary.extend(self.notes.clone());
        summary.insert("operation".to_owned(), format!("{:?}", self.operation).to_lowercase());

        let (folder, first_row_id) = (base.metadata_folder(), base.number("next-row-id"));
        let (mut manifests, mut uploads, mut next_row_id) =
            (Vec::new(), Uploads::new(), first_row_id);
        for ((spec_id, _), entries) in &entries {
            let partitioning = Partitioning::of(&definition, *spec_id)?;
            for entries in entries.chunks(MOST_ENTRIES) {
                let (path, content) = (
                    format!("{folder}/{}.avro", uuid::Uuid::new_v4()),
                    write_manifest(version, &partitioning, sequence, entries),
                );
                let mut listing = ManifestSummary::new(
                    path.clone(),
                    content.len(),
                    &partitioning,
                    (id, sequence),
                    entries,
                );
                let mut live = Vec::from_iter(
                    entries.iter().filter(|it| it.status != Status::Deleted).cloned(),
                );
                if version >= 3 && !listing.has_deletes {
                    listing.first_row_id = Some(next_row_id);
                    next_row_id = assign_row_ids(&mut live, next_row_id);
                }
                manifests.push(Manifest::new(listing, Some(live)));
                uploads.push((path, content.into()));
            }
        }
        for mut manifest in kept {
            // The rows from before an upgrade to version 3 get their ids now.
            if version >= 3
                && !manifest.listing.has_deletes
                && manifest.listing.first_row_id.is_none()
            {
                let mut listing = manifest.listing.clone();
                listing.first_row_id = Some(next_row_id);
                next_row_id += listing.live_counts().map_or(0, |it| it.1);
                manifest = Manifest::new(listing, None);
            }
            manifests.push(manifest);
        }

        let (list, parent_id) = (
            format!("{folder}/snap-{id}-{}.avro", uuid::Uuid::new_v4()),
            parent.map(|it| it.snapshot_id),
        );
        let mut snapshot = serde_json::Map::from_iter([("snapshot-id".to_owned(), json!(id))]);
        snapshot.extend(parent_id.map(|it| ("parent-snapshot-id".to_owned(), json!(it))));
        snapshot.extend((version >= 2).then(|| ("sequence-number".to_owned(), json!(sequence))));
        snapshot.extend((version >= 3).then(|| ("first-row-id".to_owned(), json!(first_row_id))));
        let mut about =
            Vec::from_iter(snapshot.iter().map(|(name, value)| (name.as_str(), value.to_string())));
        about.push(("format-version", version.to_string()));
        uploads.push((
            list.clone(),
            write_list(manifests.iter().map(|it| &it.listing), &about).into(),
        ));

        snapshot.extend(
            (version >= 3).then(|| ("added-rows".to_owned(), json!(next_row_id - first_row_id))),
        );
        // A snapshot may not be dated before another writer's, whose clock may be ahead.
        snapshot.insert(
            "timestamp-ms".to_owned(),
            json!(now_millis.max(base.number("last-updated-ms"))),
        );
        snapshot.insert("schema-id".to_owned(), json!(definition.current_schema_id()));
        snapshot.insert("manifest-list".to_owned(), json!(list));
        snapshot.insert("summary".to_owned(), json!(summary));
        let snapshot = serde_json::value::to_raw_value(&snapshot)
            .and_then(Snapshot::of)
            .map_err(Error::data)?;
        Ok(NewSnapshot { snapshot, manifests, uploads })
    }

    /// The manifests that stay as they are, and the entries of the new ones.
    async fn entries(
        &self,
        table: &Version,
        manifests: &[Arc<Manifest>],
        sequence: i64,
    ) -> Result<(Vec<Arc<Manifest>>, BTreeMap<Kind, Vec<Entry>>)> {
        let manifests = Vec::from_iter(manifests.iter().filter(|it| it.live_count() > 0).cloned());
        let may_merge = self.merges_manifests
            || table.metadata.property("commit.manifest-merge.enabled")?.unwrap_or(true);
        let mut is_rewritten = Vec::from_iter(
            due_to_merge(&manifests, self.merges_manifests).into_iter().map(|it| it && may_merge),
        );
        let is_removed =
            |entry: &Entry| self.removes_all || self.removed.contains(&entry.file.id());
        if self.removes_all || !self.removed.is_empty() {
            for (is_rewritten, entries) in
                is_rewritten.iter_mut().zip(Manifest::all_entries(&manifests, table).await?)
            {
                *is_rewritten |= entries.iter().any(is_removed);
            }
        }
        let mut flags = is_rewritten.into_iter();
        let (rewritten, kept): (Vec<_>, _) =
            manifests.into_iter().partition(|_| flags.next() == Some(true));

        let added = self.added.iter().map(|(file, own_sequence)| Entry {
            status: Status::Added,
            snapshot_id: self.snapshot_id,
            sequence: own_sequence.unwrap_or(sequence),
            file_sequence: Some(sequence),
            first_row_id: None,
            file: file.clone(),
        });
        let carried =
            Manifest::all_entries(&rewritten, table).await?.into_iter().flatten().map(|entry| {
                match is_removed(entry) {
                    true => Entry {
                        status: Status::Deleted,
                        snapshot_id: self.snapshot_id,
                        ..entry.clone()
                    },
                    false => Entry { status: Status::Existing, ..entry.clone() },
                }
            });
        let mut entries = BTreeMap::<_, Vec<_>>::new();
        for entry in added.chain(carried) {
            entries
                .entry((entry.file.partition.spec_id, entry.file.content != Content::Data))
                .or_default()
                .push(entry);
        }
        Ok((kept, entries))
    }
}
