//! The source's settings.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use change_stream::{OnSchemaChange, Pipeline, Totals, field_named};
use delta_merge::TableLocation;
use lake_store::{Location, Patience};
use pixels_cdc_source::{
    CancellationToken, CdcSource, CdcSourceBuilder, ColumnForm, DecodeOptions, Error, OnBadRecord,
    OnReplacedTarget, Shard, SpoolLocation, Trigger,
};
use pixels_metadata::{BucketCounts, TableDefinition};

use super::{Definitions, endpoint};
use crate::process::UsageError;
use crate::settings::{Settings, TriggerMode, known};

#[derive(Debug, Clone)]
pub struct SourceSettings {
    pub endpoint: String,
    /// Which settings made the endpoint.
    origin: String,
    pub buckets: Vec<i32>,
    /// Polled too, because `buckets` rest on a guess at the server's count.
    pub spare_buckets: Vec<i32>,
    pub shard: Shard,
    bucket_counts: BucketCounts,
    pub trigger: Trigger,
    pub on_bad_record: OnBadRecord,
    on_schema_change: OnSchemaChange,
    pub give_up_after: Duration,
    noop_buckets: Vec<i32>,
    max_rows_per_bucket: usize,
    pub max_wait: Duration,
    empty_poll_pause: Duration,
    max_pending_batches: usize,
    spool_limit: u64,
    on_replaced_target: OnReplacedTarget,
    pub decode: DecodeOptions,
    /// By `COLUMN` or `TABLE.COLUMN`.
    pub column_forms: Vec<(String, ColumnForm)>,
}

