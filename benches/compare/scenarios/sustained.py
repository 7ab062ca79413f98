"""The job on its defaults under a steady stream, for long enough to show what piles up."""

import statistics
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import check, process, simulator, stores
from ..bench import Bench
from ..errors import BenchmarkError
from ..results import MIB, Figure, Outcome, milliseconds
from ..simulator import RATE
from ..watch import Watcher

# The benchmark writes version 0 itself, so the job is told what it gives a table of its own.
DEFAULT_RETENTION = "1 hour"
CHANGED_BEFORE_COUNTING = 0.15
READ_EVERY_SECONDS = 5
QUIET_SCANS = 25
DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Sample:
    """The table and the job at one moment. The fields are the chart's lines, in this order."""

    stored_mebibytes: float
    commit_milliseconds: float
    read_milliseconds: float
    resident_mebibytes: float


LINES = ("Storage, MiB", "Commit time, ms", "DuckDB read time, ms", "Resident memory, MiB")


def steady(bench: Bench) -> Outcome:
    """Ten minutes on defaults: bytes written, arrival to commit, and a scan once it is quiet."""
    return _run(bench, 10 if bench.quick else 600, DEFAULT_RETENTION, draws=False)


def soak(bench: Bench) -> Outcome:
    """Half an hour at a short retention, while DuckDB reads. It draws soak.svg."""
    seconds, retention = (15, "5 seconds") if bench.quick else (1800, "2 minutes")
    return _run(bench, seconds, retention, draws=True)


def _run(bench: Bench, seconds: int, retention: str, *, draws: bool) -> Outcome:
    data, changes = bench.standard, RATE * seconds
    table = data.create_table(bench.new_path("table"))
    watcher, samples = Watcher(table), []
    sink = process.flags(trigger_mode="processing-time", target_path=table, retention=retention)
    with (
        simulator.serving(bench, data.workload, changes, "--rate", str(RATE)) as merge,
        process.start([*merge, *sink]) as job,
    ):
        started, step = time.monotonic(), 1 if bench.quick else READ_EVERY_SECONDS
        for due in range(step, seconds + 1, step):
            time.sleep(max(0, started + due - time.monotonic()))
            watcher.look()
            samples.append(_sample(watcher, job))
        # What is written from here on belongs to the quiet table, not to the stream.
        time.sleep(step)
        watcher.look()
        figures = _stream_figures(watcher, data.workload.rows)
        figures += _levels(samples) if draws else _once_quiet(bench, table, step)
        printed = job.stop()
    simulator.check_job(table, data, int(printed["changes"]), changes)
    workload = (
        f"{simulator.describe(bench, changes)}, at {RATE:,} a second, with a retention of "
        f"{retention}. DuckDB read the table {len(samples)} times meanwhile, without a failure"
    )
    columns = zip(*(vars(sample).values() for sample in samples), strict=True)
    lines = {name: [round(it) for it in line] for name, line in zip(LINES, columns, strict=True)}
    return Outcome(workload, figures, lines=lines if draws else {}, minutes=seconds / 60)


def _sample(watcher: Watcher, job: process.Running) -> Sample:
    return Sample(
        watcher.stored_bytes / MIB,
        statistics.median(_commit_milliseconds(job)[-3:] or [0]),
        check.scan_seconds(watcher.table, scans=1) * 1000,
        job.resident_bytes() / MIB,
    )


def _commit_milliseconds(job: process.Running) -> list[float]:
    commits = (line for line in job.logged().splitlines() if " committed " in line)
    return [float(process.key_values(line)["millis"]) for line in commits]


