"""What column mapping and row tracking add to a commit, and what a drop or a rename takes."""

import shutil
import statistics

from .. import process
from ..bench import Bench
from ..datasets import Dataset, Workload
from ..engines import run_ours
from ..results import Figure, Outcome, milliseconds

ROUNDS = 5
# Each feature's property, and the most that a commit may cost with it against a plain one.
FEATURES = {
    "column mapping": ("delta.columnMapping.mode=name", 1.1),
    "row tracking": ("delta.enableRowTracking=true", 2),
}


def table_features(bench: Bench) -> Outcome:
    """Commits with column mapping and with row tracking, and `alter` at two sizes."""
    data = bench.standard
    flags: dict[str, list[str]] = {"plain": []}
    flags |= {name: ["--table-property", it] for name, (it, _) in FEATURES.items()}
    times: dict[str, list[float]] = {name: [] for name in flags}
    for _ in range(ROUNDS):
        for name, options in flags.items():
            run = run_ours(bench, data, *options)
            times[name].append(run.seconds_per_commit)
            shutil.rmtree(run.table)
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    figures = [milliseconds(f"Per commit, {name}", seconds) for name, seconds in medians.items()]
    for name, (_, at_most) in FEATURES.items():
        ratio = medians[name] / medians["plain"]
        figures.append(Figure(f"With {name}, against plain", ratio, "times", at_most=at_most))
    for sized in (bench.dataset(Workload(rows=100_000, commits=1)), data):
        measure = f"`alter` with a drop and a rename, {sized.workload.rows:,} rows"
        figures.append(milliseconds(measure, _alter_seconds(bench, sized)))
    return Outcome(f"{data}; medians of {ROUNDS} whole processes, run in turns", figures)


def _alter_seconds(bench: Bench, data: Dataset) -> float:
    dropped, renamed = [name for name in data.schema.names if name not in data.key][:2]
    steps = ["--drop", dropped, "--rename", f"{renamed}=other"]
    tables = [data.create_table(bench.new_path("altered")) for _ in range(ROUNDS)]
    runs = [process.run([bench.pixels_delta, "alter", table, *steps]) for table in tables]
    return statistics.median(run.seconds for run in runs)
