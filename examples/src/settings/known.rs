//! Every setting, under the names that pixels-spark gave it where it had one.

use std::num::NonZeroU32;
use std::time::Duration;

use delta_merge::{DeleteMode, NewColumns, OnSchemaChange};
use hive_catalog::Metastore;
use pixels_cdc_source::{ColumnForm, DecimalForm, OnBadRecord, OnReplacedTarget, Shard};

use super::values::*;
use super::{Group, Setting, Spelling};
use crate::interval::parse_interval;

type Parse<T> = fn(&str) -> Result<T, String>;

const fn flag<T>(name: &'static str, value: &'static str, parse: Parse<T>) -> Setting<T> {
    let setting = property(&[], parse);
    Setting { spelling: Spelling { flag: Some((name, value)), ..setting.spelling }, parse }
}

const fn property<T>(properties: &'static [&'static str], parse: Parse<T>) -> Setting<T> {
    let spelling =
        Spelling { flag: None, properties, default: None, help: "", is_repeatable: false };
    Setting { spelling, parse }
}

impl<T> Setting<T> {
    const fn or_property(mut self, properties: &'static [&'static str]) -> Self {
        self.spelling.properties = properties;
        self
    }

    const fn or(mut self, default: &'static str) -> Self {
        self.spelling.default = Some(default);
        self
    }

    const fn help(mut self, help: &'static str) -> Self {
        self.spelling.help = help;
        self
    }

    const fn repeatable(mut self) -> Self {
        self.spelling.is_repeatable = true;
        self
    }
}

/// Declares settings, and a group that lists them.
macro_rules! group {
    ($group:ident, $heading:literal: $($name:ident: $value:ty = $setting:expr;)*) => {
        $(pub const $name: Setting<$value> = $setting;)*
        pub const $group: Group = Group($heading, &[$($name.spelling),*]);
    };
}

group! { POLLING_SERVICE, "Pixels":
    RPC_HOST: String = flag("rpc-host", "HOST", text)
        .or_property(&["pixels.spark.rpc.host"])
        .or("localhost")
        .help("The polling service's host");
    RPC_PORT: u16 = flag("rpc-port", "PORT", parse_port)
        .or_property(&["pixels.spark.rpc.port"])
        .or("9091")
        .help("Its port");
}

group! { DEFINITIONS, "Pixels":
    METADATA_HOST: String = flag("metadata-host", "HOST", text)
        .or_property(&["pixels.spark.metadata.host", "metadata.server.host"])
        .or("localhost")
        .help("The metadata service's host");
    METADATA_PORT: u16 = flag("metadata-port", "PORT", parse_port)
        .or_property(&["pixels.spark.metadata.port", "metadata.server.port"])
        .or("18888")
        .help("Its port");
    BENCHMARK: String = flag("benchmark", "NAME", text)
        .or_property(&["pixels.cdc.benchmark"])
        .or("none")
        .help("Take schemas from `hybench`, `chbenchmark` or a definitions file, not from the metadata service");
}

group! { TABLE_CHOICE, "Tables":
    DATABASE: String = flag("database", "NAME", text).help("The Pixels database");
    TABLE: String = flag("table", "NAME", text).help("The Pixels table");
    TARGET_PATH: String = TARGET;
    TABLES: Tables = flag("tables", "A,B|all", str::parse).help("Many tables, in place of --table");
    TARGET_ROOT: String = flag("target-root", "PATH", text)
        .help("With --tables, the folder that holds a Delta table for each");
    CHECKPOINT_LOCATION: String = flag("checkpoint-location", "PATH", text)
        .or_property(&["pixels.spark.delta.checkpoint.location"])
        .help("Where polled changes wait for their commit [default: _pixels_checkpoint under the target]");
}

const TARGET: Setting<String> = flag("target-path", "PATH", text)
    .or_property(&["pixels.spark.delta.target.path"])
    .help("The Delta table");

