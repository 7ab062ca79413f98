//! A table that is open for writing.
//!
//! Its state is only ever advanced by a log entry that is known to have landed, and with no await
//! in between. So a failed or dropped commit can leave it behind the log, which the next commit
//! finds out, but never at odds with it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use lake_store::Clock;
use uuid::Uuid;

use super::stamp::{EntryWriter, Stamp};
use super::{Entry, Journal, Log, LogFileKind, Races, Snapshot, Transaction};
use crate::protocol::{Definition, Layout};
use crate::{Error, Result};

/// After a pause this long, a look for other writers' commits is likely to save an attempt.
const TRUSTED_PAUSE: Duration = Duration::from_secs(1);
/// The same for a writer that has met no other for [`RIVALS_FORGOTTEN_AFTER`].
const TRUSTED_PAUSE_ALONE: Duration = Duration::from_secs(10);
const RIVALS_FORGOTTEN_AFTER: Duration = Duration::from_mins(1);

/// The operation of an empty commit by which a writer asks the others to let it commit next.
const TURN_REQUEST: &str = "REQUEST TURN";
/// How long the others wait for it.
const LONGEST_TURN: Duration = Duration::from_secs(10);
const TURN_POLL_PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) log: Log,
    pub(crate) snapshot: Snapshot,
    pub(crate) clock: Clock,
    /// The offsets as this writer last knew them. Where the table's differ, another has moved them.
    pub(crate) known_txns: HashMap<String, i64>,
    /// False until version 0 is written.
    exists: bool,
    /// The start of the `txnId` of each commit by this writer.
    writer_id: String,
    /// When the snapshot was last seen to be the latest.
    confirmed_at: Instant,
    /// Whether a commit or a catch-up has begun and not ended.
    is_in_doubt: bool,
    rival_seen_at: Option<Instant>,
    /// `None` unless upkeep has asked for one.
    pub(crate) journal: Option<Journal>,
    is_rehearsal: bool,
}

/// A look at whether the log still has the snapshot's last entry. If the table was dropped or its log
/// cleaned up, the next version's name is free, so a commit would not notice by itself.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Anchor {
    holds: bool,
    checked_at: Instant,
}

impl Table {
    pub(crate) async fn open(log: Log, clock: Clock) -> Result<Option<Self>> {
        let Some(snapshot) = Snapshot::load(&log, None).await? else { return Ok(None) };
        snapshot.definition.check_writable()?;
        Ok(Some(Self::new(log, snapshot, clock, true)))
    }

    /// A table whose first commit is yet to be made.
    pub(crate) async fn planned(log: Log, definition: Definition, clock: Clock) -> Result<Self> {
        log.check_holds_no_table().await?;
        Ok(Self::new(log, Snapshot::empty(0, definition), clock, false))
    }

    fn new(log: Log, snapshot: Snapshot, clock: Clock, exists: bool) -> Self {
        let writer_id = Uuid::new_v4().to_string()[..24].to_owned();
        let known_txns = snapshot.txns.clone();
        Self {
            log,
            snapshot,
            clock,
            known_txns,
            exists,
            writer_id,
            confirmed_at: Instant::now(),
            is_in_doubt: false,
            rival_seen_at: None,
            journal: None,
            is_rehearsal: false,
        }
    }

    pub(crate) fn exists(&self) -> bool {
        self.exists
    }

    /// A copy whose commits change only its snapshot, and which sees no other writer's.
    pub(crate) fn rehearsal(&self) -> Self {
        let copy = Self::new(self.log.clone(), self.snapshot.clone(), self.clock.clone(), true);
        Self { is_rehearsal: true, journal: Some(Journal::default()), ..copy }
    }

    pub(crate) fn is_rehearsal(&self) -> bool {
        self.is_rehearsal
    }

    /// The one commit that does all that `rehearsal` did. Upkeep deletes the files that end up unused.
    pub(crate) fn net_effect_of(
        &mut self,
        rehearsal: Self,
        operation: &'static str,
    ) -> Transaction {
        if let (Some(own), Some(rehearsed)) = (&mut self.journal, rehearsal.journal) {
            let paths = rehearsed.loose_files.into_iter().map(|(path, _)| path);
            own.note_loose(paths, self.clock.now_millis());
        }
        Transaction::between(&self.snapshot, &rehearsal.snapshot, operation)
    }

    /// Catches up if a commit is in doubt or the table has not been seen for a while.
    pub(crate) async fn catch_up_if_stale(&mut self) -> Result<bool> {
        let is_alone = self.rival_seen_at.is_none_or(|at| at.elapsed() >= RIVALS_FORGOTTEN_AFTER);
        let trusted = if is_alone { TRUSTED_PAUSE_ALONE } else { TRUSTED_PAUSE };
        let is_stale = self.is_in_doubt || self.confirmed_at.elapsed() >= trusted;
        if self.exists && is_stale { self.catch_up().await } else { Ok(false) }
    }

