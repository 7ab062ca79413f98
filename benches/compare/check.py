"""DuckDB as the referee: it wrote none of the tables, and it reads them all."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import duckdb_extensions

from . import delta_log
from .datasets import DELETED_AT, IS_DELETED, OP, Dataset
from .errors import BenchmarkError

SCANS = 5
SCAN = "SELECT count(*), sum(balance) FROM {}"


@dataclass(frozen=True)
class Checksum:
    """Of a set of rows, whatever their order."""

    rows: int
    digest: int


def require_equal(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise BenchmarkError(f"{what}: found {found}, expected {expected}")


def of_columns(table: Path, columns: Sequence[str]) -> Checksum:
    return _checksum(_scan(table), _names(columns))


def of_table(table: Path, data: Dataset, version: int | None = None) -> Checksum:
    values = _names(data.schema.names)
    if data.soft_deletes:
        # Each engine takes the time of a delete from its own clock.
        values += f", {IS_DELETED}, {DELETED_AT} IS NOT NULL"
    return _checksum(_scan(table, version), values)


def of_file(file: Path, data: Dataset) -> Checksum:
    """Of a Parquet file into which a peer has read its table."""
    return _checksum(f"read_parquet({_text(file)})", _names(data.schema.names))


def of_model(data: Dataset) -> Checksum:
    """What the table must hold after every change, worked out from the input files alone."""
    key, values = _names(data.key), _names(data.schema.names)
    newest = f"QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY filename DESC) = 1"
    base = f"read_parquet({_text(data.base / '**/*.parquet')}, hive_types_autocast = false)"
    partitions = "".join(f", {name}::INTEGER AS {name}" for name in data.partition_by)
    stored = _names(name for name in data.schema.names if name not in data.partition_by)
    rows = f"""(
        WITH changes AS (FROM read_parquet({_list(data.changes)}, filename = true)),
        upserts AS (FROM changes WHERE {OP} <> 'DELETE' {newest}),
        last_ops AS (SELECT {key}, {OP} FROM changes {newest}),
        ever AS (
            SELECT {stored}{partitions} FROM {base} ANTI JOIN upserts USING ({key})
            UNION ALL BY NAME SELECT {values} FROM upserts
        )
        SELECT {values}, coalesce({OP} = 'DELETE', false) AS deleted
        FROM ever LEFT JOIN last_ops USING ({key})
    )"""
    if data.soft_deletes:
        return _checksum_once(rows, f"{values}, deleted, deleted")
    return _checksum_once(f"{rows} WHERE NOT deleted", values)


def of_feed(table: Path, data: Dataset) -> Checksum:
    """The change files of as many merges as `data` has."""
    merges = delta_log.merges(table)[: len(data.changes)]
    files = [file for merge in merges for file in merge.new_files("cdc")]
    if not files:
        raise BenchmarkError(f"the feed of {table} is on, but its merges wrote no change files")
    return _checksum(f"read_parquet({_list(files)})", _names([*data.schema.names, "_change_type"]))


def selected(expression: str, table: Path) -> Any:
    return _row(f"SELECT {expression} FROM {_scan(table)}")[0]


def repeated_keys(table: Path, key: Sequence[str]) -> int:
    return int(_row(f"SELECT count(*) - count(DISTINCT ({_names(key)})) FROM {_scan(table)}")[0])


def scan_seconds(table: Path, scans: int = SCANS) -> float:
    """The median time to total `savingaccount`'s balances, the reading of the log included.

    A light query shows the cost of vectors and small files; a heavy one would hide it.
    """
    return scan_seconds_of(_scan(table), connect, scans)


def scan_seconds_of(
    source: str, connect: Callable[[], duckdb.DuckDBPyConnection], scans: int = SCANS
) -> float:
    times = []
    for _ in range(scans):
        with connect() as connection:
            started = time.perf_counter()
            connection.execute(SCAN.format(source)).fetchall()
            times.append(time.perf_counter() - started)
    return statistics.median(times)


def scan_seconds_in_turns(tables: Sequence[Path], turns: int) -> list[float]:
    """The median for each table. They take turns, since the machine's speed drifts."""
    times = [[scan_seconds(table, scans=1) for table in tables] for _ in range(turns)]
    return [statistics.median(of_one) for of_one in zip(*times, strict=True)]


def scan_answer(file: Path) -> tuple[int, float]:
    """What the timed query must give for the rows of a Parquet file."""
    count, total = _row(SCAN.format(f"read_parquet({_text(file)})"))
    return count, total


def _checksum(source: str, values: str) -> Checksum:
    # hash(a, b) mixes its arguments only weakly; the outer hash keeps errors from cancelling.
    return Checksum(*_row(f"SELECT count(*), coalesce(sum(hash(hash({values}))), 0) FROM {source}"))


# The input files never change, and many runs are checked against the same ones.
_checksum_once = cache(_checksum)


def _row(query: str) -> tuple[Any, ...]:
    with connect() as connection:
        (row,) = connection.execute(query).fetchall()
        return row


def connect() -> duckdb.DuckDBPyConnection:
    """A connection serves one query, so that no cache or memory outlives it."""
    _install_delta()
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    return connection.execute("LOAD delta; SET enable_progress_bar = false")


@cache
def _install_delta() -> None:
    duckdb_extensions.import_extension("delta")


def _scan(table: Path, version: int | None = None) -> str:
    at = "" if version is None else f", version = {version}"
    return f"delta_scan({_text(table)}{at})"


def _names(columns: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def _list(paths: Iterable[Path]) -> str:
    return f"[{', '.join(map(_text, paths))}]"


def _text(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"
