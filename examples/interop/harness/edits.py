"""Changes to a table's files, for states that Spark cannot be asked to produce."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from compare import delta_log

DAY_SECONDS = 24 * 60 * 60


@contextmanager
def editing(table: Path, version: int, kind: str) -> Iterator[list[dict[str, Any]]]:
    """Gives a commit's actions of one kind, and writes them back."""
    file = delta_log.commits(table)[version].path
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    yield [line[kind] for line in lines if kind in line]
    overwrite(file, "".join(json.dumps(line) + "\n" for line in lines).encode())
    # Spark would take the table's state from these summaries, and not from the log.
    for summary in file.parent.glob("[0-9]*.crc"):
        summary.unlink()


def record_offset(table: Path, stream: str, offset: int) -> None:
    """Commits only that."""
    file = table / "_delta_log" / f"{len(delta_log.commits(table)):020}.json"
    file.write_text(json.dumps({"txn": {"appId": stream, "version": offset}}) + "\n")


def overwrite(file: Path, content: bytes) -> None:
    """Drops Hadoop's checksum of the old content too."""
    file.write_bytes(content)
    file.with_name(f".{file.name}.crc").unlink(missing_ok=True)


def age(days: float, *files: Path) -> None:
    then = time.time() - days * DAY_SECONDS
    for file in files:
        os.utime(file, (then, then))


def age_log(table: Path, days: float, *versions: int) -> None:
    for version in versions:
        age(days, *table.glob(f"_delta_log/{version:020}.*"))


def age_removals(table: Path, days: float, version: int) -> None:
    with editing(table, version, "remove") as removals:
        for removal in removals:
            removal["deletionTimestamp"] -= int(days * DAY_SECONDS * 1000)
