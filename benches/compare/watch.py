"""Follows a local table while a job writes it, and notes what its clean-up would erase."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .delta_log import Commit

Times = np.typing.NDArray[np.float64]


@dataclass(frozen=True)
class Merge:
    """A commit that applied changes. Deletes write no row, so they are not counted here."""

    landed: float
    parquet_bytes: int
    published: Times

    @property
    def waited(self) -> Times:
        return self.landed - self.published


@dataclass
class Watcher:
    table: Path
    merges: list[Merge] = field(default_factory=list)
    stored_bytes: int = 0
    stored_files: int = 0
    most_checkpoint_actions: int = 0
    _version: int = 0
    # The size and time of each file that has been seen, by name.
    _files: dict[str, tuple[int, float]] = field(default_factory=dict)

    def look(self) -> None:
        """Must be called more often than the table's retention."""
        while (commit := self._commit(self._version + 1)).path.exists():
            self._version += 1
            if commit.is_merge and (files := commit.new_files("add")):
                size = sum(file.stat().st_size for file in files)
                published = np.concatenate([_published(file) for file in files])
                self.merges.append(Merge(commit.landed, size, published))
        self.stored_bytes = self.stored_files = 0
        for entry in (*os.scandir(self.table), *os.scandir(self.table / "_delta_log")):
            with suppress(FileNotFoundError):
                if entry.name.endswith((".parquet", ".bin", ".json")):
                    self._note(entry)

    def written_since(self, time: float) -> int:
        return sum(size for size, written in self._files.values() if written > time)

    def _commit(self, version: int) -> Commit:
        return Commit(self.table / "_delta_log" / f"{version:020}.json")

    def _note(self, entry: os.DirEntry[str]) -> None:
        if entry.name not in self._files:
            self._files[entry.name] = (entry.stat().st_size, entry.stat().st_mtime)
            if ".checkpoint." in entry.name:
                actions = pq.read_metadata(entry.path).num_rows
                self.most_checkpoint_actions = max(self.most_checkpoint_actions, actions)
        self.stored_bytes += self._files[entry.name][0]
        self.stored_files += 1


def _published(file: Path) -> Times:
    """The simulator sets `freshness_ts` to the time at which it publishes a change."""
    times = pq.ParquetFile(file).read(["freshness_ts"])[0].cast(pa.timestamp("us"))
    return np.asarray(times.cast(pa.int64()).to_numpy() / 1e6)
