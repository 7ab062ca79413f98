//! The source's settings.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use delta_merge::TableLocation;
use pixels_cdc_source::{
    CdcSource, CdcSourceBuilder, DecodeOptions, Error, OnBadRecord, OnReplacedTarget, Shard,
    SpoolLocation, Trigger,
};
use pixels_metadata::{TableDefinition, all_buckets};

use super::endpoint;
use crate::settings::{Settings, TriggerMode, known};

/// A waiting change is held as it came and as decoded, and again in the commit that takes it.
const MEMORY_PER_WIRE_BYTE: usize = 4;

#[derive(Debug, Clone)]
pub struct SourceSettings {
    pub endpoint: String,
    /// Which settings made the endpoint.
    origin: String,
    pub buckets: Vec<i32>,
    /// Whether the buckets rest on a guess at the server's count.
    pub assumes_bucket_count: bool,
    pub shard: Shard,
    bucket_count: NonZeroU32,
    pub trigger: Trigger,
    pub on_bad_record: OnBadRecord,
    pub give_up_after: Duration,
    noop_buckets: Vec<i32>,
    max_rows_per_bucket: usize,
    max_batch_bytes: usize,
    max_wait: Duration,
    empty_poll_pause: Duration,
    max_pending_batches: usize,
    spool_limit: u64,
    on_replaced_target: OnReplacedTarget,
    pub decode: DecodeOptions,
}

impl SourceSettings {
    /// `host` and `port` are positional arguments, which come before any setting.
    pub fn read(settings: &Settings, host: Option<&str>, port: Option<u16>) -> Result<Self> {
        let buckets = settings.get(&known::BUCKETS)?;
        let interval = settings.require(&known::TRIGGER_INTERVAL)?;
        Ok(Self {
            endpoint: endpoint(
                host.unwrap_or(&settings.require(&known::RPC_HOST)?),
                port.unwrap_or(settings.require(&known::RPC_PORT)?),
            ),
            origin: match host {
                Some(_) => "from the arguments".to_owned(),
                None => format!(
                    "host from {}, port from {}",
                    settings.origin(&known::RPC_HOST),
                    settings.origin(&known::RPC_PORT)
                ),
            },
            assumes_bucket_count: buckets.is_none()
                && settings.explicit(&known::BUCKET_COUNT)?.is_none(),
            buckets: buckets.unwrap_or(all_buckets(settings.require(&known::BUCKET_COUNT)?)),
            shard: settings.get(&known::SHARD)?.unwrap_or(Shard::WHOLE),
            bucket_count: settings.require(&known::BUCKET_COUNT)?,
            trigger: match settings.require(&known::TRIGGER_MODE)? {
                TriggerMode::Once => Trigger::Once,
                TriggerMode::AvailableNow => Trigger::AvailableNow,
                TriggerMode::ProcessingTime => Trigger::ProcessingTime(interval),
            },
            on_bad_record: settings.require(&known::ON_BAD_RECORD)?,
            give_up_after: settings.require(&known::GIVE_UP_AFTER)?,
            noop_buckets: settings.get(&known::NOOP_BUCKETS)?.unwrap_or_default(),
            max_rows_per_bucket: settings.require(&known::MAX_ROWS_PER_BATCH)?,
            max_batch_bytes: 32 << 20,
            max_wait: settings.require(&known::MAX_WAIT)?,
            empty_poll_pause: settings.require(&known::EMPTY_POLL_PAUSE)?,
            max_pending_batches: settings.require(&known::MAX_PENDING_BATCHES)?,
            spool_limit: settings.require(&known::SPOOL_LIMIT)?,
            on_replaced_target: settings.require(&known::ON_REPLACED_TARGET)?,
            decode: DecodeOptions::default()
                .with_decimal_form(settings.require(&known::DECIMAL_FORM)?)
                .with_timestamps_in_millis(settings.require(&known::TIMESTAMPS_IN_MILLIS)?)
                .with_trust_null_flag(settings.require(&known::TRUST_NULL_FLAG)?),
        })
    }

    /// Shrinks the batches until all that wait for one table fit in `bytes`.
    pub fn fit_in(&mut self, bytes: usize) {
        let each = bytes / MEMORY_PER_WIRE_BYTE / self.max_pending_batches.saturating_add(1);
        self.max_batch_bytes = each.clamp(64 << 10, self.max_batch_bytes);
    }

    pub fn builder(&self, table: Arc<TableDefinition>) -> CdcSourceBuilder {
        CdcSource::builder(&self.endpoint, table)
            .buckets(self.buckets.iter().copied())
            .shard(self.shard, self.bucket_count)
            .discard_buckets(self.noop_buckets.iter().copied())
            .max_rows_per_bucket(self.max_rows_per_bucket)
            .max_batch_bytes(self.max_batch_bytes)
            .max_wait(self.max_wait)
            .empty_poll_pause(self.empty_poll_pause)
            .max_pending_batches(self.max_pending_batches)
            .spool_size_limit(self.spool_limit)
            .give_up_after(self.give_up_after)
            .on_bad_record(self.on_bad_record)
            .on_replaced_target(self.on_replaced_target)
            .decode_options(self.decode)
    }

    /// Adds to an error the settings that caused it or that resolve it.
    pub fn explain(&self, error: Error) -> anyhow::Error {
        let advice = match error {
            Error::Unreachable { .. } | Error::UnexpectedReply { .. } => &self.origin,
            Error::TargetReplaced { .. } => "--on-replaced-target replay|discard",
            Error::BadRecord { .. } => "--on-bad-record dead-letter",
            other => return other.into(),
        };
        anyhow!("{error} ({advice})")
    }

    /// What to say after a run that saw no record.
    pub fn describe_silence(&self, database: &str, table: &str) -> String {
        let runs = self.buckets.chunk_by(|a, b| a.checked_add(1) == Some(*b));
        let describe = |run: &[i32]| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run.iter().map(i32::to_string).collect(),
        };
        format!(
            "no record came for database `{database}`, table `{table}`, buckets {} at {}; Pixels \
             answers a wrong name or letter case with silence too",
            runs.map(describe).collect::<Vec<_>>().join(","),
            self.endpoint
        )
    }
}

pub fn spool_location(checkpoint: &TableLocation) -> SpoolLocation {
    match checkpoint.local_path() {
        Some(folder) => SpoolLocation::local(folder),
        None => SpoolLocation::in_store(checkpoint.store().clone(), checkpoint.prefix().clone()),
    }
}
