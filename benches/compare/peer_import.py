"""Loads `transfer.csv` with pyarrow and delta-rs, and prints the seconds, start-up left out.

peer_import.py whole|streamed CSV TABLE
"""

import sys
import time
from pathlib import Path

import pyarrow as pa
from deltalake import write_deltalake
from pyarrow import csv

TIME = pa.timestamp("us", "UTC")
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "sourceID": pa.int32(),
        "targetID": pa.int32(),
        "amount": pa.float32(),
        "type": pa.string(),
        "ts": TIME,
        "freshness_ts": TIME,
    }
)


def main(mode: str, file: str, table: str) -> None:
    with Path(file).open() as lines:
        fields = lines.readline().count(",") + 1
    options = {
        # Rows may lack the last column.
        "read_options": csv.ReadOptions(column_names=SCHEMA.names[:fields]),
        "convert_options": csv.ConvertOptions(
            # The file's times have no zone, and pyarrow adds one only in a cast.
            column_types={f.name: pa.timestamp("us") if f.type == TIME else f.type for f in SCHEMA},
            include_columns=SCHEMA.names,
            include_missing_columns=True,
            strings_can_be_null=True,
        ),
    }
    started = time.perf_counter()
    read = {"whole": csv.read_csv, "streamed": csv.open_csv}[mode]
    write_deltalake(table, read(file, **options).cast(SCHEMA))
    print(f"seconds={time.perf_counter() - started}")


if __name__ == "__main__":
    main(*sys.argv[1:])
