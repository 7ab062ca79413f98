//! The spools of a table's shards, and the handover when their number changes.
//!
//! A worker locks its own spool, and only then looks for the spools of another number. So of two
//! workers that overlap, at least one sees the other. It holds the table's gate while it has those
//! spools, so any that it finds locked is one that is being polled into.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;

use super::{
    Spool, SpoolLocation, SpoolOptions,
    location::{list_shards, storage_of_shard},
    lock::Lock,
};
use crate::{Error, Result, Shard};

const GATE_FOLDER: &str = "gate";
const GATE_PAUSE: Duration = Duration::from_millis(50);

/// The spool that a worker must lock before it polls.
#[derive(Debug)]
pub(crate) struct Claim<'a> {
    pub(crate) location: &'a SpoolLocation,
    pub(crate) database: &'a str,
    pub(crate) table: &'a str,
    pub(crate) shard: Shard,
    pub(crate) options: SpoolOptions,
}

/// The spools of another number of shards, locked until they are drained.
#[derive(Debug, Default)]
pub(crate) struct Handover {
    gate: Option<Lock>,
    spools: Vec<Arc<Spool>>,
    /// Whether the keys of those spools go through another from now on.
    precedes_polling: bool,
}

impl Claim<'_> {
    /// Locks the shard's own spool, and those that must be drained before it polls.
    pub(crate) async fn acquire(self) -> Result<(Arc<Spool>, Handover)> {
        let (own, mut handover) = (self.open(self.shard).await?, Handover::default());
        if let Err(error) = self.take_over(&mut handover).await {
            // Our spool before the gate, or the next worker through it would find that locked and fail.
            own.close().await.ok();
            handover.finish().await.ok();
            return Err(error);
        }
        Ok((own, handover))
    }

    async fn take_over(&self, handover: &mut Handover) -> Result<()> {
        let table = self.location.storage(self.database, self.table).await;
        let others = async || -> Result<Vec<Shard>> {
            Ok(list_shards(&table)
                .await?
                .into_iter()
                .filter(|it| it.count() != self.shard.count())
                .collect())
        };
        if others().await?.is_empty() {
            return Ok(());
        }
        handover.gate = Some(loop {
            match Lock::acquire(&table.child(GATE_FOLDER), self.options.lease_time).await {
                Err(Error::SpoolLocked { .. }) => tokio::time::sleep(GATE_PAUSE).await,
                acquired => break acquired?,
            }
        });
        // Together, since each may have a dead worker's lease to wait out.
        let others = others().await?;
        let opened =
            join_all(others.iter().map(|&other| self.open(other)).collect::<Vec<_>>()).await;
        let mut outcome = Ok(());
        for (other, opened) in others.into_iter().zip(opened) {
            match opened {
                Ok(spool) => handover.spools.push(spool),
                Err(Error::SpoolLocked { location }) => {
                    outcome = Err(Error::ShardsOverlap { own: self.shard, other, location })
                }
                Err(error) => outcome = Err(error),
            }
        }
        handover.precedes_polling = outcome.is_ok() && !self.options.is_replay;
        outcome
    }

    async fn open(&self, shard: Shard) -> Result<Arc<Spool>> {
        let storage =
            storage_of_shard(&self.location.storage(self.database, self.table).await, shard);
        Spool::open(storage, self.database, self.table, self.options.clone()).await
    }
}

impl Handover {
    pub(crate) fn spools(&self) -> impl Iterator<Item = &Arc<Spool>> {
        self.spools.iter()
    }

    pub(crate) fn interrupted_count(&self) -> u64 {
        self.spools().filter(|spool| spool.was_interrupted()).count() as u64
    }

    /// Unlocks everything, and fails unless every spool has been drained.
    pub(crate) async fn finish(self) -> Result<()> {
        let undrained = self.spools().find(|spool| spool.has_unreleased());
        let mut outcome = undrained.map_or(Ok(()), |spool| {
            Err(Error::EarlierSpool { location: spool.storage.location() })
        });
        for spool in &self.spools {
            // Only now, since draining may have set more records aside.
            if self.precedes_polling && outcome.is_ok() {
                outcome = spool.abandon_watches().await;
            }
            outcome = outcome.and(spool.close().await);
        }
        if let Some(gate) = &self.gate {
            gate.release().await;
        }
        outcome
    }
}
