"""The shop's steps, and a comparison of a lake with what Postgres had after each."""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from . import readers
from .rows import Row

FOLDER = Path(__file__).parent.parent / "shop"
STEPS = sorted(file.stem for file in (FOLDER / "sql").iterdir())
KEYS = {"customers": ["id"], "orders": ["id"], "order_lines": ["order_id", "line"]}


def assert_mirrored(lake: Path, step: str) -> None:
    for table in KEYS:
        for read in (readers.duckdb, readers.delta_rs):
            assert_true(table, read(lake / "public" / table), step)


def assert_true(table: str, rows: list[Row], step: str) -> None:
    """A column that the source has dropped may still be there."""
    truth = json.loads((FOLDER / "truth" / f"{step}.json").read_text(), parse_float=Decimal)
    key = KEYS[table]
    expected = {str([row[name] for name in key]): row for row in truth[table]}
    assert sorted(str([row[name] for name in key]) for row in rows) == sorted(expected)
    for row in rows:
        for name, true in expected[str([row[name] for name in key])].items():
            assert row[name] == _like(row[name], true, name), (step, table, name, row)


def _like(stored: Any, true: Any, name: str) -> Any:
    """`true`, which is from Postgres's JSON, in the type of `stored`."""
    if name == "prefs" and stored is not None:
        return stored if json.loads(stored) == true else true
    if stored is None or true is None:
        return true
    if name == "rate":
        return stored if Decimal(stored) == true else true
    match stored, true:
        case datetime(), _:
            return datetime.fromisoformat(true)
        case date(), _:
            return date.fromisoformat(true)
        case bytes(), _:
            return bytes.fromhex(true.removeprefix("\\x"))
        case float(), _:
            return float(true)
        case int(), str():
            days, _, clock = true.rpartition(" day ")
            hours, minutes, seconds = map(float, clock.split(":"))
            span = timedelta(days=int(days or 0), hours=hours, minutes=minutes, seconds=seconds)
            return span // timedelta(microseconds=1)
    return true
