"""Runs of the peers that keep a keyed table in a format other than Delta, with their checks.

Each loads the base files, commits the change files, times the scan with its own reader, and
writes out the rows that this reader sees.
"""

import math
import os
import shutil
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from . import check, postgres, process
from .bench import Bench
from .datasets import Dataset
from .errors import BenchmarkError

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Timing:
    warm_seconds: float
    scan_seconds: float


def paimon(bench: Bench, data: Dataset) -> Timing:
    jars = bench.installed("paimon")
    java = shutil.which("java")
    if not java:
        raise BenchmarkError("java is not on PATH")
    program: process.Command = [java, "-Xmx6g", "-cp", jars / "*", HERE / "PeerPaimon.java"]
    return _run(bench, data, "paimon", program)


def ducklake(bench: Bench, data: Dataset) -> Timing:
    return _run(bench, data, "ducklake", _python_peer(bench, "ducklake"))


def lakesoul(bench: Bench, data: Dataset) -> Timing:
    program = _python_peer(bench, "lakesoul")
    with postgres.cluster() as catalog, catalog.running():
        catalog.sql((HERE / "lakesoul.sql").read_text())
        address = f"{postgres.HOST}:{catalog.port}/{postgres.DATABASE}"
        variables = {
            "LAKESOUL_PG_URL": f"jdbc:postgresql://{address}?stringtype=unspecified",
            "LAKESOUL_PG_USERNAME": postgres.ROLE,
            "LAKESOUL_PG_PASSWORD": catalog.password,
        }
        return _run(bench, data, "lakesoul", program, variables)


def _python_peer(bench: Bench, engine: str) -> process.Command:
    return [*process.peer(bench.installed(engine) / "bin/python", "peer_formats"), engine]


def _run(
    bench: Bench,
    data: Dataset,
    name: str,
    program: process.Command,
    variables: dict[str, str] | None = None,
) -> Timing:
    print(f"   {name}: {len(data.changes)} commits", file=sys.stderr)
    folder = bench.new_path(name)
    folder.mkdir()
    (key,) = data.key
    rows = folder / "rows.parquet"
    os.sync()
    arguments: process.Command = [folder, rows, key, check.SCANS, data.base, *data.changes]
    run = process.run([*program, *arguments], variables)
    printed = run.printed

    check.require_equal(
        f"{name} against the model", check.of_file(rows, data), check.of_model(data)
    )
    count, total = check.scan_answer(rows)
    check.require_equal(f"rows in the scan by {name}", int(printed["scan_rows"]), count)
    # The order of the additions differs.
    if not math.isclose(float(printed["scan_total"]), total, rel_tol=1e-9):
        raise BenchmarkError(f"the scan by {name} gave {printed['scan_total']}, not {total}")
    commits, scans = run.times(), run.times("scan_seconds")
    check.require_equal(f"commits by {name}", len(commits), len(data.changes))
    return Timing(statistics.mean(commits[1:]), statistics.median(scans))
