//! A memory limit that several sinks can share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Semaphore, SemaphorePermit};

const MIB: usize = 1 << 20;

/// Bounds the memory of every sink that is given a clone of it.
///
/// Key indexes may take half of it; past that they go to temporary files in the system's
/// temporary folder (`TMPDIR`), and look-ups get slower. The rest is left for compaction, index
/// builds and the commit in hand, which work in pieces sized to fit. The batches that a caller
/// passes in are the caller's to bound.
///
/// All methods but the constructors and [`index_bytes`](Self::index_bytes) are for sinks to call.
///
/// An allocator may keep as much again after it is freed. With glibc, `MALLOC_MMAP_THRESHOLD_=131072`
/// in the environment prevents that.
#[derive(Debug, Clone)]
pub struct MemoryBudget(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    limit: usize,
    reserved: AtomicUsize,
    workers: usize,
    piece_permits: Semaphore,
}

/// What index memory is wanted for.
#[derive(Debug, Clone, Copy)]
pub enum Priority {
    /// A large part, which may fill a quarter of the budget.
    Bulk,
    /// A small part that every look-up visits, which may fill half.
    Hot,
}

impl MemoryBudget {
    /// A budget of `bytes`.
    pub fn new(bytes: usize) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers = (bytes / (256 * MIB)).clamp(1, cores);
        Self(Arc::new(Shared {
            limit: bytes,
            reserved: AtomicUsize::new(0),
            workers,
            piece_permits: Semaphore::new(workers),
        }))
    }

    /// A budget under which indexes stay in memory whatever their size.
    pub fn unlimited() -> Self {
        Self::new(usize::MAX)
    }

    /// The bytes that it was made with.
    pub fn limit(&self) -> usize {
        self.0.limit
    }

    /// The memory that key indexes hold now.
    pub fn index_bytes(&self) -> usize {
        self.0.reserved.load(Ordering::Relaxed)
    }

    /// Takes `bytes` for an index, if there is room.
    pub fn try_reserve(&self, bytes: usize, priority: Priority) -> Option<Reservation> {
        let ceiling = match priority {
            Priority::Bulk => self.0.limit / 4,
            Priority::Hot => self.0.limit / 2,
        };
        let grow = |held: usize| held.checked_add(bytes).filter(|&total| total <= ceiling);
        self.0.reserved.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).ok()?;
        Some(Reservation { budget: self.clone(), bytes })
    }

    /// Counts `bytes` that an index cannot do without.
    pub fn reserve(&self, bytes: usize) -> Reservation {
        self.0.reserved.fetch_add(bytes, Ordering::Relaxed);
        Reservation { budget: self.clone(), bytes }
    }

    /// How many pieces may be worked on at once.
    pub fn workers(&self) -> usize {
        self.0.workers
    }

    /// The decoded size of one piece of work, and so the most that goes into one data file.
    /// Sorting, encoding and indexing a piece takes about four times as much.
    pub fn piece_bytes(&self) -> usize {
        (self.0.limit / 12 / self.0.workers).clamp(MIB, 128 * MIB)
    }

    /// Waits for a turn to hold a piece, among all the sinks of this budget.
    pub async fn piece_permit(&self) -> Option<SemaphorePermit<'_>> {
        self.0.piece_permits.acquire().await.ok()
    }
}

impl Default for MemoryBudget {
    fn default() -> Self {
        Self::unlimited()
    }
}

/// Index memory, given back when dropped.
#[derive(Debug)]
pub struct Reservation {
    budget: MemoryBudget,
    bytes: usize,
}

impl Reservation {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.0.reserved.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
