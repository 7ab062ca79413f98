//! How many buckets there are. pixels-spark's file and Pixels' own may each give a count.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use crate::{DEFAULT_BUCKET_COUNT, all_buckets};

/// With no count set, the buckets of any count up to this are polled too.
const LARGEST_LIKELY_COUNT: u32 = 1024;

/// The counts that are configured, and the buckets that follow from them.
#[derive(Debug, Clone, Copy)]
pub struct BucketCounts {
    job: Option<NonZeroU32>,
    server: Option<NonZeroU32>,
}

impl BucketCounts {
    /// `job` is the first count that any file gives, and `server` the one in Pixels' own.
    pub fn new(job: Option<NonZeroU32>, server: Option<NonZeroU32>) -> Self {
        Self { job, server }
    }

    /// The count that the server is thought to have.
    pub fn polled(self) -> NonZeroU32 {
        self.server.or(self.job).unwrap_or(DEFAULT_BUCKET_COUNT)
    }

    /// pixels-spark hashes with Pixels' count, and stores the result modulo its own.
    pub fn hashed_and_stored(self) -> (NonZeroU32, NonZeroU32) {
        (self.server.unwrap_or(DEFAULT_BUCKET_COUNT), self.job.unwrap_or(DEFAULT_BUCKET_COUNT))
    }

    /// The buckets under either count.
    pub fn all(self) -> Vec<i32> {
        buckets_of([self.polled()].into_iter().chain(self.job))
    }

    /// Further buckets that a server may have, if its count is only assumed.
    pub fn spare(self) -> Vec<i32> {
        let counts = (1..=LARGEST_LIKELY_COUNT).filter_map(NonZeroU32::new);
        // Each count has all the buckets of a smaller one but for its last, which may be negative.
        let last_buckets =
            counts.flat_map(|count| [count.get() as i32 - 1, i32::MIN % count.get() as i32]);
        last_buckets.filter(|_| self.job.is_none()).collect()
    }
}

fn buckets_of(counts: impl Iterator<Item = NonZeroU32>) -> Vec<i32> {
    counts.flat_map(all_buckets).collect::<BTreeSet<_>>().into_iter().collect()
}
