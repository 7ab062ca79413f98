"""What we conclude from Spark's commits: which rows changed, and which of two is newer."""

import pytest

from compare import delta_log
from harness.rows import assert_same
from harness.spark_table import SparkTable
from harness.table import deletes, upserts


def test_a_merge_that_changed_nothing_is_not_in_the_feed(product, spark):
    table = SparkTable(product, spark)
    table.create("TBLPROPERTIES (delta.enableChangeDataFeed = true)")
    table.sql(
        """MERGE INTO {table} AS t USING (SELECT 0L AS id, 'first' AS name, 'a' AS team) AS s
        ON t.id = s.id WHEN MATCHED AND t.name <> s.name THEN UPDATE SET *
        WHEN NOT MATCHED THEN INSERT *"""
    )
    # Only its counts of rows tell it from a commit that replaced a file's rows.
    merge = delta_log.commits(table.path)[1]
    assert [add["dataChange"] for add in merge.actions("add")] == [True]
    assert not merge.actions("cdc")
    table.start_model()

    table.apply(upserts([1, 9], "ours") + deletes(2))
    product.run("optimize", table.path)
    product.run("vacuum", table.path)
    theirs = spark.feed(table.path)
    assert {row["_commit_version"] for row in theirs} == {0, 2}
    assert_same("pixels-delta", product.feed(table.path), theirs)
    table.assert_spark_matches_model("apply, optimize and vacuum")


@pytest.fixture(scope="module", params=["a", "b"], ids=["one-partition", "two-partitions"])
def key_twice(request, spark, tmp_path_factory):
    """The older row of key 0 is in one of two files of team `a`."""
    table = tmp_path_factory.mktemp("key_twice")
    spark.sql(
        """CREATE TABLE {table} USING delta PARTITIONED BY (team)
        AS SELECT id, 'older' AS name, 'a' AS team FROM range(0, 4, 1, 2)""",
        table,
    )
    spark.sql(f"INSERT INTO {{table}} VALUES (0, 'newer', '{request.param}')", table)
    return table


@pytest.mark.parametrize("compactor", ["nobody", "pixels-delta", "spark"])
def test_dedupe_never_keeps_the_older_row(product, spark, key_twice, compactor):
    table = SparkTable(product, spark)
    table.copy_from(key_twice)
    if compactor == "spark":
        table.sql("OPTIMIZE {table}")
    elif compactor == "pixels-delta":
        product.run("optimize", table.path)

    # It may refuse only where a compaction has lost the order.
    status = 0 if compactor == "nobody" else None
    refused = product.run("optimize", table.path, "--dedupe", "id", status=status).returncode
    product.run("vacuum", table.path, "--retain-hours", 0)
    kept = [(0, "newer"), *((id, "older") for id in range(0 if refused else 1, 4))]
    assert sorted((row["id"], row["name"]) for row in table.spark_rows()) == kept
