"""What a table must hold, worked out with a plain map."""

from collections.abc import Iterable, Sequence
from typing import Any

from compare.datasets import IS_DELETED, OP

from .rows import Row, without


class Model:
    def __init__(self, key: Sequence[str], delete_mode: str = "hard") -> None:
        self.key = key
        self.delete_mode = delete_mode
        self._rows: dict[tuple[Any, ...], Row] = {}

    @property
    def rows(self) -> list[Row]:
        """In soft mode these have the flag, but not the time, which no model can know."""
        rows = self._rows.values()
        return list(rows) if self.delete_mode == "soft" else without(rows, IS_DELETED)

    def apply(self, changes: Iterable[Row]) -> None:
        """A row without an operation is an upsert."""
        for change in changes:
            row = dict(change)
            key = tuple(row[name] for name in self.key)
            if row.pop(OP, None) != "DELETE":
                self._rows[key] = row | {IS_DELETED: False}
            elif self.delete_mode == "hard":
                self._rows.pop(key, None)
            elif self.delete_mode == "soft" and key in self._rows:
                self._rows[key] = self._rows[key] | {IS_DELETED: True}
