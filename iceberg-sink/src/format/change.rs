//! What a commit asks of a catalog: as new metadata, or as the updates of the REST protocol.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use iceberg::spec::Schema;
use serde_json::{Value, json};

use super::metadata::{
    MAIN, Metadata, MetadataLogEntry, Reference, STATISTICS, Snapshot, SnapshotLogEntry,
    definition_of,
};
use crate::{Error, Result};

const DEFAULT_EARLIER_FILES: usize = 100;

#[derive(Debug, Clone, Default)]
pub(crate) struct MetadataUpdate {
    /// The last becomes current. Each has its id, which is an earlier schema's if it equals that.
    pub(crate) schemas: Vec<Schema>,
    /// It becomes the head of the main branch.
    pub(crate) snapshot: Option<Arc<Snapshot>>,
    pub(crate) properties: BTreeMap<String, String>,
    pub(crate) expired_snapshots: HashSet<i64>,
    pub(crate) expired_refs: Vec<String>,
}

impl MetadataUpdate {
    /// `base` with only the new schemas.
    pub(crate) fn with_schemas(&self, base: &Metadata) -> Result<Metadata> {
        let mut new = base.clone();
        let Some(current) = self.schemas.last() else { return Ok(new) };
        let last_id = self
            .schemas
            .iter()
            .map(Schema::highest_field_id)
            .fold(base.definition.last_column_id(), i32::max);
        if let Some(Value::Array(schemas)) = new.other_fields.get_mut("schemas") {
            schemas.extend(self.new_schemas(base).map(|it| json!(it)));
        }
        new.other_fields.insert("current-schema-id".into(), current.schema_id().into());
        new.other_fields.insert("last-column-id".into(), last_id.into());
        new.definition = definition_of(&new.other_fields).map_err(Error::Data)?;
        Ok(new)
    }

    fn new_schemas(&self, base: &Metadata) -> impl Iterator<Item = &Schema> {
        let mut known: HashSet<_> =
            base.definition.schemas_iter().map(|it| it.schema_id()).collect();
        self.schemas.iter().filter(move |it| known.insert(it.schema_id()))
    }

    /// What follows `base`, which is in the file at `location`.
    pub(crate) fn applied_to(
        &self,
        base: &Metadata,
        location: &str,
        now_millis: i64,
    ) -> Result<Metadata> {
        let (mut new, earlier_millis) = (self.with_schemas(base)?, base.number("last-updated-ms"));
        new.properties.extend(self.properties.clone());
        new.other_fields.insert("last-updated-ms".into(), now_millis.max(earlier_millis).into());
        if let Some(snapshot) = &self.snapshot {
            let &Snapshot { snapshot_id, timestamp_ms, sequence_number, added_rows, .. } =
                &**snapshot;
            new.snapshots.push(snapshot.clone());
            new.snapshot_log.push(SnapshotLogEntry { timestamp_ms, snapshot_id });
            new.refs.insert(MAIN.to_owned(), main_at(base, snapshot_id));
            if base.format_version() >= 2 {
                new.other_fields.insert("last-sequence-number".into(), sequence_number.into());
            }
            if base.format_version() >= 3 {
                new.other_fields
                    .insert("next-row-id".into(), (base.number("next-row-id") + added_rows).into());
            }
        }
        self.expire_in(&mut new);
        new.metadata_log.push(MetadataLogEntry {
            timestamp_ms: earlier_millis,
            metadata_file: location.to_owned(),
        });
        let kept = base
            .property("write.metadata.previous-versions-max")?
            .unwrap_or(DEFAULT_EARLIER_FILES)
            .max(1);
        new.metadata_log.drain(..new.metadata_log.len().saturating_sub(kept));
        Ok(new)
    }

    fn expire_in(&self, metadata: &mut Metadata) {
        metadata.refs.retain(|name, _| !self.expired_refs.contains(name));
        let expired = &self.expired_snapshots;
        if expired.is_empty() {
            return;
        }
        metadata.snapshots.retain(|it| !expired.contains(&it.snapshot_id));
        // A gap in the log would make time travel land on the snapshot before it.
        let first_kept = metadata
            .snapshot_log
            .iter()
            .rposition(|it| expired.contains(&it.snapshot_id))
            .map_or(0, |at| at + 1);
        metadata.snapshot_log.drain(..first_kept);
        for name in STATISTICS {
            if let Some(Value::Array(files)) = metadata.other_fields.get_mut(name) {
                files.retain(|it| {
                    it["snapshot-id"].as_i64().is_none_or(|id| !expired.contains(&id))
                });
            }
        }
    }

    /// Offsets change only with a snapshot, so the requirement on the main branch guards them too.
    pub(crate) fn requirements(&self, base: &Metadata) -> Vec<Value> {
        let unmoved = |name: &str| json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": base.refs.get(name).map(|it| it.snapshot_id)});
        let table = &base.definition;
        let mut requirements = vec![
            json!({"type": "assert-table-uuid", "uuid": table.uuid().to_string()}),
            unmoved(MAIN),
        ];
        if !self.schemas.is_empty() {
            requirements.push(json!({"type": "assert-current-schema-id", "current-schema-id": table.current_schema_id()}));
            requirements.push(json!({"type": "assert-last-assigned-field-id", "last-assigned-field-id": table.last_column_id()}));
        }
        if !self.expired_snapshots.is_empty() || !self.expired_refs.is_empty() {
            requirements.extend(base.refs.keys().filter(|it| *it != MAIN).map(|it| unmoved(it)));
        }
        requirements
    }

    pub(crate) fn updates(&self, base: &Metadata) -> Vec<Value> {
        let mut updates = Vec::from_iter(
            self.new_schemas(base).map(|it| json!({"action": "add-schema", "schema": it})),
        );
        updates.extend(
            self.schemas
                .last()
                .map(|it| json!({"action": "set-current-schema", "schema-id": it.schema_id()})),
        );
        if let Some(snapshot) = &self.snapshot {
            let mut set_ref = json!(main_at(base, snapshot.snapshot_id));
            (set_ref["action"], set_ref["ref-name"]) = (json!("set-snapshot-ref"), json!(MAIN));
            updates.extend([json!({"action": "add-snapshot", "snapshot": snapshot.json}), set_ref]);
        }
        if !self.properties.is_empty() {
            updates.push(json!({"action": "set-properties", "updates": self.properties}));
        }
        updates.extend(
            self.expired_refs
                .iter()
                .map(|it| json!({"action": "remove-snapshot-ref", "ref-name": it})),
        );
        // Servers before Iceberg 1.9 take only one in each update.
        updates.extend(
            self.expired_snapshots
                .iter()
                .map(|it| json!({"action": "remove-snapshots", "snapshot-ids": [it]})),
        );
        updates
    }
}

/// The branch keeps the retention that is set for it.
fn main_at(base: &Metadata, snapshot_id: i64) -> Reference {
    Reference {
        snapshot_id,
        ..base.refs.get(MAIN).cloned().unwrap_or(Reference::branch(snapshot_id))
    }
}
