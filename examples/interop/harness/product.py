"""The pixels-delta binary, run as a user runs it."""

import itertools
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from compare import process
from compare.datasets import OP

from . import readers
from .rows import Row, from_json_lines

# Only so that a hang fails its test instead of the whole run.
GIVE_UP_SECONDS = 300

FEED_COLUMNS = {
    "_change_type": "string",
    "_commit_version": "long",
    "_commit_timestamp": "timestamp",
}


@dataclass
class Product:
    binary: Path
    scratch: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    # Both streams of every command so far.
    transcript: str = ""
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    def run(self, *words: process.Word, status: int | None = 0) -> subprocess.CompletedProcess[str]:
        """With `status=None` it may either succeed or refuse."""
        command = [str(word) for word in (self.binary, *words)]
        done = subprocess.run(
            command,
            capture_output=True,
            text=True,
            env=process.environment(self.variables),
            timeout=GIVE_UP_SECONDS,
        )
        self.transcript += done.stdout + done.stderr
        assert done.returncode in ((0, 1) if status is None else (status,)), (
            f"`{' '.join(command)}` exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
        return done

    def new_path(self, name: str) -> Path:
        return self.scratch / f"{next(self._numbers)}-{name}"

    def change_file(self, schema: Any, changes: Iterable[Row]) -> Path:
        """A row without an operation is an insert."""
        file = self.new_path("changes.parquet")
        rows = [{OP: "INSERT"} | change for change in changes]
        pq.write_table(pa.Table.from_pylist(rows, schema.append(pa.field(OP, pa.string()))), file)
        return file

    def rows(self, table: Path) -> list[Row]:
        printed = self.run("preview", table, "all", "--format", "jsonl").stdout
        return from_json_lines(printed, readers.column_types(table))

    def feed(self, table: Path, *bounds: process.Word) -> list[Row]:
        bounds = bounds or ("--starting-version", 0)
        printed = self.run("changes", table, *bounds, "--format", "jsonl").stdout
        return from_json_lines(printed, readers.column_types(table) | FEED_COLUMNS)


def as_flags(options: Mapping[str, str]) -> list[str]:
    return [word for item in options.items() for word in ("--storage-option", "=".join(item))]
