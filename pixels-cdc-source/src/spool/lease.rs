//! The lock of a spool in an object store: an object that its holder keeps rewriting.
//!
//! Every write is conditional on the version last seen, and each side measures time only on its own
//! clock, so clocks need not agree.

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use object_store::{
    Error as StoreError, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion, path::Path,
};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{
    json,
    storage::{Storage, object, store_failure},
};
use crate::{Error, Result};

const LEASE_FILE: &str = "lease.json";
const RENEWALS_PER_LEASE: u32 = 5;
/// How often a process that waits looks for a renewal.
const LOOKS_PER_LEASE: u32 = 20;

#[derive(Debug, Serialize, Deserialize)]
struct Stored {
    /// `None` once it is released.
    holder: Option<String>,
    lease_millis: u64,
    /// Makes every write differ, since a store may derive versions from contents.
    nonce: String,
}

pub(super) struct Lease {
    storage: Storage,
    store: Arc<dyn ObjectStore>,
    path: Path,
    holder: String,
    time: Duration,
    /// Locked for the length of a write.
    standing: tokio::sync::Mutex<Standing>,
    /// When the last write that succeeded was sent.
    renewed_at: Mutex<Option<Instant>>,
}

enum Standing {
    /// Holds the condition of the next write.
    Ours(PutMode),
    Lost,
    Released,
}

impl Lease {
    /// Returns `None` if a live process holds it, and waits out a dead one.
    pub(super) async fn acquire(
        storage: Storage,
        store: &Arc<dyn ObjectStore>,
        prefix: &Path,
        time: Duration,
    ) -> Result<Option<Arc<Self>>> {
        let mut lease = Self {
            storage,
            store: Arc::clone(store),
            path: object(prefix, LEASE_FILE),
            holder: Uuid::new_v4().to_string(),
            time,
            standing: Standing::Lost.into(),
            renewed_at: Mutex::default(),
        };
        let Some(condition) = lease.wait_until_free().await? else {
            return Ok(None);
        };
        *lease.standing.get_mut() = Standing::Ours(condition);
        // Twice, so that a store which can create but not update conditionally is refused now.
        for _ in 0..2 {
            match lease.renew(&mut *lease.standing.lock().await).await {
                Err(Error::LeaseLost { .. }) => return Ok(None),
                renewed => renewed?,
            }
        }
        let lease = Arc::new(lease);
        tokio::spawn(keep_renewing(Arc::downgrade(&lease), time / RENEWALS_PER_LEASE));
        Ok(Some(lease))
    }

    /// The condition under which the lease can be taken, or `None` if its holder renews it.
    async fn wait_until_free(&self) -> Result<Option<PutMode>> {
        let mut first_seen = None;
        loop {
            let Some((stored, version)) = self.read().await? else {
                return Ok(Some(PutMode::Create));
            };
            if stored.holder.is_none() {
                return Ok(Some(PutMode::Update(version)));
            }
            let time = Duration::from_millis(stored.lease_millis);
            let (nonce, since) = first_seen.get_or_insert_with(|| {
                let spool = self.storage.location();
                tracing::info!(spool, ?time, "waiting to see whether the lease's holder is alive");
                (stored.nonce.clone(), Instant::now())
            });
            if *nonce != stored.nonce {
                return Ok(None);
            }
            if since.elapsed() >= time {
                return Ok(Some(PutMode::Update(version)));
            }
            sleep(time / LOOKS_PER_LEASE).await;
        }
    }

    /// Renews first if the lease is near its end, as after a pause of the process or the store.
    pub(super) async fn confirm(&self) -> Result<()> {
        if self.is_fresh() {
            return Ok(());
        }
        let mut standing = self.standing.lock().await;
        if self.is_fresh() { Ok(()) } else { self.renew(&mut standing).await }
    }

    pub(super) async fn release(&self) -> Result<()> {
        let mut standing = self.standing.lock().await;
        let released = match *standing {
            Standing::Ours(_) => self.write(&mut standing, None).await,
            Standing::Lost | Standing::Released => Ok(()),
        };
        *standing = Standing::Released;
        self.set_renewed_at(None);
        released
    }

    /// Leaves the last quarter of the lease for the write or poll that follows.
    fn is_fresh(&self) -> bool {
        let renewed_at = *self.renewed_at.lock().unwrap_or_else(PoisonError::into_inner);
        renewed_at.is_some_and(|at| at.elapsed() < self.time * 3 / 4)
    }

    fn set_renewed_at(&self, at: Option<Instant>) {
        *self.renewed_at.lock().unwrap_or_else(PoisonError::into_inner) = at;
    }

    async fn renew(&self, standing: &mut Standing) -> Result<()> {
        let sent_at = Instant::now();
        self.write(standing, Some(&self.holder)).await?;
        self.set_renewed_at(Some(sent_at));
        Ok(())
    }

    async fn write(&self, standing: &mut Standing, holder: Option<&str>) -> Result<()> {
        let mut is_second_attempt = false;
        loop {
            let condition = match standing {
                Standing::Ours(condition) => condition.clone(),
                Standing::Lost => {
                    return Err(Error::LeaseLost { location: self.storage.location() });
                }
                Standing::Released => return Err(Error::Closed),
            };
            let bytes = json::encode(&Stored {
                holder: holder.map(str::to_owned),
                lease_millis: self.time.as_millis() as u64 + 1,
                nonce: Uuid::new_v4().to_string(),
            })?;
            let conflict =
                match self.store.put_opts(&self.path, bytes.into(), condition.into()).await {
                    Ok(result) => {
                        *standing = Standing::Ours(PutMode::Update(result.into()));
                        return Ok(());
                    }
                    Err(
                        error
                        @ (StoreError::Precondition { .. } | StoreError::AlreadyExists { .. }),
                    ) => error,
                    Err(error) => return Err(self.failure(&error)),
                };
            match self.read().await? {
                // The version in the way is a write of ours whose reply was lost.
                Some((stored, version)) if stored.holder.as_ref() == Some(&self.holder) => {
                    *standing = Standing::Ours(PutMode::Update(version));
                    if is_second_attempt {
                        return Err(self.failure(&conflict));
                    }
                    is_second_attempt = true;
                }
                _ => {
                    *standing = Standing::Lost;
                    self.set_renewed_at(None);
                }
            }
        }
    }

    async fn read(&self) -> Result<Option<(Stored, UpdateVersion)>> {
        let found = match self.store.get(&self.path).await {
            Err(StoreError::NotFound { .. }) => return Ok(None),
            found => found.map_err(|error| self.failure(&error))?,
        };
        let version =
            UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
        let bytes = found.bytes().await.map_err(|error| self.failure(&error))?;
        Ok(Some((json::decode(&self.storage.describe(LEASE_FILE), &bytes)?, version)))
    }

    fn failure(&self, error: &StoreError) -> Error {
        store_failure(self.storage.describe(LEASE_FILE), error)
    }
}

/// Leaves out the store's configuration, which may hold credentials.
impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("holder", &self.holder).finish_non_exhaustive()
    }
}

/// Ends with the lease, so that a spool which is dropped unclosed lapses like a killed one.
async fn keep_renewing(lease: Weak<Lease>, interval: Duration) {
    loop {
        sleep(interval).await;
        let Some(lease) = lease.upgrade() else { return };
        match lease.renew(&mut *lease.standing.lock().await).await {
            Ok(()) => {}
            Err(Error::Closed | Error::LeaseLost { .. }) => return,
            Err(error) => tracing::warn!(%error, "cannot renew the spool's lease"),
        }
    }
}
