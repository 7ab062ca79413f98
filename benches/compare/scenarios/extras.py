"""The Iceberg sink and the SQL tables, which need a build of their own."""

import os
import statistics
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .. import check, peer_append, process
from ..bench import Bench
from ..results import Figure, Outcome, milliseconds
from .figures import speed

RUNS = 3


def iceberg(bench: Bench) -> Outcome:
    """Appends of 10,000 rows to Iceberg, against PyIceberg."""
    program = bench.built("examples/append")
    files, folder = [], bench.new_path("batches")
    folder.mkdir()
    for change in bench.standard.changes:
        rows = pq.read_table(change)
        files.append(folder / f"{change.stem}.arrow")
        with pa.ipc.new_file(files[-1], rows.schema) as file:
            file.write_table(rows)
    ours, theirs = bench.new_path("ours"), bench.new_path("theirs")
    theirs.mkdir()
    os.sync()
    our_seconds = process.run([program, ours, *files]).seconds / len(files)
    peer = process.peer(sys.executable, "peer_append")
    warm = process.run([*peer, theirs, *files]).times()[1:]
    check.require_equal("our table against PyIceberg's", _contents(ours), _contents(theirs))

    # PyIceberg slows down as manifests pile up, so its start is shown too.
    first = statistics.mean(warm[:10])
    figures = [
        milliseconds(
            f"Per commit, iceberg-sink (whole process, {len(files)} commits)", our_seconds
        ),
        milliseconds(f"Per commit, PyIceberg (warm, {len(warm)} commits)", statistics.mean(warm)),
        milliseconds("Per commit, PyIceberg (warm, its first 10)", first),
        speed("PyIceberg", statistics.mean(warm), our_seconds, at_least=2),
        speed("PyIceberg's first 10", first, our_seconds),
    ]
    remark = "SQLite catalog, local disk; we sync every file and PyIceberg does not"
    return Outcome(f"{len(files)} appends of {len(rows):,} rows. {remark}", figures)


def _contents(warehouse: Path) -> tuple[int, int]:
    rows = peer_append.catalog(warehouse).load_table(peer_append.TABLE).scan().to_arrow()
    return len(rows), pc.sum(rows["userID"]).as_py()


def sql_scan(bench: Bench) -> Outcome:
    """One column of a wide generated table, against all of them."""
    program = bench.built("examples/scan")
    count = 20_000 if bench.quick else 10_000_000

    def seconds(columns: str) -> float:
        runs = [process.run([program, "chbenchmark.stock", count, columns]) for _ in range(RUNS)]
        check.require_equal("rows scanned", int(runs[0].printed["rows"]), count)
        return statistics.median(run.seconds for run in runs)

    everything, text, number = seconds("*"), seconds("s_dist_01"), seconds("s_quantity")
    figures = [
        milliseconds("All 19 columns", everything),
        milliseconds("One text column", text),
        milliseconds("One integer column", number),
        Figure("The text column against all", 100 * text / everything, "%"),
        Figure("The integer column against all", 100 * number / everything, "%"),
    ]
    return Outcome(
        f"{count:,} generated rows of `stock` in DataFusion; medians of {RUNS} whole processes",
        figures,
    )
