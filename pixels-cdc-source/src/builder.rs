//! Configuring and opening a source.

use std::{
    num::NonZeroU32,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use object_store::{ObjectStore, path::Path};
use pixels_metadata::{Catalog, DEFAULT_BUCKET_COUNT, TableDefinition, all_buckets};

use crate::{
    CdcSource, ColumnForm, DecodeOptions, Decoder, Error, OnBadRecord, OnReplacedTarget, Result,
    Shard, SourceHandle, SpoolLocation,
    client::Client,
    evolution::Halt,
    settings::Settings,
    spool::{Claim, Handover, Spool, SpoolOptions, Target},
};

/// Keeps the strings of a batch within Arrow's 32-bit offsets.
const BATCH_BYTES_CEILING: usize = 1 << 30;

/// Configures a [`CdcSource`].
#[derive(Clone, Debug)]
#[must_use]
pub struct CdcSourceBuilder {
    endpoint: String,
    table: Arc<TableDefinition>,
    settings: Settings,
    catalog: Option<Arc<dyn Catalog>>,
    earlier_column_counts: Vec<usize>,
    spool: Option<SpoolLocation>,
    spool_options: SpoolOptions,
    on_replaced_target: OnReplacedTarget,
    shard: Option<(Shard, NonZeroU32)>,
    columns: Option<Vec<String>>,
    forms: Vec<(String, ColumnForm)>,
    sequence_columns: Vec<String>,
}

impl CdcSourceBuilder {
    pub(crate) fn new(endpoint: String, table: Arc<TableDefinition>) -> Self {
        Self {
            endpoint,
            table,
            settings: Settings {
                buckets: all_buckets(DEFAULT_BUCKET_COUNT),
                spare_buckets: Vec::new(),
                discard_buckets: Vec::new(),
                max_rows_per_bucket: 10_000,
                max_batch_bytes: 32 << 20,
                max_wait: Duration::from_secs(1),
                max_pending_batches: 8,
                empty_poll_pause: Duration::from_millis(100),
                end_when_idle: false,
                give_up_after: Some(Duration::from_secs(300)),
                decode: DecodeOptions::default(),
                on_bad_record: OnBadRecord::default(),
            },
            catalog: None,
            earlier_column_counts: Vec::new(),
            spool: None,
            spool_options: SpoolOptions::default(),
            on_replaced_target: OnReplacedTarget::default(),
            shard: None,
            columns: None,
            forms: Vec::new(),
            sequence_columns: Vec::new(),
        }
    }

    /// The buckets to poll: all of 128 by default. One that nobody polls stalls the table.
    pub fn buckets(mut self, buckets: impl IntoIterator<Item = i32>) -> Self {
        self.settings.buckets = buckets.into_iter().collect();
        self
    }

    /// Buckets that the server is not thought to have. One more poll asks for them all, and if it
    /// brings records, they are kept and a warning is logged.
    pub fn spare_buckets(mut self, buckets: impl IntoIterator<Item = i32>) -> Self {
        self.settings.spare_buckets = buckets.into_iter().collect();
        self
    }

    /// Buckets whose records are polled and thrown away, whether or not they are among
    /// [`buckets`](Self::buckets).
    pub fn discard_buckets(mut self, buckets: impl IntoIterator<Item = i32>) -> Self {
        self.settings.discard_buckets = buckets.into_iter().collect();
        self
    }

    /// Takes only this shard's part of the buckets, of which the server has `bucket_count`, and a
    /// spool of its own. The other shards must be given the same checkpoint location.
    ///
    /// After the number of shards has changed, see [`CdcSource::earlier_sources`].
    pub fn shard(mut self, shard: Shard, bucket_count: NonZeroU32) -> Self {
        self.shard = Some((shard, bucket_count));
        self
    }

    /// Decodes only these of the table's columns, and its key. The batches lack the others.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// A batch holds at most this many records times the number of buckets. 10,000 by default.
    pub fn max_rows_per_bucket(mut self, rows: usize) -> Self {
        self.settings.max_rows_per_bucket = rows;
        self
    }

    /// A batch holds records of at most this many bytes on the wire, or one larger record. 32 MiB
    /// by default, and at most 1 GiB.
    pub fn max_batch_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_batch_bytes = bytes;
        self
    }

    /// How long [`Trigger::Once`](crate::Trigger::Once) polls to fill its batch, and how long
    /// silence must last to count as idle. One second by default. No other batch is held back.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.settings.max_wait = wait;
        self
    }

    /// Polling pauses while this many full batches wait to be taken. 8 by default.
    pub fn max_pending_batches(mut self, count: usize) -> Self {
        self.settings.max_pending_batches = count;
        self
    }

    /// The longest pause after an empty poll; pauses double up to it. 100 ms by default.
    pub fn empty_poll_pause(mut self, pause: Duration) -> Self {
        self.settings.empty_poll_pause = pause;
        self
    }

    /// Ends the stream once every bucket has been silent for [`max_wait`](Self::max_wait).
    pub fn end_when_idle(mut self, end: bool) -> Self {
        self.settings.end_when_idle = end;
        self
    }

    /// How long the polling service, the catalog or the spool's object store may keep failing
    /// before the stream does. Five minutes by default; `None` retries for ever.
    pub fn give_up_after(mut self, time: impl Into<Option<Duration>>) -> Self {
        self.settings.give_up_after = time.into();
        self
    }

    /// How to read the values whose form differs between servers.
    pub fn decode_options(mut self, options: DecodeOptions) -> Self {
        self.settings.decode = options;
        self
    }

    /// Declares how the server sends `column`. Without that, a value that could be in several forms
    /// fails the stream with [`Error::UnknownForm`].
    pub fn column_form(mut self, column: impl Into<String>, form: ColumnForm) -> Self {
        self.forms.push((column.into(), form));
        self
    }

    /// The columns by which the sink orders a key's changes. A delete carries them besides its key,
    /// unless they are all empty or zero, as they are where the source logs only the key.
    pub fn sequence_columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.sequence_columns = names.into_iter().map(Into::into).collect();
        self
    }

    /// Where to look the table up again before records are decoded. Without a catalog, a change to
    /// the table goes unnoticed unless it makes a record bad.
    pub fn catalog(mut self, catalog: Arc<dyn Catalog>) -> Self {
        self.catalog = Some(catalog);
        self
    }

    /// Says that the table once had only its first `count` columns, so that shorter records get
    /// NULL in the others. A spool remembers the definitions that it has seen by itself.
    pub fn earlier_column_count(mut self, count: usize) -> Self {
        self.earlier_column_counts.push(count);
        self
    }

    /// Spools replies in `<checkpoint>/spool/<database>/<table>/` on local disk.
    pub fn spool(self, checkpoint: impl Into<PathBuf>) -> Self {
        self.spool_at(SpoolLocation::local(checkpoint))
    }

    /// Spools replies under `<prefix>/spool/<database>/<table>/` in a store that has conditional
    /// puts.
    pub fn spool_in_store(self, store: Arc<dyn ObjectStore>, prefix: impl Into<Path>) -> Self {
        self.spool_at(SpoolLocation::in_store(store, prefix))
    }

    /// Spools replies at a location of either kind.
    pub fn spool_at(mut self, location: SpoolLocation) -> Self {
        self.spool = Some(location);
        self
    }

    /// Polling pauses while the spool holds this many bytes; the polls in flight may add to them.
    /// 4 GiB by default.
    pub fn spool_size_limit(mut self, bytes: u64) -> Self {
        self.spool_options.size_limit = bytes;
        self
    }

    /// How long a spool in an object store stays locked after its holder is killed. A holder that
    /// cannot renew the lease for this long pauses. 15 seconds by default.
    pub fn lease_time(mut self, time: Duration) -> Self {
        self.spool_options.lease_time = time;
        self
    }

    /// Ties the spool to the table that its records are committed to. Another `table_id` is
    /// refused from then on. `generation` is any value that changes when the table's contents are
    /// replaced.
    pub fn target(mut self, table_id: impl Into<String>, generation: Option<String>) -> Self {
        self.spool_options.target = Some(Target { table_id: table_id.into(), generation });
        self
    }

    /// When the target got its present generation. Records that were polled later are then meant for
    /// it, and [`on_replaced_target`](Self::on_replaced_target) concerns only the others.
    pub fn target_replaced_at(mut self, time: impl Into<Option<SystemTime>>) -> Self {
        self.spool_options.target_replaced_at = time.into();
        self
    }

    /// Reads the spool without taking anything out of it: a release does nothing. Only so can a
    /// spool that is tied to a target be read without naming that.
    pub fn peek(mut self, is_peek: bool) -> Self {
        self.spool_options.is_peek = is_peek;
        self
    }

    /// What to do with uncommitted records when the generation has changed. Refuses by default.
    pub fn on_replaced_target(mut self, policy: OnReplacedTarget) -> Self {
        self.on_replaced_target = policy;
        self
    }

    /// What to do with a record that cannot be decoded. Fails by default.
    pub fn on_bad_record(mut self, policy: OnBadRecord) -> Self {
        self.settings.on_bad_record = policy;
        self
    }

    /// Connects to the service and locks the spool, without polling.
    ///
    /// In an object store, this waits out the lease of a holder that was killed. If the table has
    /// changed since the spool's last run in a way that cannot be followed, the stream will not poll:
    /// it yields what was spooled before, by the definition of that time, and then fails.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, the service cannot be reached, or the spool is in use,
    /// damaged or belongs to another table.
    pub async fn open(mut self) -> Result<CdcSource> {
        self.validate()?;
        let (table, shard) = (self.table, self.shard.map_or(Shard::WHOLE, |(shard, _)| shard));
        let mut decoder = Decoder::new(Arc::clone(&table), self.settings.decode)?;
        if let Some(names) = &self.columns {
            decoder = decoder.with_columns(names)?;
        }
        for (column, form) in &self.forms {
            decoder = decoder.with_column_form(column, *form)?;
        }
        decoder = decoder.with_sequence_columns(&self.sequence_columns)?;
        let client = Client::connect(&self.endpoint, table.database(), table.name()).await?;

        let (mut spool, mut handover, mut halt) = (None, Handover::default(), None);
        if let Some(location) = &self.spool {
            let (database, options) = (table.database(), self.spool_options);
            let own;
            (own, handover) =
                Claim { location, database, table: table.name(), shard, options }.acquire().await?;
            let spools: Vec<_> = handover.spools().chain([&own]).cloned().collect();
            match fit_to_spools(decoder, &spools).await {
                Ok(fitted) => (decoder, halt) = fitted,
                Err(error) => {
                    own.close().await.ok();
                    handover.finish().await.ok();
                    return Err(error);
                }
            }
            spool = Some(own);
        }
        if halt.is_none() {
            decoder = self
                .earlier_column_counts
                .into_iter()
                .fold(decoder, Decoder::with_earlier_column_count);
        }

        let handle = SourceHandle::new(decoder.table_name(), self.settings, spool);
        handle.shared.stats().possible_gaps += handover.interrupted_count();
        if halt.is_some() {
            handle.stop();
        }
        Ok(CdcSource {
            handle,
            halt,
            may_outrun_spool: false,
            client,
            decoder,
            catalog: self.catalog,
            on_replaced_target: self.on_replaced_target,
            handover,
        })
    }

    fn validate(&mut self) -> Result<()> {
        let settings = &mut self.settings;
        // A bucket listed twice could be polled by two lanes at once, which would lose its order.
        for buckets in
            [&mut settings.buckets, &mut settings.spare_buckets, &mut settings.discard_buckets]
        {
            buckets.sort_unstable();
            buckets.dedup();
            buckets.retain(|&bucket| {
                self.shard.is_none_or(|(shard, count)| shard.has_bucket(bucket, count))
            });
        }
        settings.buckets.retain(|bucket| settings.discard_buckets.binary_search(bucket).is_err());
        let named = [&settings.buckets, &settings.discard_buckets];
        settings
            .spare_buckets
            .retain(|bucket| named.iter().all(|it| it.binary_search(bucket).is_err()));
        if settings.buckets.is_empty() && settings.discard_buckets.is_empty() {
            return Err(Error::invalid(
                "bucket list",
                "it is empty; give each shard at least one bucket",
            ));
        }
        if settings.max_batch_bytes > BATCH_BYTES_CEILING {
            return Err(Error::invalid("batch size in bytes", "it must be at most 1 GiB"));
        }
        let zeros = [
            ("number of rows per batch", settings.max_rows_per_bucket == 0),
            ("batch size in bytes", settings.max_batch_bytes == 0),
            ("number of pending batches", settings.max_pending_batches == 0),
            ("spool size limit", self.spool_options.size_limit == 0),
            ("earlier column count", self.earlier_column_counts.contains(&0)),
        ];
        if let Some(&(name, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            return Err(Error::invalid(name, "it must be above zero"));
        }
        let lease_times = Duration::from_millis(10)..=Duration::from_secs(3600);
        if !lease_times.contains(&self.spool_options.lease_time) {
            return Err(Error::invalid("lease time", "it must be from 10 ms to one hour"));
        }
        Ok(())
    }
}

/// The decoder for what `spools` hold. If their records were polled under a definition that the
/// table has not simply grown from, it is the decoder for that one, and comes with a halt.
async fn fit_to_spools(
    mut decoder: Decoder,
    spools: &[Arc<Spool>],
) -> Result<(Decoder, Option<Halt>)> {
    let (current, mut halt) = (Arc::clone(decoder.table()), None);
    for spool in spools {
        if let Some(polled) = spool.polled_under(&current).await?
            && let Some(found) = polled.halt_for(&current)
        {
            (decoder, halt) = (decoder.for_table(polled.table)?, Some(found));
        }
    }
    for spool in spools {
        let counts = spool.earlier_column_counts(decoder.table()).await;
        decoder = counts.into_iter().fold(decoder, Decoder::with_earlier_column_count);
        if halt.is_none() {
            spool.read_under(&current).await?;
        }
    }
    // Each spool counts its own offsets, so with several, none is read.
    let halt =
        halt.map(|halt| if spools.len() > 1 { Halt { last_offset: 0, ..halt } } else { halt });
    Ok((decoder, halt))
}
