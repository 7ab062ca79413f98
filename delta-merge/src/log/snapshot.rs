//! The state of a table at one version.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use super::{Entry, LastCheckpoint, Log};
use crate::files::DataFile;
use crate::protocol::{Action, Definition, Domain, Layout, Metadata, Protocol};
use crate::task::STORAGE_CONCURRENCY;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(crate) struct Snapshot {
    pub(crate) version: u64,
    pub(crate) definition: Definition,
    /// The live files, by their path as the log spells it.
    pub(crate) files: BTreeMap<String, Arc<DataFile>>,
    /// The latest `txn` version of each application.
    pub(crate) txns: HashMap<String, i64>,
    /// The greatest row id that has been given out, or -1.
    pub(crate) row_id_mark: i64,
    /// As it was when the snapshot was loaded.
    pub(crate) checkpoint: LastCheckpoint,
    /// The time of this version's commit, or zero if the log no longer has it.
    pub(crate) time_millis: i64,
    pub(crate) fingerprint: Option<u32>,
}

impl Snapshot {
    /// The table at `version`, or its latest. `None` if there is no table.
    pub(crate) async fn load(log: &Log, version: Option<u64>) -> Result<Option<Self>> {
        // A catalog may hold the version that is asked for, so the log need not reach it.
        let listed_version = match version {
            Some(version) if log.catalog.is_some() => {
                log.list().await?.last().map(|last| last.version.min(version))
            }
            other => other,
        };
        let Some(mut segment) = log
            .segment(listed_version, &["protocol", "metaData", "domainMetadata", "txn", "add"])
            .await?
        else {
            return Ok(None);
        };
        let first_version = segment.checkpoint_version.unwrap_or(0);
        let mut entries = futures::stream::iter(first_version..=segment.end_version)
            .map(|version| log.read(version))
            .buffered(STORAGE_CONCURRENCY);
        let vanished = || Error::damaged("_delta_log", "a commit is missing");

        // The checkpoint's own commit is read for its time alone, and may be gone.
        let first = entries.try_next().await?.flatten();
        let (time_millis, fingerprint) =
            (first.as_ref().map_or(0, |e| e.time_millis), first.as_ref().map(|e| e.fingerprint));
        let actions = match segment.checkpoint_version {
            Some(_) => std::mem::take(&mut segment.checkpoint_actions),
            None => first.ok_or_else(vanished)?.actions,
        };
        let (protocol, metadata) = definition_in(&actions);
        let (protocol, metadata) = protocol
            .zip(metadata)
            .ok_or_else(|| Error::damaged("_delta_log", "it does not define a table"))?;
        protocol.check_readable(log.catalog.is_some())?;
        let clustering = domain_setting(&actions, Domain::clustering)?.unwrap_or_default();
        let layout = Layout::new(metadata, &protocol, clustering, None)?;
        let mut snapshot = Self {
            row_id_mark: domain_setting(&actions, Domain::row_id_mark)?.unwrap_or(-1),
            checkpoint: segment.last_checkpoint(),
            time_millis,
            fingerprint,
            ..Self::empty(first_version, Definition { protocol, layout })
        };
        snapshot.apply_files_and_txns(actions);

        while let Some(entry) = entries.try_next().await? {
            snapshot.apply(log, entry.ok_or_else(vanished)?)?;
        }
        while log.catalog.is_some() && version.is_none_or(|version| snapshot.version < version) {
            let Some(entry) = log.read(snapshot.version + 1).await? else { break };
            snapshot.apply(log, entry)?;
        }
        Ok(Some(snapshot))
    }

    /// The latest version of a table that must exist.
    pub(crate) async fn latest(log: &Log) -> Result<Self> {
        Self::load(log, None).await?.ok_or_else(|| log.not_found())
    }

    pub(super) fn empty(version: u64, definition: Definition) -> Self {
        Self {
            version,
            definition,
            files: BTreeMap::new(),
            txns: HashMap::new(),
            row_id_mark: -1,
            checkpoint: LastCheckpoint::default(),
            time_millis: 0,
            fingerprint: None,
        }
    }

    pub(crate) fn layout(&self) -> &Arc<Layout> {
        &self.definition.layout
    }

    pub(crate) fn live_files(&self) -> Vec<Arc<DataFile>> {
        self.files.values().cloned().collect()
    }

    pub(crate) fn file_bytes(&self) -> u64 {
        self.files.values().map(|file| file.add.size).sum()
    }

    /// Moves on to the next version. On an error nothing has changed.
    pub(crate) fn apply(&mut self, log: &Log, entry: Entry) -> Result<()> {
        let row_id_mark = domain_setting(&entry.actions, Domain::row_id_mark)?;
        self.definition.follow(log, &entry)?;
        self.row_id_mark = row_id_mark.unwrap_or(self.row_id_mark);
        (self.version, self.time_millis, self.fingerprint) =
            (entry.version, entry.time_millis, Some(entry.fingerprint));
        self.apply_files_and_txns(entry.actions);
        Ok(())
    }

    fn apply_files_and_txns(&mut self, actions: Vec<Action>) {
        let mut removes = Vec::new();
        for action in actions {
            removes.extend(action.remove);
            self.txns.extend(action.txn.map(|txn| (txn.app_id, txn.version)));
            if let Some(add) = action.add {
                // A file that only gets a new vector keeps its index.
                let file = match self.files.get(&add.path) {
                    Some(previous) => previous.readded(add),
                    None => DataFile::new(add),
                };
                self.files.insert(file.add.path.clone(), Arc::new(file));
            }
        }
        for remove in removes {
            if self.files.get(&remove.path).is_some_and(|file| remove.removes(&file.add)) {
                self.files.remove(&remove.path);
            }
        }
    }
}

impl Definition {
    /// Takes on the protocol and metadata of `entry`, if it has any. On an error nothing has changed.
    pub(crate) fn follow(&mut self, log: &Log, entry: &Entry) -> Result<()> {
        let (protocol, metadata) = definition_in(&entry.actions);
        if let Some(protocol) = &protocol {
            protocol.check_readable(log.catalog.is_some())?;
        }
        let clustering = domain_setting(&entry.actions, Domain::clustering)?;
        if protocol.is_some() || metadata.is_some() || clustering.is_some() {
            let protocol = protocol.unwrap_or_else(|| self.protocol.clone());
            let metadata = metadata.unwrap_or_else(|| self.layout.metadata.clone());
            let clustering = clustering.unwrap_or_else(|| self.layout.clustering.clone());
            let layout = Layout::new(metadata, &protocol, clustering, Some(&self.layout))?;
            *self = Self { protocol, layout };
        }
        Ok(())
    }
}

/// What `read` finds in the domains among `actions`.
fn domain_setting<T>(
    actions: &[Action],
    read: fn(&Domain) -> Result<Option<T>>,
) -> Result<Option<T>> {
    actions.iter().find_map(|action| read(action.domain_metadata.as_ref()?).transpose()).transpose()
}

fn definition_in(actions: &[Action]) -> (Option<Protocol>, Option<Metadata>) {
    (
        actions.iter().find_map(|action| action.protocol.clone()),
        actions.iter().find_map(|action| action.meta_data.clone()),
    )
}
