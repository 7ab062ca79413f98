"""The simulated Pixels services, in a process of their own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import check, process
from .bench import Bench
from .datasets import Dataset, Workload

DATABASE = "pixels_bench"
RATE = 10_000


@contextmanager
def serving(
    bench: Bench, workload: Workload, changes: int, *options: str
) -> Iterator[process.Command]:
    """Runs the simulator, and gives the start of a `merge` command that polls it."""
    source = process.flags(benchmark=workload.benchmark, database=DATABASE)
    serve = process.flags(
        tables=workload.table, rows=workload.rows, changes=changes, rpc_port=0, metadata_port=0
    )
    os.sync()
    with process.start([bench.pixels_delta, "serve", *source, *serve, *options]) as server:
        yield [bench.pixels_delta, "merge", *source, "--table", workload.table, *addresses(server)]


def addresses(server: process.Running) -> list[str]:
    """Waits until `serve` listens, and gives the flags that point a client at it."""
    ports = server.wait_for("rpc_port", "metadata_port")
    return process.flags(
        rpc_host="127.0.0.1",
        rpc_port=ports["rpc_port"],
        metadata_host="127.0.0.1",
        metadata_port=ports["metadata_port"],
    )


def check_job(table: Path, data: Dataset, received: int, sent: int) -> None:
    check.require_equal("changes received", received, sent)
    check.require_equal("repeated keys", check.repeated_keys(table, data.key), 0)


def describe(bench: Bench, changes: int) -> str:
    workload = bench.standard.workload
    return f"{changes:,} changes over gRPC into {workload.rows:,} rows of `{workload.table}`"
