"""A table that `apply` writes, with its model beside it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from compare import delta_log, process
from compare.datasets import OP

from . import readers
from .model import Model
from .product import Product
from .rows import Row, assert_same

PEOPLE = pa.schema({"id": pa.int64(), "name": pa.string(), "team": pa.string()})


def upserts(ids: Iterable[int], name: str) -> list[Row]:
    """Changes to `PEOPLE`. The team follows the name's length too, so that rows move."""
    return [{"id": id, "name": f"{name} {id}", "team": "abc"[(id + len(name)) % 3]} for id in ids]


def deletes(*ids: int) -> list[Row]:
    return [{"id": id, OP: "DELETE"} for id in ids]


class Table:
    """Its key is `id`. Every `apply` gets `flags`."""

    def __init__(self, product: Product, *flags: str, schema: Any = PEOPLE) -> None:
        self.product = product
        self.flags = flags
        self.schema = schema
        self.path: Path = product.new_path("table")
        self.model = Model(["id"])

    @property
    def version(self) -> int:
        return delta_log.commits(self.path)[-1].version

    def apply(self, *commits: list[Row]) -> None:
        """One process, and a commit for each list of changes."""
        files = [self.product.change_file(self.schema, changes) for changes in commits]
        target = process.flags(target_path=self.path, key="id", op_column=OP)
        self.product.run("apply", *target, *self.flags, *files)
        for changes in commits:
            self.model.apply(changes)

    def actions(self, kind: str) -> list[dict[str, Any]]:
        return actions(self.path, kind)

    def assert_readers_match_model(self) -> None:
        assert_same("pixels-delta", self.product.rows(self.path), self.model.rows)
        assert_same("delta-rs", readers.delta_rs(self.path), self.model.rows)
        assert_same("DuckDB", readers.duckdb(self.path), self.model.rows)


def actions(table: Path, kind: str) -> list[dict[str, Any]]:
    """Of the whole JSON log, oldest first."""
    return [action for commit in delta_log.commits(table) for action in commit.actions(kind)]


def has_vectors(table: Path) -> bool:
    return any(add.get("deletionVector") for add in actions(table, "add"))
