"""From gRPC to the table, with the simulator in a process of its own."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .. import check, delta_log, process
from ..bench import Bench
from ..datasets import Workload
from ..errors import BenchmarkError
from ..results import Figure, Outcome, mebibytes, milliseconds
from .shapes import UUID_DEFINITIONS

DATABASE = "pixels_bench"
RATE = 10_000
IDLE_SECONDS = 3


def throughput(bench: Bench) -> Outcome:
    """Changes a second from gRPC to committed, against polling and decoding alone."""
    changes = 20_000 if bench.quick else 5_000_000
    table = bench.standard.create_table(bench.new_path("table"))

    def rate(*sink: str) -> float:
        with _serving(bench, bench.standard.workload, changes) as merge:
            printed = process.run([*merge, "--trigger-mode", "available-now", *sink]).printed
        check.require_equal("changes received", int(printed["changes"]), changes)
        return changes / float(printed["seconds"])

    discarded = rate("--sink-mode", "noop")
    committed = rate("--target-path", str(table))
    check.require_equal("repeated keys", check.repeated_keys(table, bench.standard.key), 0)
    figures = [
        Figure("Polled, decoded and discarded (`--sink-mode noop`)", discarded, "changes/s"),
        Figure("Spooled and committed", committed, "changes/s"),
        Figure("Rate against `noop`", committed / discarded, "times", at_least=0.5),
    ]
    return Outcome(f"{_stream(bench, changes)}, as fast as they are polled", figures)


def latency(bench: Bench) -> Outcome:
    """From a change's arrival at the server to its commit, at a steady rate."""
    seconds = 5 if bench.quick else 30
    changes = RATE * seconds
    table = bench.standard.create_table(bench.new_path("table"))
    sink = process.flags(trigger_mode="processing-time", target_path=table)
    with (
        _serving(bench, bench.standard.workload, changes, "--rate", str(RATE)) as merge,
        process.start([*merge, *sink]) as job,
    ):
        time.sleep(seconds)
        _wait_until_idle(table)
        printed = job.stop()
    check.require_equal("changes received", int(printed["changes"]), changes)
    check.require_equal("repeated keys", check.repeated_keys(table, bench.standard.key), 0)

    merges = delta_log.merges(table)
    files = [
        (merge.landed, _published(file)) for merge in merges for file in merge.new_files("add")
    ]
    published = np.concatenate([times for _, times in files])
    waited = np.concatenate([landed - times for landed, times in files])
    # What queued up while the job started and built its index is reported apart.
    steady = waited[published > merges[0].landed]
    if not len(steady):
        raise BenchmarkError("every change was published before the first commit")
    figures = [
        milliseconds("Arrival to commit, p50", float(np.percentile(steady, 50))),
        milliseconds("Arrival to commit, p99", float(np.percentile(steady, 99))),
        milliseconds("Longest wait, start-up included", float(waited.max())),
        Figure("Rate reached", changes / float(np.ptp(published)), "changes/s"),
        Figure("Merges", len(merges), "commits"),
    ]
    remark = "Inserts and updates that arrive after the first commit are timed"
    return Outcome(f"{_stream(bench, changes)}, at {RATE:,} a second. {remark}", figures)


def shards(bench: Bench) -> Outcome:
    """Index memory and commit retries of workers that share a table."""
    seconds = 2 if bench.quick else 10
    data = bench.dataset(Workload(UUID_DEFINITIONS, "uuidaccount", rows=4_000_000, commits=1))

    def run(table: Path, count: int, interval: str) -> list[dict[str, str]]:
        sink = process.flags(
            trigger_mode="processing-time", trigger_interval=interval, target_path=table
        )
        with (
            _serving(bench, data.workload, RATE * seconds, "--rate", str(RATE)) as merge,
            ExitStack() as running,
        ):
            commands = [[*merge, *sink, "--shard", f"{index}/{count}"] for index in range(count)]
            jobs = [running.enter_context(process.start(command)) for command in commands]
            time.sleep(seconds)
            _wait_until_idle(table)
            printed = [job.stop() for job in jobs]
        check.require_equal("changes received", _total(printed, "changes"), RATE * seconds)
        check.require_equal("repeated keys", check.repeated_keys(table, data.key), 0)
        return printed

    figures = []
    for count in (1, 2, 4, 8):
        table, name = data.create_table(bench.new_path("table")), f"{count} of them"
        # The first run splits the files that the shards share.
        run(table, count, "1s")
        paced, unpaced = run(table, count, "1s"), run(table, count, "0s")
        commits, longest = _total(unpaced, "commits"), max(float(job["seconds"]) for job in unpaced)
        figures += [
            mebibytes(f"{name}: index of a worker", _total(paced, "index_bytes") / count),
            Figure(
                f"{name}, committing each second",
                _total(paced, "retries") / _total(paced, "commits"),
                "retries a commit",
            ),
            Figure(
                f"{name}, committing without pause",
                _total(unpaced, "retries") / commits,
                "retries a commit",
            ),
            Figure(f"{name}, committing without pause, in all", commits / longest, "commits/s"),
        ]
    table_size = f"{data.workload.rows:,} rows with a UUID key"
    return Outcome(
        f"Workers on one machine keep {table_size}, at {RATE:,} changes a second for {seconds} s",
        figures,
    )


def _total(printed: list[dict[str, str]], key: str) -> int:
    return sum(int(job[key]) for job in printed)


@contextmanager
def _serving(
    bench: Bench, workload: Workload, changes: int, *options: str
) -> Iterator[process.Command]:
    """Runs the simulator, and gives the start of a `merge` command that polls it."""
    source = process.flags(benchmark=workload.benchmark, database=DATABASE)
    serve = process.flags(
        tables=workload.table, rows=workload.rows, changes=changes, rpc_port=0, metadata_port=0
    )
    os.sync()
    with process.start([bench.pixels_delta, "serve", *source, *serve, *options]) as server:
        ports = server.wait_for("rpc_port", "metadata_port")
        addresses = process.flags(
            rpc_host="127.0.0.1",
            rpc_port=ports["rpc_port"],
            metadata_host="127.0.0.1",
            metadata_port=ports["metadata_port"],
        )
        yield [bench.pixels_delta, "merge", *source, "--table", workload.table, *addresses]


def _wait_until_idle(table: Path) -> None:
    seen = 0
    while seen != (seen := len(delta_log.commits(table))):
        time.sleep(IDLE_SECONDS)


def _published(file: Path) -> np.typing.NDArray[np.float64]:
    """The simulator sets `freshness_ts` to the time at which it publishes a change."""
    times = pq.ParquetFile(file).read(["freshness_ts"])[0].cast(pa.timestamp("us"))
    return np.asarray(times.cast(pa.int64()).to_numpy() / 1e6)


def _stream(bench: Bench, changes: int) -> str:
    workload = bench.standard.workload
    return f"{changes:,} changes over gRPC into {workload.rows:,} rows of `{workload.table}`"
