"""A workload on disk: the files of a base table, and a change file per commit."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from . import delta_log, process

OP = "op"
IS_DELETED = "_pixels_is_deleted"
DELETED_AT = "_pixels_deleted_at"
BUCKET = "_pixels_bucket_id"
BUCKETS = 128


@dataclass(frozen=True)
class Workload:
    benchmark: str | Path = "hybench"
    table: str = "savingaccount"
    rows: int = 10_000_000
    files: int = 10
    commits: int = 300
    changes: int = 10_000
    skew: bool = False

    def shrunk(self) -> "Workload":
        """The same shape, at a size that only shows that everything runs."""
        return replace(
            self,
            rows=self.rows // 500,
            files=max(2, self.files // 5),
            commits=min(self.commits, 6),
            changes=max(20, self.changes // 500),
        )

    def __str__(self) -> str:
        files = "one file" if self.files == 1 else f"{self.files:,} files"
        return (
            f"{self.rows:,} rows of `{self.table}` in {files}, "
            f"{self.commits:,} commits of {self.changes:,} changes"
            + (" on skewed keys" if self.skew else "")
        )


@dataclass(frozen=True)
class Dataset:
    workload: Workload
    key: list[str]
    base: Path
    changes: list[Path]
    soft_deletes: bool = False
    partition_by: tuple[str, ...] = ()
    feed: bool = False

    @property
    def schema(self) -> Any:
        """The table's columns, without those of soft deletes."""
        schema = pq.read_schema(self.changes[0])
        return schema.remove(schema.get_field_index(OP))

    def __str__(self) -> str:
        return str(replace(self.workload, commits=len(self.changes)))

    def first(self, commits: int) -> "Dataset":
        return replace(self, changes=self.changes[:commits])

    def after(self, commits: int) -> "Dataset":
        return replace(self, changes=self.changes[commits:])

    def create_table(self, table: Path, *, vectors: bool = True) -> Path:
        # Delta never changes a file, so hard links are as good as copies.
        shutil.copytree(self.base, table, copy_function=os.link)
        schema = self.schema
        if self.soft_deletes:
            schema = _add_soft_columns(schema.empty_table()).schema
        delta_log.create(table, schema, self.partition_by, vectors=vectors, feed=self.feed)
        return table


def generate(program: Path, workload: Workload, folder: Path) -> Dataset:
    options = process.flags(
        benchmark=workload.benchmark,
        table=workload.table,
        rows=workload.rows,
        files=workload.files,
        commits=workload.commits,
        changes=workload.changes,
        out=folder,
    )
    done = process.run([program, *options, *(["--skew"] if workload.skew else [])])
    changes = sorted((folder / "changes").glob("*.parquet"))
    return Dataset(workload, done.printed["key"].split(","), folder / "base", changes)


def with_soft_deletes(data: Dataset, folder: Path) -> Dataset:
    _rewrite(sorted(data.base.glob("*.parquet")), folder, _add_soft_columns)
    return replace(data, base=folder, soft_deletes=True)


def with_buckets(data: Dataset, folder: Path) -> Dataset:
    """One base file per Pixels bucket. Changes name their bucket, as peers cannot compute it."""
    (key,) = data.key

    def add_bucket(rows: Any) -> Any:
        return rows.append_column(BUCKET, pa.array(bucket_of(rows[key].to_numpy())))

    base = add_bucket(pq.read_table(data.base)).sort_by([(BUCKET, "ascending"), (key, "ascending")])
    ds.write_dataset(
        base.combine_chunks(),
        folder / "base",
        format="parquet",
        partitioning=[BUCKET],
        partitioning_flavor="hive",
        min_rows_per_group=1 << 20,
        preserve_order=True,
    )
    changes = _rewrite(data.changes, folder / "changes", add_bucket)
    return replace(data, base=folder / "base", changes=changes, partition_by=(BUCKET,))


def bucket_of(keys: npt.NDArray[np.int32]) -> npt.NDArray[np.int32]:
    """Pixels' bucket of an int key: MurmurHash3 (x86, 32 bits) of its big-endian bytes."""

    def rotate(words: Any, bits: int) -> Any:
        return (words << bits) | (words >> (32 - bits))

    block = keys.astype(">i4").view("<u4")
    state = rotate(rotate(block * 0xCC9E2D51, 15) * 0x1B873593, 13) * 5 + 0xE6546B64
    state ^= block.itemsize
    state = (state ^ (state >> 16)) * 0x85EBCA6B
    state = (state ^ (state >> 13)) * 0xC2B2AE35
    state ^= state >> 16
    return np.asarray(np.abs(state.view(np.int32)) % BUCKETS, np.int32)


def _add_soft_columns(rows: Any) -> Any:
    rows = rows.append_column(IS_DELETED, pa.repeat(False, len(rows)))
    return rows.append_column(DELETED_AT, pa.nulls(len(rows), pa.timestamp("us", "UTC")))


def _rewrite(files: list[Path], folder: Path, change: Callable[[Any], Any]) -> list[Path]:
    folder.mkdir(parents=True)
    for file in files:
        pq.write_table(change(pq.read_table(file)), folder / file.name)
    return [folder / file.name for file in files]
