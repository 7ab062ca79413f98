"""Appends Arrow IPC files with PyIceberg, a commit each, and prints the seconds that each took."""

import sys
from typing import Any

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog

from . import timing

TABLE = "demo.rows"


def catalog(warehouse: object) -> Any:
    return SqlCatalog(
        "lake", uri=f"sqlite:///{warehouse}/catalog.db", warehouse=f"file://{warehouse}"
    )


def main(warehouse: str, *files: str) -> None:
    lake = catalog(warehouse)
    lake.create_namespace("demo")
    table = lake.create_table(TABLE, pa.ipc.open_file(files[0]).schema)
    timing.each("seconds", lambda file: table.append(pa.ipc.open_file(file).read_all()), files)


if __name__ == "__main__":
    main(*sys.argv[1:])