def _stream_figures(watcher: Watcher, rows: int) -> list[Figure]:
    if len(watcher.merges) < 3:
        raise BenchmarkError("the job made too few commits to measure")
    first, *merges = watcher.merges
    waited = np.concatenate([it.waited[it.published > first.landed] for it in merges])
    changed = np.cumsum([len(merge.published) for merge in merges])
    start, *counted = merges[np.searchsorted(changed, rows * CHANGED_BEFORE_COUNTING) :]
    written, span = watcher.written_since(start.landed), counted[-1].landed - start.landed
    # A delete writes no row, but it arrives as one. So it counts for as much as any other change.
    row_count = sum(len(merge.published) for merge in counted)
    row_bytes = sum(merge.parquet_bytes for merge in counted) / row_count
    amplification = written / (row_bytes * RATE * span)
    return [
        Figure("Commits of changes", len(counted) / span, "a second"),
        Figure("The changes as Parquet", row_bytes * RATE / MIB, "MiB/s"),
        Figure("Written, upkeep and log included", written / span / MIB, "MiB/s"),
        Figure("Against the changes as Parquet", amplification, "times", at_most=10),
        milliseconds("Arrival to commit, p50", float(np.percentile(waited, 50))),
        milliseconds("Arrival to commit, p99", float(np.percentile(waited, 99)), at_most=2000),
        Figure("Largest checkpoint", watcher.most_checkpoint_actions, "actions", at_most=100_000),
    ]


def _levels(samples: list[Sample]) -> list[Figure]:
    third = len(samples) // 3
    figures = []
    for line, name in zip(LINES, vars(samples[0]), strict=True):
        measure, unit = line.split(", ")
        for part, chosen in (("second", samples[third : 2 * third]), ("last", samples[-third:])):
            mean = statistics.mean(getattr(sample, name) for sample in chosen)
            figures.append(Figure(f"{measure}, mean of the {part} third", mean, unit))
    return figures


def _once_quiet(bench: Bench, table: Path, quiet_seconds: float) -> list[Figure]:
    busy = check.scan_seconds(table, scans=1)
    time.sleep(0 if bench.quick else 60 - quiet_seconds - busy)
    tables = (table, bench.standard.create_table(bench.new_path("fresh")))
    quiet, fresh = check.scan_seconds_in_turns(tables, QUIET_SCANS)
    return [
        milliseconds("DuckDB scan, fresh table", fresh),
        milliseconds("DuckDB scan, as the stream ends", busy),
        milliseconds("DuckDB scan, a minute later", quiet),
        Figure("That against fresh", quiet / fresh, "times", at_most=1.5),
    ]


def distant_store(bench: Bench) -> Outcome:
    """Requests a commit and a day, with the table and the spool in a store 30 ms away."""
    seconds = 4 if bench.quick else 120
    data, changes = bench.standard, RATE * seconds
    with stores.distant_minio(bench.installed("minio").parent, bench.new_path("minio")) as store:
        table = store.put(data.create_table(bench.new_path("table")), "table")
        sink = process.flags(
            trigger_mode="processing-time", target_path=table, retention=DEFAULT_RETENTION
        )
        with (
            simulator.serving(bench, data.workload, changes, "--rate", str(RATE)) as merge,
            process.start([*merge, *sink], store.options) as job,
        ):
            # The start is left out, and so is the tidying once the stream has ended.
            time.sleep(seconds / 4)
            earlier = len(_commit_milliseconds(job))
            busy = _requests_in(store, seconds * 3 / 4)
            times = _commit_milliseconds(job)[earlier:]
            time.sleep(seconds / 2)
            idle = _requests_in(store, seconds / 2)
            printed = job.stop()
        store.take("table", copy := bench.new_path("copy"))
    simulator.check_job(copy, data, int(printed["changes"]), changes)
    if not times:
        raise BenchmarkError("the job made too few commits to measure")
    daily = DAY_SECONDS / (seconds * 3 / 4)
    figures = [
        Figure("Commit time, median", statistics.median(times), "ms"),
        Figure("Commits", len(times) * daily, "a day"),
        Figure("Requests of table, upkeep and spool", busy.total() / len(times), "a commit"),
        Figure("All requests", busy.total() * daily, "a day"),
        *(Figure(f"`{name}`", count * daily, "a day") for name, count in busy.most_common()),
        Figure("All requests, while idle", idle.total() * DAY_SECONDS / (seconds / 2), "a day"),
    ]
    return Outcome(
        f"{simulator.describe(bench, changes)}, at {RATE:,} a second. The table and the spool are "
        f"in MinIO, {stores.BEHIND_RELAY}",
        figures,
    )


def _requests_in(store: stores.Minio, seconds: float) -> Counter[str]:
    before = store.requests_by_name()
    time.sleep(seconds)
    return store.requests_by_name() - before