    pub(crate) async fn check_anchor(&self) -> Result<Anchor> {
        let checked_at = Instant::now();
        let holds = !self.exists
            || self.is_rehearsal
            || self.log.fingerprint(self.snapshot.version).await? == self.snapshot.fingerprint;
        Ok(Anchor { holds, checked_at })
    }

    /// Reads the commits of other writers. True if there were any.
    pub(crate) async fn catch_up(&mut self) -> Result<bool> {
        if self.is_rehearsal {
            return Ok(false);
        }
        let before = self.snapshot.version;
        let started = Instant::now();
        self.is_in_doubt = true;
        if !self.check_anchor().await?.holds || self.is_long_unseen() && self.has_hole().await? {
            self.reload().await?;
        }
        let mut turn_began_at = None;
        loop {
            match self.log.read(self.snapshot.version + 1).await? {
                Some(entry) => {
                    turn_began_at = (entry.is_operation(TURN_REQUEST) && !self.has_written(&entry))
                        .then(Instant::now);
                    self.follow(entry)?;
                }
                None if turn_began_at.is_some_and(|at| at.elapsed() < LONGEST_TURN) => {
                    tokio::time::sleep(TURN_POLL_PAUSE).await
                }
                None => break,
            }
        }
        self.snapshot.definition.check_writable()?;
        (self.confirmed_at, self.is_in_doubt) = (started, false);
        Ok(self.snapshot.version != before)
    }

    /// Whether entries after the snapshot could have expired. A clean-up deletes many at once, so
    /// one that failed may have left the anchor and taken later ones.
    fn is_long_unseen(&self) -> bool {
        let retention = self.snapshot.layout().log_retention();
        retention.is_ok_and(|it| self.confirmed_at.elapsed() >= it / 2)
    }

    async fn has_hole(&self) -> Result<bool> {
        let later = self.log.list_from(self.snapshot.version + 1).await?;
        let commit_count = later.iter().filter(|file| file.kind == LogFileKind::Commit).count();
        let last_version = later.last().map_or(self.snapshot.version, |file| file.version);
        Ok(self.snapshot.version + (commit_count as u64) < last_version)
    }

    /// Counts a lost race, for a writer that has work to do again before its next attempt.
    ///
    /// A rival that commits more often than that work takes would win every time. So a starved writer
    /// makes the other writers of this crate wait for its commit.
    pub(crate) async fn pause_or_ask_for_turn(&mut self, races: &mut Races) -> Result<()> {
        races.pause().await?;
        if races.is_starved() {
            let request = Transaction { operation: TURN_REQUEST, ..Transaction::default() };
            let mut races = Races::default();
            while !self.try_commit(&request).await? {
                races.pause().await?;
            }
        }
        Ok(())
    }

    fn has_written(&self, entry: &Entry) -> bool {
        entry.txn_id().is_some_and(|id| id.starts_with(&self.writer_id))
    }

    fn follow(&mut self, entry: Entry) -> Result<()> {
        if self.has_written(&entry) {
            let txns = entry.actions.iter().filter_map(|action| action.txn.as_ref());
            self.known_txns.extend(txns.map(|txn| (txn.app_id.clone(), txn.version)));
        } else {
            self.rival_seen_at = Some(Instant::now());
        }
        self.journal.iter_mut().for_each(|journal| journal.note_followed(&entry));
        self.snapshot.apply(&self.log, entry)
    }

    async fn reload(&mut self) -> Result<()> {
        let is_same_table = |fresh: &Snapshot| {
            !self.exists || fresh.layout().metadata.id == self.snapshot.layout().metadata.id
        };
        let Some(mut fresh) = Snapshot::load(&self.log, None).await?.filter(is_same_table) else {
            return Err(Error::TableReplaced { location: self.log.location.to_string() });
        };
        for (path, file) in &mut fresh.files {
            if let Some(known) = self.snapshot.files.get(path) {
                *file = Arc::new(known.readded(file.add.clone()));
            }
        }
        // Built again so that it learns of the columns that were renamed meanwhile.
        let Definition { protocol, layout } = &mut fresh.definition;
        let earlier = Some(self.snapshot.layout().as_ref()).filter(|_| self.exists);
        *layout =
            Layout::new(layout.metadata.clone(), protocol, layout.clustering.clone(), earlier)?;
        if !self.exists {
            self.known_txns = fresh.txns.clone();
        }
        (self.snapshot, self.exists) = (fresh, true);
        self.journal.iter_mut().for_each(|journal| *journal = Journal::with_gap());
        self.snapshot.definition.check_writable()
    }

