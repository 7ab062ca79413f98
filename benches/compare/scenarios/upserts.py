"""Keyed changes to Iceberg, beside our Delta merge and the engines that delete by position."""

import json
import os
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyiceberg.catalog import load_catalog

from .. import check, iceberg, process
from ..bench import MEMORY_LIMIT_MIB, Bench
from ..datasets import OP, Dataset, Workload
from ..engines import run_ours
from ..results import Figure, Outcome, mebibytes, milliseconds
from .figures import our_time, speed
from .headline import WORKLOAD

REST_COMMITS = 300
STINTS = 10
RETENTION_SECONDS = 2
NAMESPACE = "bench"


@dataclass(frozen=True)
class Lake:
    bench: Bench
    uri: str
    warehouse: Path

    @property
    def catalog(self) -> Any:
        return load_catalog("lake", uri=self.uri)

    def upserts(self, version: int, data: Dataset) -> tuple[str, process.Command]:
        """A table of the base rows, and the command that commits change files to it."""
        program = self.bench.built("iceberg_upserts")
        table = f"{NAMESPACE}.ours{version}"
        flags = process.flags(
            catalog_uri=self.uri,
            warehouse=self.warehouse,
            table=f"lake.{table}",
            format_version=version,
            key=data.key[0],
            # As much as `--memory-limit` gives the sinks.
            memory_bytes=(MEMORY_LIMIT_MIB << 20) * 3 // 4,
        )
        print(f"   version {version}: {len(data.changes)} commits", file=sys.stderr)
        process.run([program, *flags, *sorted(data.base.iterdir())])
        os.sync()
        return table, [program, *flags, "--op-column", OP]

    def ours(self, version: int, data: Dataset) -> tuple[process.Finished, float, float]:
        """The run, and the seconds of a scan before it and after it."""
        table, command = self.upserts(version, data)
        fresh = self.scan_seconds(table)
        run = process.run([*command, *data.changes], _allocator())
        self.check(table, data)
        return run, fresh, self.scan_seconds(table)

    def peer(self, engine: str, version: int, data: Dataset) -> tuple[float, float]:
        """The warm seconds of a commit, and those of a scan afterwards."""
        print(f"   {engine}: {len(data.changes)} commits", file=sys.stderr)
        python = self.bench.installed("spark" if engine == "Spark" else "python") / "bin/python"
        table = f"{NAMESPACE}.{engine.lower()}{version}"
        job = {
            "engine": engine,
            "uri": self.uri,
            "table": table,
            "version": version,
            "key": data.key[0],
            "base": str(data.base),
            "memory_mib": MEMORY_LIMIT_MIB,
            "scratch": str(self.bench.new_path("spill")),
        }
        run = process.run([*process.peer(python, "peer_iceberg"), json.dumps(job), *data.changes])
        self.check(table, data)
        return statistics.mean(run.times()[1:]), self.scan_seconds(table)

    def scan(self, table: str) -> str:
        return f"iceberg_scan('{self.catalog.load_table(table).metadata_location}')"

    def check(self, table: str, data: Dataset) -> None:
        rows = self.bench.new_path("rows")
        with iceberg.connect() as connection:
            connection.sql(f"FROM {self.scan(table)}").write_parquet(str(rows))
        check.require_equal(table, check.of_file(rows, data), check.of_model(data))
        rows.unlink()

    def scan_seconds(self, table: str) -> float:
        return check.scan_seconds_of(self.scan(table), iceberg.connect)


