"""From gRPC to the table, with the simulator in a process of its own."""

import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .. import check, delta_log, process, simulator
from ..bench import Bench
from ..datasets import Workload
from ..errors import BenchmarkError
from ..results import Figure, Outcome, mebibytes, milliseconds
from ..simulator import RATE
from ..watch import Times, Watcher
from .shapes import UUID_DEFINITIONS

IDLE_SECONDS = 3
# An interval above zero is obeyed, so with this one the job never pauses.
NO_PAUSE = "1ms"


def throughput(bench: Bench) -> Outcome:
    """Changes a second from gRPC to committed, against polling and decoding alone."""
    changes = 20_000 if bench.quick else 5_000_000
    table = bench.standard.create_table(bench.new_path("table"))

    def rate(*sink: str) -> float:
        with simulator.serving(bench, bench.standard.workload, changes) as merge:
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
    return Outcome(f"{simulator.describe(bench, changes)}, as fast as they are polled", figures)


def latency(bench: Bench) -> Outcome:
    """From a change's arrival at the server to its commit, where the job does not pause."""
    seconds = 5 if bench.quick else 30
    lone, busy = _waits(bench, 1, seconds, "0s"), _waits(bench, RATE, seconds, NO_PAUSE)
    stream = f"{RATE:,} a second with `--trigger-interval {NO_PAUSE}`"
    figures = [
        milliseconds("One change a second on defaults, p50", float(np.median(lone)), at_most=50),
        milliseconds("One change a second on defaults, longest", float(lone.max())),
        milliseconds(f"{stream}, p50", float(np.median(busy))),
        milliseconds(f"{stream}, p99", float(np.percentile(busy, 99))),
    ]
    workload = bench.standard.workload
    return Outcome(
        f"Changes over gRPC into {workload.rows:,} rows of `{workload.table}`, for {seconds} s. "
        "Inserts and updates that arrive after the first commit are timed",
        figures,
    )


def _waits(bench: Bench, rate: int, seconds: int, interval: str) -> Times:
    data, changes = bench.standard, rate * seconds
    table = data.create_table(bench.new_path("table"))
    sink = process.flags(
        trigger_mode="processing-time", trigger_interval=interval, target_path=table
    )
    with (
        simulator.serving(bench, data.workload, changes, "--rate", str(rate)) as merge,
        process.start([*merge, *sink]) as job,
    ):
        time.sleep(seconds)
        _wait_until_idle(table)
        printed = job.stop()
    simulator.check_job(table, data, int(printed["changes"]), changes)
    watcher = Watcher(table)
    watcher.look()
    # What queued up while the job started and built its index is left out.
    waits = [it.waited[it.published > watcher.merges[0].landed] for it in watcher.merges]
    if not sum(map(len, waits)):
        raise BenchmarkError("every change was published before the first commit")
    return np.concatenate(waits)


def shards(bench: Bench) -> Outcome:
    """Index memory and commit retries of workers that share a table."""
    seconds = 2 if bench.quick else 10
    data = bench.dataset(Workload(UUID_DEFINITIONS, "uuidaccount", rows=4_000_000, commits=1))

    def run(table: Path, count: int, interval: str) -> list[dict[str, str]]:
        sink = process.flags(
            trigger_mode="processing-time", trigger_interval=interval, target_path=table
        )
        with (
            simulator.serving(bench, data.workload, RATE * seconds, "--rate", str(RATE)) as merge,
            ExitStack() as running,
        ):
            commands = [[*merge, *sink, "--shard", f"{index}/{count}"] for index in range(count)]
            jobs = [running.enter_context(process.start(command)) for command in commands]
            time.sleep(seconds)
            _wait_until_idle(table)
            printed = [job.stop() for job in jobs]
        simulator.check_job(table, data, _total(printed, "changes"), RATE * seconds)
        return printed

    figures = []
    for count in (1, 2, 4, 8):
        table, name = data.create_table(bench.new_path("table")), f"{count} of them"
        # The first run splits the files that the shards share.
        run(table, count, "1s")
        paced, unpaced = run(table, count, "1s"), run(table, count, NO_PAUSE)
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


def _wait_until_idle(table: Path) -> None:
    seen = 0
    while seen != (seen := len(delta_log.commits(table))):
        time.sleep(IDLE_SECONDS)