group! { POLLING, "Polling":
    BUCKETS: Vec<i32> = flag("buckets", "0,4-7", parse_buckets).help("The buckets to poll [default: all]");
    NOOP_BUCKETS: Vec<i32> = flag("noop-buckets", "0,4-7", parse_buckets)
        .or_property(&["pixels.spark.delta.noop-buckets"])
        .help("Buckets whose changes are polled and thrown away");
    TRIGGER_MODE: TriggerMode = flag("trigger-mode", "MODE", trigger_mode)
        .or_property(&["pixels.spark.delta.trigger.mode"])
        .or("once")
        .help("`once`: one commit; `available-now`: until idle; `processing-time`: until stopped");
    TRIGGER_INTERVAL: Duration = flag("trigger-interval", "TIME", parse_interval)
        .or_property(&["pixels.spark.delta.trigger.interval"])
        .or("0 seconds")
        .help("With `processing-time`, the least time between commits. At 0 the job commits at once when quiet, and as often as the table can bear when busy");
    SINK_MODE: SinkMode = flag("sink-mode", "MODE", sink_mode)
        .or_property(&["pixels.spark.sink.mode"])
        .or("delta")
        .help("`delta`, or `noop` to poll, decode and discard");
    ON_REPLACED_TARGET: OnReplacedTarget = flag("on-replaced-target", "ACTION", on_replaced_target)
        .or("refuse")
        .help("For changes spooled before an import: `refuse` to start, `replay` or `discard` them");
    MAX_ROWS_PER_BATCH: usize = property(&["pixels.spark.source.max-rows-per-batch"], count).or("10000");
    MAX_WAIT: Duration = property(&["pixels.spark.source.max-wait-ms-per-batch"], millis).or("1000");
    EMPTY_POLL_PAUSE: Duration = property(&["pixels.spark.source.empty-poll-sleep-ms"], millis).or("100");
    MAX_PENDING_BATCHES: usize = property(&["pixels.spark.delta.max-pending-batches"], count).or("8");
    BUCKET_COUNT: NonZeroU32 = property(&["node.bucket.num"], bucket_count).or("128");
}

group! { FAULTS, "Polling":
    ON_BAD_RECORD: OnBadRecord = flag("on-bad-record", "ACTION", on_bad_record)
        .or("fail")
        .help("`fail` and keep the record, or set it aside as a `dead-letter`");
    SPOOL_LIMIT: u64 = flag("spool-limit", "SIZE", size)
        .or("4GiB")
        .help("Polling pauses while a table's spool is this large");
    GIVE_UP_AFTER: Duration = flag("give-up-after", "TIME", parse_interval)
        .or("5 minutes")
        .help("How long a service or a store may keep failing before the job does");
}

group! { SHARDING, "Scaling out":
    SHARD: Shard = flag("shard", "I/N", shard)
        .help("Be worker I of N, which share the buckets of `merge` or the tables of `import`");
}

group! { DECODING, "Decoding":
    COLUMN_FORM: (String, ColumnForm) = flag("column-form", "[TABLE.]COLUMN=FORM", column_form)
        .repeatable()
        .help("How Pixels sends a column: `millis`, `micros`, `nanos`, `days`, `text`, `float`, `double`, `unscaled`, `base64` or `raw`; repeatable");
    DECIMAL_FORM: DecimalForm = flag("decimal-form", "FORM", decimal_form)
        .or("auto")
        .help("How the server sends decimals: `auto`, `unscaled`, `text` or `float`");
    TIMESTAMPS_IN_MILLIS: bool = flag("timestamps-in-millis", "BOOL", boolean)
        .or("false")
        .help("Whether it sends milliseconds, as an older one may, and not microseconds");
    TRUST_NULL_FLAG: bool = flag("trust-null-flag", "BOOL", boolean)
        .or("false")
        .help("Whether it flags NULLs, so that an empty string is not one");
}

