//! Keeping a spool to one process.

use std::{
    fs::{File, TryLockError},
    sync::Arc,
    time::Duration,
};

use super::{
    disk,
    lease::Lease,
    storage::{Storage, on_disk},
};
use crate::{Error, Result};

const LOCK_FILE: &str = "lock";

#[derive(Debug)]
pub(super) enum Lock {
    /// The system frees it when the process dies.
    File(File),
    Lease(Arc<Lease>),
}

impl Lock {
    pub(super) async fn acquire(storage: &Storage, lease_time: Duration) -> Result<Self> {
        let lock = match storage {
            Storage::Local(folder) => {
                let try_lock = |path: &std::path::Path| {
                    let file = disk::open_or_create(path)?;
                    match file.try_lock() {
                        Ok(()) => Ok(Some(Self::File(file))),
                        Err(TryLockError::WouldBlock) => Ok(None),
                        Err(TryLockError::Error(error)) => Err(error),
                    }
                };
                on_disk(folder.join(LOCK_FILE), try_lock).await?
            }
            Storage::Store(store, prefix) => {
                Lease::acquire(storage.clone(), store, prefix, lease_time).await?.map(Self::Lease)
            }
        };
        lock.ok_or_else(|| Error::SpoolLocked { location: storage.location() })
    }

    /// Succeeds only if no other process can hold the spool for some time yet.
    pub(super) async fn confirm(&self) -> Result<()> {
        match self {
            Self::File(_) => Ok(()),
            Self::Lease(lease) => lease.confirm().await,
        }
    }

    /// A failure here only makes the next process wait, so it is not the caller's concern.
    pub(super) async fn release(&self) {
        let released = match self {
            Self::File(file) => file.unlock().map_err(|error| error.to_string()),
            Self::Lease(lease) => lease.release().await.map_err(|error| error.to_string()),
        };
        if let Err(error) = released {
            tracing::warn!(error, "cannot unlock the spool");
        }
    }
}
