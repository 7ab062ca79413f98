"""Table properties and protocols that Spark set are honoured, or the table is refused."""

import json

import pyarrow as pa
import pytest

from compare import process
from harness import edits, readers
from harness.rows import assert_same
from harness.spark_table import SparkTable
from harness.stream import serving
from harness.table import deletes, upserts

EXPIRING = (
    "TBLPROPERTIES (delta.setTransactionRetentionDuration = 'interval 0 seconds',"
    " delta.checkpointInterval = 1)"
)


def test_remembered_deletes_outlast_sparks_expiry_of_transactions(product, spark):
    table = SparkTable(product, spark)
    table.create(EXPIRING)
    product.run(*table.apply_command([{**deletes(2)[0], "name": "z"}], "--sequence-column", "name"))
    table.sql("INSERT INTO {table} VALUES (7, 'spark', 'a')")
    assert list(table.path.glob(f"_delta_log/{table.version:020}.checkpoint*"))
    late = product.run(*table.apply_command(upserts([2], "late")))
    assert "late_changes=1" in late.stdout
    assert sorted(row["id"] for row in table.spark_rows()) == [0, 1, 3, 7]


def test_offsets_outlast_sparks_expiry_of_transactions(product, spark):
    table = SparkTable(product, spark)
    table.create(
        EXPIRING,
        """SELECT 1 AS accountID, 1 AS userID, float(0) AS balance, 0 AS Isblocked,
            timestamp_seconds(0) AS ts, timestamp(NULL) AS freshness_ts""",
    )
    serve = process.flags(benchmark="hybench", tables="savingaccount", rows=10, changes=10)
    merge = process.flags(
        table="savingaccount", target_path=table.path, trigger_mode="available-now"
    )
    with serving(product, serve) as (_, source):
        product.run("merge", *source, *merge)
        table.sql("INSERT INTO {table} (accountID) VALUES (-1)")
        assert list(table.path.glob(f"_delta_log/{table.version:020}.checkpoint*"))
        # A table without the offset would be refused, as its spool has released those changes.
        assert "changes=0" in product.run("merge", *source, *merge).stdout.splitlines()


@pytest.mark.parametrize(("reader", "writer"), [(1, 5), (2, 5), (1, 6)])
def test_in_commit_timestamps_give_a_valid_protocol(product, spark, reader, writer):
    table = SparkTable(product, spark, "--table-property", "delta.enableInCommitTimestamps=true")
    table.create()
    # Asked for (1, 5), Spark writes (1, 4).
    table.copy_from(table.path)
    with edits.editing(table.path, 0, "protocol") as (protocol,):
        protocol.update(minReaderVersion=reader, minWriterVersion=writer)
    table.start_model()

    table.merge_and_tidy(upserts([1, 9], "ours"))
    assert_same("delta-rs", readers.delta_rs(table.path), table.model.rows)
    raised = table.actions("protocol")[-1]
    assert "inCommitTimestamp" in raised["writerFeatures"]
    for_readers = raised.get("readerFeatures", [])
    binds_readers = raised["minReaderVersion"] == 2 or "columnMapping" in for_readers
    assert ("columnMapping" in raised["writerFeatures"]) == binds_readers


def leaves(statistics, *path):
    if not isinstance(statistics, dict):
        return {path}
    return {leaf for name, value in statistics.items() for leaf in leaves(value, *path, name)}


def test_statistics_cover_the_columns_that_the_table_names(product, spark):
    pair = pa.struct({"x": pa.int64(), "y": pa.int64()})
    numbers = dict.fromkeys(["id", "plain", "left_out", "a.b"], pa.int64())
    table = SparkTable(product, spark, schema=pa.schema(numbers | {"part": pair, "whole": pair}))
    # The list wins over the count.
    table.create(
        """TBLPROPERTIES (delta.dataSkippingNumIndexedCols = 1,
            delta.dataSkippingStatsColumns = 'id,PLAIN, `a.b`, part.`y`, whole')""",
        """SELECT id, id AS plain, id AS left_out, id AS `a.b`,
            struct(id AS x, id AS y) AS part, struct(id AS x, id AS y) AS whole
        FROM range(0, 4, 1, 2)""",
    )
    table.start_model()
    new = dict.fromkeys(numbers, 9) | {name: {"x": 9, "y": 9} for name in ("part", "whole")}
    table.merge_and_tidy([new, *deletes(0)])

    named = {("id",), ("plain",), ("a.b",), ("part", "y"), ("whole", "x"), ("whole", "y")}
    # The first two are Spark's own.
    for add in table.actions("add"):
        statistics = json.loads(add["stats"])
        for kind in ("minValues", "maxValues", "nullCount"):
            assert leaves(statistics[kind]) == named, f"{kind} of {add['path']}"
    assert spark.rows(table.path, "part.y = 9 AND `a.b` = 9") == [new]


def test_vacuum_cleans_folders_of_random_names(product, spark):
    table = SparkTable(product, spark)
    table.create(
        """TBLPROPERTIES (delta.enableDeletionVectors = true,
            delta.randomizeFilePrefixes = true, delta.randomPrefixLength = 3)"""
    )
    # Without column mapping, Delta 3.3 puts only deletion vectors in such folders.
    table.copy_from(table.path)
    with edits.editing(table.path, 0, "add") as adds:
        for add, folder in zip(adds, ["aB3", "007"], strict=True):
            (table.path / folder).mkdir()
            (table.path / add["path"]).rename(table.path / folder / add["path"])
            add["path"] = f"{folder}/{add['path']}"
    table.sql("DELETE FROM {table} WHERE id = 0")
    sparks = list(table.path.glob("???/[!.]*"))
    assert sorted(file.suffix for file in sparks) == [".bin", ".parquet", ".parquet"]
    table.start_model()

    table.merge_and_tidy(upserts([2, 9], "ours"))
    assert not [file for file in sparks if file.exists()]
