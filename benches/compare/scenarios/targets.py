"""What a larger table and the change feed add to the cost of a commit."""

from dataclasses import replace

from .. import delta_log
from ..bench import MEMORY_LIMIT_MIB, Bench
from ..datasets import Workload
from ..engines import DELTA_RS, PEERS, SAIL, SPARK, Run, run_ours, run_peer
from ..results import Figure, Outcome, mebibytes, milliseconds
from .figures import our_time, peer_time, speed

SHORT_RUN = 100
LARGE_PEER_COMMITS = 2


def large(bench: Bench) -> Outcome:
    """Ten times the rows, with and without a memory limit."""
    small = run_ours(bench, bench.standard)
    data = bench.dataset(Workload(rows=100_000_000, files=100))
    free = run_ours(bench, data)
    limited = run_ours(bench, data, "--memory-limit", f"{MEMORY_LIMIT_MIB}MiB")
    peer = PEERS[bench.peer]
    theirs = run_peer(bench, peer, limited, LARGE_PEER_COMMITS)
    tenth, limit = f"{small.data.workload.rows:,} rows", f"limited to {MEMORY_LIMIT_MIB} MiB"
    growth = free.seconds_per_commit / small.seconds_per_commit
    figures = [
        our_time(small, tenth),
        our_time(free),
        Figure(f"Time against that at {tenth}", growth, "times", at_most=3),
        milliseconds(f"Between commits once started, {tenth}", _commit_interval(small)),
        milliseconds("Between commits once started", _commit_interval(free)),
        mebibytes("Peak resident memory, no limit", free.process.peak_bytes),
        our_time(limited, limit),
        mebibytes(f"Peak resident memory, {limit}", limited.process.peak_bytes, MEMORY_LIMIT_MIB),
        peer_time(peer, theirs),
        speed(f"{peer.name}, {limit}", theirs.warm_seconds(), limited.seconds_per_commit, 10),
    ]
    return Outcome(str(data.workload), figures)


def change_feed(bench: Bench) -> Outcome:
    """The cost of the change data feed, against peers with theirs on and Sail without."""
    data = bench.standard.first(SHORT_RUN)
    off = run_ours(bench, data)
    on = run_ours(bench, replace(data, feed=True))
    runs = {peer: run_peer(bench, peer, on, bench.peer_commits) for peer in (DELTA_RS, SPARK)}
    fastest = min(runs, key=lambda peer: runs[peer].warm_seconds())
    sail = run_peer(bench, SAIL, off, bench.peer_commits)
    figures = [
        our_time(off, "feed off"),
        our_time(on, "feed on"),
        Figure("Time against feed off", on.seconds_per_commit / off.seconds_per_commit, "times"),
        mebibytes("Written per commit, feed off", off.per_commit(off.bytes_written)),
        mebibytes("Written per commit, feed on", on.per_commit(on.bytes_written)),
        *(peer_time(peer, run) for peer, run in runs.items()),
        speed(
            f"the fastest peer with its feed on, {fastest.name}",
            runs[fastest].warm_seconds(),
            on.seconds_per_commit,
            3,
        ),
        peer_time(SAIL, sail, case="feed off"),
        speed(
            "Sail, with our feed on and its feed off",
            sail.warm_seconds(),
            on.seconds_per_commit,
            20,
        ),
    ]
    return Outcome(f"{data}. Sail refuses to write to a table with a feed", figures)


def _commit_interval(run: Run) -> float:
    """Leaves out start-up and the index build, to tell them apart from the cost of a commit."""
    merges = delta_log.merges(run.table)
    return (merges[-1].landed - merges[0].landed) / (len(merges) - 1)