group! { TABLE_FORM, "Delta table":
    DELETE_MODE: DeleteMode = flag("delete-mode", "MODE", delete_mode)
        .or_property(&["pixels.spark.delta.delete.mode"])
        .or("hard")
        .help("`hard` removes a deleted row, `soft` flags it, `ignore` keeps it");
    DELETION_VECTORS: bool = flag("enable-deletion-vectors", "BOOL", boolean)
        .or_property(&["pixels.spark.delta.enable-deletion-vectors"])
        .or("true")
        .help("Without them a commit rewrites files. An existing table changes only if this is set");
    PARTITION_BY: Vec<String> = flag("partition-by", "A,B", names)
        .help("The partition columns of a new table, which may include _pixels_bucket_id");
    RETENTION: Duration = flag("retention", "TIME", parse_interval)
        .help("How far back time travel and the change feed reach [default: 1 hour for a new table, else as it is]");
    PURGE_AFTER: Duration = flag("purge-after", "TIME", parse_interval)
        .help("Rewrite files without their deleted rows within this time [default: as the table has it, or only when it pays]");
    TABLE_PROPERTY: (String, String) = flag("table-property", "K=V", pair)
        .repeatable()
        .help("A Delta table property, such as delta.enableChangeDataFeed=true; repeatable");
}

group! { MERGING, "Merging":
    AUTO_CREATE: bool = flag("auto-create-table", "BOOL", boolean)
        .or_property(&["pixels.spark.delta.auto-create"])
        .or("true")
        .help("Whether to create a missing table");
    SEQUENCE_COLUMN: Vec<String> = flag("sequence-column", "A,B", names)
        .help("Columns that order a key's changes, so that a late one is dropped [default: those that the table remembers]");
    DELETE_RETENTION: Duration = flag("delete-retention", "TIME", parse_interval)
        .or("7 days")
        .help("With --sequence-column, how long a delete holds off late changes");
}

group! { EVOLUTION, "Merging":
    ON_SCHEMA_CHANGE: OnSchemaChange = flag("on-schema-change", "ACTION", on_schema_change)
        .or("stop")
        .help("When the source's columns change in another way than by gaining one: `stop`, or `follow` where that takes no guess");
}

group! { MEMORY, "Resources":
    MEMORY_LIMIT: usize = flag("memory-limit", "SIZE", memory_limit)
        .help("A bound for the whole process, such as 2GiB. Past it the key index goes to TMPDIR");
}

group! { STORAGE, "Resources":
    STORAGE_OPTION: (String, String) = flag("storage-option", "K=V", pair)
        .repeatable()
        .help("An option such as aws_endpoint=URL, named like the AWS_*, AZURE_* or GOOGLE_* variable that it overrides; repeatable");
}

group! { MONITORING, "Resources":
    METRICS_ADDRESS: String = flag("metrics-address", "HOST:PORT", text)
        .help("Where to serve Prometheus metrics");
}

group! { REGISTERING, "Hive Metastore":
    METASTORE: Metastore = flag("catalog", "URI", metastore)
        .help("Keep each table's entry current in the metastore at thrift://host:port");
    METASTORE_DATABASE: String = flag("catalog-database", "NAME", text)
        .help("The entries' database [default: the source's database or schema, else `default`]");
}

group! { REPLICATING, "Mirroring":
    SOURCE: String = flag("source", "URL|PATH", text)
        .help("postgres://user@host:port/database, kafka://host:port/topic-or-pattern, or a file or folder of Debezium events");
    LAKE_ROOT: String = flag("target-root", "PATH", text)
        .help("The folder that gets a Delta table at <schema>/<table> for each");
    MIRRORED_TABLES: Tables = flag("tables", "A,B|all", str::parse).or("all").help("The tables, as schema.table");
    MIRROR_TRIGGER: TriggerMode = flag("trigger-mode", "MODE", trigger_mode)
        .or("processing-time")
        .help("`processing-time`: until stopped; `available-now` or `once`: until it has what there was at its start");
    MIRROR_INTERVAL: Duration = TRIGGER_INTERVAL;
    MIRROR_SCHEMA_CHANGE: OnSchemaChange = ON_SCHEMA_CHANGE.or("follow");
    MIRROR_BAD_RECORD: OnBadRecord = ON_BAD_RECORD;
    MIRROR_PATIENCE: Duration = GIVE_UP_AFTER;
    EVENT_COLUMN_FORM: (String, ColumnForm) = COLUMN_FORM
        .help("How events without schemas have a column: `millis`, `micros`, `nanos`, `base64` or `text`; repeatable");
}

