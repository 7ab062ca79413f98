"""Statistics never hide a row: an outside reader's equality filter finds every value."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from harness import readers
from harness.rows import assert_same
from harness.table import Table, deletes


def decimals(precision, scale, *texts):
    pairs = [(Decimal(text), f"CAST('{text}' AS DECIMAL({precision}, {scale}))") for text in texts]
    return pa.decimal128(precision, scale), pairs


def doubles(*texts):
    return pa.float64(), [(float(text), f"CAST('{text}' AS DOUBLE)") for text in texts]


def strings(*texts):
    return pa.string(), [(text, f"'{text}'") for text in texts]


def timestamps(*texts):
    pairs = [(datetime.fromisoformat(text).replace(tzinfo=UTC), f"'{text}Z'") for text in texts]
    return pa.timestamp("us", "UTC"), pairs


# Each is one file, whose lowest and highest values a rounded or shortened bound would miss.
CASES = {
    "18-digits": decimals(18, 2, "1234567890123456.71", "9007199254740993.01"),
    "38-digits": decimals(38, 10, f"-{'1' * 28}.{'7' * 10}", f"{'9' * 27}8.{'0' * 9}1"),
    "38-whole-digits": decimals(38, 0, "9" * 37 + "7", "9" * 38),
    "nan": doubles("1.5", "NaN"),
    "infinity": doubles("-Infinity", "0.1", "Infinity"),
    "long-strings": strings("a" * 300 + "b", "z" * 300 + "y"),
    "long-strings-beyond-ascii": strings("é" * 100, "é" * 31 + "\U0010ffff" * 100),
    "microseconds": timestamps("1969-12-31T23:59:59.999001", "2024-02-29T12:00:00.000999"),
}


@pytest.mark.parametrize("case", CASES)
def test_an_equality_filter_finds_each_value(product, spark, case):
    kind, values = CASES[case]
    table = Table(product, schema=pa.schema({"id": pa.int64(), "v": kind}))
    rows = [{"id": id, "v": value} for id, (value, _) in enumerate(values)]
    # The delete makes a second Add for the file, which must carry sound statistics too.
    table.apply([*rows, *({"id": id, "v": None} for id in range(10, 30))], deletes(10))

    statistics = json.loads(table.actions("add")[-1]["stats"])
    assert statistics["minValues"]["id"] == 0, "without statistics nothing could be hidden"
    table.assert_readers_match_model()
    for row, (_, literal) in zip(rows, values, strict=True):
        where = f"v = {literal}"
        assert_same(f"Spark, where {where},", spark.rows(table.path, where), [row])
        assert_same(f"DuckDB, where {where},", readers.duckdb(table.path, where), [row])
        assert_same(f"delta-rs, where {where},", readers.delta_rs(table.path, where), [row])


def test_a_nan_inside_a_struct_is_found(product):
    schema = pa.schema({"id": pa.int64(), "s": pa.struct({"x": pa.float64()})})
    table = Table(product, schema=schema)
    table.apply([{"id": 1, "s": {"x": 1.0}}, {"id": 2, "s": {"x": float("nan")}}])
    assert [row["id"] for row in readers.duckdb(table.path, "s.x = 'NaN'::DOUBLE")] == [2]
