"""Rows as plain Python values, so that any two engines can be compared."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

Row = dict[str, Any]

SHOWN = 4


def assert_same(who: str, found: Iterable[Row], expected: Iterable[Row]) -> None:
    """Order does not count; repeats do."""
    have, want = Counter(map(_comparable, found)), Counter(map(_comparable, expected))
    assert want, "no rows are expected, so a reader that found nothing would pass"
    missing, extra = list((want - have).elements()), list((have - want).elements())
    assert not (missing or extra), (
        f"{who} lacks {len(missing)} of {want.total()} rows: {missing[:SHOWN]}\n"
        f"and has {len(extra)} others: {extra[:SHOWN]}"
    )


def without(rows: Iterable[Row], column: str) -> list[Row]:
    return [{name: value for name, value in row.items() if name != column} for row in rows]


def from_json_lines(text: str, types: Mapping[str, str]) -> list[Row]:
    """`types` holds the Delta type of each column. A column left out of a line is NULL."""
    lines = (json.loads(line, parse_float=Decimal) for line in text.splitlines())
    return [
        {name: _typed(line.get(name), types[name]) for name in {*types, *line}} for line in lines
    ]


def _typed(value: Any, delta_type: str) -> Any:
    if value is None:
        return None
    match delta_type.partition("(")[0]:
        case "float":
            return float(np.float32(value))
        case "double":
            return float(value)
        case "decimal":
            return Decimal(value)
        case "date":
            return date.fromisoformat(value)
        case "timestamp" | "timestamp_ntz":
            return datetime.fromisoformat(value)
        case _:
            return value


def _comparable(row: Row) -> tuple[tuple[str, Any], ...]:
    return tuple((name, _plain(row[name])) for name in sorted(row))


def _plain(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return "NaN"
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, dict):
        return _comparable(value)
    if isinstance(value, list):
        return tuple(map(_plain, value))
    if isinstance(value, datetime):
        # Spark returns times in its zone, UTC, without naming it.
        return (value.astimezone(UTC) if value.tzinfo else value).replace(tzinfo=None).isoformat()
    return value
