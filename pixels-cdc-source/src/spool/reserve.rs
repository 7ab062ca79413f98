//! Room on local disk that is kept for the replies in flight.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use tokio::sync::Mutex;

use super::{disk, storage::on_disk};
use crate::Result;

const RESERVE_FILE: &str = "reserve";
/// Polling does not start with a smaller reserve.
const LEAST_BYTES: u64 = 256 << 10;
/// Taken where there is room, since the size of the first replies is not known.
const USUAL_BYTES: u64 = 4 << 20;
const MOST_BYTES: u64 = 64 << 20;
/// One for each poll in flight, and some to spare.
const REPLY_COUNT: u64 = 20;

/// A file of zeros, which gives way when the disk has no other room for a reply.
#[derive(Debug)]
pub(super) struct Reserve {
    path: PathBuf,
    bytes: AtomicU64,
    largest_reply: AtomicU64,
    /// Held while the file changes, and while the room that it gave up is being used.
    turn: Mutex<()>,
}

impl Reserve {
    pub(super) fn in_folder(spool: &std::path::Path) -> Self {
        let path = spool.join(RESERVE_FILE);
        Self { path, bytes: 0.into(), largest_reply: 0.into(), turn: Mutex::default() }
    }

    pub(super) fn note_reply(&self, bytes: usize) {
        self.largest_reply.fetch_max(bytes as u64, SeqCst);
    }

    /// Fails unless there is room for a reply to each poll, going by the largest so far.
    pub(super) async fn secure(&self) -> Result<()> {
        let needed = (self.largest_reply.load(SeqCst) * REPLY_COUNT).clamp(LEAST_BYTES, MOST_BYTES);
        if self.bytes.load(SeqCst) >= needed {
            return Ok(());
        }
        let _turn = self.turn.lock().await;
        let mut wanted = (needed * 2).clamp(USUAL_BYTES, MOST_BYTES);
        while self.bytes.load(SeqCst) < needed {
            match on_disk(self.path.clone(), move |path| disk::fill_to(path, wanted)).await {
                Ok(()) => self.bytes.store(wanted, SeqCst),
                Err(error) if error.is_retryable() && wanted > needed => {
                    wanted = needed.max(wanted / 2);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Runs `write` in the room that the file took.
    pub(super) async fn spend_on(&self, write: impl Future<Output = Result<()>>) -> Result<()> {
        let _turn = self.turn.lock().await;
        self.bytes.store(0, SeqCst);
        on_disk(self.path.clone(), |path| disk::if_present(std::fs::remove_file(path))).await?;
        write.await
    }
}
