"""The merge scenarios that have targets."""

from dataclasses import replace

from .. import check, delta_log
from ..bench import Bench
from ..datasets import Dataset, Workload
from ..engines import DELTA_RS, OURS, PEERS, SAIL, SPARK, Run, run_ours, run_peer
from ..results import Figure, Outcome, mebibytes, milliseconds
from .figures import our_time, peer_time, speed

SHORT_RUN = 100
REPEATS = 3
LARGE_PEER_COMMITS = 2
MEMORY_LIMIT_MIB = 1024


def headline(bench: Bench) -> Outcome:
    """The standard workload against Sail, delta-rs and Delta on Spark."""
    data, few = bench.standard, bench.peer_commits
    ours = _median_run(bench, data)
    short = _median_run(bench, data.first(SHORT_RUN))
    cold = _median_run(bench, data.first(1)).process.seconds
    fresh_scan = check.scan_seconds(data.create_table(bench.new_path("fresh")))
    scan = check.scan_seconds(ours.table)

    runs = {
        SAIL: run_peer(bench, SAIL, ours, max(few, SHORT_RUN - 1)),
        DELTA_RS: run_peer(bench, DELTA_RS, ours, few),
        SPARK: run_peer(bench, SPARK, ours, few),
    }
    # A peer may slow down as vectors pile up or speed up as it warms: its better mean counts.
    timed = {peer: min(few, None, key=run.warm_seconds) for peer, run in runs.items()}
    warm = {peer: run.warm_seconds(timed[peer]) for peer, run in runs.items()}
    fastest = min(warm, key=lambda peer: warm[peer])
    written = {peer: run.per_commit(run.bytes_written) for peer, run in runs.items()}
    our_written = ours.per_commit(ours.bytes_written)
    index = int(ours.process.printed["index_bytes"]) / int(ours.process.printed["index_keys"])

    figures = [
        our_time(ours),
        our_time(short),
        *(peer_time(peer, run, few) for peer, run in runs.items()),
        peer_time(SAIL, runs[SAIL]),
        speed(f"the fastest peer, {fastest.name}", warm[fastest], ours.seconds_per_commit, 40),
        speed(
            f"the fastest peer, first {len(short.data.changes)} commits",
            min(run.warm_seconds() for run in runs.values()),
            short.seconds_per_commit,
            15,
        ),
        milliseconds("One cold `apply` of one batch (whole process)", cold),
        Figure("Its speed against that peer's warm merge", warm[fastest] / cold, "times", 3),
        milliseconds("DuckDB scan, fresh table", fresh_scan),
        milliseconds("DuckDB scan, after our commits", scan),
        Figure("Scan time against fresh", scan / fresh_scan, "times", at_most=5),
        mebibytes(f"Written per commit, {OURS} (compaction included)", our_written),
        *(mebibytes(f"Written per commit, {peer.name}", size) for peer, size in written.items()),
        Figure("Bytes of delta-rs against ours", written[DELTA_RS] / our_written, "times", 40),
        Figure("Index memory per key", index, "bytes", at_most=20),
        mebibytes(f"Peak resident memory, {OURS}", ours.process.peak_bytes),
    ]
    seconds = {OURS: ours.seconds_per_commit} | {peer.name: time for peer, time in warm.items()}
    return Outcome(str(data.workload), figures, {name: s * 1000 for name, s in seconds.items()})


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
    """The cost of the change data feed, and the peers with theirs on."""
    data = bench.standard.first(SHORT_RUN)
    off = run_ours(bench, data)
    on = run_ours(bench, replace(data, feed=True))
    runs = {peer: run_peer(bench, peer, on, bench.peer_commits) for peer in (DELTA_RS, SPARK)}
    fastest = min(runs, key=lambda peer: runs[peer].warm_seconds())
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
    ]
    return Outcome(f"{data}. Sail refuses to write to a table with a feed", figures)


def _median_run(bench: Bench, data: Dataset) -> Run:
    runs = [run_ours(bench, data) for _ in range(REPEATS)]
    return sorted(runs, key=lambda run: run.process.seconds)[REPEATS // 2]


def _commit_interval(run: Run) -> float:
    """Leaves out start-up and the index build, to tell them apart from the cost of a commit."""
    merges = delta_log.merges(run.table)
    return (merges[-1].landed - merges[0].landed) / (len(merges) - 1)