group! { POSTGRES, "Postgres":
    SLOT: String = flag("slot", "NAME", text).help("The replication slot [default: one named after the target]");
    PUBLICATION: String = flag("publication", "NAME", text)
        .help("A publication of your own [default: one named after the slot]");
    RESNAPSHOT: Tables = flag("resnapshot", "A,B|all", str::parse).help("Tables to copy again at the start");
}

group! { KAFKA, "Kafka":
    KAFKA_OPTION: (String, String) = flag("kafka-option", "K=V", pair)
        .repeatable()
        .help("A property of librdkafka, such as security.protocol=SASL_SSL; repeatable");
    SCHEMA_REGISTRY: String = flag("schema-registry", "URL", text).help("The registry of the Avro schemas");
}

group! { ICEBERG_TABLE, "Iceberg table":
    ICEBERG_PROPERTY: (String, String) = TABLE_PROPERTY.help("A property of a new table, such as format-version=3; repeatable. It keeps snapshots for an hour unless history.expire.max-snapshot-age-ms is given");
    ICEBERG_SCHEMA_CHANGE: OnSchemaChange = flag("on-schema-change", "ACTION", on_schema_change)
        .help("In update mode, when columns are widened, renamed or dropped: `stop` or `follow` [default: follow a database, else stop]");
    ICEBERG_DELETE_RETENTION: Duration = DELETE_RETENTION.help("With a sequence column, how long a delete holds off late changes");
}

group! { VIEWED_DATABASE, "Postgres and Debezium":
    VIEWED_TABLE: Tables = MIRRORED_TABLES.help("The table, as schema.table, if the source has several. With it, a folder is read as Debezium events");
}

group! { APPLYING, "Change files":
    APPLY_TARGET_PATH: String = TARGET;
    KEY: Vec<String> = flag("key", "A,B", names)
        .help("The key columns [default: those that the table was created with]");
    OP_COLUMN: String = flag("op-column", "NAME", text)
        .help("The column with INSERT, UPDATE, DELETE, SNAPSHOT, TRUNCATE or i, c, u, d, r, t [default: all rows are upserts]");
    PREVIOUS_KEY: Vec<String> = flag("previous-key", "A,B", names)
        .help("The columns that hold a row's former key where a change moves it, in the key's order");
    NEW_COLUMNS: NewColumns = flag("new-columns", "ACTION", new_columns)
        .or("refuse")
        .help("For a column that the table lacks: `refuse`, `ignore` or `add`, which following implies");
}

group! { IMPORTING, "Import":
    IMPORT_BENCHMARK: String = flag("benchmark", "NAME", text)
        .or_property(&["pixels.import.benchmark"])
        .or("hybench")
        .help("`hybench`, `chbenchmark` or a definitions file");
    CSV_ROOT: String = flag("csv-root", "PATH", text).help("The folder of the benchmark's files");
    IMPORT_ROOT: String = flag("target-root", "PATH", text)
        .help("The folder that gets a Delta table for each");
    IMPORT_TABLES: Tables = flag("tables", "A,B|all", str::parse).or("all").help("The tables to import");
}

pub(super) fn is_property(name: &str) -> bool {
    let groups =
        [POLLING_SERVICE, DEFINITIONS, TABLE_CHOICE, POLLING, TABLE_FORM, MERGING, IMPORTING];
    groups.iter().flat_map(|it| it.1).any(|it| it.properties.contains(&name))
}
