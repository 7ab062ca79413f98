"""Column names and partition values that need quoting or escaping."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from harness.rows import assert_same
from harness.table import PEOPLE, Table, deletes, upserts

TEAMS = ["a b", "a/", "100%", "é", "a=b", "%20", "a+b", "x:y#z?", None]


def test_odd_column_names_round_trip(product, spark):
    names = ["userId", "1st", "z.z", "é", "select"]
    table = Table(product, schema=pa.schema({name: pa.int64() for name in ["id", *names]}))

    def rows(ids, offset):
        return [{"id": id} | dict.fromkeys(names, offset + id) for id in ids]

    table.apply(rows(range(10), 100), rows([2, 3], 200) + deletes(4))
    table.assert_readers_match_model()
    assert_same("Spark", spark.rows(table.path), table.model.rows)
    assert_same("Spark's filter", spark.rows(table.path, "`z.z` = 202"), rows([2], 200))


@pytest.mark.parametrize("name", ["a a", "a,b", "f(x)"])
def test_a_new_table_gets_column_mapping_if_a_name_needs_it(product, name):
    table = Table(product, schema=pa.schema({"id": pa.int64(), name: pa.int64()}))
    table.apply([{"id": 1, name: 5}, {"id": 2, name: 6}], [{"id": 1, name: 7}])
    table.assert_readers_match_model()


def members(name, per_team):
    """The first `per_team` rows of each team."""
    ids = range(per_team * len(TEAMS))
    return [row | {"team": TEAMS[row["id"] % len(TEAMS)]} for row in upserts(ids, name)]


def write_with_spark(spark, table, rows, vectors):
    def literal(value):
        return "NULL" if value is None else repr(value)

    values = ", ".join(f"({', '.join(map(literal, row.values()))})" for row in rows)
    spark.sql(
        f"""CREATE TABLE {{table}} USING delta PARTITIONED BY (team)
        TBLPROPERTIES (delta.enableDeletionVectors = {vectors})
        AS SELECT bigint(id) AS id, name, team FROM VALUES {values} AS v(id, name, team)""",
        table,
    )


@pytest.mark.parametrize(
    ("writer", "vectors"),
    [("us", "true"), ("us", "false"), ("Spark", "true"), ("Spark", "false"), ("delta-rs", "false")],
)
def test_odd_partition_values_survive_upserts(product, spark, writer, vectors):
    table = Table(product, "--partition-by", "team", "--enable-deletion-vectors", vectors)
    first = members("first", 4)
    if writer == "us":
        table.apply(first)
    elif writer == "Spark":
        write_with_spark(spark, table.path, first, vectors)
    else:
        write_deltalake(table.path, pa.Table.from_pylist(first, PEOPLE), partition_by=["team"])
    table.model.apply(first)
    first_paths = {add["path"] for add in table.actions("add")}

    table.apply(members("second", 1), members("third", 2), members("fourth", 3))

    # Readers match the two actions by their text, without decoding it.
    removed = {remove["path"] for remove in table.actions("remove")}
    assert first_paths <= removed <= {add["path"] for add in table.actions("add")}
    assert len(table.model.rows) == len(first)
    table.assert_readers_match_model()
    assert_same("Spark", spark.rows(table.path), table.model.rows)


def test_partition_values_of_other_types(product, spark):
    columns = {
        "day": (pa.date32(), date(2024, 2, 29)),
        "time": (pa.timestamp("us", "UTC"), datetime(2024, 2, 29, 23, 59, 58, 123456, UTC)),
        "amount": (pa.decimal128(10, 2), Decimal("12.50")),
        "flag": (pa.bool_(), True),
        "number": (pa.int32(), -7),
    }
    schema = pa.schema({"id": pa.int64()} | {name: kind for name, (kind, _) in columns.items()})
    values = {name: value for name, (_, value) in columns.items()}
    nulls = dict.fromkeys(columns)
    table = Table(product, "--partition-by", ",".join(columns), schema=schema)
    table.apply([{"id": id} | values for id in range(4)], [{"id": 1} | nulls, *deletes(2)])

    table.assert_readers_match_model()
    assert_same("Spark", spark.rows(table.path), table.model.rows)
