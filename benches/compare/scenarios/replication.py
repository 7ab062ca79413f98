"""`replicate` from a real Postgres, and from Debezium through a real Kafka."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from .. import check, kafka, postgres, process, registry
from ..bench import MEMORY_LIMIT_MIB, Bench
from ..results import Figure, Outcome, mebibytes

TABLE = """CREATE TABLE {name} (id bigint PRIMARY KEY, owner int, balance numeric(12, 2),
    note text, is_blocked boolean, changed timestamptz);
INSERT INTO {name} SELECT g, g * 7 % 100000, g % 1000000 / 100.0, md5(g::text), g % 9 = 0,
    timestamptz '2024-01-01' + g * interval '1.5 s' FROM generate_series(1, {rows}) g;"""
# 80 updates, 10 inserts and 10 deletes in each transaction.
CHANGES = """DO $$ BEGIN SET synchronous_commit = off; PERFORM setseed(0);
FOR turn IN 1..{changes} / 100 LOOP
    UPDATE {name} SET balance = balance + 1, changed = now()
    WHERE id = ANY (ARRAY(SELECT (random() * {rows})::bigint FROM generate_series(1, 80)));
    INSERT INTO {name} SELECT {rows} + turn * 10 + g, g, 0, md5(g::text), false, now()
    FROM generate_series(1, 10) g;
    DELETE FROM {name}
    WHERE id = ANY (ARRAY(SELECT (random() * {rows})::bigint FROM generate_series(1, 10)));
    COMMIT;
END LOOP; END $$; CHECKPOINT;"""
COLUMNS = "six columns with a `bigint` key"


@dataclass(frozen=True)
class Source:
    bench: Bench
    server: postgres.Postgres
    tables: list[str]
    rows: int

    def change(self, changes: int) -> None:
        for name in self.tables:
            self.server.sql(CHANGES.format(name=name, rows=self.rows, changes=changes))

    def mirror(self, source: str, lake: Path, *more: process.Word) -> process.Finished:
        """Fails unless the lake then equals the database."""
        flags = process.flags(source=source, target_root=lake, trigger_mode="available-now")
        finished = process.run([self.bench.pixels_delta, "replicate", *flags, *more])
        totals = "concat_ws(' ', count(*), sum(id), sum(balance), sum(length(note)))"
        for name in self.tables:
            found = check.selected(totals, lake / "public" / name)
            check.require_equal(name, found, self.server.sql(f"SELECT {totals} FROM {name}"))
        return finished


@contextmanager
def _source(bench: Bench, tables: int, rows: int) -> Iterator[Source]:
    with postgres.cluster() as server, server.running("--wal-level=logical", "--max-wal-size=8GB"):
        source = Source(bench, server, [f"account{number}" for number in range(tables)], rows)
        for name in source.tables:
            server.sql(TABLE.format(name=name, rows=rows))
        server.sql("VACUUM ANALYZE; CHECKPOINT")
        yield source


@contextmanager
def _debezium(
    source: Source, broker: kafka.Kafka, name: str, partitions: int, schemas: str | None = None
) -> Iterator[str]:
    """Has a connector send a snapshot, and the changes made meanwhile. Gives the topics' URL."""

    def count(topics: str) -> int:
        ends = broker.ends().items()
        return sum(sum(it) for topic, it in ends if topic.startswith(f"{name}.public.{topics}"))

    source.server.sql("CREATE TABLE IF NOT EXISTS tick (id serial PRIMARY KEY)")
    connector = kafka.postgres_connector(source.server, postgres.DATABASE, name, partitions)
    with broker.connect(connector, schemas) as connect:
        kafka.until(connect, lambda: count("account") > 0)
        yield f"kafka://{broker.address}/{name}.public.account.*"
        for _ in range(2):
            earlier = count("tick")
            source.server.sql("INSERT INTO tick DEFAULT VALUES")
            kafka.until(connect, lambda: count("tick") > earlier)  # noqa: B023