impl SourceSettings {
    /// `host` and `port` are positional arguments, which come before any setting.
    pub fn read(settings: &Settings, host: Option<&str>, port: Option<u16>) -> Result<Self> {
        let (buckets, bucket_counts) = (settings.get(&known::BUCKETS)?, bucket_counts(settings)?);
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
            spare_buckets: if buckets.is_none() { bucket_counts.spare() } else { Vec::new() },
            buckets: buckets.unwrap_or(bucket_counts.all()),
            shard: settings.get(&known::SHARD)?.unwrap_or(Shard::WHOLE),
            bucket_counts,
            column_forms: settings.all(&known::COLUMN_FORM)?,
            trigger: match settings.require(&known::TRIGGER_MODE)? {
                TriggerMode::Once => Trigger::Once,
                TriggerMode::AvailableNow => Trigger::AvailableNow,
                TriggerMode::ProcessingTime => Trigger::ProcessingTime(interval),
            },
            on_bad_record: settings.require(&known::ON_BAD_RECORD)?,
            on_schema_change: settings.require(&known::ON_SCHEMA_CHANGE)?,
            give_up_after: settings.require(&known::GIVE_UP_AFTER)?,
            noop_buckets: settings.get(&known::NOOP_BUCKETS)?.unwrap_or_default(),
            max_rows_per_bucket: settings.require(&known::MAX_ROWS_PER_BATCH)?,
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

    /// Polls exactly these.
    pub fn set_buckets(&mut self, buckets: Vec<i32>) {
        (self.buckets, self.spare_buckets) = (buckets, Vec::new());
    }

    /// Refuses a `--column-form` that is for none of `tables`.
    pub fn check_column_forms(&self, tables: &[Arc<TableDefinition>]) -> Result<(), UsageError> {
        let is_unused =
            |name: &&String| tables.iter().all(|table| column_of(table, name).is_none());
        match self.column_forms.iter().map(|(name, _)| name).find(is_unused) {
            Some(name) => Err(UsageError(format!(
                "--column-form names `{name}`, but there is no such column"
            ))),
            None => Ok(()),
        }
    }

    pub fn patience(&self, stop: &CancellationToken) -> Patience {
        Patience::new(self.give_up_after).until(stop)
    }

    /// The source of the table `name`. Only column forms need the table to be looked up now.
    pub async fn builder_of(
        &self,
        definitions: &Definitions,
        database: &str,
        name: &str,
    ) -> Result<CdcSourceBuilder> {
        let catalog = definitions.catalog.clone();
        Ok(match self.column_forms.is_empty() {
            true => {
                self.with_settings(CdcSource::for_table(&self.endpoint, catalog, database, name))
            }
            false => self.builder(definitions.table(database, name).await?).catalog(catalog),
        })
    }

    pub fn builder(&self, table: Arc<TableDefinition>) -> CdcSourceBuilder {
        let mut forms: Vec<_> = self
            .column_forms
            .iter()
            .filter_map(|(name, form)| Some((name, column_of(&table, name)?, *form)))
            .collect();
        // A form for one table's column overrides one for that column in all tables.
        forms.sort_by_key(|(name, ..)| name.len());
        let builder = self.with_settings(CdcSource::builder(&self.endpoint, table.clone()));
        forms
            .into_iter()
            .fold(builder, |builder, (_, column, form)| builder.column_form(column, form))
    }

    fn with_settings(&self, builder: CdcSourceBuilder) -> CdcSourceBuilder {
        let (hashed, stored) = self.bucket_counts.hashed_and_stored();
        builder
            .bucket_id_counts(hashed, stored)
            .buckets(self.buckets.iter().copied())
            .spare_buckets(self.spare_buckets.iter().copied())
            .shard(self.shard, self.bucket_counts.polled())
            .discard_buckets(self.noop_buckets.iter().copied())
            .max_rows_per_bucket(self.max_rows_per_bucket)
            .max_wait(self.max_wait)
            .empty_poll_pause(self.empty_poll_pause)
            .max_pending_batches(self.max_pending_batches)
            .spool_size_limit(self.spool_limit)
            .give_up_after(self.give_up_after)
            .on_bad_record(self.on_bad_record)
            .on_replaced_target(self.on_replaced_target)
            .decode_options(self.decode)
    }

    pub fn configure(&self, pipeline: Pipeline) -> Pipeline {
        pipeline
            .trigger(self.trigger)
            .on_bad_record(self.on_bad_record)
            .on_schema_change(self.on_schema_change)
            .give_up_after(self.give_up_after)
    }

    /// Warns if a run saw no record, and [explains](Self::explain) a failure of the source.
    pub fn review(
        &self,
        definitions: &Definitions,
        database: &str,
        table: &str,
        outcome: change_stream::Result<Totals>,
    ) -> Result<Totals> {
        let totals = outcome.map_err(|error| match error.find_cause::<Error>() {
            Some(Error::Metadata(cause)) => definitions.explain(cause),
            Some(cause) => self.explain(cause.clone()),
            None => error.into(),
        })?;
        if totals.changes + totals.dead_letters + totals.skipped_records == 0 {
            tracing::warn!("{}", self.describe_silence(database, table));
        }
        Ok(totals)
    }

    /// Adds to an error the settings that caused it or that resolve it.
    pub fn explain(&self, error: Error) -> anyhow::Error {
        let advice = match &error {
            Error::Unreachable { .. } | Error::UnexpectedReply { .. } => self.origin.clone(),
            Error::TargetReplaced { .. } => "--on-replaced-target replay|discard".to_owned(),
            Error::BadRecord { column: None, .. } => "--on-bad-record dead-letter".to_owned(),
            Error::BadRecord { .. } => "--column-form; --on-bad-record dead-letter".to_owned(),
            // Both name the table, as the job may have others that are sound.
            Error::UnknownForm { table, column, forms, .. } => {
                let table = without_database(table);
                let flag = |form| format!("--column-form {table}.{column}={form}");
                forms.iter().map(flag).collect::<Vec<_>>().join(" or ")
            }
            Error::SchemaChange { table, .. } => format!(
                "see --on-schema-change and `alter --rename`; to copy it anew, `merge --table {} --sink-mode noop --noop-buckets 0-{} --trigger-mode \
                 available-now` discards them; then `import` the table or snapshot it into a new \
                 --target-path, and delete its folder under `spool` in the checkpoint location",
                without_database(table),
                self.bucket_counts.polled().get() - 1
            ),
            Error::InvalidArgument { name: "column form", .. } => {
                return UsageError(format!("--column-form: {error}")).into();
            }
            _ => return error.into(),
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

pub fn bucket_counts(settings: &Settings) -> Result<BucketCounts, UsageError> {
    let setting = &known::BUCKET_COUNT;
    Ok(BucketCounts::new(settings.explicit(setting)?, settings.of_pixels(setting)?))
}

fn without_database(table: &str) -> &str {
    table.split_once('.').map_or(table, |(_, name)| name)
}

/// The column of `table` that `COLUMN` or `TABLE.COLUMN` names. Both names may hold dots.
pub fn column_of(table: &TableDefinition, name: &str) -> Option<String> {
    let (schema, name) = (table.schema(), name.to_lowercase());
    let within = name.strip_prefix(&format!("{}.", table.name().to_lowercase()));
    let found = within.into_iter().chain([name.as_str()]).find_map(|it| field_named(&schema, it));
    found.map(|field| field.name().clone())
}

pub fn spool_location(checkpoint: &TableLocation) -> SpoolLocation {
    Location::from(checkpoint.clone()).into()
}
