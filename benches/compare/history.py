"""A table as a reader would have found it while it was being written.

Time travel would not do: DuckDB then loads the latest snapshot too, and it starts from checkpoints
that came later than the version asked for. Nor would reading meanwhile, which slows the writer.
"""

import json
import math
import os
import shutil
from itertools import pairwise
from pathlib import Path

import pyarrow.parquet as pq

from . import delta_log

LOG = "_delta_log"
SAMPLES = 15
# Usual intervals, such as 10, divide this one.
CHECKPOINT_INTERVAL = 100


def sampled_versions(last: int) -> list[int]:
    """About `SAMPLES` versions at even steps, ending with `last`.

    A scan costs more the further it is from a checkpoint. So of the steps that give about so many
    versions, this takes one that shares no factor with the checkpoint interval, and that spreads
    them most evenly over it.
    """

    def unevenness(versions: range) -> tuple[int, int]:
        places = sorted(version % CHECKPOINT_INTERVAL for version in versions)
        around = [*places, places[0] + CHECKPOINT_INTERVAL]
        widest_gap = max(later - earlier for earlier, later in pairwise(around))
        return math.gcd(versions.step, CHECKPOINT_INTERVAL), widest_gap * len(places)

    steps = range(math.ceil(last / (SAMPLES + 2)), math.ceil(last / (SAMPLES - 2)) + 1)
    return sorted(min((range(last, 0, -step) for step in steps), key=unevenness))


def rebuild(table: Path, version: int, copy: Path) -> Path:
    """Makes `copy` what `table` was as `version` was written. Nothing may have been vacuumed.

    Later data files come along, since a reader opens only those that the log names. Linking moves
    a file's ctime, so this goes by mtime, and `Commit.landed` of `table` is void afterwards.
    """
    shutil.copytree(table, copy, copy_function=os.link, ignore=shutil.ignore_patterns(LOG))
    commits = [commit.path for commit in delta_log.commits(table) if commit.version <= version]
    now = (table / LOG / f"{version:020}.json").stat().st_mtime_ns
    checkpoints = [
        file
        for file in sorted((table / LOG).glob("*.checkpoint.parquet"))
        if _version_of(file) <= version and file.stat().st_mtime_ns <= now
    ]
    (copy / LOG).mkdir()
    for file in (*commits, *checkpoints):
        os.link(file, copy / LOG / file.name)
    if checkpoints:
        newest = checkpoints[-1]
        hint = {
            "version": _version_of(newest),
            "size": pq.read_metadata(newest).num_rows,
            "sizeInBytes": newest.stat().st_size,
        }
        (copy / LOG / "_last_checkpoint").write_text(json.dumps(hint))
    return copy


def _version_of(checkpoint: Path) -> int:
    return int(checkpoint.name.partition(".")[0])
