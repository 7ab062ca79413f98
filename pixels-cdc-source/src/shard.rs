//! A worker's part of a table's buckets.

use std::{fmt, num::NonZeroU32};

/// Shard `I/N` has the buckets that leave `I` when divided by `N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shard {
    count: NonZeroU32,
    index: u32,
}

impl Shard {
    /// All the buckets.
    pub const WHOLE: Self = Self { index: 0, count: NonZeroU32::MIN };

    /// `None` if `count` is zero or below `index`.
    pub(crate) fn checked(index: u32, count: u32) -> Option<Self> {
        let count = NonZeroU32::new(count).filter(|_| index <= count)?;
        Some(Self { index: index % count, count })
    }

    /// Which it is, from 0.
    pub fn index(self) -> u32 {
        self.index
    }

    /// How many there are.
    pub fn count(self) -> u32 {
        self.count.get()
    }

    /// A server whose count is no power of two has one negative bucket. It counts as that number modulo
    /// `bucket_count`.
    pub(crate) fn has_bucket(self, bucket: i32, bucket_count: NonZeroU32) -> bool {
        let bucket = if bucket < 0 {
            i64::from(bucket).rem_euclid(bucket_count.get().into())
        } else {
            bucket.into()
        };
        bucket % i64::from(self.count.get()) == i64::from(self.index)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