def from_postgres(bench: Bench) -> Outcome:
    """The first copy against `COPY`, and the stream against `pg_recvlogical`."""
    rows, changes = (20_000, 5_000) if bench.quick else (10_000_000, 2_000_000)
    with _source(bench, 1, rows) as source:
        server, lake = source.server, bench.new_path("lake")
        export = ["--no-psqlrc", "--command=\\copy account0 TO '/dev/null'"]
        exported = min(process.run([*server.client("psql"), *export]).seconds for _ in range(2))
        copied = source.mirror(server.url(), lake, "--publication", "bench")
        server.sql("SELECT pg_create_logical_replication_slot('discard', 'pgoutput')")
        source.change(changes)
        options = ["--start", "--option=proto_version=1", "--option=publication_names=bench"]
        end = server.sql("SELECT pg_current_wal_flush_lsn()")
        options += process.flags(slot="discard", file="/dev/null", fsync_interval=0, endpos=end)
        discarded = process.run([*server.client("pg_recvlogical"), *options])
        streamed = source.mirror(server.url(), lake, "--publication", "bench")
    count = int(streamed.printed["changes"])
    figures = [
        Figure("`COPY` to nowhere, by psql", rows / exported, "rows/s"),
        Figure("First copy", rows / copied.seconds, "rows/s"),
        Figure("Rate against `COPY`", exported / copied.seconds, "times", at_least=0.5),
        Figure("`pg_recvlogical` to nowhere", count / discarded.seconds, "changes/s"),
        Figure("Stream", count / streamed.seconds, "changes/s"),
        Figure("Rate against `pg_recvlogical`", discarded.seconds / streamed.seconds, "times", 0.7),
    ]
    return Outcome(
        f"{rows:,} rows of {COLUMNS}, and then {count:,} changes in transactions of 100. Whole "
        "processes are timed, and Postgres shares the cores",
        figures,
    )


def from_kafka(bench: Bench) -> Outcome:
    """Debezium's events from Kafka, against consuming and discarding them."""
    rows, changes = (2_000, 2_000) if bench.quick else (200_000, 300_000)
    broker, figures = kafka.cluster(bench.installed("kafka"), bench.new_path("kafka")), []
    with broker.running(), registry.serving() as schemas:
        for name, url in (("JSON", None), ("Avro", schemas.url)):
            with _source(bench, 1, rows) as source:
                with _debezium(source, broker, name.lower(), 3, url) as topics:
                    source.change(changes)
                count, seconds = _consume(broker, f"{name.lower()}.public.account0")
                ours = source.mirror(
                    topics, bench.new_path("lake"), "--schema-registry", schemas.url
                )
            figures += [
                Figure(f"{name}, consumed and discarded", count / seconds, "records/s"),
                Figure(f"{name}, committed", count / ours.seconds, "records/s"),
                Figure(f"{name}, rate against discarding", seconds / ours.seconds, "times"),
            ]
    return Outcome(
        f"Debezium's snapshot of {rows:,} rows of {COLUMNS} and about {changes:,} changes, in "
        "three partitions with LZ4. JSON has its schemas. Our whole process is timed, against the "
        "loop of a consumer on librdkafka",
        figures,
    )


def _consume(broker: kafka.Kafka, topic: str) -> tuple[int, float]:
    ends = broker.ends()[topic]
    left, started = sum(ends), time.monotonic()
    with broker.consumer({"fetch.queue.backoff.ms": 5, "check.crcs": True}) as consumer:
        consumer.assign([TopicPartition(topic, it, OFFSET_BEGINNING) for it in range(len(ends))])
        while left:
            left -= len(consumer.consume(min(left, 1000)))
        return sum(ends), time.monotonic() - started


def many_tables(bench: Bench) -> Outcome:
    """The memory of one process that mirrors 100 tables, on default settings."""
    tables, rows, topic_rows = (3, 1_000, 500) if bench.quick else (100, 100_000, 5_000)
    figures = []

    def add(case: str, finished: process.Finished) -> None:
        figures.append(Figure(case, finished.seconds, "s"))
        figures.append(mebibytes(f"{case}, peak memory", finished.peak_bytes, MEMORY_LIMIT_MIB))

    with _source(bench, tables, rows) as source:
        lake = bench.new_path("lake")
        add("Postgres, first copy", source.mirror(source.server.url(), lake))
        source.change(rows // 10)
        add("Postgres, stream", source.mirror(source.server.url(), lake))
    broker = kafka.cluster(bench.installed("kafka"), bench.new_path("kafka"))
    with broker.running(), _source(bench, tables, topic_rows) as source:
        with _debezium(source, broker, "many", 1) as topics:
            source.change(topic_rows // 10)
        add("Kafka, JSON with schemas", source.mirror(topics, bench.new_path("lake")))
    return Outcome(
        f"{tables} tables of {COLUMNS}, each with {rows:,} rows from Postgres or {topic_rows:,} "
        "from Kafka, and then a tenth as many changes",
        figures,
    )
