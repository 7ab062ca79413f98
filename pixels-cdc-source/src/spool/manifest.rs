//! What a spool is, whom it serves, and where a target may resume in it.

use pixels_metadata::TableDefinition;
use serde::{Deserialize, Serialize};

use super::{json, schema::Schema, segment::MAX_OFFSET, storage::Storage};
use crate::{Error, OnReplacedTarget, Result};

pub(super) const MANIFEST_FILE: &str = "manifest.json";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) id: String,
    pub(super) database: String,
    pub(super) table: String,
    pub(super) target: Option<BoundTarget>,
    /// Every definition that the table has been seen with, oldest first.
    pub(super) schemas: Vec<Schema>,
    /// Which of them the records are read by. The first release did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) current_schema: Option<usize>,
    /// Those of the others that a record may still have. The first release did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) earlier_schemas: Option<Vec<usize>>,
    /// The last record that may have one of those, once the server has been seen to hold no more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) earlier_until: Option<u64>,
    /// The records after this one may have been sent under a definition that cannot be followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) changed_after: Option<u64>,
    /// Segments up to here may be gone.
    pub(super) released_offset: u64,
    pub(super) skip: Option<Skip>,
    /// Set before the first poll, and cleared by a clean stop.
    pub(super) running: bool,
    /// Whether the last run stopped cleanly, but with a reply that it had not spooled.
    pub(super) lost_reply: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BoundTarget {
    pub(crate) table_id: String,
    pub(crate) generation: Option<String>,
}

/// A target at offset `from` resumes after `to`, as the records between are not meant for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Skip {
    from: u64,
    to: u64,
}

impl Manifest {
    pub(super) async fn load(storage: &Storage) -> Result<Option<Self>> {
        let Some(bytes) = storage.read(MANIFEST_FILE).await? else {
            return Ok(None);
        };
        let file = storage.describe(MANIFEST_FILE);
        let manifest: Self = json::decode(&file, &bytes)?;
        if manifest.released_offset >= MAX_OFFSET {
            return Err(Error::SpoolDamaged {
                file,
                reason: "its offset is out of range".to_owned(),
            });
        }
        Ok(Some(manifest))
    }

    pub(super) async fn save(&self, storage: &Storage) -> Result<()> {
        storage.replace(MANIFEST_FILE, json::encode(self)?).await
    }

    /// Says why the spool is not for this source and target, if it is not.
    pub(super) fn misfit(
        &self,
        database: &str,
        table: &str,
        target: Option<&BoundTarget>,
    ) -> Option<String> {
        if self.database != database || self.table != table {
            let own = format!("{}.{}", self.database, self.table);
            return Some(format!("it holds the changes of `{own}`, not of `{database}.{table}`"));
        }
        let (own, named) = (&self.target.as_ref()?.table_id, &target?.table_id);
        (own != named).then(|| {
            format!(
                "it feeds the table with the id {own}, but the target has the id {named}, so it is \
                 another table or was dropped and made again"
            )
        })
    }

    /// Makes `table` the definition that the records are read by. All up to `released` are committed.
    pub(super) fn read_under(&mut self, table: &TableDefinition, released: u64) {
        let schema = Schema::of(table);
        if let Some(before) = self.schema_for(table).filter(|before| **before != schema) {
            let mut earlier = self.unspent_schemas(table, released);
            earlier.extend(self.schemas.iter().position(|known| known == before));
            // The new definition reads all the records that have its number of values.
            earlier.retain(|&at| self.schemas[at].len() != schema.len());
            (self.earlier_schemas, self.earlier_until) = (Some(earlier), None);
        }
        if !self.schemas.contains(&schema) {
            self.schemas.push(schema.clone());
        }
        self.current_schema = self.schemas.iter().position(|known| *known == schema);
        self.changed_after = None;
    }

    /// The definitions before the one that the records are read by.
    pub(super) fn earlier_schemas(&self, table: &TableDefinition) -> Vec<usize> {
        let current = self.schema_for(table);
        let is_earlier = |&at: &usize| match &self.earlier_schemas {
            Some(earlier) => earlier.contains(&at),
            None => current.is_some_and(|it| {
                self.schemas[at].len() < it.len() && self.schemas[at].is_start_of(it)
            }),
        };
        (0..self.schemas.len()).filter(is_earlier).collect()
    }

    /// The same, unless all their records are among those up to `released`.
    pub(super) fn unspent_schemas(&self, table: &TableDefinition, released: u64) -> Vec<usize> {
        let is_spent = self.earlier_until.is_some_and(|until| until <= released);
        if is_spent { Vec::new() } else { self.earlier_schemas(table) }
    }

    /// The definition that the records are read by, for a table that is now defined as `table`.
    pub(super) fn schema_for(&self, table: &TableDefinition) -> Option<&Schema> {
        let now = Schema::of(table);
        match self.current_schema {
            Some(current) => self.schemas.get(current),
            None => self.schemas.iter().find(|known| **known == now).or(self.schemas.last()),
        }
    }

    /// Ties the spool to `target`, and returns the offset after which that resumes.
    pub(super) fn resume(&mut self, request: &Resume<'_>) -> Result<u64> {
        let &Resume { location, target, committed, released, last, last_before_target, policy } =
            request;
        let misfit = |reason| Err(Error::SpoolMismatch { location: location.to_owned(), reason });
        if let (Some(own), None, None) = (&self.target, target, committed) {
            return misfit(format!(
                "it feeds the table with the id {}, which would miss what this run takes",
                own.table_id
            ));
        }
        let stated = committed.unwrap_or(0);
        if stated > last {
            return misfit(format!(
                "the target has committed up to offset {stated}, but the spool ends at {last}, so \
                 it is an older copy or has lost files"
            ));
        }

        let mut offset =
            self.skip.filter(|skip| skip.from == stated).map_or(stated, |skip| skip.to);
        let was_replaced =
            self.target.as_ref().zip(target).is_some_and(|(own, named)| own != named);
        if was_replaced || (committed.is_none() && self.target.is_none()) {
            offset = offset.max(released);
        }
        if offset < released {
            return misfit(format!(
                "the target has committed up to offset {stated}, but the spool no longer has the \
                 changes up to {released}, so the target is an older copy or the spool has lost files"
            ));
        }
        match policy {
            _ if !was_replaced || offset >= last_before_target => {}
            OnReplacedTarget::Refuse => {
                let (location, record_count) = (location.to_owned(), last_before_target - offset);
                return Err(Error::TargetReplaced { location, record_count });
            }
            OnReplacedTarget::Replay => {}
            OnReplacedTarget::Discard => offset = last_before_target,
        }

        if let Some(target) = target {
            self.target = Some(target.clone());
            self.skip = (offset != stated).then_some(Skip { from: stated, to: offset });
        }
        Ok(offset.min(last))
    }
}

/// A target that asks to resume, and the offsets that the spool has.
#[derive(Debug)]
pub(super) struct Resume<'a> {
    pub(super) location: &'a str,
    pub(super) target: Option<&'a BoundTarget>,
    pub(super) committed: Option<u64>,
    pub(super) policy: OnReplacedTarget,
    pub(super) released: u64,
    pub(super) last: u64,
    /// The last record that was polled before the target got its generation.
    pub(super) last_before_target: u64,
}
