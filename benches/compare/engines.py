"""One engine's run over a data set, from a fresh copy of the base table, with its checks."""

import json
import os
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import check, delta_log, process
from .bench import Bench
from .datasets import OP, Dataset
from .stores import Disk, Store

OURS = "pixels-delta"


@dataclass(frozen=True)
class Peer:
    engine: str
    name: str
    environment: str
    writes_vectors: bool


SAIL = Peer("sail", "Sail", "python", writes_vectors=True)
DELTA_RS = Peer("delta-rs", "delta-rs", "python", writes_vectors=False)
SPARK = Peer("spark", "Delta on Spark", "spark", writes_vectors=True)
PEERS = {peer.engine: peer for peer in (SAIL, DELTA_RS, SPARK)}


@dataclass(frozen=True)
class Run:
    data: Dataset
    table: Path
    process: process.Finished
    bytes_written: int
    requests: int

    def per_commit(self, total: float) -> float:
        return total / len(self.data.changes)

    @property
    def seconds_per_commit(self) -> float:
        """Of the whole process: start-up, index build and upkeep included."""
        return self.per_commit(self.process.seconds)

    def warm_seconds(self, commits: int | None = None) -> float:
        """A peer's mean over the merges after its first, or over `commits` of them."""
        return statistics.mean(self.process.times()[1:][:commits])


def run_ours(bench: Bench, data: Dataset, *options: str, store: Store | None = None) -> Run:
    """Runs `apply`, and checks its table against the model."""

    def engine(location: str, variables: dict[str, str]) -> process.Finished:
        storage = [f"--storage-option={name}={value}" for name, value in variables.items()]
        return apply(bench, data, location, *storage, *options)

    run = _run(bench, data, OURS, engine, store, vectors=True)
    check.require_equal(
        f"{OURS} against the model", check.of_table(run.table, data), check.of_model(data)
    )
    return run


def apply(bench: Bench, data: Dataset, location: str, *options: str) -> process.Finished:
    """One process that commits each change file to a table that exists."""
    flags = process.flags(target_path=location, key=",".join(data.key), op_column=OP)
    if data.soft_deletes:
        flags += process.flags(delete_mode="soft")
    if data.partition_by:
        flags += process.flags(partition_by=",".join(data.partition_by))
    return process.run([bench.pixels_delta, "apply", *flags, *options, *data.changes])


def run_peer(bench: Bench, peer: Peer, ours: Run, commits: int, store: Store | None = None) -> Run:
    """Runs a merge to warm up and `commits` more, and checks the table against ours then."""
    data = ours.data.first(commits + 1)
    run = merge_with(bench, peer, data, store)
    version = delta_log.merges(ours.table)[len(data.changes) - 1].version
    check.require_equal(
        f"{peer.name} against {OURS} at version {version}",
        check.of_table(run.table, data),
        check.of_table(ours.table, data, version),
    )
    if data.feed:
        check.require_equal(
            f"the feed of {peer.name} against that of {OURS}",
            check.of_feed(run.table, data),
            check.of_feed(ours.table, data),
        )
    return run


def merge_with(bench: Bench, peer: Peer, data: Dataset, store: Store | None = None) -> Run:
    """Runs a peer's MERGE for each change file."""
    python = bench.installed(peer.environment) / "bin/python"

    def merge(location: str, variables: dict[str, str]) -> process.Finished:
        job = {
            "engine": peer.engine,
            "table": location,
            "columns": data.schema.names,
            # Naming the partition lets a peer skip the others.
            "match_on": [*data.key, *data.partition_by],
            "soft_deletes": data.soft_deletes,
            "scratch": str(bench.new_path("spill")),
        }
        program = process.peer(python, "peer_merge")
        return process.run([*program, json.dumps(job), *data.changes], variables)

    return _run(bench, data, peer.engine, merge, store, vectors=peer.writes_vectors)


def _run(
    bench: Bench,
    data: Dataset,
    name: str,
    engine: Callable[[str, dict[str, str]], process.Finished],
    store: Store | None,
    *,
    vectors: bool,
) -> Run:
    print(f"   {name}: {len(data.changes)} commits", file=sys.stderr)
    table = data.create_table(bench.new_path(name), vectors=vectors)
    store = store or Disk(table.parent)
    size = _size(table)
    location = store.put(table, table.name + "-live")
    # Or the engine's first sync would pay for writing out the generated data.
    os.sync()
    requests = store.requests()
    finished = engine(location, store.options)
    requests = store.requests() - requests
    result = table.with_name(table.name + "-result")
    store.take(table.name + "-live", result)
    check.require_equal(f"merges by {name}", len(delta_log.merges(result)), len(data.changes))
    # Nothing is old enough to be vacuumed, so the growth counts compacted files too.
    return Run(data, result, finished, _size(result) - size, requests)


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
