"""Keeps a keyed Iceberg table with DuckDB or Spark, and prints the seconds of each commit.

Each engine imports its own modules, because Spark has a Python environment of its own.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from compare.peer_merge import ICEBERG_SQL, Merge, spark_session


@dataclass(frozen=True)
class Job:
    engine: str
    uri: str
    table: str
    version: int
    key: str
    columns: list[str]
    base: str
    memory_mib: int
    scratch: str

    def merge(self, changes: str) -> str:
        values = [f"s.{name}" for name in self.columns]
        updates = map(" = ".join, zip(self.columns, values, strict=True))
        return f"""
            MERGE INTO lake.{self.table} AS t USING {changes} AS s ON t.{self.key} = s.{self.key}
            WHEN MATCHED AND s.op = 'DELETE' THEN DELETE
            WHEN MATCHED THEN UPDATE SET {", ".join(updates)}
            WHEN NOT MATCHED AND s.op <> 'DELETE' THEN
                INSERT ({", ".join(self.columns)}) VALUES ({", ".join(values)})"""


@contextmanager
def duckdb(job: Job) -> Iterator[Merge]:
    from compare import iceberg

    with iceberg.connect() as db:
        db.execute(f"SET memory_limit = '{job.memory_mib}MiB'")
        db.execute("SET temp_directory = ?", [job.scratch])
        iceberg.attach(db, job.uri)
        db.read_parquet(f"{job.base}/*.parquet").create_view("base")
        version = f"WITH ('format-version' = '{job.version}')"
        db.execute(f"CREATE TABLE lake.{job.table} {version} AS FROM base LIMIT 0")
        db.execute(f"INSERT INTO lake.{job.table} FROM base")
        yield lambda file: db.execute(job.merge("(FROM read_parquet(?))"), [file])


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
            session.sql(job.merge("changes")).collect()

        yield merge


def main(job: Job, files: list[str]) -> None:
    times = []
    with {"DuckDB": duckdb, "Spark": spark}[job.engine](job) as merge:
        os.sync()
        for file in files:
            started = time.perf_counter()
            merge(file)
            times.append(time.perf_counter() - started)
    print("seconds=" + ",".join(map(str, times)))


if __name__ == "__main__":
    main(Job(**json.loads(sys.argv[1])), sys.argv[2:])