def _allocator() -> dict[str, str]:
    """What examples/src/allocator.rs sets in glibc for a `--memory-limit` of 1 GiB or more."""
    return {
        "MALLOC_ARENA_MAX": str((len(os.sched_getaffinity(0)) + 1) // 2),
        "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
        "MALLOC_TRIM_THRESHOLD_": str(96 << 20),
    }


def iceberg_upserts(bench: Bench) -> Outcome:
    """The headline workload on Iceberg, against our Delta merge, DuckDB and Spark."""
    data, folder = bench.shared(WORKLOAD), bench.new_path("iceberg")
    delta = run_ours(bench, data, "--memory-limit", f"{MEMORY_LIMIT_MIB}MiB")
    figures, few = [our_time(delta, "Delta")], data.first(bench.peer_commits + 1)
    with iceberg.rest_catalog(bench.installed("iceberg-rest"), folder) as port:
        local = Lake(bench, f"sqlite:///{folder}/local.db", folder / "local")
        served = Lake(bench, f"http://127.0.0.1:{port}", folder)
        served.catalog.create_namespace(NAMESPACE)
        peers = {}
        for engine, version in [("DuckDB", 2), ("DuckDB", 3), ("Spark", 2)]:
            name = f"{engine}, version {version}"
            peers[name], scan = served.peer(engine, version, few)
            warm = f"warm, {len(few.changes) - 1} commits"
            figures.append(milliseconds(f"Per commit, {name} ({warm})", peers[name]))
            figures.append(milliseconds(f"DuckDB scan after those, {name}", scan))
        fastest = min(peers, key=lambda name: peers[name])
        for version, lake, catalog, own in [
            (2, local, "SQLite", data),
            (3, local, "SQLite", data),
            (2, served, "REST", data.first(REST_COMMITS)),
        ]:
            run, fresh, scan = lake.ours(version, own)
            case, seconds = f"version {version}, {catalog}", run.seconds / len(own.changes)
            ratio = seconds / delta.seconds_per_commit
            figures += [
                milliseconds(f"Per commit, iceberg-sink, {case} (whole process)", seconds),
                Figure(f"Time against our Delta commit, {case}", ratio, "times", at_most=2),
                speed(f"{fastest}, of ours in {case}", peers[fastest], seconds, at_least=20),
                milliseconds(f"DuckDB scan before the commits, {case}", fresh),
                milliseconds(f"DuckDB scan after them, {case}", scan),
                mebibytes(f"Peak resident memory, {case}", run.peak_bytes, MEMORY_LIMIT_MIB),
            ]
    remark = (
        f"Each engine has {MEMORY_LIMIT_MIB} MiB. DuckDB and Spark use the REST catalog, "
        f"and our run through it has the first {REST_COMMITS} commits"
    )
    return Outcome(f"{data.workload}. {remark}", figures)


def iceberg_upkeep(bench: Bench) -> Outcome:
    """Whether an Iceberg table levels off over 10,000 commits."""
    data = bench.dataset(Workload(rows=100_000, files=1, commits=10_000, changes=100))
    folder = bench.new_path("iceberg")
    folder.mkdir()
    lake = Lake(bench, f"sqlite:///{folder}/catalog.db", folder)
    name, command = lake.upserts(2, data)
    retention = {"history.expire.max-snapshot-age-ms": str(RETENTION_SECONDS * 1000)}
    lake.catalog.load_table(name).transaction().set_properties(retention).commit_transaction()
    samples, step = [], max(1, len(data.changes) // STINTS)
    for start in range(0, len(data.changes), step):
        seconds = process.run([*command, *data.changes[start : start + step]], _allocator()).seconds
        started, table = time.perf_counter(), lake.catalog.load_table(name)
        list(table.scan().plan_files())
        planning = time.perf_counter() - started
        metadata = Path(table.metadata_location.removeprefix("file://"))
        stored = sum(it.is_file() for it in metadata.parent.parent.rglob("*"))
        samples.append(
            (seconds / step * 1e3, metadata.stat().st_size / 1024, stored, planning * 1e3)
        )
    lake.check(name, data)

    measures = {
        "Per commit": "ms",
        "Metadata file": "KiB",
        "Stored": "files",
        "PyIceberg's planning": "ms",
    }
    figures, half = [], len(samples) // 2
    for (measure, unit), values in zip(measures.items(), zip(*samples, strict=True), strict=True):
        early, late = statistics.mean(values[:half]), statistics.mean(values[half:])
        figures.append(Figure(f"{measure}, second half", late, unit))
        figures.append(Figure("Against the first half", late / early, "times", at_most=1.5))
    remark = f"Snapshots are kept for {RETENTION_SECONDS} seconds. Means over {STINTS} runs"
    return Outcome(f"{data.workload}. {remark}", figures)
