"""HyBench's `transfer` from CSV into a new table."""

import os
import statistics
import sys
from pathlib import Path

from .. import check, peer_import, process
from ..bench import Bench
from ..engines import OURS
from ..results import MIB, Figure, Outcome, mebibytes
from .figures import speed as speed_against

RUNS = 3
COLUMNS = peer_import.SCHEMA.names


def speed(bench: Bench) -> Outcome:
    """Six million rows, against pyarrow's CSV reader feeding delta-rs."""
    file = _generate(bench, scale=1)
    ours = [_import(bench, file) for _ in range(RUNS)]
    expected = check.of_columns(ours[0][1], COLUMNS)
    seconds = statistics.median(run.seconds for run, _ in ours)
    busy = statistics.median(run.processor_seconds for run, _ in ours)
    figures = [
        Figure(f"{OURS} (whole process)", seconds, "s"),
        Figure("Floor if the disk took no time", busy / len(os.sched_getaffinity(0)), "s"),
        mebibytes(f"Peak resident memory, {OURS}", max(run.peak_bytes for run, _ in ours)),
    ]
    peer_seconds = []
    for mode in ("whole", "streamed"):
        name = f"pyarrow and delta-rs, file read {mode}"
        tables = [bench.new_path(mode) for _ in range(RUNS)]
        runs = [
            process.run([sys.executable, "-I", peer_import.__file__, mode, file, table])
            for table in tables
        ]
        check.require_equal(
            f"{name} against {OURS}", check.of_columns(tables[0], COLUMNS), expected
        )
        peer_seconds.append(statistics.median(float(run.printed["seconds"]) for run in runs))
        figures += [
            Figure(f"{name} (without start-up)", peer_seconds[-1], "s"),
            mebibytes(f"Peak resident memory, {name}", max(run.peak_bytes for run in runs)),
        ]
    figures.append(speed_against("the faster of the two", min(peer_seconds), seconds, at_least=1.5))
    return Outcome(f"{_describe(file, expected.rows)}; medians of {RUNS} runs", figures)


def memory(bench: Bench) -> Outcome:
    """Peak memory of an import of sixty million rows."""
    file = _generate(bench, scale=10)
    run, table = _import(bench, file)
    with file.open("rb") as text:
        lines = sum(block.count(b"\n") for block in iter(lambda: text.read(MIB), b""))
    check.require_equal("rows imported", check.of_columns(table, COLUMNS).rows, lines)
    figures = [
        Figure(f"{OURS} (whole process)", run.seconds, "s"),
        mebibytes("Peak resident memory", run.peak_bytes),
    ]
    return Outcome(_describe(file, lines), figures)


def _generate(bench: Bench, scale: float) -> Path:
    folder = bench.new_path("csv")
    scale = scale / 500 if bench.quick else scale
    options = process.flags(benchmark="hybench", scale=scale, tables="transfer", out=folder)
    process.run([bench.pixels_delta, "generate", *options])
    os.sync()
    return folder / "transfer.csv"


def _import(bench: Bench, file: Path) -> tuple[process.Finished, Path]:
    root = bench.new_path("lake")
    options = process.flags(
        benchmark="hybench", csv_root=file.parent, target_root=root, tables="transfer"
    )
    return process.run([bench.pixels_delta, "import", *options]), root / "transfer"


def _describe(file: Path, rows: int) -> str:
    return f"{rows:,} rows of `transfer` in {file.stat().st_size / MIB:,.0f} MiB of CSV"
