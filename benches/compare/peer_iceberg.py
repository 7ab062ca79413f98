"""Keeps a keyed Iceberg table with DuckDB or Spark, and prints the seconds of each commit.

Each engine imports its own modules, because Spark has a Python environment of its own.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from . import timing
from .peer_merge import ICEBERG_SQL, Merge, spark_session


@dataclass(frozen=True)
class Job:
    engine: str
    uri: str
    table: str
    version: int
    key: str
    base: str
    memory_mib: int
    scratch: str


@contextmanager
def duckdb(job: Job) -> Iterator[Merge]:
    from . import iceberg

    with iceberg.connect() as db:
        db.execute(f"SET memory_limit = '{job.memory_mib}MiB'")
        db.execute("SET temp_directory = ?", [job.scratch])
        iceberg.attach(db, job.uri)
        db.read_parquet(f"{job.base}/*.parquet").create_view("base")
        version = f"WITH ('format-version' = '{job.version}')"
        db.execute(f"CREATE TABLE lake.{job.table} {version} AS FROM base LIMIT 0")
        db.execute(f"INSERT INTO lake.{job.table} FROM base")

        def merge(file: str) -> None:
            """Its MERGE cannot both update and delete."""
            changed = f"SELECT {job.key} FROM read_parquet(?)"
            upserts = "SELECT * EXCLUDE (op) FROM read_parquet(?) WHERE op <> 'DELETE'"
            db.begin()
            db.execute(f"DELETE FROM lake.{job.table} WHERE {job.key} IN ({changed})", [file])
            db.execute(f"INSERT INTO lake.{job.table} {upserts}", [file])
            db.commit()

        yield merge


@contextmanager
def spark(job: Job) -> Iterator[Merge]:
    with spark_session(job.scratch, ICEBERG_SQL, heap=f"{job.memory_mib}m") as session:
        session.conf.set("spark.sql.catalog.lake", "org.apache.iceberg.spark.SparkCatalog")
        session.conf.set("spark.sql.catalog.lake.type", "rest")
        session.conf.set("spark.sql.catalog.lake.uri", job.uri)
        session.read.parquet(job.base).createOrReplaceTempView("base")
        session.sql(f"""CREATE TABLE lake.{job.table} USING iceberg TBLPROPERTIES (
            'format-version' = '{job.version}', 'write.merge.mode' = 'merge-on-read',
            'write.parquet.compression-codec' = 'snappy') AS SELECT * FROM base""")

        def merge(file: str) -> None:
            session.read.parquet(file).createOrReplaceTempView("changes")
            session.sql(f"""
                MERGE INTO lake.{job.table} AS t USING changes AS s ON t.{job.key} = s.{job.key}
                WHEN MATCHED AND s.op = 'DELETE' THEN DELETE
                WHEN MATCHED THEN UPDATE SET *
                WHEN NOT MATCHED AND s.op <> 'DELETE' THEN INSERT *""").collect()

        yield merge


def main(job: Job, files: list[str]) -> None:
    with {"DuckDB": duckdb, "Spark": spark}[job.engine](job) as merge:
        os.sync()
        timing.each("seconds", merge, files)


if __name__ == "__main__":
    main(Job(**json.loads(sys.argv[1])), sys.argv[2:])
