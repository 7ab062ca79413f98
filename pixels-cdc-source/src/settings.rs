//! What a source was configured with.

use std::time::Duration;

use crate::{DecodeOptions, OnBadRecord, evolution::Evolution};

/// What to do with uncommitted records when the target's generation has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnReplacedTarget {
    /// Fail with [`Error::TargetReplaced`](crate::Error::TargetReplaced).
    #[default]
    Refuse,
    /// Yield them, to be applied over the new data.
    Replay,
    /// Delete them.
    Discard,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// The buckets whose records are kept.
    pub(crate) buckets: Vec<i32>,
    pub(crate) spare_buckets: Vec<i32>,
    pub(crate) discard_buckets: Vec<i32>,
    pub(crate) max_rows_per_bucket: usize,
    pub(crate) max_batch_bytes: usize,
    pub(crate) max_bytes_in_flight: Option<usize>,
    pub(crate) max_wait: Duration,
    pub(crate) max_pending_batches: usize,
    pub(crate) empty_poll_pause: Duration,
    /// How long records may gather at the server between polls that find some.
    pub(crate) poll_interval: Duration,
    pub(crate) end_when_idle: bool,
    pub(crate) give_up_after: Option<Duration>,
    pub(crate) decode: DecodeOptions,
    pub(crate) on_bad_record: OnBadRecord,
    pub(crate) evolution: Evolution,
}

impl Settings {
    /// Records do not name their bucket, so the bound applies to the buckets' sum.
    pub(crate) fn max_batch_rows(&self) -> usize {
        self.max_rows_per_bucket.saturating_mul(self.buckets.len().max(1))
    }
}

/// When polling ends, short of a stop or a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    OnRequest,
    WhenIdle,
    AfterOneBatch,
}
