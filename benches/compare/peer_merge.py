"""Merges change files with one peer engine, and prints the seconds that each merge took.

Each engine imports its own modules, because Spark and Sail need different Python environments.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from . import timing

Merge = Callable[[str], object]

DELTA_SQL = "io.delta.sql.DeltaSparkSessionExtension"
ICEBERG_SQL = "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
DELETE = "s.op = 'DELETE'"
UPSERT = "s.op <> 'DELETE'"
MARK_DELETED = {"_pixels_is_deleted": "true", "_pixels_deleted_at": "current_timestamp()"}
MARK_LIVE = {"_pixels_is_deleted": "false", "_pixels_deleted_at": "CAST(NULL AS TIMESTAMP)"}


@dataclass(frozen=True)
class Job:
    engine: str
    table: str
    columns: list[str]
    match_on: list[str]
    soft_deletes: bool
    scratch: str

    @property
    def condition(self) -> str:
        return " AND ".join(f"t.`{name}` = s.`{name}`" for name in self.match_on)

    @property
    def new_row(self) -> dict[str, str]:
        values = {f"`{name}`": f"s.`{name}`" for name in self.columns}
        return values | (MARK_LIVE if self.soft_deletes else {})


@contextmanager
def delta_rs(job: Job) -> Iterator[Merge]:
    import pyarrow.parquet as pq
    from deltalake import DeltaTable

    table = DeltaTable(job.table)

    def merge(file: str) -> None:
        merger = table.merge(pq.read_table(file), job.condition, source_alias="s", target_alias="t")
        if job.soft_deletes:
            merger.when_matched_update(MARK_DELETED, DELETE)
        else:
            merger.when_matched_delete(DELETE)
        merger.when_matched_update(job.new_row, UPSERT)
        merger.when_not_matched_insert(job.new_row, UPSERT).execute()

    yield merge


@contextmanager
def sail(job: Job) -> Iterator[Merge]:
    from pysail.spark import SparkConnectServer
    from pyspark.sql import SparkSession

    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    session = SparkSession.builder.remote(
        f"sc://127.0.0.1:{server.listening_address[1]}"
    ).getOrCreate()
    try:
        session.conf.set("spark.sql.session.timeZone", "UTC")
        yield sql_merge(session, job)
    finally:
        session.stop()
        server.stop()


@contextmanager
def spark(job: Job) -> Iterator[Merge]:
    with spark_session(job.scratch) as session:
        yield sql_merge(session, job)


@contextmanager
def spark_session(scratch: str, *extensions: str, heap: str = "6g") -> Iterator[Any]:
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    cores = os.cpu_count()
    settings = {
        "spark.master": f"local[{cores}]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": heap,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": scratch,
        "spark.sql.warehouse.dir": scratch,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.extensions": ",".join(extensions or [DELTA_SQL]),
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        # The defaults, 200 and 50, suit a cluster and would slow Spark down on one machine.
        "spark.sql.shuffle.partitions": cores,
        "spark.databricks.delta.snapshotPartitions": cores,
    }
    session = SparkSession.builder.config(map=settings).getOrCreate()
    try:
        yield session
    finally:
        session.stop()


def sql_merge(session: Any, job: Job) -> Merge:
    def update(values: dict[str, str]) -> str:
        return "UPDATE SET " + ", ".join(f"{name} = {value}" for name, value in values.items())

    statement = f"""
        MERGE INTO delta.`{job.table}` AS t USING changes AS s ON {job.condition}
        WHEN MATCHED AND {DELETE} THEN {update(MARK_DELETED) if job.soft_deletes else "DELETE"}
        WHEN MATCHED THEN {update(job.new_row)}
        WHEN NOT MATCHED AND {UPSERT} THEN
            INSERT ({", ".join(job.new_row)}) VALUES ({", ".join(job.new_row.values())})
    """

    def merge(file: str) -> None:
        session.read.parquet(file).createOrReplaceTempView("changes")
        session.sql(statement).collect()

    return merge


def main(job: Job, files: list[str]) -> None:
    with {"sail": sail, "delta-rs": delta_rs, "spark": spark}[job.engine](job) as merge:
        timing.each("seconds", merge, files)


if __name__ == "__main__":
    main(Job(**json.loads(sys.argv[1])), sys.argv[2:])
