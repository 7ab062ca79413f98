//! One round of all the upkeep that is due.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::compaction::Compaction;
use super::{expiry, orphans};
use crate::options::Options;
use crate::table::{Attempts, Head, MAY_DELETE};
use crate::{OutputMode, Result, UpkeepReport};

/// While commits go on, snapshots are expired once one in so many is due.
const EXPIRY_SHARE: usize = 10;
const SWEEP_INTERVAL_MILLIS: i64 = 24 * 3_600_000;
/// An empty file in the table's folder, whose time is that of the last sweep for orphans.
const SWEEP_MARK: &str = "_last_sweep";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effort {
    /// What is worth a commit between those of a stream.
    Light,
    /// All that is due.
    Usual,
    /// Also what is not worth its cost unless it is asked for.
    Thorough,
}

#[derive(Debug)]
pub(crate) struct Upkeep {
    head: Arc<Mutex<Head>>,
    options: Arc<Options>,
    swept_millis: Option<i64>,
    pub(crate) report: UpkeepReport,
}

impl Upkeep {
    pub(crate) fn new(head: Arc<Mutex<Head>>, options: Arc<Options>) -> Self {
        Self { head, options, swept_millis: None, report: UpkeepReport::default() }
    }

    /// Whether it has rewritten files, so that more may be due.
    pub(crate) async fn round(&mut self, effort: Effort) -> Result<bool> {
        if effort > Effort::Light {
            self.head.lock().await.catch_up().await?;
        }
        if effort == Effort::Thorough {
            let last = self.head.lock().await.version.metadata.number("last-sequence-number");
            while self.compact(Some(last)).await? {}
            Compaction::of_manifests().land(&self.head, &mut self.report).await?;
        }
        // In complete mode the next commit replaces every file.
        let has_compacted = self.options.mode != OutputMode::Complete
            && effort < Effort::Thorough
            && self.compact(None).await?;
        if self.head.lock().await.version.metadata.property(MAY_DELETE)?.unwrap_or(true) {
            self.expire(effort).await?;
            self.sweep(effort).await?;
        }
        Ok(has_compacted)
    }

    async fn compact(&mut self, thorough_until: Option<i64>) -> Result<bool> {
        let mut has_written = false;
        for is_data in [true, false] {
            let mut head = self.head.lock().await;
            let (contents, layout) = (head.contents().await?, head.layout()?);
            drop(head);
            let compaction = match is_data {
                true => Compaction::write(&contents, &layout, thorough_until).await?,
                false => Compaction::write_deletes(&contents, &layout).await?,
            };
            has_written |= !compaction.is_empty();
            if !compaction.is_empty()
                || is_data && contents.deletes.values().any(|it| it.is_dangling)
            {
                compaction.land(&self.head, &mut self.report).await?;
            }
        }
        Ok(has_written)
    }

    async fn expire(&mut self, effort: Effort) -> Result<()> {
        let mut attempts = Attempts::new();
        let (before, after, manifests) = loop {
            let mut head = self.head.lock().await;
            let attempt = async {
                if attempts.retries > 0 {
                    head.catch_up().await?;
                }
                let before = head.version.metadata.clone();
                let change = expiry::due(&before, self.options.clock.now_millis())?;
                let least_count = if effort == Effort::Light {
                    (before.snapshots.len() / EXPIRY_SHARE).max(EXPIRY_SHARE)
                } else {
                    1
                };
                if change.expired_snapshots.len() + change.expired_refs.len() < least_count {
                    return Ok(Some(None));
                } else if !head.try_commit(change, None, Vec::new()).await? {
                    return Ok(None);
                }
                Ok(Some(Some((before, head.version.clone(), head.manifests().await?))))
            };
            let outcome = attempt.await;
            drop(head);
            match attempts.landed_or_wait(outcome).await? {
                Some(Some(expired)) => break expired,
                Some(None) => return Ok(()),
                None => {}
            }
        };
        self.report.expired_snapshots +=
            before.snapshots.len().saturating_sub(after.metadata.snapshots.len()) as u64;
        match expiry::freed_files(&before, &after, &manifests).await {
            Ok(files) => self.report.deleted_files += after.storage.delete_all(files).await,
            // Another writer may have expired more meanwhile.
            Err(error) => {
                tracing::warn!(%error, "the files of expired snapshots are left to the sweep for orphans")
            }
        }
        Ok(())
    }

    async fn sweep(&mut self, effort: Effort) -> Result<()> {
        let (clock, table) = (&self.options.clock, self.head.lock().await.version.clone());
        let (mark, now_millis) = (table.metadata.folder(&[], SWEEP_MARK), clock.now_millis());
        if self.swept_millis.is_none() {
            self.swept_millis = Some(table.storage.modified_millis(&mark).await?.unwrap_or(0));
        }
        if effort < Effort::Thorough && self.swept_millis > Some(now_millis - SWEEP_INTERVAL_MILLIS)
        {
            return Ok(());
        }
        // What the table refers to must be read after the cutoff is set.
        let (cutoff, mut head) =
            (clock.millis_before_now(self.options.orphan_age), self.head.lock().await);
        head.catch_up().await?;
        let (table, manifests) = (head.version.clone(), head.manifests().await?);
        drop(head);
        self.swept_millis = Some(now_millis);
        self.report.deleted_files +=
            table.storage.delete_all(orphans::find(&table, cutoff, &manifests).await?).await;
        table.storage.put(&mark, Vec::new()).await
    }
}
