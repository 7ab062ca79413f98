"""The outside readers that run inside Python."""

import json
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from compare import check

from .rows import Row


def delta_rs(
    table: Path | str, where: str = "true", storage: Mapping[str, str] | None = None
) -> list[Row]:
    # Only its SQL engine applies deletion vectors.
    opened = DeltaTable(table, storage_options=dict(storage or {}))
    found = QueryBuilder().register("t", opened).execute(f"SELECT * FROM t WHERE {where}")
    return list(pa.table(found.read_all()).to_pylist())


def delta_rs_feed(table: Path, starting_version: int = 0) -> list[Row]:
    return list(pa.table(DeltaTable(table).load_cdf(starting_version).read_all()).to_pylist())


def duckdb(table: Path, where: str = "true") -> list[Row]:
    with check.connect() as connection:
        found = connection.execute(f"FROM delta_scan(?) WHERE {where}", [str(table)])
        return list(found.to_arrow_table().to_pylist())


def column_types(table: Path) -> dict[str, str]:
    fields = json.loads(DeltaTable(table).schema().to_json())["fields"]
    return {field["name"]: field["type"] for field in fields}
