"""A billion serial keys under a memory limit, and the time that a restart takes."""

import os
import shutil
import sys

from .. import check, delta_log
from ..bench import MEMORY_LIMIT_MIB, Bench
from ..datasets import Workload
from ..engines import OURS, apply
from ..errors import BenchmarkError
from ..results import Figure, Outcome, mebibytes, milliseconds

ROWS = 1_000_000_000
FILE_ROWS = 1_000_000
COMMITS = 300
# `apply` builds no index for a single file, so one commit would not show a restart.
COMMITS_AFTER_RESTART = 2
# For the change files, what the commits write, and an index in temporary files.
SPARE_DISK_BYTES = 8 << 30


def billion(bench: Bench) -> Outcome:
    """A billion rows in 1 GiB, and a restart. Fewer rows if 31 GB of disk are not free."""
    workload = _workload(bench)
    data = bench.dataset(workload)
    table = data.create_table(bench.new_path("table"))
    commits = len(data.changes) - COMMITS_AFTER_RESTART
    print(f"   {OURS}: {commits} commits, then a restart", file=sys.stderr)
    os.sync()
    limit = ("--memory-limit", f"{MEMORY_LIMIT_MIB}MiB")
    first = apply(bench, data.first(commits), str(table), *limit)
    second = apply(bench, data.after(commits), str(table), *limit)

    landed = [merge.landed for merge in delta_log.merges(table)]
    check.require_equal(f"merges by {OURS}", len(landed), len(data.changes))
    # Both sides stream the table's rows. Only the changes are held in memory.
    check.require_equal(
        f"{OURS} against the model", check.of_table(table, data), check.of_model(data)
    )
    figures = [
        milliseconds(
            f"Per commit, {OURS} (whole process, {commits} commits)", first.seconds / commits
        ),
        milliseconds(
            "Between commits once started", (landed[commits - 1] - landed[0]) / (commits - 1)
        ),
        Figure("From the start to the first commit", landed[0] - first.started, "s"),
        Figure("From a restart to its first commit", landed[commits] - second.started, "s"),
        mebibytes("Peak resident memory", first.peak_bytes, MEMORY_LIMIT_MIB),
        mebibytes("Peak resident memory after the restart", second.peak_bytes, MEMORY_LIMIT_MIB),
    ]
    remark = "" if workload.rows == ROWS else ". The disk had no room for more rows"
    return Outcome(f"{data.first(commits)}, with `{' '.join(limit)}`{remark}", figures)


def files_that_fit(free_bytes: int, row_bytes: float) -> int:
    files = int((free_bytes - SPARE_DISK_BYTES) / (row_bytes * FILE_ROWS))
    if files < 1:
        raise BenchmarkError(f"only {free_bytes:,} bytes of disk are free; see --work")
    return min(files, ROWS // FILE_ROWS)


def _workload(bench: Bench) -> Workload:
    sample = bench.standard
    row_bytes = sum(file.stat().st_size for file in sample.base.iterdir()) / sample.workload.rows
    files = files_that_fit(shutil.disk_usage(bench.work).free, row_bytes)
    return Workload(rows=files * FILE_ROWS, files=files, commits=COMMITS + COMMITS_AFTER_RESTART)
