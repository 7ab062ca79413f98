"""The steady state: what a commit costs, and what it leaves readers to pay, beside every peer."""

import shutil
import statistics
from dataclasses import dataclass
from pathlib import Path

from .. import check, delta_log, floor, formats, history
from ..bench import Bench
from ..datasets import Dataset, Workload
from ..engines import DELTA_RS, OURS, SAIL, SPARK, Run, run_ours, run_peer
from ..results import Figure, Outcome, Point, mebibytes, milliseconds
from .figures import index_bytes, peer_time, speed

WORKLOAD = Workload(commits=1500)
PEER_RUN = 100
RUNS = 3

DELTA = "Delta writer"
LOOKS_UP = "other format that finds old rows as it writes"
APPENDS = "blind appender"
SPEED_TARGETS = {DELTA: 100, LOOKS_UP: None, APPENDS: 1.5}
OTHER_FORMATS = (
    ("Paimon with deletion vectors", LOOKS_UP, formats.paimon),
    ("DuckLake", LOOKS_UP, formats.ducklake),
    ("LakeSoul", APPENDS, formats.lakesoul),
)


@dataclass(frozen=True)
class Scan:
    """Seconds for our table at one version, and for a fresh table in turns with it."""

    ours: float
    fresh: float


def headline(bench: Bench) -> Outcome:
    """Commit and scan times over 1,500 commits, against Delta writers and other formats."""
    data = bench.shared(WORKLOAD)
    fresh = data.create_table(bench.new_path("fresh"))
    runs: list[Run] = []
    scans: list[Scan] = []
    for _ in range(RUNS):
        # Each table takes gigabytes, and one is enough to check the peers against.
        if runs:
            shutil.rmtree(runs[-1].table)
        runs.append(run_ours(bench, data))
        scans += _scans_throughout(bench, runs[-1].table, fresh)
    cold = statistics.median(run_ours(bench, data.first(1)).process.seconds for _ in range(RUNS))
    delta_points, delta_figures, written = _delta_writers(bench, runs[-1])
    other_points, other_figures = _other_formats(bench, data.first(PEER_RUN))
    peers = delta_points | other_points

    quickest, ours, slowest = sorted(runs, key=lambda run: run.process.seconds)
    commits, seconds = len(data.changes), ours.seconds_per_commit
    our_written = ours.per_commit(ours.bytes_written)
    fastest_delta = _fastest(peers, DELTA)
    figures = [
        milliseconds(
            f"Per commit, {OURS} (whole process, {commits:,} commits), median of {RUNS} runs",
            seconds,
        ),
        milliseconds("The fastest of those runs", quickest.seconds_per_commit),
        milliseconds("The slowest of those runs", slowest.seconds_per_commit),
        *floor.figures(runs[-1], bench.new_path("floor")),
        *_scan_figures(scans),
        *delta_figures,
        *other_figures,
        *(_lead(peers, kind, seconds) for kind in SPEED_TARGETS),
        milliseconds("One cold `apply` of one batch (whole process)", cold),
        Figure(
            f"Its speed against a warm merge by {fastest_delta}",
            peers[fastest_delta].commit_seconds / cold,
            "times",
            at_least=3,
        ),
        mebibytes(f"Written per commit, {OURS} (compaction included)", our_written),
        *(mebibytes(f"Written per commit, {name}", size) for name, size in written.items()),
        Figure("Bytes of delta-rs against ours", written[DELTA_RS.name] / our_written, "times", 40),
        index_bytes(ours, at_most=20),
        mebibytes(f"Peak resident memory, {OURS}", max(run.process.peak_bytes for run in runs)),
    ]
    our_point = Point(OURS, commits, seconds, statistics.median(scan.ours for scan in scans))
    return Outcome(str(data.workload), figures, {OURS: our_point} | peers)


def _scans_throughout(bench: Bench, table: Path, fresh: Path) -> list[Scan]:
    scans = []
    for version in history.sampled_versions(delta_log.commits(table)[-1].version):
        past = history.rebuild(table, version, bench.new_path("past"))
        scans.append(Scan(*check.scan_seconds_in_turns([past, fresh], 1 if bench.quick else 5)))
        shutil.rmtree(past)
    return scans


def _scan_figures(scans: list[Scan]) -> list[Figure]:
    ours, ratios = [scan.ours for scan in scans], [scan.ours / scan.fresh for scan in scans]
    sampled = f"DuckDB scan, {OURS} ({len(scans)} versions throughout the runs)"
    return [
        milliseconds("DuckDB scan, fresh table", statistics.median(scan.fresh for scan in scans)),
        milliseconds(f"{sampled}, median", statistics.median(ours)),
        milliseconds(f"{sampled}, worst", max(ours)),
        Figure("Scan time against fresh, median", statistics.median(ratios), "times", at_most=4),
        Figure("Scan time against fresh, worst", max(ratios), "times"),
    ]


def _delta_writers(
    bench: Bench, ours: Run
) -> tuple[dict[str, Point], list[Figure], dict[str, float]]:
    """Their points, their figures, and the bytes that each writes a commit."""
    few = bench.peer_commits
    points, figures, written = {}, [], {}
    for peer, timed in ((SAIL, max(few, PEER_RUN - 1)), (DELTA_RS, few), (SPARK, few)):
        run = run_peer(bench, peer, ours, timed)
        commits, scan = len(run.data.changes), check.scan_seconds(run.table)
        figures.append(peer_time(peer, run, few))
        if commits - 1 > few:
            figures.append(peer_time(peer, run))
        figures.append(milliseconds(f"DuckDB scan, {peer.name} (after {commits} commits)", scan))
        # A peer may slow down as vectors pile up or speed up as it warms: its better mean counts.
        better = min(run.warm_seconds(few), run.warm_seconds())
        points[peer.name] = Point(DELTA, commits, better, scan)
        written[peer.name] = run.per_commit(run.bytes_written)
    return points, figures, written


def _other_formats(bench: Bench, data: Dataset) -> tuple[dict[str, Point], list[Figure]]:
    points, figures, commits = {}, [], len(data.changes)
    for name, kind, run in OTHER_FORMATS:
        timing = run(bench, data)
        points[name] = Point(kind, commits, timing.warm_seconds, timing.scan_seconds)
        figures += [
            milliseconds(
                f"Per commit, {name} (warm mean of a run of {commits} commits)", timing.warm_seconds
            ),
            milliseconds(
                f"Scan by its own reader, {name} (after {commits} commits)", timing.scan_seconds
            ),
        ]
    return points, figures


def _fastest(peers: dict[str, Point], kind: str) -> str:
    of_kind = (name for name, point in peers.items() if point.kind == kind)
    return min(of_kind, key=lambda name: peers[name].commit_seconds)


def _lead(peers: dict[str, Point], kind: str, our_seconds: float) -> Figure:
    name = _fastest(peers, kind)
    against = f"the fastest {kind}, {name}"
    return speed(against, peers[name].commit_seconds, our_seconds, SPEED_TARGETS[kind])