    /// Tries to make `transaction` the next version. False if another writer got there first, in
    /// which case the snapshot has caught up and the caller must plan again.
    pub(crate) async fn try_commit(&mut self, transaction: &Transaction) -> Result<bool> {
        let anchor = self.check_anchor().await?;
        self.try_commit_at(anchor, transaction).await
    }

    /// As [`try_commit`](Self::try_commit), for a caller that checked the anchor while it wrote its
    /// files.
    pub(crate) async fn try_commit_at(
        &mut self,
        anchor: Anchor,
        transaction: &Transaction,
    ) -> Result<bool> {
        if self.is_rehearsal {
            self.journal.iter_mut().for_each(|journal| journal.note_lost(transaction, 0));
            transaction.apply_to(&mut self.snapshot);
            return Ok(true);
        }
        if !anchor.holds {
            self.catch_up().await?;
            return Ok(false);
        }
        let version = if self.exists { self.snapshot.version + 1 } else { 0 };
        let Self { snapshot, clock, writer_id, .. } = &*self;
        let writer = EntryWriter { snapshot, exists: self.exists, clock, writer_id };
        let stamp = writer.stamp(transaction, version)?;
        let lines = writer.entry_lines(transaction, &stamp);
        let Stamp { txn_id, time_millis, definition, added, row_id_mark } = stamp;
        let lines = Bytes::from(lines.map_err(|cause| Error::Data(cause.into()))?);

        self.is_in_doubt = true;
        let mut races = Races::default();
        loop {
            let outcome = self.log.write(version, lines.clone()).await;
            if matches!(outcome, Ok(true)) {
                break;
            }
            // A put can land and still be answered with an error, or, on a retry inside the
            // client, with "exists". S3 also says "exists" when two puts merely overlap.
            match (self.log.read(version).await, outcome) {
                (Ok(Some(entry)), _) if entry.txn_id() == Some(&txn_id) => break,
                (Ok(Some(_)), _) => {
                    self.journal.iter_mut().for_each(|it| it.note_lost(transaction, time_millis));
                    if self.exists {
                        self.catch_up().await?;
                    } else {
                        self.reload().await?;
                    }
                    return Ok(false);
                }
                (_, Err(error)) | (Err(error), _) => return Err(error),
                (Ok(None), Ok(_)) => races.pause().await?,
            }
        }

        if self.may_have_been_passed(anchor, version).await? {
            self.reload().await?;
            let has_landed = transaction.shows_in(&self.snapshot);
            self.known_txns.extend(transaction.txns.iter().filter(|_| has_landed).cloned());
            return Ok(has_landed);
        }
        self.journal.iter_mut().for_each(|journal| journal.note_landed(transaction, time_millis));
        let snapshot = &mut self.snapshot;
        for file in &transaction.removed {
            snapshot.files.remove(&file.add.path);
        }
        snapshot.files.extend(added.into_iter().map(|file| (file.add.path.clone(), file)));
        snapshot.row_id_mark = row_id_mark;
        snapshot.txns.extend(transaction.txns.iter().cloned());
        self.known_txns.extend(transaction.txns.iter().cloned());
        if let Some(definition) = definition {
            let features = definition.protocol.new_reader_features(&snapshot.definition.protocol);
            warn_readers(&self.log, &definition, &features, self.exists);
            snapshot.definition = definition;
        }
        (snapshot.version, snapshot.time_millis) = (version, time_millis);
        snapshot.fingerprint = Some(crc32fast::hash(&lines));
        (self.exists, self.confirmed_at, self.is_in_doubt) = (true, Instant::now(), false);
        Ok(true)
    }

    /// Whether `version` may have been written and cleaned away by others while our put was on its
    /// way. Our entry then lies before the log's checkpoint, where no reader looks.
    async fn may_have_been_passed(&self, anchor: Anchor, version: u64) -> Result<bool> {
        if self.exists && !self.is_long_unseen() {
            let is_anchored = anchor.checked_at.elapsed() < TRUSTED_PAUSE
                || self.snapshot.fingerprint.is_some() && self.check_anchor().await?.holds;
            if is_anchored {
                return Ok(false);
            }
        }
        Ok(self.log.list_from(version + 1).await?.iter().any(super::LogFile::is_checkpoint))
    }
}

fn warn_readers(log: &Log, table: &Definition, new_features: &[String], has_existed: bool) {
    if !new_features.is_empty() {
        tracing::warn!(
            table = %log.location,
            "readers now need the Delta feature {}, so older engines and delta-rs's `to_pyarrow_table` \
             may refuse the table",
            new_features.join(" and ")
        );
    }
    let is_newly_mapped = new_features.iter().any(|it| it == "columnMapping")
        || !has_existed && table.protocol.supports("columnMapping");
    if is_newly_mapped && !table.layout.partition_columns.is_empty() {
        tracing::warn!(
            table = %log.location,
            "DuckDB 1.5 reads NULL from the partition columns of a table with column mapping"
        );
    }
}
