"""Every scenario by name, in the order in which they run and are shown."""

from collections.abc import Callable

from ..bench import Bench
from ..results import Outcome
from . import (
    billion,
    extras,
    features,
    headline,
    imports,
    memory,
    replication,
    shapes,
    streaming,
    sustained,
    targets,
    upserts,
)

SCENARIOS: dict[str, Callable[[Bench], Outcome]] = {
    "headline": headline.headline,
    "large": targets.large,
    "billion": billion.billion,
    "change-feed": targets.change_feed,
    "table-features": features.table_features,
    "uuid-key": shapes.uuid_key,
    "four-column-key": shapes.four_column_key,
    "wide": shapes.wide,
    "skewed": shapes.skewed,
    "small-batches": shapes.small_batches,
    "large-batches": shapes.large_batches,
    "soft-deletes": shapes.soft_deletes,
    "partitioned": shapes.partitioned,
    "minio": shapes.minio,
    "distant-minio": shapes.distant_minio,
    "grpc": streaming.throughput,
    "latency": streaming.latency,
    "steady": sustained.steady,
    "soak": sustained.soak,
    "distant-store": sustained.distant_store,
    "import": imports.speed,
    "import-memory": imports.memory,
    "memory-limit": memory.limited,
    "postgres": replication.from_postgres,
    "kafka": replication.from_kafka,
    "many-tables": replication.many_tables,
    "shards": streaming.shards,
    "iceberg": extras.iceberg,
    "iceberg-upserts": upserts.iceberg_upserts,
    "iceberg-upkeep": upserts.iceberg_upkeep,
    "sql-scan": extras.sql_scan,
}
