"""Inputs that strain a small memory limit, and the usual limit on descriptors."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv

from .. import check, process
from ..bench import Bench
from ..datasets import BUCKET, OP, Workload
from ..results import Figure, Outcome, mebibytes
from .shapes import UUID_DEFINITIONS

LIMIT_MIB = 256
DESCRIPTORS = 1024
COLUMNS = 500

Runs = Iterator[tuple[str, process.Finished]]


def limited(bench: Bench) -> Outcome:
    """Peak memory and time of each command on a hard input, at a limit of 256 MiB."""
    figures = []
    for case in (_many_files, _repeated_keys, _buckets, _many_columns):
        for name, run in case(bench):
            figures += [mebibytes(name, run.peak_bytes, LIMIT_MIB), Figure(name, run.seconds, "s")]
    return Outcome(f"`--memory-limit {LIMIT_MIB}MiB` and `ulimit -n {DESCRIPTORS}`", figures)


def _run(bench: Bench, command: str, *words: process.Word) -> process.Finished:
    shell = ["/bin/sh", "-c", f'ulimit -n {DESCRIPTORS} && exec "$@"', "sh"]
    limit = process.flags(memory_limit=f"{LIMIT_MIB}MiB")
    return process.run([*shell, bench.pixels_delta, command, *limit, *words])


def _many_files(bench: Bench) -> Runs:
    data = bench.dataset(Workload(UUID_DEFINITIONS, "uuidaccount", 5_750_000, 2300, commits=10))
    table = data.create_table(bench.new_path("table"))
    flags = process.flags(target_path=table, key=",".join(data.key), op_column=OP)
    run = _run(bench, "apply", *flags, *data.changes)
    check.require_equal("the table", check.of_table(table, data), check.of_model(data))
    yield f"`apply` to {data.workload.rows:,} UUID keys in {data.workload.files:,} files", run


def _repeated_keys(bench: Bench) -> Runs:
    data = bench.dataset(Workload(UUID_DEFINITIONS, "uuidaccount", 8_000_000, 8, commits=1))
    first = min(data.base.glob("*.parquet"))
    os.link(first, first.with_stem("again"))
    table = data.create_table(bench.new_path("table"))
    key, keys = ",".join(data.key), f"{data.workload.rows:,} UUID keys"
    yield (
        f"`optimize --dedupe` of {keys}",
        _run(bench, "optimize", "--dedupe", key, "--keep-any", table),
    )
    check.require_equal("rows", check.of_columns(table, data.key).rows, data.workload.rows)
    yield f"`check-pk` of {keys}", _run(bench, "check-pk", "--key", key, table)


def _buckets(bench: Bench) -> Runs:
    for thirds in (1, 2, 3):
        folder, root = bench.new_path("csv"), bench.new_path("lake")
        scale = thirds / (1500 if bench.quick else 3)
        generate = process.flags(scale=scale, tables="transfer", out=folder)
        process.run([bench.pixels_delta, "generate", *generate])
        flags = process.flags(
            csv_root=folder, target_root=root, tables="transfer", partition_by=BUCKET
        )
        run = _run(bench, "import", *flags)
        rows = check.of_columns(root / "transfer", ["id"]).rows
        yield f"`import` of {rows:,} rows into 128 partitions", run


def _many_columns(bench: Bench) -> Runs:
    rows = 200 if bench.quick else 100_000
    folder, root = bench.new_path("csv"), bench.new_path("lake")
    definitions = _write_wide_table(folder, rows)
    flags = process.flags(benchmark=definitions, csv_root=folder, target_root=root)
    size = f"{rows:,} rows of {COLUMNS} columns"
    yield f"`import` of {size}", _run(bench, "import", *flags)
    # A deleted row in each file makes `optimize` rewrite them all.
    deletes = folder / "deletes.csv"
    deletes.write_text(f"c0,{OP}\n" + "".join(f"{key},d\n" for key in range(0, rows, 100)))
    target = process.flags(target_path=root / "wide")
    process.run([bench.pixels_delta, "apply", *target, "--op-column", OP, deletes])
    yield f"`optimize` of {size}", _run(bench, "optimize", root / "wide")
    check.require_equal("rows", check.of_columns(root / "wide", ["c0"]).rows, rows - rows // 100)


def _write_wide_table(folder: Path, rows: int) -> Path:
    """Writes `wide.csv` and returns its definitions file. Every other column is text."""
    numbers = np.random.default_rng(1).integers(1 << 40, size=(COLUMNS, rows))
    numbers[0] = np.arange(rows)
    names = [f"c{at}" for at in range(COLUMNS)]
    folder.mkdir()
    options = csv.WriteOptions(include_header=False)
    csv.write_csv(pa.table(list(numbers), names), folder / "wide.csv", options)
    schema = ",".join(f"{name}:{('long', 'string')[at % 2]}" for at, name in enumerate(names))
    definitions = folder / "wide.properties"
    definitions.write_text(
        "tables=wide\ntable.wide.file=wide.csv\ntable.wide.delimiter=,\n"
        f"table.wide.primary-keys=c0\ntable.wide.schema={schema}\n"
    )
    return definitions
