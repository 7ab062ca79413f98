"""A database of one test on a real Postgres, and its mirror."""

import json
import subprocess
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare import process
from compare.postgres import ROLE, Postgres

from . import readers
from .product import GIVE_UP_SECONDS, Product

LOGICAL = ("--wal-level=logical", "--max-replication-slots=50", "--fsync=off")


@dataclass
class Database:
    server: Postgres
    name: str
    product: Product

    def url(self, user: str = ROLE) -> str:
        return self.server.url(self.name, user)

    @property
    def lake(self) -> Path:
        return self.product.scratch / "lake"

    def sql(self, script: str) -> str:
        return self.server.sql(script, self.name)

    def rows(self, table: str) -> list[Any]:
        return list(json.loads(self.sql(f"SELECT coalesce(json_agg(t), '[]') FROM {table} t")))

    def is_mirrored(self, table: str) -> bool:
        """For a table of types that JSON has. A column that the source has dropped may stay."""
        path, expected = self.lake / "public" / table, self.rows(f'"{table}"')
        if not (path / "_delta_log" / f"{1:020}.json").exists():
            return False
        rows = readers.duckdb(path)
        names = list(expected[0]) if expected else []
        found = sorted(json.dumps([row.get(name, "missing") for name in names]) for row in rows)
        return found == sorted(json.dumps(list(row.values())) for row in expected)

    def command(self, *more: process.Word) -> list[process.Word]:
        return ["replicate", "--source", self.url(), "--target-root", self.lake, *more]

    def catch_up(self, *more: process.Word, status: int = 0) -> subprocess.CompletedProcess[str]:
        command = self.command("--trigger-mode", "available-now", *more)
        return self.product.run(*command, status=status)

    def job(self, *more: process.Word) -> AbstractContextManager[process.Running]:
        return process.start([self.product.binary, *self.command(*more)])


def until(job: process.Running, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + GIVE_UP_SECONDS / 5
    while not condition():
        assert job.child.poll() is None and time.monotonic() < deadline, job.logged()
        time.sleep(0.1)
