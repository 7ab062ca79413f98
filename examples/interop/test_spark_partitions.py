"""Partition values that Spark spelt keep their meaning, and Spark understands ours."""

from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from harness.rows import assert_same
from harness.spark_table import SparkTable
from harness.table import deletes

# As Delta did before 3.3, Spark then writes the local time, and names no zone.
SHANGHAI = {
    "spark.sql.session.timeZone": "Asia/Shanghai",
    "spark.databricks.delta.write.utcTimestampPartitionValues": "false",
}
NAMES = pa.schema({"id": pa.int64(), "name": pa.string()})

# The type, a value in SQL, and how Spark spells it in the log.
KINDS = {
    "timestamp": (pa.timestamp("us", "UTC"), "timestamp'2024-01-01'", "2024-01-01 00:00:00"),
    "binary": (pa.binary(), "X'6162'", "ab"),
    "decimal": (pa.decimal128(20, 8), "CAST(0 AS DECIMAL(20, 8))", "0E-8"),
}


def partitioned(product, spark, kind, vectors=False):
    """One partition of two files."""
    arrow_type, literal, _ = KINDS[kind]
    table = SparkTable(product, spark, schema=NAMES.append(pa.field("slot", arrow_type)))
    table.create(
        f"PARTITIONED BY (slot) TBLPROPERTIES (delta.enableDeletionVectors = {vectors})",
        f"SELECT id, 'first' AS name, {literal} AS slot FROM range(0, 4, 1, 2)",
    )
    table.start_model()
    return table


@pytest.mark.parametrize("vectors", [True, False], ids=["compaction", "rewrite"])
@pytest.mark.parametrize("kind", KINDS)
def test_moved_rows_keep_their_partition_values(product, spark, kind, vectors):
    with spark.using(SHANGHAI):
        table = partitioned(product, spark, kind, vectors)
        table.merge_and_tidy(deletes(0))

    assert table.actions("commitInfo")[-1]["operation"] == "OPTIMIZE"
    assert {add["partitionValues"]["slot"] for add in table.actions("add")} == {KINDS[kind][2]}


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("binary", [b"ab", b"6162", "é".encode(), b"\x01/%", None]),
        ("decimal", [*map(Decimal, ["0", "0.00000012", "-100", "1.5"]), None]),
    ],
    ids=["binary", "decimal"],
)
def test_spark_reads_the_partition_values_of_our_upserts(product, spark, kind, values):
    table = partitioned(product, spark, kind)
    # A file without the column leaves the row in its partition.
    table.schema, whole = NAMES, table.schema
    renamed = next(row for row in table.model.rows if row["id"] == 0) | {"name": "renamed"}
    table.apply([renamed])

    table.schema = whole
    table.merge_and_tidy([{"id": id, "name": "new", "slot": v} for id, v in enumerate(values, 3)])


def test_bytes_that_no_partition_value_can_spell_are_refused(product, spark):
    """Spark takes a value's UTF-8 for its bytes."""
    table = partitioned(product, spark, "binary")
    change = {"id": 9, "name": "new", "slot": b"\xff\x80"}
    assert "slot" in table.refusal(*table.apply_command([change]))


def test_an_upsert_cannot_keep_a_partition_time_of_unknown_zone(product, spark):
    with spark.using(SHANGHAI):
        table = partitioned(product, spark, "timestamp")
        table.schema, whole = NAMES, table.schema
        assert "slot" in table.refusal(*table.apply_command([{"id": 0, "name": "renamed"}]))

        table.schema = whole
        table.merge_and_tidy([{"id": 0, "name": "new", "slot": datetime(2024, 6, 1, tzinfo=UTC)}])


def test_an_upsert_keeps_a_partition_time_that_names_its_zone(product, spark):
    table = partitioned(product, spark, "timestamp")
    assert table.actions("add")[0]["partitionValues"]["slot"].endswith("Z")
    table.schema = NAMES
    table.apply([table.model.rows[0] | {"name": "renamed"}])
    with spark.using(SHANGHAI):
        assert_same("Spark in Shanghai", table.spark_rows(), table.model.rows)
