"""Logs that stray from the protocol, and that Spark opens all the same."""

import json

import pytest

from harness import edits
from harness.rows import assert_same
from harness.spark_table import FOUR_PEOPLE, SparkTable
from harness.table import deletes, upserts

CHANGES = upserts([1, 9], "ours") + deletes(2)


@pytest.fixture
def table(product, spark):
    """Writing a checkpoint reads the log once more, and Spark then depends on it."""
    return SparkTable(product, spark, "--table-property", "delta.checkpointInterval=1")


def we_read_and_write(table):
    table.start_model()
    shown = [{name: row[name] for name in table.schema.names} for row in table.preview()]
    assert_same("pixels-delta", shown, table.model.rows)
    table.merge_and_tidy(CHANGES)
    assert any(table.path.glob("_delta_log/*.checkpoint.parquet"))


def test_version_0_may_lack_a_schema(table):
    """Delta Live Tables starts a table so."""
    table.sql("CREATE TABLE {table} (placeholder INT) USING delta")
    table.sql(f"REPLACE TABLE {{table}} USING delta AS {FOUR_PEOPLE}")
    table.copy_from(table.path)
    with edits.editing(table.path, 0, "metaData") as (metadata,):
        del metadata["schemaString"]
    we_read_and_write(table)


def test_a_transaction_id_may_be_a_number(table):
    table.create()
    table.copy_from(table.path)
    with edits.editing(table.path, 0, "commitInfo") as (info,):
        info["txnId"] = 1234567890123
    we_read_and_write(table)


@pytest.mark.parametrize(
    "value", ["NULL", "named_struct('x', 1, 'y', NULL)"], ids=["column", "nested"]
)
def test_a_column_may_be_void(table, value):
    table.create(query=f"SELECT *, {value} AS odd FROM ({FOUR_PEOPLE})")
    # Spark itself fails when it is asked for that column.
    table.columns = "id, name, team"
    we_read_and_write(table)

    first, *_, last = (json.loads(it["schemaString"]) for it in table.actions("metaData"))
    assert '"void"' in json.dumps(first)
    assert last == first
