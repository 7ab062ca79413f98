"""Other keys, tables, batches and storage, each against one peer."""

import uuid
from pathlib import Path

import pyarrow.parquet as pq

from .. import datasets, floor, stores
from ..bench import Bench
from ..datasets import Dataset, Workload
from ..engines import OURS, PEERS, SAIL, Run, run_ours, run_peer
from ..errors import BenchmarkError
from ..results import Figure, Outcome, mebibytes
from .figures import index_bytes, our_time, peer_time, speed

COMMITS = 100
UUID_DEFINITIONS = Path(__file__).parents[1] / "uuid-key.properties"
SPILLING_LIMIT_MIB = 256


def uuid_key(bench: Bench) -> Outcome:
    """A UUID in text as the key, also with its index on disk."""
    data = bench.dataset(Workload(UUID_DEFINITIONS, "uuidaccount", commits=COMMITS))
    sample = pq.read_table(data.changes[0], columns=data.key)[0][0].as_py()
    try:
        uuid.UUID(sample)
    except ValueError as error:
        raise BenchmarkError(f"the generated key {sample!r} is not a UUID") from error
    free = run_ours(bench, data)
    figures = [*_beside_peer(bench, free), index_bytes(free, at_most=24)]
    limit = f"limited to {SPILLING_LIMIT_MIB} MiB, so that the index is on disk"
    limited = run_ours(bench, data, "--memory-limit", f"{SPILLING_LIMIT_MIB}MiB")
    peak = mebibytes(
        f"Peak resident memory, {limit}", limited.process.peak_bytes, SPILLING_LIMIT_MIB
    )
    return Outcome(str(data), [*figures, our_time(limited, limit), peak])


def four_column_key(bench: Bench) -> Outcome:
    """CH-benCHmark's orderline."""
    return _compare(bench, bench.dataset(Workload("chbenchmark", "orderline", commits=COMMITS)))


def wide(bench: Bench) -> Outcome:
    """CH-benCHmark's stock, with a tenth of the rows."""
    workload = Workload("chbenchmark", "stock", rows=1_000_000, commits=COMMITS)
    return _compare(bench, bench.dataset(workload), times_sail=25)


def skewed(bench: Bench) -> Outcome:
    """Most changes fall on few keys."""
    return _compare(bench, bench.dataset(Workload(commits=COMMITS, skew=True)))


def small_batches(bench: Bench) -> Outcome:
    """Commits of 100 changes."""
    return _compare(bench, bench.dataset(Workload(changes=100)))


def large_batches(bench: Bench) -> Outcome:
    """Commits of a million changes."""
    return _compare(bench, bench.dataset(Workload(commits=6, changes=1_000_000)), times_sail=8)


def soft_deletes(bench: Bench) -> Outcome:
    """Deletes mark their rows."""
    data = datasets.with_soft_deletes(bench.standard.first(COMMITS), bench.new_path("soft"))
    return _compare(bench, data, ", with soft deletes", times_sail=25)


def partitioned(bench: Bench) -> Outcome:
    """A partition per Pixels bucket."""
    data = datasets.with_buckets(bench.standard.first(COMMITS), bench.new_path("buckets"))
    remark = f", with the rows spread anew over {datasets.BUCKETS} partitions"
    return _compare(bench, data, remark, times_sail=25)


def minio(bench: Bench) -> Outcome:
    """An object store on loopback, with requests per commit."""
    with stores.minio(bench.installed("minio").parent, bench.new_path("minio")) as store:
        return _compare(bench, bench.standard.first(COMMITS), ", in MinIO on loopback", store)


def distant_minio(bench: Bench) -> Outcome:
    """The same store, 30 ms away."""
    with stores.distant_minio(bench.installed("minio").parent, bench.new_path("minio")) as store:
        remark = f", in MinIO {stores.BEHIND_RELAY}"
        return _compare(bench, bench.standard.first(COMMITS), remark, store)


def _compare(
    bench: Bench,
    data: Dataset,
    remark: str = "",
    store: stores.Store | None = None,
    times_sail: float | None = None,
) -> Outcome:
    ours = run_ours(bench, data, store=store)
    figures = _beside_peer(bench, ours, store, times_sail)
    if times_sail:
        figures += floor.figures(ours, bench.new_path("floor"))
    return Outcome(f"{data}{remark}", figures)


def _beside_peer(
    bench: Bench, ours: Run, store: stores.Store | None = None, times_sail: float | None = None
) -> list[Figure]:
    peer = PEERS[bench.peer]
    target = times_sail if peer == SAIL else None
    theirs = run_peer(bench, peer, ours, bench.peer_commits, store)
    figures = [
        our_time(ours),
        peer_time(peer, theirs),
        speed(peer.name, theirs.warm_seconds(), ours.seconds_per_commit, target),
    ]
    for name, run in ((OURS, ours), (peer.name, theirs)):
        figures.append(mebibytes(f"Written per commit, {name}", run.per_commit(run.bytes_written)))
        if store:
            figures.append(Figure(f"Per commit, {name}", run.per_commit(run.requests), "requests"))
    figures.append(mebibytes(f"Peak resident memory, {OURS}", ours.process.peak_bytes))
    return figures
