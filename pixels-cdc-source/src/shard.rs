//! A worker's part of a table's buckets.

use std::{fmt, num::NonZeroU32, str::FromStr};

use crate::{Error, Result};

/// Shard `I/N` has the buckets that leave `I` when divided by `N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shard {
    count: NonZeroU32,
    index: u32,
}

impl Shard {
    /// All the buckets.
    pub const WHOLE: Self = Self { index: 0, count: NonZeroU32::MIN };

    /// Shard `index` of `count`. Shard `count` is shard 0, so they may be counted from 0 or from 1.
    ///
    /// # Errors
    ///
    /// If `count` is zero or below `index`.
    pub fn new(index: u32, count: u32) -> Result<Self> {
        let count = NonZeroU32::new(count).filter(|_| index <= count).ok_or_else(invalid)?;
        Ok(Self { index: index % count, count })
    }

    /// Which it is, from 0.
    pub fn index(self) -> u32 {
        self.index
    }

    /// How many there are.
    pub fn count(self) -> u32 {
        self.count.get()
    }

    /// The negative bucket goes with the one that it is stored as.
    pub(crate) fn has_bucket(self, bucket: i32, bucket_count: NonZeroU32) -> bool {
        let bucket = if bucket < 0 {
            i64::from(bucket).rem_euclid(bucket_count.get().into())
        } else {
            bucket.into()
        };
        bucket % i64::from(self.count.get()) == i64::from(self.index)
    }
}

fn invalid() -> Error {
    Error::invalid("shard", "write `I/N`, such as `0/4` to `3/4`")
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (index, count) = text.split_once('/').ok_or_else(invalid)?;
        let number = |text: &str| text.trim().parse().map_err(|_| invalid());
        Self::new(number(index)?, number(count)?)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
