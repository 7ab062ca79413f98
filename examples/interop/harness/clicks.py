"""Rows for an Iceberg table, with values that partitions and filters can get wrong."""

from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from .rows import Row

SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "site": pa.string(),
        "at": pa.timestamp("us", "UTC"),
        "price": pa.decimal128(9, 2),
        "born": pa.date32(),
    }
)
SITES = ["a b", "a/b", "100%", "é#?", "..", None, "long" * 100]
FILTERS: dict[str, Callable[[Row], bool]] = {
    "true": bool,
    "site = 'a/b'": lambda row: row["site"] == "a/b",
    "site IS NULL": lambda row: row["site"] is None,
    "id = 7": lambda row: row["id"] == 7,
    "price < -3.00": lambda row: row["price"] < -3,
    "at < '1970-01-01T00:00:00+00:00'": lambda row: row["at"].year < 1970,
    "born = '1969-12-31'": lambda row: row["born"] == date(1969, 12, 31),
}


def clicks(ids: Iterable[int]) -> Any:
    """Times and numbers on both sides of zero, where transforms round."""
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    rows = [
        {
            "id": n,
            "site": SITES[n % len(SITES)],
            "at": epoch + timedelta(hours=12 * (n % 9 - 4), microseconds=n % 3 - 1),
            "price": Decimal(n % 11 - 5) + Decimal("0.25"),
            "born": date(1970, 1, 1) + timedelta(days=n % 5 - 2),
        }
        for n in ids
    ]
    return pa.Table.from_pylist(rows, SCHEMA)
