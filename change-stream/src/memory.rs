//! A memory limit that several sinks can share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Semaphore, SemaphorePermit};

const MIB: usize = 1 << 20;
/// Spare memory has a bound even where the budget has none.
const MOST_SPARE_BYTES: usize = 1 << 30;

/// Bounds the memory of every sink that is given a clone of it.
///
/// Key indexes may take half of it; past that they go to temporary files in the system's
/// temporary folder (`TMPDIR`), and look-ups get slower. The rest is left for compaction, index
/// builds and the commit in hand, which work in pieces sized to fit. The batches that a caller
/// passes in are the caller's to bound. While indexes take less than an eighth, the rest of that
/// eighth, up to 1 GiB, keeps rows that are likely to be read again.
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
    /// The part of `reserved` that is held as spare.
    spare: AtomicUsize,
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
            spare: AtomicUsize::new(0),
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
        let Shared { reserved, spare, .. } = &*self.0;
        reserved.load(Ordering::Relaxed).saturating_sub(spare.load(Ordering::Relaxed))
    }

    /// Takes `bytes` for an index, if there is room.
    pub fn try_reserve(&self, bytes: usize, priority: Priority) -> Option<Reservation> {
        let ceiling = match priority {
            // Spare memory is soon given back, and so must not send an index to disk.
            Priority::Bulk => self.0.limit / 4 + self.0.spare.load(Ordering::Relaxed),
            Priority::Hot => self.0.limit / 2,
        };
        try_add(&self.0.reserved, bytes, ceiling).then(|| Reservation {
            budget: self.clone(),
            bytes,
            spare_bytes: 0,
        })
    }

    /// Takes `bytes` for something that only saves time, if indexes leave ample room.
    pub fn try_reserve_spare(&self, bytes: usize) -> Option<Reservation> {
        let mut reservation = try_add(&self.0.reserved, bytes, self.0.limit / 8)
            .then(|| Reservation { budget: self.clone(), bytes, spare_bytes: 0 })?;
        try_add(&self.0.spare, bytes, MOST_SPARE_BYTES).then(|| {
            reservation.spare_bytes = bytes;
            reservation
        })
    }

    /// Whether indexes have grown so much that spare memory should be given back.
    pub fn needs_spare_back(&self) -> bool {
        self.0.reserved.load(Ordering::Relaxed) > self.0.limit / 8
    }

    /// Counts `bytes` that an index cannot do without.
    pub fn reserve(&self, bytes: usize) -> Reservation {
        self.0.reserved.fetch_add(bytes, Ordering::Relaxed);
        Reservation { budget: self.clone(), bytes, spare_bytes: 0 }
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

fn try_add(held: &AtomicUsize, bytes: usize, ceiling: usize) -> bool {
    let grow = |held: usize| held.checked_add(bytes).filter(|&total| total <= ceiling);
    held.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).is_ok()
}

impl Default for MemoryBudget {
    fn default() -> Self {
        Self::unlimited()
    }
}

/// Memory of a budget, given back when dropped.
#[derive(Debug)]
pub struct Reservation {
    budget: MemoryBudget,
    bytes: usize,
    spare_bytes: usize,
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
        self.budget.0.spare.fetch_sub(self.spare_bytes, Ordering::Relaxed);
    }
}
