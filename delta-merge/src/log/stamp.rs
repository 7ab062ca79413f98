//! From a transaction to the lines of its log entry.

use std::collections::BTreeMap;
use std::sync::Arc;

use lake_store::Clock;
use serde_json::json;
use uuid::Uuid;

use super::row_numbers::numbered;
use super::{Snapshot, Transaction};
use crate::Result;
use crate::files::DataFile;
use crate::protocol::{Add, Definition, Domain, Txn, properties, write_line};

/// What an attempt adds to a transaction, for the version that it tries.
pub(super) struct Stamp {
    pub(super) txn_id: String,
    pub(super) time_millis: i64,
    /// The definition that the commit writes, if any.
    pub(super) definition: Option<Definition>,
    /// The transaction's files, with row ids if the table has those.
    pub(super) added: Vec<Arc<DataFile>>,
    pub(super) row_id_mark: i64,
}

/// Writes the entry that follows `snapshot`.
pub(super) struct EntryWriter<'a> {
    pub(super) snapshot: &'a Snapshot,
    /// False if that entry creates the table.
    pub(super) exists: bool,
    pub(super) clock: &'a Clock,
    pub(super) writer_id: &'a str,
}

impl EntryWriter<'_> {
    pub(super) fn stamp(&self, transaction: &Transaction, version: u64) -> Result<Stamp> {
        let (definition, time_millis) = self.dated(transaction, version)?;
        let (mut added, mut row_id_mark) = (transaction.added.clone(), self.snapshot.row_id_mark);
        if definition.as_ref().unwrap_or(&self.snapshot.definition).numbers_rows() {
            (added, row_id_mark) = numbered(&added, row_id_mark, version)?;
        }
        let txn_id = format!("{}{}", self.writer_id, &Uuid::new_v4().to_string()[24..]);
        Ok(Stamp { txn_id, time_millis, definition, added, row_id_mark })
    }

    /// The definition that the commit writes, if any, and its time.
    fn dated(&self, transaction: &Transaction, version: u64) -> Result<(Option<Definition>, i64)> {
        let current = &self.snapshot.definition;
        let definition =
            transaction.definition.clone().or_else(|| (!self.exists).then(|| current.clone()));
        let now = self.clock.now_millis();
        if !definition.as_ref().unwrap_or(current).has_in_commit_timestamps() {
            return Ok((definition, now));
        }
        let time = now.max(self.snapshot.time_millis + 1);
        match definition {
            Some(enabling) if self.exists && !current.has_in_commit_timestamps() => {
                let since = BTreeMap::from([
                    (
                        properties::IN_COMMIT_TIMESTAMPS_SINCE_VERSION.to_owned(),
                        version.to_string(),
                    ),
                    (properties::IN_COMMIT_TIMESTAMPS_SINCE_TIME.to_owned(), time.to_string()),
                ]);
                Ok((enabling.altered(&[], &since)?.or(Some(enabling)), time))
            }
            other => Ok((other, time)),
        }
    }

    pub(super) fn entry_lines(
        &self,
        transaction: &Transaction,
        stamp: &Stamp,
    ) -> serde_json::Result<Vec<u8>> {
        let (definition, time) = (stamp.definition.as_ref(), stamp.time_millis);
        let mut info = json!({
            "timestamp": time,
            "operation": transaction.operation,
            "operationParameters": {},
            "isBlindAppend": false,
            "engineInfo": concat!("delta-merge/", env!("CARGO_PKG_VERSION")),
            "txnId": stamp.txn_id,
        });
        let table = definition.unwrap_or(&self.snapshot.definition);
        if table.has_in_commit_timestamps() {
            info["inCommitTimestamp"] = time.into();
        }
        if table.layout.keeps_row_ids() {
            info["tags"] = json!({"delta.rowTracking.preserved": "true"});
        }
        let mut lines = Vec::new();
        write_line(&mut lines, "commitInfo", &info)?;
        if let Some(definition) = definition {
            if !self.exists || definition.protocol != self.snapshot.definition.protocol {
                write_line(&mut lines, "protocol", &definition.protocol)?;
            }
            write_line(&mut lines, "metaData", &definition.layout.metadata)?;
        }
        for (app_id, version) in &transaction.txns {
            write_line(&mut lines, "txn", &Txn::lasting(app_id.clone(), *version))?;
        }
        if stamp.row_id_mark != self.snapshot.row_id_mark {
            write_line(&mut lines, "domainMetadata", &Domain::of_row_id_mark(stamp.row_id_mark))?;
        }
        let data_change = transaction.data_change;
        for file in &transaction.removed {
            write_line(&mut lines, "remove", &file.add.to_remove(time, data_change))?;
        }
        for file in &stamp.added {
            write_line(&mut lines, "add", &Add { data_change, ..file.add.clone() })?;
        }
        for file in &transaction.change_files {
            write_line(&mut lines, "cdc", file)?;
        }
        Ok(lines)
    }
}
