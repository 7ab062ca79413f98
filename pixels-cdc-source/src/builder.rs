//! Configuring a source.

use std::{
    num::NonZeroU32,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use object_store::{ObjectStore, path::Path};
use pixels_metadata::{Catalog, DEFAULT_BUCKET_COUNT, TableDefinition, Transport, all_buckets};

use crate::{
    CdcSource, ColumnForm, DecodeOptions, OnBadRecord, OnReplacedTarget, Replay, Shard,
    SpoolLocation,
    evolution::Evolution,
    settings::Settings,
    spool::{BoundTarget, SpoolOptions},
};

/// Configures a [`CdcSource`].
///
/// It can also be given to a [`Pipeline`](change_stream::Pipeline), and then needs a
/// [spool](Self::spool). The pipeline's `on_bad_record` and `give_up_after` take the place of those here,
/// and it sets what concerns the target. Only a pipeline can [follow](change_stream::OnSchemaChange) changes
/// to the columns.
#[derive(Clone, Debug)]
#[must_use]
pub struct CdcSourceBuilder {
    pub(crate) endpoint: String,
    pub(crate) transport: Transport,
    pub(crate) database: String,
    pub(crate) table_name: String,
    /// `None` until the catalog has been asked.
    pub(crate) table: Option<Arc<TableDefinition>>,
    pub(crate) bucket_id_counts: (NonZeroU32, NonZeroU32),
    pub(crate) settings: Settings,
    pub(crate) catalog: Option<Arc<dyn Catalog>>,
    pub(crate) earlier_column_counts: Vec<usize>,
    pub(crate) spool: Option<SpoolLocation>,
    pub(crate) spool_options: SpoolOptions,
    pub(crate) on_replaced_target: OnReplacedTarget,
    pub(crate) shard: Option<(Shard, NonZeroU32)>,
    pub(crate) columns: Option<Vec<String>>,
    pub(crate) forms: Vec<(String, ColumnForm)>,
    pub(crate) sequence_columns: Vec<String>,
    pub(crate) replay: Option<Replay>,
}

impl CdcSource {
    /// Configures a source of `table`'s changes at `endpoint`, such as `http://localhost:9091`.
    pub fn builder(endpoint: impl Into<String>, table: Arc<TableDefinition>) -> CdcSourceBuilder {
        let builder = CdcSourceBuilder::new(endpoint.into(), table.database(), table.name());
        CdcSourceBuilder { table: Some(table), ..builder }
    }

    /// As [`builder`](Self::builder), for a table that `catalog` is asked about when the source opens.
    pub fn for_table(
        endpoint: impl Into<String>,
        catalog: Arc<dyn Catalog>,
        database: &str,
        table: &str,
    ) -> CdcSourceBuilder {
        CdcSourceBuilder::new(endpoint.into(), database, table).catalog(catalog)
    }
}

impl CdcSourceBuilder {
    fn new(endpoint: String, database: &str, table: &str) -> Self {
        Self {
            endpoint,
            transport: Transport::default(),
            database: database.to_owned(),
            table_name: table.to_owned(),
            table: None,
            bucket_id_counts: (DEFAULT_BUCKET_COUNT, DEFAULT_BUCKET_COUNT),
            settings: Settings {
                buckets: all_buckets(DEFAULT_BUCKET_COUNT),
                spare_buckets: Vec::new(),
                discard_buckets: Vec::new(),
                max_rows_per_bucket: 10_000,
                max_batch_bytes: 32 << 20,
                max_bytes_in_flight: None,
                max_wait: Duration::from_secs(1),
                max_pending_batches: 8,
                empty_poll_pause: Duration::from_millis(100),
                poll_interval: Duration::ZERO,
                end_when_idle: false,
                give_up_after: Some(Duration::from_secs(300)),
                decode: DecodeOptions::default(),
                on_bad_record: OnBadRecord::default(),
                evolution: Evolution::default(),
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
            replay: None,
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

    /// For a pipeline's table that has `_pixels_bucket_id`: the number of buckets that a key is hashed
    /// into, and the number that the result is then taken modulo. Both are 128 by default.
    pub fn bucket_id_counts(mut self, hashed: NonZeroU32, stored: NonZeroU32) -> Self {
        self.bucket_id_counts = (hashed, stored);
        self
    }

    /// The certificates for an `https://` endpoint, in place of the system's.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, config: pixels_metadata::ClientTlsConfig) -> Self {
        self.transport = Transport::with_tls(config);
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

    /// The longest pause after an empty poll; pauses double up to it. 100 ms by default. A source that
    /// runs until it is stopped also polls all buckets at once while they are quiet, four times as often.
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
    /// before the stream does. Five minutes by default; `None` retries for ever. In a pipeline, set it
    /// there.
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
    /// fails the stream with [`Error::UnknownForm`](crate::Error::UnknownForm).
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
        self.spool_options.target = Some(BoundTarget { table_id: table_id.into(), generation });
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

    /// What to do with a record that cannot be decoded. Fails by default. In a pipeline, set it there.
    pub fn on_bad_record(mut self, policy: OnBadRecord) -> Self {
        self.settings.on_bad_record = policy;
        self
    }

    /// Makes the stream yield what the spool holds and then the dead letters that are due, and end
    /// without polling. It takes the spool's lock, so the job must be stopped.
    pub fn replay(mut self, replay: Replay) -> Self {
        (self.replay, self.spool_options.is_replay) = (Some(replay), true);
        self
    }
}
